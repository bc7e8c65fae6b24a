"""Whether the tag, the index and the channel agree about a release, cell by cell."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from packaging.version import Version

from abipin.artifacts.listing import ListedFile
from abipin.config.model import Project
from abipin.errors import NotFoundError
from abipin.files import sha256_of
from abipin.manifest import Entry, Kind, Manifest
from abipin.publish import staging
from abipin.publish.folder import FolderTarget
from abipin.publish.layout import published_path
from abipin.publish.reading import key_of
from abipin.publish.site import Site, at_site, platforms_of
from abipin.publish.slots import Slot, slots_of
from abipin.publish.tags import release_tags
from abipin.publish.targets import Target
from abipin.versions import same_version, version_or_none

# "live" is a file that was withdrawn here and is still on offer there.
State = Literal["published", "missing", "differs", "withdrawn", "live"]


@dataclass(frozen=True)
class Row:
    version: Version
    package: str
    platform: str
    python: str | None
    tag: str | None  # its name or "missing"; None where no release is tagged
    index: State | None  # None where the destination has none
    channel: State | None
    build: int | None  # the highest build number that the channel offers
    expected_build: int | None  # abipin.toml's; None where others number the builds

    @property
    def ok(self) -> bool:
        states = {self.index, self.channel} - {None}
        return states == {"withdrawn"} or (states == {"published"} and self.tag != "missing")


def release_status(
    project: Project,
    version: Version | None,
    out: Path,
    to: str | None = None,
    progress: Callable[[str], None] = lambda activity: None,
) -> list[Row]:
    """Of one release, or of each line's latest, be that only tagged or only on one side."""
    progress("reading the tags")
    tags = release_tags(project)

    def work(site: Site) -> list[Row]:
        progress(f"reading the destination {site.name}")
        survey = _Survey(project, site, out, tags)
        versions = [version] if version else survey.latest_versions()
        if not versions:
            raise NotFoundError(f"{site.home}: no release is tagged or published; check --out")
        return [row for each in versions for row in survey.rows(each)]

    return at_site(project, out, to, work, writes=False)


class _Survey:
    def __init__(
        self, project: Project, site: Site, out: Path, tags: Mapping[Version, str]
    ) -> None:
        self._project, self._site, self._tags = project, site, tags
        self._manifest: Manifest = site.ledger.read()
        waiting = (held.entry for held in staging.staged(out))
        self._expected = self._manifest.with_entries(waiting)
        self._listings: dict[Target, list[ListedFile]] = {}

    def latest_versions(self) -> list[Version]:
        files = (*self._listing(self._site.index), *self._listing(self._site.channel))
        named = {file.version for file in files} | {each.version for each in self._manifest.entries}
        versions = {*filter(None, map(version_or_none, named)), *self._tags}
        latest = {
            self._project.line_name_or_none(version): version
            for version in sorted(versions, key=lambda each: (not each.is_prerelease, each))
        }
        return sorted(version for line, version in latest.items() if line)

    def rows(self, version: Version) -> list[Row]:
        tag = self._tags.get(version, "missing") if self._tags else None
        rows = []
        for slot in self._slots(version):
            index, channel = (self._state(kind, version, slot) for kind in ("wheel", "conda"))
            if index == "withdrawn" and channel == "missing":
                channel = "withdrawn"  # a channel shows no difference
            build, expected = self._builds(version, slot)
            if channel == "published" and (build or 0) < (expected or 0):
                channel = "missing"
            place = (version, slot.name, slot.platform, slot.python)
            rows.append(Row(*place, tag, index, channel, build, expected))
        return rows

    def _builds(self, version: Version, slot: Slot) -> tuple[int | None, int | None]:
        """The highest build number that the channel offers, and the one that it should."""
        channel = self._site.channel_for(version)
        offered = (file for file in _of(version, self._listing(channel)) if slot.takes(file))
        is_ours = channel is not None and channel.takes_uploads
        expected = self._project.record(version).build_number if is_ours else None
        return max((file.build_number for file in offered), default=None), expected

    def _slots(self, version: Version) -> list[Slot]:
        """The matrix, and what is there beyond it. A local trial need not fill the matrix."""
        channel = self._site.channel_for(version)
        listed = _of(version, (*self._listing(self._site.index), *self._listing(channel)))
        known: list[Entry | ListedFile] = [*listed, *self._expected.of_version(version)]
        slots = slots_of(self._project, version, self._expected.of_version(version))
        if self._site.is_embedded and known:
            slots = [slot for slot in slots if any(map(slot.takes, known))]
        for file in known:
            platforms = (file.platform,) if isinstance(file, Entry) else file.platforms
            if platforms and not any(slot.takes(file) for slot in slots):
                slots.append(Slot(file.name, platforms[0], file.python))
        return slots

    def _state(self, kind: Kind, version: Version, slot: Slot) -> State | None:
        target = self._site.target_for(kind, version)
        if target is None:
            return None
        listed = [file for file in _of(version, self._listing(target)) if slot.takes(file)]
        offered = [file for file in listed if not file.yanked]
        expected = [
            entry
            for entry in self._expected.of_version(version)
            if entry.kind == kind and slot.takes(entry) and target.takes_uploads
        ]
        if any(self._differs(target, file, expected) for file in listed):
            return "differs"
        if any(map(self._manifest.withdrawal_of, offered)):
            return "live"
        wanted = [entry for entry in expected if not self._manifest.withdrawal_of(entry)]
        latest = max(wanted, key=lambda entry: entry.build_number, default=None)
        if latest and latest.build_number > max((file.build_number for file in listed), default=-1):
            return "missing"
        if offered:
            return "published"
        return "withdrawn" if listed or expected or self._is_withdrawn(version) else "missing"

    def _differs(self, target: Target, file: ListedFile, expected: Sequence[Entry]) -> bool:
        entry = next((each for each in expected if each.key == key_of(file)), None)
        if entry is None:
            return False
        if isinstance(target, FolderTarget):
            path = published_path(self._site.home, entry)
            if not path.is_file() or sha256_of(path) != entry.sha256:
                return True
        return (file.sha256 or target.read_back(entry)) != entry.sha256

    def _is_withdrawn(self, version: Version) -> bool:
        withdrawals = (each for each in self._manifest.withdrawals if each.build is None)
        return any(same_version(each.version, str(version)) for each in withdrawals)

    def _listing(self, target: Target | None) -> list[ListedFile]:
        if target is None:
            return []
        if target not in self._listings:
            platforms = {entry.platform for entry in self._expected.entries}
            wanted = sorted({*platforms_of(self._project), *platforms})
            self._listings[target] = target.listing(self._project.provider.names, wanted)
        return self._listings[target]


def _of(version: Version, files: Iterable[ListedFile]) -> list[ListedFile]:
    return [file for file in files if same_version(file.version, str(version))]
