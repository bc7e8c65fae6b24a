"""A destination: its index, its channels, its manifest, and what it has published."""

import contextlib
import random
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from packaging.version import Version

from abipin.channel.repodata import records_of
from abipin.config.destinations import LOCAL
from abipin.config.model import Project
from abipin.errors import AbipinError
from abipin.files import locked
from abipin.manifest import MANIFEST_FILE, Entry, Kind, Manifest, Withdrawal
from abipin.manifest.served import ManifestContext, ServedFile
from abipin.net.http import RequestRefused
from abipin.packages.package import Package
from abipin.progress import caution
from abipin.publish.backends.base import (
    ChangedMeanwhile,
    Channel,
    ManifestStore,
    OwnedChannel,
    Target,
)
from abipin.publish.backends.folder import FileManifestStore, FolderChannel, FolderIndex
from abipin.publish.history import ever_served
from abipin.publish.instructions import by_file, removed_by, served_patch
from abipin.publish.outdir import OutputDir, is_prerelease
from abipin.publish.removals import removed_files
from abipin.sources.baseline import Published
from abipin.sources.channels import channel_urls, default_channel_url
from abipin.text import suggest
from abipin.versions import same_version, version_or_none

T = TypeVar("T")

LOCK_FILE = ".publish.lock"
MAX_RESTARTS = 8
RECOVERED_REASON = "withdrawn"  # the real one went with the manifest


class Destination:
    """The destination `name` of a project; by default the one inside the output folder."""

    home: Path  # the folder of its lock, and of what abipin writes about it
    manifests: ManifestStore
    index: Target | None
    channel: Channel | None
    label: Channel | None  # the channel of pre-releases
    is_touched = False  # whether this run has begun to publish to it

    def __init__(self, project: Project, out: OutputDir, name: str | None = None) -> None:
        self.project, self.out, self.name = project, out, name or LOCAL
        if self.name not in (LOCAL, *project.destinations):
            known = suggest(self.name, [LOCAL, *project.destinations])
            raise AbipinError(f"{project.file}: has no [destinations.{name}]", known)
        self.platforms = sorted(
            {name for line in project.lines.values() for name in line.platforms}
        )
        self.connect()

    @property
    def is_embedded(self) -> bool:
        """Whether it is the output folder itself, as it is without --to."""
        return self.name == LOCAL

    @property
    def where(self) -> str:
        """What messages call it: its name, or the output folder."""
        return f"{self.out.path}/" if self.is_embedded else self.name

    @property
    def option(self) -> str:
        """The end of a command line that names it and its output folder; nothing by default."""
        to = "" if self.is_embedded else f" --to {self.name}"
        return to + self.out.option

    def run(self, work: Callable[[], T], *, writes: bool) -> T:
        """Do `work` alone on this machine, and again if a run elsewhere came in between."""
        restarts = 0
        while True:
            try:
                with locked(self.home / LOCK_FILE) if writes else contextlib.nullcontext():
                    if writes or restarts:
                        self.connect()
                    return work()
            except ChangedMeanwhile:
                restarts += 1
                if restarts > MAX_RESTARTS:
                    raise
                time.sleep(random.uniform(0.2, 1.0) * restarts)

    def listing(self, target: Target | None, platforms: Iterable[str] = ()) -> list[Package]:
        """The provider's files that installers see in its index or one of its channels."""
        wanted = sorted({*self.platforms, *platforms})
        return target.listing(self.project.provider.names, wanted) if target else []

    def holdings(self, target: Target | None) -> list[Package]:
        """As `listing`, with the files that installers will see once a cache has caught up."""
        if target is None or not target.takes_uploads:
            return []
        return target.holdings(self.project.provider.names, self.platforms)

    def newest_offered(
        self, beside: Version, without: Withdrawal | None = None
    ) -> dict[str, str | None]:
        """By installer, the release that it prefers in the line of the version `beside`."""
        line_of = self.project.line_name_or_none

        def newest(target: Target) -> str | None:
            listed = (file for file in self.listing(target) if not file.yanked)
            kept = {file.version for file in listed if not (without and without.covers(file))}
            versions = filter(None, map(version_or_none, kept))
            in_line = [each for each in versions if line_of(each) == line_of(beside)]
            return str(max(in_line, key=finals_last)) if in_line else None

        sides = {"pip": self.index, "conda": self.channel}
        return {installer: newest(target) for installer, target in sides.items() if target}

    def published(self) -> Manifest:
        """Its manifest, with an entry for each of the provider's files, whoever put it there."""

        def read() -> Manifest:
            listed = [*self.holdings(self.index), *self.holdings(self.channel)]
            return self.manifest().with_entries(entries_of([*listed, *self.prereleases()]))

        return self.run(read, writes=False)

    def prereleases(self) -> list[Package]:
        """The holdings of the channel of pre-releases."""
        try:
            return self.holdings(self.label)
        except RequestRefused as error:  # as some servers answer for one that does not exist
            caution(f"passing over the channel of pre-releases: {error.cause}")
            return []

    def history(self) -> Published:
        """The provider's releases here: its wheels, and the conda packages of those with none."""
        names = self.project.provider.names
        wheels = [each for each in self.listing(self.index) if each.kind == "wheel"]
        files = [*wheels, *ever_served(self.channel, self.holdings(self.channel), names, wheels)]
        files += ever_served(self.label, self.prereleases(), names, wheels)
        manifest = self.manifest()
        recorded = [each.version for each in manifest.entries]
        recorded += [each.version for each in manifest.withdrawals]
        versions = filter(None, map(version_or_none, recorded))
        return Published(files, [each for each in versions if not each.is_prerelease])

    def manifest(self) -> Manifest:
        """Its manifest, with this project's files and withdrawals alone."""
        return self._part_of(self._whole_manifest())

    def update_manifest(self, change: Callable[[Manifest], Manifest]) -> Manifest:
        """Change what `manifest` gives, and keep what other projects have recorded."""
        whole = self._whole_manifest()
        changed = change(self._part_of(whole))
        self.manifests.write(whole.with_part(self.project.provider.names, changed))
        return changed

    def _whole_manifest(self) -> Manifest:
        return self.manifests.read(ManifestContext(self.project.provider.names, self._served_files))

    def _part_of(self, whole: Manifest) -> Manifest:
        """The project's part. One that was lost starts from the withdrawals that are served."""
        names = self.project.provider.names
        part = whole.part_of(names)
        if whole.project_of(names):
            return part
        return part.with_withdrawals(self._served_withdrawals())

    def _served_files(self) -> dict[str, ServedFile]:
        channels = self.owned_channels()
        patch = served_patch(channels)
        instructions, removed = dict(by_file(patch)), removed_by(patch)
        return {
            file: ServedFile(record, instructions.get(file, {}), file in removed)
            for channel in channels
            for file, record in by_file(channel.unpatched(()))
        }

    def _served_withdrawals(self) -> list[Withdrawal]:
        """What an index or a channel that abipin writes has yanked or removed of the provider."""
        wheels = self.listing(self.index) if self.index and self.index.can_withdraw else []
        gone: list[Package] = [file for file in wheels if file.yanked]
        offered = [file for file in wheels if not file.yanked]
        for channel in (
            each for each in (self.channel, self.label) if isinstance(each, OwnedChannel)
        ):
            offered += self.listing(channel)
            for served in channel.live().values():
                gone += removed_files(self.project.provider.names, served)
        withdrawals = []
        for file in gone:
            is_whole = not any(same_version(each.version, file.version) for each in offered)
            build = None if is_whole else file.filename
            withdrawals.append(Withdrawal(file.version, RECOVERED_REASON, build))
        return withdrawals

    def list_nothing_new(self) -> None:
        """Pass over the channels' new files, which have no patch yet and may be half copied."""
        for channel in (self.channel, self.label):
            if isinstance(channel, OwnedChannel):
                channel.only_listed = True

    def channel_for(self, version: object) -> Channel | None:
        """The channel that a version goes to. Pre-releases have their own."""
        return self.label if is_prerelease(version) else self.channel

    def target_for(self, kind: Kind, version: object) -> Target | None:
        """The index or the channel that a file of this kind and version goes to."""
        return self.channel_for(version) if kind == "conda" else self.index

    def owned_channels(self, version: object = None) -> list[OwnedChannel]:
        """The channels to patch: the main one, and the label if it has files or gets `version`."""
        owned = [each for each in (self.channel, self.label) if isinstance(each, OwnedChannel)]
        has_prereleases = owned and any(any(records_of(r)) for r in owned[1].unpatched(()).values())
        return owned if has_prereleases or is_prerelease(version) else owned[:1]

    def other_channels(self) -> list[str]:
        """Where the solver finds what its packages depend on."""
        own = self.channel.url if self.channel else None
        named = self.project.provider.channels
        if isinstance(self.channel, OwnedChannel):
            return [url for url in channel_urls(named) if url != own]
        # By its name, the user's settings may lead to a mirror of this very channel.
        others = (name for name in named if default_channel_url(name) != own)
        return [url for url in channel_urls(others) if url != own]

    def connect(self) -> None:
        """Open its targets, and forget what was read from them before."""
        settings = self.project.destinations.get(self.name)
        if settings is None or settings.folder:
            folder = Path(settings.folder or "").expanduser() if settings else None
            self.home = self.project.root / folder if folder else self.out.path.absolute()
            root = OutputDir(self.home)
            self.manifests, self.index = (
                FileManifestStore(root.manifest),
                FolderIndex(root, self.project.provider.names),
            )
            self.channel = FolderChannel(root, root.channel)
            self.label = FolderChannel(root, root.label)
            return
        # These are slow to import.
        from abipin.publish.backends.anaconda import AnacondaChannel
        from abipin.publish.backends.conda_server import ServerChannel
        from abipin.publish.backends.pypi import TwineIndex
        from abipin.publish.backends.s3 import Bucket, BucketChannel, BucketManifestStore

        self.home = self.out.path.absolute() / "destinations" / self.name
        self.manifests = FileManifestStore(self.home / MANIFEST_FILE)
        self.index = TwineIndex(settings.index) if settings.index else None
        self.channel = self.label = None
        if (channel := settings.channel) and channel.kind == "s3":
            bucket = Bucket(channel)
            self.manifests = BucketManifestStore(bucket)
            self.channel = BucketChannel(bucket, channel.read_url)
            self.label = BucketChannel(bucket, channel.read_url, channel.label)
        elif channel:
            opened = AnacondaChannel if channel.kind == "anaconda" else ServerChannel
            self.channel, self.label = opened(channel), opened(channel, prereleases=True)


def finals_last(version: Version) -> tuple[bool, Version]:
    """The order in which installers prefer releases, the best one last."""
    return not version.is_prerelease, version


def entries_of(files: Iterable[Package]) -> list[Entry]:
    """What a listing tells of its files, for those that have a hash and a platform."""
    return [_entry(file, file.sha256) for file in files if file.sha256 and file.platforms]


def _entry(file: Package, sha256: str) -> Entry:
    return Entry(
        filename=file.filename,
        sha256=sha256,
        size=0,  # a listing does not say
        kind=file.kind,
        name=file.name,
        version=file.version,
        platform=file.platforms[0],
        python=file.python,
        or_later=file.or_later,
        build=file.build,
        build_number=file.build_number,
    )
