"""Installing once for several users."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path

from abipin.errors import AbipinError

Installer = Callable[[], AbstractContextManager[Path]]  # gives a Python that has the packages

_kept: ContextVar[tuple[ExitStack, dict[Hashable, Path]] | None] = ContextVar("kept", default=None)


@contextmanager
def keeping_installs() -> Iterator[None]:
    """Keep what this thread installs through `kept` until the block ends."""
    with ExitStack() as stack:
        stack.callback(_kept.reset, _kept.set((stack, {})))
        yield


@contextmanager
def kept(key: Hashable, install: Installer) -> Iterator[Path]:
    """Install, unless `keeping_installs` has kept an installation with this key."""
    with ExitStack() as own:
        stack, pythons = _kept.get() or (own, {})
        if key not in pythons:
            pythons[key] = stack.enter_context(install())
        yield pythons[key]


@contextmanager
def shared(installers: Sequence[Installer]) -> Iterator[list[Installer]]:
    """The same ways to install, each done on first use and kept until the block ends."""
    done: dict[int, Path | AbipinError] = {}

    @contextmanager
    def install(index: int) -> Iterator[Path]:
        if index not in done:
            try:
                done[index] = stack.enter_context(installers[index]())
            except AbipinError as error:
                done[index] = error
        if isinstance(outcome := done[index], AbipinError):
            raise outcome
        yield outcome

    with ExitStack() as stack:
        yield [partial(install, index) for index in range(len(installers))]
