"""What every index and channel offers to the code that publishes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from abipin.artifacts.listing import ListedFile
from abipin.errors import AbipinError
from abipin.manifest import Entry, Manifest
from abipin.patches.repodata import Instructions, Repodata
from abipin.publish.staging import Held


class Ledger(Protocol):
    """Where a destination's manifest is kept."""

    def read(self) -> Manifest: ...
    def update(self, change: Callable[[Manifest], Manifest]) -> Manifest: ...


class Target(ABC):
    """An index of wheels, or a conda channel."""

    url: str  # where installers read it
    takes_uploads = True

    @abstractmethod
    def listing(self, names: Sequence[str], platforms: Sequence[str]) -> list[ListedFile]:
        """The files of these packages that an installer sees."""

    @abstractmethod
    def hashes(self, entries: Sequence[Entry]) -> dict[str, str]:
        """By key, the sha256 of each file that it already holds under an entry's name."""

    @abstractmethod
    def store(self, held: Held) -> None:
        """Take a file, whole or not at all."""

    @abstractmethod
    def read_back(self, entry: Entry) -> str:
        """The sha256 of the bytes that it gives out for a stored file."""

    def require_login(self) -> None:
        """Raise if writing is sure to fail for want of credentials."""
        return

    def refresh(self, manifest: Manifest) -> None:
        """List what was stored, where the server does not do so by itself."""
        return


class Channel(Target):
    @abstractmethod
    def unpatched(self, platforms: Sequence[str]) -> dict[str, Repodata]:
        """By subdir. A channel that cannot name its subdirs looks at `platforms` and noarch."""

    @abstractmethod
    def locate(self, subdir: str, filename: str) -> Path | str:
        """The path or URL of a package."""


class OwnedChannel(Channel):
    """A channel whose index abipin writes, and so can patch."""

    @abstractmethod
    def instructions(self) -> dict[str, Instructions]:
        """By subdir, the patch that is in force."""

    @abstractmethod
    def serve(self, instructions: Mapping[str, Instructions]) -> bool:
        """Index the channel with this patch; say whether anything changed."""


class ChangedMeanwhile(AbipinError):
    """Another run wrote to the destination, so what this run has read is out of date."""
