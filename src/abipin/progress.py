"""How the library says what it is doing, without printing."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Protocol

from abipin.text import without_logins

if TYPE_CHECKING:
    from abipin.platforms import Cell


class Listener(Protocol):
    def __call__(self, activity: str, *, stage: bool, cell: "Cell | None") -> None:
        """Show an activity. `cell` says whose it is, where several are built side by side."""


# The listener is the process's, so that it hears every thread. A cell is one thread's.
_listeners: list[Listener] = []
_cell: "ContextVar[Cell | None]" = ContextVar("cell", default=None)
_is_in_a_stage = ContextVar("is_in_a_stage", default=False)


def progress(activity: str, *, stage: bool = False) -> None:
    """Report an activity as it starts, if anything listens. A `stage` is worth a line in a log."""
    for listener in _listeners:
        listener(activity, stage=stage and not _is_in_a_stage.get(), cell=_cell.get())


@contextmanager
def one_stage(activity: str) -> Iterator[None]:
    """Report a stage whose own stages are not worth a line, as where it is done many times."""
    progress(activity, stage=True)
    token = _is_in_a_stage.set(True)
    try:
        yield
    finally:
        _is_in_a_stage.reset(token)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Have `listener` hear all progress that is reported meanwhile."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@contextmanager
def on_behalf_of(cell: "Cell | None") -> Iterator[None]:
    """Report this thread's progress as that of one cell."""
    token = _cell.set(cell)
    try:
        yield
    finally:
        _cell.reset(token)


class AbipinWarning(UserWarning):
    """Something was passed over, as pip or conda would pass it over."""


def caution(text: str) -> None:
    """Issue a warning, which the command line prints once."""
    warnings.warn(without_logins(text), AbipinWarning, stacklevel=1)
