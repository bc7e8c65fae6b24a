"""How the library says what it is doing, without printing."""

import warnings
from typing import Protocol

from abipin.text import without_logins


class Progress(Protocol):
    def __call__(self, activity: str, *, stage: bool = False) -> None:
        """Report an activity as it starts. A `stage` is worth a line in a log."""


def silent(activity: str, *, stage: bool = False) -> None:
    """Report nothing."""


class AbipinWarning(UserWarning):
    """Something was passed over, as pip or conda would pass it over."""


def caution(text: str) -> None:
    """Issue a warning, which the command line prints once."""
    warnings.warn(without_logins(text), AbipinWarning, stacklevel=1)
