"""What every index and channel offers to the code that publishes."""

import contextlib
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from abipin.channel.apply import apply_by_subdir
from abipin.channel.repodata import Instructions, Repodata
from abipin.errors import AbipinError, NotFoundError, RefusedError
from abipin.manifest import Entry, Manifest, Withdrawal
from abipin.manifest.served import ManifestContext
from abipin.net import http
from abipin.packages.package import Package
from abipin.publish.outdir import StagedFile
from abipin.sources.channels import list_packages

# Long enough that one look at a large channel downloads each subdir once.
FRESH_SECONDS = 20.0


class ManifestStore(Protocol):
    """Where a destination's manifest is kept."""

    def read(self, context: ManifestContext) -> Manifest:
        """The destination's manifest; an empty one where there is none yet."""

    def write(self, manifest: Manifest) -> None:
        """Replace the destination's manifest."""


class Target(ABC):
    """An index of wheels, or a conda channel."""

    url: str  # where installers read it
    takes_uploads = True
    can_withdraw = True  # whether abipin can take a file off offer, and not only a person
    is_warehouse = False  # PyPI's software, with its rules

    @abstractmethod
    def listing(self, names: Sequence[str], platforms: Sequence[str]) -> list[Package]:
        """The files of these packages that an installer sees."""

    def holdings(self, names: Sequence[str], platforms: Sequence[str]) -> list[Package]:
        """The files that it has on offer, with those that a cache in front of it still hides."""
        return self.listing(names, platforms)

    def why_closed(self, name: str, version: str) -> str | None:
        """Why it takes no further file of a release; None if it does."""
        return None

    def require_room_for(self, entries: Sequence[Entry]) -> None:
        """Raise if one of these files, which it does not offer yet, cannot be stored."""
        return

    @abstractmethod
    def hashes(self, entries: Sequence[Entry]) -> dict[str, str]:
        """By key, the sha256 of each file that it already holds under an entry's name."""

    @abstractmethod
    def store(self, file: StagedFile) -> None:
        """Take a file, whole or not at all."""

    @abstractmethod
    def read_back(self, entry: Entry) -> str:
        """The sha256 of the bytes that it gives out for a stored file."""

    def is_damaged(self, entry: Entry) -> bool:
        """Whether a file is known not to be what the listing says. Only a folder can tell."""
        return False

    def require_login(self) -> None:
        """Raise if writing is sure to fail for want of credentials."""
        return

    def refresh(self, manifest: Manifest, restored: Withdrawal | None = None) -> None:
        """List what was stored or `restored`, where the server does not do so by itself."""
        return


class Channel(Target):
    """A conda channel."""

    can_patch = False

    def served(self, platforms: Sequence[str]) -> dict[str, Repodata]:
        """By subdir, the repodata that solvers get."""
        return apply_by_subdir(self.unpatched(platforms), self.instructions())

    def instructions(self) -> dict[str, Instructions]:
        """By subdir, the patch that is in force, where abipin can know it."""
        return {}

    @abstractmethod
    def unpatched(self, platforms: Sequence[str]) -> dict[str, Repodata]:
        """The repodata by subdir. A channel that cannot name its subdirs looks at `platforms`."""

    @abstractmethod
    def locate(self, subdir: str, filename: str) -> Path | str:
        """The path or URL of a package."""

    def move_steps(self, keys: Sequence[str], *, back: bool) -> list[str]:
        """How a person takes these files off offer or brings them `back`, where that is known."""
        return []


class OwnedChannel(Channel):
    """A channel whose index abipin writes, and so can patch."""

    can_patch = True
    only_listed = False  # whether to pass over the files that its index has never had

    @abstractmethod
    def live(self) -> dict[str, Repodata]:
        """By subdir, the repodata that it serves at this moment."""

    @abstractmethod
    def put(self, path: str, text: bytes) -> None:
        """Serve a JSON file beside the subdirs."""

    @abstractmethod
    def serve(self, instructions: Mapping[str, Instructions]) -> bool:
        """Index the channel with this patch; say whether anything changed."""


class ChangedMeanwhile(AbipinError):
    """Another run wrote to the destination, so what this run has read is out of date."""


def name_taken(target: Target, entry: Entry, outcome: str) -> RefusedError:
    """The error for a file whose name the target has already, with other contents."""
    return RefusedError(
        f"{target.url} already has {entry.key} with other bytes, so {outcome}",
        "raise the build number, or release a new version",
    )


def channel_listing(url: str, names: Sequence[str], platforms: Sequence[str]) -> list[Package]:
    """The packages' files in a channel; none if it has no repodata yet."""
    found: dict[str, Package] = {}
    for platform in platforms:
        for name in names:
            with contextlib.suppress(NotFoundError):
                files = list_packages(url, name, platform, FRESH_SECONDS)
                found |= {file.key: file for file in files}
    return list(found.values())


def sha256_at(url: str) -> str:
    """The sha256 of the bytes that the server sends now, past every cache of ours."""
    return http.get(url, lambda response: sha256_of_chunks(http.chunks_of(response)))


def sha256_of_chunks(chunks: Iterable[bytes]) -> str:
    """The hash of a download, as it arrives."""
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()
