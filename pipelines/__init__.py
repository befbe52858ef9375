"""The attempt loop and the built-in document pipelines."""
