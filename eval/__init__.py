"""Evidence of what works: replay, off-policy estimates and regression sets."""
