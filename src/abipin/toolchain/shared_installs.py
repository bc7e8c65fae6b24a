"""Installing once for several users."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from abipin.errors import AbipinError

if TYPE_CHECKING:
    from abipin.toolchain.installs import Installer


@contextmanager
def shared(installers: "Sequence[Installer]") -> "Iterator[list[Installer]]":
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
