"""The output folder: its layout, and the gated files that wait in it to be published.

Each staged file has a manifest of its own beside it, and staging is read to any depth. So the
staging folders of several machines are merged by copying them into one, or into folders below one.
"""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import msgspec
from packaging.version import Version

from abipin.cache import cache_key, cache_root
from abipin.config.destinations import DEFAULT_LABEL
from abipin.errors import AbipinError, RefusedError
from abipin.files import copy_atomic, locked, sha256_of, write_atomic
from abipin.manifest import (
    GATES,
    MANIFEST_FILE,
    Check,
    Entry,
    Manifest,
    read_manifest,
    write_manifest,
)
from abipin.packages import archives
from abipin.packages.package import Artifact, open_artifact
from abipin.platforms import NOARCH, SOURCE, Cell, python_order
from abipin.process import redact
from abipin.versions import version_or_none

RECORD_SUFFIX = ".manifest.json"
PACKAGE_SUFFIXES = (".whl", ".tar.gz", *archives.CONDA_SUFFIXES)


@dataclass(frozen=True)
class StagedFile:
    """A file on disk, with the entry that vouches for it."""

    entry: Entry
    path: Path

    @property
    def is_intact(self) -> bool:
        """Whether the file is there, with the hash that its entry has."""
        return self.path.is_file() and sha256_of(self.path) == self.entry.sha256

    def unstage(self) -> None:
        """Drop the file, as when a later build takes its place."""
        self.path.unlink(missing_ok=True)
        _record_of(self.path).unlink(missing_ok=True)


class OutputDir:
    """The folder of --out. A destination in a folder is laid out in the same way."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.staging = path / "staging"
        self.channel = path / "channel"
        # The channel of pre-releases. conda, unlike pip, would pick them for anyone.
        self.label = self.channel / "label" / DEFAULT_LABEL
        self.simple = path / "index" / "simple"
        self.manifest = path / MANIFEST_FILE
        self.logs = path / "logs"
        self.report = path / "report.html"

    @property
    def option(self) -> str:
        """The end of a command line that names it; nothing for the default one."""
        return "" if self.path == Path("dist") else f" --out {shlex.quote(str(self.path))}"

    def locked(self) -> AbstractContextManager[None]:
        """Keep other runs on this machine from building into it."""
        return locked(cache_root() / "locks" / cache_key(self.path.resolve()))

    def log_file(self, version: Version, cell: Cell, step: str) -> Path:
        """Where the log of one step of one cell is written."""
        return self.logs / f"{version}-{cell.platform}-py{cell.python}-{step}.log"

    def record_refusal(self, version: Version, cell: Cell, refusal: AbipinError | None) -> None:
        """Keep why the cell's latest build was stopped, or forget that if it was not."""
        log = self.log_file(version, cell, "stopped")
        if refusal:
            # The fix of an error with a detail may point to that, which is not kept here.
            text = f"{refusal.cause}; mend that" if refusal.detail else str(refusal)
            write_atomic(log, f"{redact(text)}\n")
        else:
            log.unlink(missing_ok=True)

    def refusal(self, version: Version | None) -> str | None:
        """Why the latest build of a cell was stopped, with its fix. None is for any release."""
        logs = sorted(self.logs.glob(f"{version or '*'}-*-stopped.log"))
        return logs[0].read_text("utf-8", "replace").strip() if logs else None

    def published_path(self, entry: Entry) -> Path:
        """Where a file lies once it is published to this folder."""
        if entry.kind == "conda":
            return (self.label if is_prerelease(entry.version) else self.channel) / entry.key
        return self.simple / entry.name / entry.filename

    def published(self, version: object) -> list[StagedFile]:
        """A release's files in the folder's own channel and index, withdrawn ones too."""
        entries = read_manifest(self.manifest).of_version(version)
        return [StagedFile(entry, self.published_path(entry)) for entry in entries]

    def copies(self, version: object | None = None) -> list[StagedFile]:
        """All that is staged of one version, or of all, with each machine's copy of a file."""
        found = []
        for record in sorted(self.staging.rglob(f"*{RECORD_SUFFIX}")):
            manifest = read_manifest(record)
            for entry in manifest.entries if version is None else manifest.of_version(version):
                found.append(StagedFile(entry, record.with_name(entry.filename)))
        return found

    def staged(self, version: object | None = None) -> list[StagedFile]:
        """As `copies`, with one file for each name. Their bytes are not checked here."""
        by_key = defaultdict(list)
        for file in self.copies(version):
            by_key[file.entry.key].append(file)
        return [_merged(by_key[key]) for key in sorted(by_key)]

    def stage(
        self, artifact: Artifact, checks: Iterable[Check], matrix: Iterable[Cell] = ()
    ) -> StagedFile:
        """Copy a package into staging with its checks, in place of any staged file of that name."""
        return self.stage_file(artifact.path, entry_of(artifact, checks, matrix))

    def stage_file(self, path: Path, entry: Entry) -> StagedFile:
        """As `stage`. A file that is staged already keeps its checks in the other Pythons."""
        target = self.staging / entry.kind / entry.key
        for earlier in read_manifest(_record_of(target)).entries:
            entry = _with_checks_of(earlier, entry)
        file = StagedFile(entry, target)
        if not file.is_intact:
            copy_atomic(path, target)
        write_manifest(_record_of(target), Manifest(entries=(entry,)))
        return file

    def copy_of(self, entry: Entry) -> Artifact | None:
        """The entry's package, if it lies here intact, published or staged."""
        copies = (*self.published(entry.version), *self.staged(entry.version))
        same = (each for each in copies if each.entry.sha256 == entry.sha256 and each.is_intact)
        return next((open_artifact(each.path) for each in same), None)

    def strays(self) -> list[Path]:
        """Packages in the staging folder that no manifest lists."""
        packages = (
            path for path in self.staging.rglob("*") if path.name.endswith(PACKAGE_SUFFIXES)
        )
        return sorted(path for path in packages if not _record_of(path).is_file())


def entry_of(
    artifact: Artifact, checks: Iterable[Check] = (), matrix: Iterable[Cell] = ()
) -> Entry:
    """The manifest's entry for a file that has had these checks."""
    is_conda = artifact.kind == "conda"
    entry = Entry(
        filename=artifact.path.name,
        sha256=artifact.sha256,
        size=artifact.path.stat().st_size,
        kind=artifact.kind,
        name=artifact.name,
        version=artifact.version,
        platform=artifact.platform,
        python=artifact.python,
        or_later=artifact.or_later,
        build=artifact.build,
        build_number=artifact.build_number,
        requires_python=None if is_conda else artifact.core.requires_python or None,
        checks=tuple(checks),
        run_exports=artifact.run_exports() if is_conda else None,
        matrix=as_recorded(matrix),
    )
    try:
        return msgspec.json.decode(msgspec.json.encode(entry), type=Entry)
    except msgspec.ValidationError as error:
        raise AbipinError(f"{artifact.path}: cannot be staged ({error})", "rename it") from None


def as_recorded(matrix: Iterable[Cell]) -> tuple[str, ...]:
    """The cells as `Entry.matrix` has them."""
    return tuple(f"{cell.platform}/{cell.python}" for cell in matrix)


def _record_of(path: Path) -> Path:
    return path.with_name(path.name + RECORD_SUFFIX)


def pythons_tried(entry: Entry) -> set[str]:
    """The Pythons that the file has been through its checks in."""
    return {check.python for check in entry.checks if check.python}


def _with_checks_of(earlier: Entry, entry: Entry) -> Entry:
    """The entry, with the checks that the same bytes had in other Pythons, if those still hold."""
    if earlier.sha256 != entry.sha256 or not pythons_tried(entry):
        return entry
    bases = {check.basis for check in entry.checks if check.name == GATES}
    outdated = {c.python for c in earlier.checks if c.name == GATES and c.basis not in bases}
    others = pythons_tried(earlier) - pythons_tried(entry) - outdated
    checks = [*entry.checks, *(check for check in earlier.checks if check.python in others)]
    checks.sort(key=lambda check: check.python or "")  # the same, whichever cell finishes first
    return msgspec.structs.replace(entry, checks=tuple(checks))


def _merged(copies: Sequence[StagedFile]) -> StagedFile:
    """One file for a name that several machines staged, where no two builds are the same."""
    chosen = min(copies, key=_preference)
    same = [each.entry for each in copies if each.entry.sha256 == chosen.entry.sha256]
    others = [each for each in copies if each.entry.sha256 != chosen.entry.sha256]
    checks = [check for entry in same for check in entry.checks]
    if chosen.entry.platform in (NOARCH, SOURCE):
        # What went wrong on one machine would go wrong there with this copy too.
        theirs = (check for each in others for check in each.entry.checks)
        checks += [check for check in theirs if check.status in ("warning", "failed")]
    else:
        for other in others:
            # Only a wheel that several Pythons share has a reason to come from several cells.
            if not pythons_tried(other.entry) - pythons_tried(chosen.entry):
                raise RefusedError(f"{chosen.path} and {other.path} differ", "remove one of them")
    matrix = tuple(dict.fromkeys(cell for each in copies for cell in each.entry.matrix))
    entry = msgspec.structs.replace(chosen.entry, checks=(*dict.fromkeys(checks),), matrix=matrix)
    return StagedFile(entry, chosen.path)


def _preference(file: StagedFile) -> tuple[int, bool]:
    """An abi3 wheel is best built for the oldest Python that it serves."""
    is_binary = file.entry.platform not in (NOARCH, SOURCE)
    tried = pythons_tried(file.entry) if is_binary else ()
    return min(map(python_order, tried), default=(0, False))


def is_prerelease(version: object) -> bool:
    """Whether a version is an alpha, a beta, a candidate or a development release."""
    parsed = version_or_none(str(version))
    return parsed is not None and parsed.is_prerelease
