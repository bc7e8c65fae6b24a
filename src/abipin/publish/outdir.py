"""The output folder: its layout, and the gated files that wait in it to be published.

Each staged file has a manifest of its own beside it, and staging is read to any depth. So the
staging folders of several machines are merged by copying them into one, or into folders below one.
"""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import msgspec
from packaging.version import Version

from abipin.artifacts import archives
from abipin.artifacts.artifact import Artifact, open_artifact
from abipin.cache import cache_key, cache_root
from abipin.config.destinations import DEFAULT_LABEL
from abipin.errors import AbipinError, RefusedError
from abipin.files import copy_atomic, locked, sha256_of
from abipin.manifest import MANIFEST_FILE, Check, Entry, Manifest, read_manifest, write_manifest
from abipin.platforms import NOARCH, Cell
from abipin.versions import version_or_none

RECORD_SUFFIX = ".manifest.json"
PACKAGE_SUFFIXES = (".whl", *archives.CONDA_SUFFIXES)


@dataclass(frozen=True)
class StagedFile:
    """A file on disk, with the entry that vouches for it."""

    entry: Entry
    path: Path

    @property
    def is_intact(self) -> bool:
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
        self.report = path / "report.html"

    def locked(self) -> AbstractContextManager[None]:
        """Keep other runs on this machine from building into it."""
        return locked(cache_root() / "locks" / cache_key(self.path.resolve()))

    def log_file(self, version: Version, cell: Cell, step: str) -> Path:
        return self.path / "logs" / f"{version}-{cell.platform}-py{cell.python}-{step}.log"

    def published_path(self, entry: Entry) -> Path:
        if entry.kind == "conda":
            return (self.label if is_prerelease(entry.version) else self.channel) / entry.key
        return self.simple / entry.name / entry.filename

    def published(self, version: object) -> list[StagedFile]:
        """A release's files in the folder's own channel and index, withdrawn ones too."""
        entries = read_manifest(self.manifest).of_version(version)
        return [StagedFile(entry, self.published_path(entry)) for entry in entries]

    def staged(self, version: object | None = None) -> list[StagedFile]:
        """The staged files of one version, or of all. Their bytes are not checked here."""
        found: dict[str, StagedFile] = {}
        for record in sorted(self.staging.rglob(f"*{RECORD_SUFFIX}")):
            manifest = read_manifest(record)
            for entry in manifest.entries if version is None else manifest.of_version(version):
                file = StagedFile(entry, record.with_name(entry.filename))
                found[entry.key] = _merged(found[entry.key], file) if entry.key in found else file
        return [found[key] for key in sorted(found)]

    def stage(
        self, artifact: Artifact, checks: Iterable[Check], matrix: Iterable[Cell] = ()
    ) -> StagedFile:
        """Copy a file into staging with its checks, in place of any staged file of that name."""
        entry = entry_of(artifact, checks, matrix)
        file = StagedFile(entry, self.staging / entry.kind / entry.key)
        if not file.is_intact:
            copy_atomic(artifact.path, file.path)
        write_manifest(_record_of(file.path), Manifest(entries=(entry,)))
        return file

    def copy_of(self, entry: Entry) -> Artifact | None:
        """The entry's file, if it lies here intact, published or staged."""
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
        matrix=tuple(f"{cell.platform}/{cell.python}" for cell in matrix),
    )
    try:
        return msgspec.json.decode(msgspec.json.encode(entry), type=Entry)
    except msgspec.ValidationError as error:
        raise AbipinError(f"{artifact.path}: cannot be staged ({error})", "rename it") from None


def _record_of(path: Path) -> Path:
    return path.with_name(path.name + RECORD_SUFFIX)


def _merged(first: StagedFile, second: StagedFile) -> StagedFile:
    """One entry for a file that two machines staged."""
    if first.entry.sha256 == second.entry.sha256:
        checks = tuple(dict.fromkeys((*first.entry.checks, *second.entry.checks)))
        return StagedFile(msgspec.structs.replace(first.entry, checks=checks), first.path)
    if first.entry.platform == NOARCH:
        # Each machine builds the metapackage for its own trials, and no two builds are the same.
        return second if second.entry.failed else first
    raise RefusedError(f"{first.path} and {second.path} differ", "remove one of them")


def is_prerelease(version: object) -> bool:
    parsed = version_or_none(str(version))
    return parsed is not None and parsed.is_prerelease
