"""Gated files that wait to be published.

Each file has a manifest of its own beside it, and the folder is read to any depth. So the staging
folders of several machines are merged by copying them into one, or into folders below one.
"""

import email.parser
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import msgspec

from abipin.artifacts import archives
from abipin.artifacts.artifact import Artifact, open_artifact
from abipin.artifacts.platforms import NOARCH, Cell, python_fits
from abipin.errors import AbipinError, RefusedError
from abipin.files import copy_atomic, sha256_of
from abipin.manifest import Check, Entry, Kind, Manifest, read_manifest, write_manifest
from abipin.publish.layout import manifest_file, published_path, staging_folder

RECORD_SUFFIX = ".manifest.json"
PACKAGE_SUFFIXES = (".whl", *archives.CONDA_SUFFIXES)


@dataclass(frozen=True)
class Held:
    """A file on disk, with the entry that vouches for it."""

    entry: Entry
    path: Path

    @property
    def is_intact(self) -> bool:
        return self.path.is_file() and sha256_of(self.path) == self.entry.sha256

    def artifact(self) -> Artifact:
        return open_artifact(self.path)


def stage(
    out: Path, artifact: Artifact, checks: Iterable[Check], matrix: Iterable[Cell] = ()
) -> Held:
    """Copy a file into staging with its checks, in place of any staged file of that name."""
    entry = entry_of(artifact, checks, matrix)
    held = Held(entry, staging_folder(out) / entry.kind / entry.key)
    if not held.is_intact:
        copy_atomic(artifact.path, held.path)
    write_manifest(_record_of(held.path), Manifest(entries=(entry,)))
    return held


def unstage(held: Held) -> None:
    """Drop a staged file, as when a later build takes its place."""
    held.path.unlink(missing_ok=True)
    _record_of(held.path).unlink(missing_ok=True)


def staged(out: Path, version: object | None = None) -> list[Held]:
    """The staged files of one version, or of all. Their bytes are not checked here."""
    found: dict[str, Held] = {}
    for record in sorted(staging_folder(out).rglob(f"*{RECORD_SUFFIX}")):
        manifest = read_manifest(record)
        for entry in manifest.entries if version is None else manifest.of_version(version):
            held = Held(entry, record.with_name(entry.filename))
            found[entry.key] = _merged(found[entry.key], held) if entry.key in found else held
    return [found[key] for key in sorted(found)]


def published(out: Path, version: object | None = None) -> list[Held]:
    """The files of the embedded destination, withdrawn ones too."""
    manifest = read_manifest(manifest_file(out))
    entries = manifest.entries if version is None else manifest.of_version(version)
    return [Held(entry, published_path(out, entry)) for entry in entries]


def find(
    out: Path,
    kind: Kind,
    name: str,
    version: object,
    platform: str,
    python: str | None = None,
    build_number: int | None = None,
) -> Held | None:
    """The intact file for one cell, of the highest build. A published one beats a staged one."""
    matching = [
        held
        for held in (*published(out, version), *staged(out, version))
        if (held.entry.kind, held.entry.name) == (kind, name)
        and fits(held.entry, platform, python)
        and build_number in (None, held.entry.build_number)
        and held.is_intact
    ]
    return max(matching, key=lambda held: held.entry.build_number, default=None)


def fits(entry: Entry, platform: str, python: str | None) -> bool:
    on_platform = entry.platform in (platform, NOARCH)
    return on_platform and (python is None or python_fits(python, entry.python, entry.or_later))


def strays(out: Path) -> list[Path]:
    """Packages in the staging folder that no manifest lists."""
    files = staging_folder(out).rglob("*")
    packages = (path for path in files if path.name.endswith(PACKAGE_SUFFIXES))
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
        build_number=(_conda_build_number if is_conda else _wheel_build_number)(artifact.path),
        requires_python=None if is_conda else _requires_python(artifact.path),
        checks=tuple(checks),
        run_exports=artifact.run_exports() if is_conda else None,
        matrix=tuple(f"{cell.platform}/{cell.python}" for cell in matrix),
    )
    try:
        return msgspec.json.decode(msgspec.json.encode(entry), type=Entry)
    except msgspec.ValidationError as error:
        raise AbipinError(f"{artifact.path}: cannot be staged ({error}); rename it") from None


def _record_of(path: Path) -> Path:
    return path.with_name(path.name + RECORD_SUFFIX)


def _merged(first: Held, second: Held) -> Held:
    """One file that two machines staged."""
    if first.entry.sha256 == second.entry.sha256:
        checks = tuple(dict.fromkeys((*first.entry.checks, *second.entry.checks)))
        return Held(msgspec.structs.replace(first.entry, checks=checks), first.path)
    if first.entry.platform == NOARCH:
        # Each machine builds the metapackage for its own trials, and no two builds are the same.
        return second if second.entry.failed else first
    raise RefusedError(f"{first.path} and {second.path} differ; remove one of them")


def _conda_build_number(path: Path) -> int:
    index = msgspec.json.decode(archives.read_info(path, "info/index.json") or b"{}")
    return int(index.get("build_number", 0))


def _wheel_build_number(path: Path) -> int:
    tagged = re.fullmatch(r"[^-]+-[^-]+-(\d+)[^-]*(-[^-]+){3}", path.name)
    return int(tagged[1]) if tagged else 0


def _requires_python(wheel: Path) -> str | None:
    for member in archives.members(wheel):
        if re.fullmatch(r"[^/]+\.dist-info/METADATA", member.name):
            text = member.read(archives.MAX_INFO_BYTES).decode(errors="replace")
            return email.parser.HeaderParser().parsestr(text).get("Requires-Python")
    return None
