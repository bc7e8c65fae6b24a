"""How the library says what it is doing, without printing."""

from typing import Protocol


class Progress(Protocol):
    def __call__(self, activity: str, *, stage: bool = False) -> None:
        """Report an activity as it starts. A `stage` is worth a line in a log."""


def silent(activity: str, *, stage: bool = False) -> None:
    """Report nothing."""
