"""How the library says what it is doing, without printing."""

import warnings
from typing import TYPE_CHECKING, Protocol

from abipin.text import without_logins

if TYPE_CHECKING:
    from abipin.platforms import Cell


class Progress(Protocol):
    def __call__(self, activity: str, *, stage: bool = False, cell: "Cell | None" = None) -> None:
        """Report an activity as it starts. A `stage` is worth a line in a log.

        `cell` says whose it is, where several are built side by side.
        """


def silent(activity: str, *, stage: bool = False, cell: "Cell | None" = None) -> None:
    """Report nothing."""


class AbipinWarning(UserWarning):
    """Something was passed over, as pip or conda would pass it over."""


def caution(text: str) -> None:
    """Issue a warning, which the command line prints once."""
    warnings.warn(without_logins(text), AbipinWarning, stacklevel=1)
