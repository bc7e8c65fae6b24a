"""Withdrawals as patch instructions."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from abipin.channel.repodata import Instructions, Repodata, no_instructions, records_of
from abipin.manifest import Kind, Manifest
from abipin.platforms import file_key
from abipin.specs import admits, name_of, why_invalid

_FILENAME = re.compile(
    r"(?P<name>.+)-(?P<version>[^-]+)-(?P<build>[^-]*?(?P<number>\d*))\.(conda|tar\.bz2)"
)

Removals = dict[str, set[str]]  # file names by subdir


@dataclass(frozen=True)
class NamedFile:
    """A package file as far as its name, or its record, tells."""

    filename: str
    version: str
    build: str
    build_number: int
    kind: Kind = "conda"


def removals(
    names: tuple[str, ...], repodata: Mapping[str, Repodata], manifest: Manifest
) -> Removals:
    """The withdrawn files of the packages `names`, whoever put them in the channel."""

    def withdrawn(records: Repodata) -> Iterator[str]:
        for filename, record in records_of(records):
            if record["name"] in names and manifest.withdrawal_of(
                NamedFile(filename, record["version"], record["build"], record["build_number"])
            ):
                yield filename

    return {subdir: set(withdrawn(records)) for subdir, records in repodata.items()}


def as_removals(files: Iterable[str]) -> Removals:
    """Files that are named as "subdir/filename", by subdir."""
    by_subdir: Removals = {}
    for file in files:
        subdir, _, filename = file.partition("/")
        by_subdir.setdefault(subdir, set()).add(filename)
    return by_subdir


def with_removals(
    instructions: Mapping[str, Instructions], added: Removals, restored: Removals | None = None
) -> dict[str, Instructions]:
    changed = {}
    for subdir in sorted({*instructions, *added}):
        patch = no_instructions() | instructions.get(subdir, {})
        kept = set(patch["remove"]) - (restored or {}).get(subdir, set())
        changed[subdir] = patch | {"remove": sorted(kept | added.get(subdir, set()))}
    return changed


def stranded_by(gone: Removals, repodata: Mapping[str, Repodata]) -> set[str]:
    """The files with a dependency that, of this repodata, only the removed files meet."""
    builds: dict[str, list[tuple[str, bool]]] = {}
    for subdir, records in repodata.items():
        for filename, record in records_of(records):
            is_gone = filename in gone.get(subdir, ())
            builds.setdefault(record["name"], []).append((record["version"], is_gone))

    def is_lost(spec: str) -> bool:
        known = () if why_invalid(spec) else builds.get(name_of(spec), ())
        return {is_gone for version, is_gone in known if admits(spec, version)} == {True}

    return {
        file_key(subdir, filename)
        for subdir, records in repodata.items()
        for filename, record in records_of(records)
        if any(map(is_lost, record.get("depends", ())))
    }


def removed_files(names: tuple[str, ...], repodata: Repodata) -> Iterator[NamedFile]:
    """The files of the packages `names` that served repodata lists under `removed`."""
    for parts in filter(None, map(_FILENAME.fullmatch, repodata.get("removed", ()))):
        if parts["name"] in names:
            yield NamedFile(parts[0], parts["version"], parts["build"], int(parts["number"] or 0))
