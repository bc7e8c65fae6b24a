"""A destination, opened: its index, its channels and its manifest."""

import contextlib
import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from abipin.artifacts.channels import channel_url
from abipin.config.destinations import LOCAL, ChannelSettings, Destination
from abipin.config.model import Project
from abipin.config.schema import suggest
from abipin.errors import AbipinError
from abipin.files import locked
from abipin.manifest import Kind
from abipin.patches.repodata import records_of
from abipin.publish import layout
from abipin.publish.folder import FileLedger, FolderChannel, FolderIndex
from abipin.publish.targets import ChangedMeanwhile, Channel, Ledger, OwnedChannel, Target

Result = TypeVar("Result")

LOCK_FILE = ".publish.lock"
MAX_RESTARTS = 8


@dataclass(frozen=True)
class Site:
    name: str
    home: Path  # the folder of its lock, and of what abipin writes about it
    ledger: Ledger
    index: Target | None
    channel: Channel | None
    label: Channel | None  # the channel of pre-releases

    @property
    def is_embedded(self) -> bool:
        return self.name == LOCAL

    def channel_for(self, version: object) -> Channel | None:
        return self.label if layout.is_prerelease(version) else self.channel

    def target_for(self, kind: Kind, version: object) -> Target | None:
        return self.index if kind == "wheel" else self.channel_for(version)

    def owned_channels(self, version: object = None) -> list[OwnedChannel]:
        """The channels to patch: the main one, and the label if it has files or gets `version`."""
        if not isinstance(self.channel, OwnedChannel) or not isinstance(self.label, OwnedChannel):
            return []
        filled = any(any(records_of(each)) for each in self.label.unpatched(()).values())
        in_use = filled or layout.is_prerelease(version)
        return [self.channel, self.label] if in_use else [self.channel]


def open_site(project: Project, out: Path, to: str | None) -> Site:
    if to is None or to == LOCAL:
        return _in_folder(LOCAL, out.absolute())
    if to not in project.destinations:
        known = suggest(to, [LOCAL, *project.destinations])
        raise AbipinError(f"{project.file}: has no [destinations.{to}]; {known}")
    destination = project.destinations[to]
    if destination.folder:
        return _in_folder(to, project.root / Path(destination.folder).expanduser())
    return _on_servers(to, layout.records_folder(out.absolute(), to), destination)


def at_site(
    project: Project, out: Path, to: str | None, work: Callable[[Site], Result], *, writes: bool
) -> Result:
    """Do `work` alone on this machine, and again if a run elsewhere came in between."""
    restarts = 0
    while True:
        site = open_site(project, out, to)
        try:
            with locked(site.home / LOCK_FILE) if writes else contextlib.nullcontext():
                return work(site)
        except ChangedMeanwhile:
            restarts += 1
            if restarts > MAX_RESTARTS:
                raise
            time.sleep(random.uniform(0.2, 1.0) * restarts)


def platforms_of(project: Project) -> list[str]:
    return sorted({platform for line in project.lines.values() for platform in line.platforms})


def other_channels(project: Project, site: Site) -> list[str]:
    """Where the solver finds what the site's packages depend on."""
    own = site.channel.url if site.channel else None
    return [url for url in map(channel_url, project.provider.channels) if url != own]


def _in_folder(name: str, root: Path) -> Site:
    channel = FolderChannel(root, layout.channel_folder(root))
    label = FolderChannel(root, layout.label_folder(root))
    ledger = FileLedger(layout.manifest_file(root))
    return Site(name, root, ledger, FolderIndex(root), channel, label)


def _on_servers(name: str, home: Path, destination: Destination) -> Site:
    from abipin.publish.twine_index import TwineIndex

    index = TwineIndex(destination.index) if destination.index else None
    ledger = FileLedger(layout.manifest_file(home))
    if destination.channel is None:
        return Site(name, home, ledger, index, None, None)
    open_channels = _in_bucket if destination.channel.kind == "s3" else _on_server
    kept_there, channel, label = open_channels(destination.channel)
    return Site(name, home, kept_there or ledger, index, channel, label)


def _in_bucket(settings: ChannelSettings) -> tuple[Ledger | None, Channel, Channel]:
    from abipin.publish.bucket import Bucket, BucketLedger
    from abipin.publish.bucket_channel import BucketChannel

    bucket = Bucket(settings)
    label = BucketChannel(bucket, settings.read_url, settings.label)
    return BucketLedger(bucket), BucketChannel(bucket, settings.read_url), label


def _on_server(settings: ChannelSettings) -> tuple[Ledger | None, Channel, Channel]:
    from abipin.publish.conda_server import ServerChannel

    return None, ServerChannel(settings), ServerChannel(settings, prereleases=True)
