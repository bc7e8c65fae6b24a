"""Installing once for several users."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path

from abipin.errors import AbipinError

Installer = Callable[[], AbstractContextManager[Path]]  # gives a Python that has the packages
_Kept = tuple[ExitStack, dict[Hashable, Path | AbipinError]]

_kept: ContextVar[_Kept] = ContextVar("kept")


@contextmanager
def keeping_installs() -> Iterator[_Kept]:
    """Keep what this thread installs through `kept` until the outermost such block ends."""
    with ExitStack() as stack:
        if _kept.get(None) is None:
            stack.callback(_kept.reset, _kept.set((stack, {})))
        yield _kept.get()


@contextmanager
def kept(key: Hashable, install: Installer) -> Iterator[Path]:
    """Install, unless `keeping_installs` has kept an installation, or a failure, with this key."""
    with keeping_installs() as (stack, outcomes):
        if key not in outcomes:
            try:
                outcomes[key] = stack.enter_context(install())
            except AbipinError as error:
                outcomes[key] = error
        if isinstance(outcome := outcomes[key], AbipinError):
            raise outcome
        yield outcome
