"""How long work reports on itself."""

from collections.abc import Callable

# A stage's name, how much of it is done, and its total.
OnProgress = Callable[[str, int, int], None]


def no_progress(stage: str, done: int, total: int) -> None:
    """For callers who show none."""
