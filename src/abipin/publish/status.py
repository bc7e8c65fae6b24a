"""Whether the tag, the index and the channel agree about a release, cell by cell."""

import functools
import os
import shutil
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from packaging.version import Version

from abipin.config.model import Project
from abipin.errors import NetworkError, NotFoundError
from abipin.manifest import Entry, Kind, Manifest
from abipin.packages.package import Package
from abipin.process import run
from abipin.progress import progress
from abipin.publish.backends.base import Target
from abipin.publish.backends.hosted import require_online
from abipin.publish.destination import Destination, finals_last
from abipin.publish.upload import ExpectedFile, expected_files
from abipin.versions import same_version, version_or_none

# "live" is a file that was withdrawn here and is still on offer there. A "pending" one is on the
# server, and not yet in what installers read. For a "closed" one it is too late.
FileState = Literal["published", "missing", "differs", "withdrawn", "live", "pending", "closed"]

POLL_SECONDS = 30.0
GIT_TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class StatusRow:
    version: Version
    package: str
    platform: str
    python: str | None
    tag: str | None  # its name or "missing"; None where no release is tagged
    index: FileState | None  # None where the destination has none
    channel: FileState | None
    build: int | None  # the highest build number that the channel offers
    expected_build: int | None  # abipin.toml's; None where others number the builds

    @property
    def ok(self) -> bool:
        """Whether the cell is published everywhere that it should be, or withdrawn everywhere."""
        states = {self.index, self.channel} - {None}
        is_out = states - {"closed"} == {"published"}
        return states == {"withdrawn"} or (is_out and self.tag != "missing")


def release_status(
    destination: Destination, version: Version | None, wait: float = 0
) -> list[StatusRow]:
    """The rows of one release, or of each line's latest, be that only tagged or on one side.

    For up to `wait` seconds, it looks again while a row lags and none differs.
    """
    deadline = time.monotonic() + wait
    progress("reading the tags")
    tags = release_tags(destination.project)

    def work() -> list[StatusRow]:
        progress(f"reading the destination {destination.name}")
        reader = _StatusReader(destination, tags)
        versions = [version] if version else reader.latest_versions()
        if not versions:
            raise NotFoundError(
                f"no release is tagged, or published in {destination.where}",
                "name a version, or check --out and --to",
            )
        return [row for each in versions for row in reader.rows(each)]

    while True:
        rows = destination.run(work, writes=False)
        lagging, left = sum(not row.ok for row in rows), deadline - time.monotonic()
        if not lagging or left <= 0 or any("differs" in (row.index, row.channel) for row in rows):
            return rows
        progress(f"Waiting for {lagging} of {len(rows)}", stage=True)
        time.sleep(min(POLL_SECONDS, left))
        destination.connect()


class _StatusReader:
    def __init__(self, destination: Destination, tags: Mapping[Version, str]) -> None:
        self._project, self._destination, self._tags = destination.project, destination, tags
        self._manifest: Manifest = destination.manifest()
        staged = (file.entry for file in destination.out.staged())
        waiting = (entry for entry in staged if entry.name in self._project.provider.names)
        self._expected = self._manifest.with_entries(waiting)
        self._listings: dict[Target, list[Package]] = {}
        self._holdings = functools.cache(destination.holdings)
        self._why_closed = functools.cache(lambda target, *release: target.why_closed(*release))

    def latest_versions(self) -> list[Version]:
        files = (*self._listing(self._destination.index), *self._listing(self._destination.channel))
        named = {file.version for file in files} | {each.version for each in self._manifest.entries}
        versions = {*filter(None, map(version_or_none, named)), *self._tags}
        latest = {
            self._project.line_name_or_none(version): version
            for version in sorted(versions, key=finals_last)
        }
        return sorted(version for line, version in latest.items() if line)

    def rows(self, version: Version) -> list[StatusRow]:
        tag = self._tags.get(version, "missing") if self._tags else None
        rows = []
        for cell in self._cells(version):
            index = self._state(cell.kinds[0], version, cell)
            channel = self._state("conda", version, cell) if "conda" in cell.kinds else None
            if index is None and channel is None:
                continue
            if index == "withdrawn" and channel == "missing":
                channel = "withdrawn"  # a channel shows no difference
            build, expected = self._builds(version, cell) if channel else (None, None)
            if channel == "published" and (build or 0) < (expected or 0):
                channel = "missing"
            if index == "missing" and self._why_closed(
                self._destination.index, cell.name, str(version)
            ):
                index = "closed"
            if channel == "missing" and self._is_pending(version, cell):
                channel = "pending"
            place = (version, cell.name, cell.platform, cell.python)
            rows.append(StatusRow(*place, tag, index, channel, build, expected))
        return rows

    def _is_pending(self, version: Version, cell: ExpectedFile) -> bool:
        channel = self._destination.channel_for(version)
        seen = {file.key for file in self._listing(channel)}
        held = _of(version, self._holdings(channel))
        return any(cell.matches(file) and file.key not in seen for file in held)

    def _builds(self, version: Version, cell: ExpectedFile) -> tuple[int | None, int | None]:
        """The highest build number that the channel offers, and the one that it should."""
        channel = self._destination.channel_for(version)
        offered = (file for file in _of(version, self._listing(channel)) if cell.matches(file))
        is_ours = channel is not None and channel.takes_uploads
        expected = self._project.record(version).build_number if is_ours else None
        return max((file.build_number for file in offered), default=None), expected

    def _cells(self, version: Version) -> list[ExpectedFile]:
        """The matrix, and what is there beyond it. A local trial need not fill the matrix."""
        channel = self._destination.channel_for(version)
        listed = _of(version, (*self._listing(self._destination.index), *self._listing(channel)))
        known: list[Entry | Package] = [*listed, *self._expected.of_version(version)]
        cells = expected_files(self._project, version, self._expected.of_version(version))
        if self._destination.is_embedded and known:
            cells = [cell for cell in cells if any(map(cell.matches, known))]
        for file in known:
            platforms = (file.platform,) if isinstance(file, Entry) else file.platforms
            if platforms and not any(cell.matches(file) for cell in cells):
                cells.append(ExpectedFile(file.name, platforms[0], file.python))
        return cells

    def _state(self, kind: Kind, version: Version, cell: ExpectedFile) -> FileState | None:
        target = self._destination.target_for(kind, version)
        if target is None:
            return None
        listed = [file for file in _of(version, self._listing(target)) if cell.matches(file)]
        offered = [file for file in listed if not file.yanked]
        expected = [
            entry
            for entry in self._expected.of_version(version)
            if entry.kind == kind and cell.matches(entry) and target.takes_uploads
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

    def _differs(self, target: Target, file: Package, expected: Sequence[Entry]) -> bool:
        entry = next((each for each in expected if each.key == file.key), None)
        if entry is None:
            return False
        return target.is_damaged(entry) or (file.sha256 or target.read_back(entry)) != entry.sha256

    def _is_withdrawn(self, version: Version) -> bool:
        withdrawals = (each for each in self._manifest.withdrawals if each.build is None)
        return any(same_version(each.version, str(version)) for each in withdrawals)

    def _listing(self, target: Target | None) -> list[Package]:
        if target is None:
            return []
        if target not in self._listings:
            platforms = {entry.platform for entry in self._expected.entries}
            self._listings[target] = self._destination.listing(target, platforms)
        return self._listings[target]


def _of(version: Version, files: Iterable[Package]) -> list[Package]:
    return [file for file in files if same_version(file.version, str(version))]


def release_tags(project: Project) -> dict[Version, str]:
    """By version, the tags that fit the pattern. None for a project outside a git checkout."""
    before, _, after = project.tags.pattern.partition("{version}")
    found = {}
    for tag in _all_tags(project):
        if tag.startswith(before) and tag.endswith(after):
            version = version_or_none(tag.removeprefix(before).removesuffix(after))
            if version is not None and project.line_name_or_none(version):
                found[version] = tag
    return found


def _all_tags(project: Project) -> list[str]:
    repository = project.tags.repository
    if repository is None:
        listed = run(["git", "tag", "--list"], cwd=project.root) if shutil.which("git") else None
        return listed.stdout.split() if listed and listed.ok else []
    if (project.root / repository).exists():
        repository = str(project.root / repository)
    else:
        require_online(repository)
    listed = run(
        ["git", "ls-remote", "--tags", "--refs", "--", repository],
        env={**os.environ, "GIT_TERMINAL_PROMPT": "0"},
        timeout=GIT_TIMEOUT_SECONDS,
    )
    if not listed.ok:
        raise NetworkError(f"cannot list the tags of {repository}", "check tags.repository")
    return [line.partition("refs/tags/")[2] for line in listed.stdout.splitlines()]
