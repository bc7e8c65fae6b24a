"""Withdrawals as patch instructions."""

import re
from collections.abc import Iterable, Iterator, Mapping

from abipin.channel.repodata import Instructions, Repodata, no_instructions, records_of
from abipin.manifest import Manifest
from abipin.packages.package import Package
from abipin.platforms import NOARCH, file_key
from abipin.sources.channels import listed_package
from abipin.specs import admits, name_of, why_invalid

_FILENAME = re.compile(
    r"(?P<name>.+)-(?P<version>[^-]+)-(?P<build>[^-]*?(?P<number>\d*))\.(conda|tar\.bz2)"
)

Removals = dict[str, set[str]]  # file names by subdir


def removals(
    names: tuple[str, ...], repodata: Mapping[str, Repodata], manifest: Manifest
) -> Removals:
    """The withdrawn files of the packages `names`, whoever put them in the channel."""

    def withdrawn(subdir: str, records: Repodata) -> Iterator[str]:
        for filename, record in records_of(records):
            if record["name"] in names and manifest.withdrawal_of(
                listed_package(record, subdir, filename)
            ):
                yield filename

    return {subdir: set(withdrawn(subdir, records)) for subdir, records in repodata.items()}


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
    """A patch with more files removed, and with the `restored` ones no longer removed."""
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


def removed_files(names: tuple[str, ...], repodata: Repodata) -> Iterator[Package]:
    """The files of the packages `names` that served repodata lists under `removed`."""
    for parts in filter(None, map(_FILENAME.fullmatch, repodata.get("removed", ()))):
        if parts["name"] in names:
            build = {"build": parts["build"], "build_number": int(parts["number"] or 0)}
            yield listed_package({**parts.groupdict(), **build}, NOARCH, parts[0])
