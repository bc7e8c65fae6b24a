"""From limits to edits that only ever tighten a conda pin."""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from packaging.version import Version

from abipin.packages.requirements import EntryKey, Pins
from abipin.specs import admits, name_of
from abipin.versions import VersionRange, in_epoch, reaches, release_version

# "name", "name versions" or "name versions build", where versions is not bracketed or nested.
_PLAIN_ENTRY = re.compile(r"(?P<name>[\w.-]+) ?(?P<versions>[\w.*+!<>=~,|]*)(?P<build> [\w.*+]+)?")
_CONDITION = re.compile(r"""\bwhen=("[^"]*"|'[^']*'|[^,\]]+)""")
_FAR = 9999


@dataclass(frozen=True)
class Edit:
    """One change to a record: an entry replaced, or with no `old`, added."""

    key: EntryKey
    old: str | None
    new: str


@functools.lru_cache(maxsize=1024)
def entry_edits(
    pins: Pins, limits: VersionRange, releases: tuple[Version, ...]
) -> tuple[Edit, ...]:
    """Tighten each entry that admits more than `limits`, keeping what it already rules out."""
    edits = []
    for key, entries in pins.by_key.items():
        for entry in dict.fromkeys(entries):
            lacking = _lacking(entry, limits, releases)
            if lacking == VersionRange():
                continue
            if plain := _PLAIN_ENTRY.fullmatch(entry):
                versions = "|".join(_tightened(plain["versions"], lacking, releases))
                new = f"{plain['name']} {versions}{plain['build'] or ''}"
                edits.append(Edit(key, entry, new))
            elif (new := like(entry, in_order(lacking.conda.split(",")))) not in entries:
                edits.append(Edit(key, None, new))
    # No rule can edit an extra, and a dependency would install the provider for everyone.
    named = set(map(name_of, pins.entries))
    for entry in pins.extras:
        if name_of(entry) not in named and _lacking(entry, limits, releases) != VersionRange():
            versions = in_order(limits.conda.split(","))
            edits.append(Edit("constrains", None, f"{name_of(entry)} {versions}"))
    return tuple(dict.fromkeys(edits))


def like(entry: str, versions: str, build: str | None = None) -> str:
    """An entry for these versions of the package of `entry`, under its condition (CEP 43)."""
    if not (condition := _CONDITION.search(entry)):
        return " ".join(filter(None, (name_of(entry), versions, build)))
    fields = (f'version="{versions}"', build and f'build="{build}"', condition[0])
    return f"{name_of(entry)}[{','.join(filter(None, fields))}]"


def in_order(terms: Sequence[str]) -> str:
    """Join the terms of a conda spec as patched pins have them: floor, holes, cap."""
    return ",".join(sorted(terms, key=lambda term: (term[0] != ">", term[0] == "<")))


def edited(pins: Pins, edits: Sequence[Edit]) -> Pins:
    """The pins once the edits are made."""
    entries = {key: tuple(edited_entries(own, key, edits)) for key, own in pins.by_key.items()}
    return replace(pins, depends=entries["depends"], constrains=entries["constrains"])


def edited_entries(entries: Sequence[str], key: str, edits: Sequence[Edit]) -> list[str]:
    """A record's entries under one key, once the edits are made."""
    replacements = {edit.old: edit.new for edit in edits if edit.key == key and edit.old}
    additions = (edit.new for edit in edits if edit.key == key and not edit.old)
    return list(dict.fromkeys([*(replacements.get(each, each) for each in entries), *additions]))


def _lacking(entry: str, limits: VersionRange, releases: Sequence[Version]) -> VersionRange:
    """The part of `limits` that `entry` does not already enforce."""
    floor, cap = limits.floor, limits.cap
    probes = [*releases, *(_neighbours(floor) if floor else ()), *(_neighbours(cap) if cap else ())]
    admitted = [each for each in probes if admits(entry, each)]
    return VersionRange(
        floor if floor and any(each < floor for each in admitted) else None,
        cap if cap and any(reaches(each, cap) for each in admitted) else None,
        tuple(hole for hole in limits.holes if hole in admitted),
    )


def _neighbours(version: Version) -> list[Version]:
    """A version, and made-up ones just before and after it, which stand for unlisted releases."""
    parts = list(version.release)
    after = in_epoch(version.epoch, [*parts, _FAR])
    while parts and not parts[-1]:
        parts.pop()
    before = [in_epoch(version.epoch, [*parts[:-1], parts[-1] - 1, _FAR])] if parts else []
    return [*before, version, after]


def _tightened(versions: str, limits: VersionRange, releases: Sequence[Version]) -> Iterator[str]:
    for alternative in versions.split("|"):
        lacking = _lacking(f"any {alternative}".strip(), limits, releases)
        kept = [
            term for term in alternative.split(",") if term not in ("", "*")
            if not _is_superseded(term, lacking)
        ]  # fmt: skip
        terms = [*kept, *filter(None, lacking.conda.split(","))]
        yield in_order(terms) or "*"


def _is_superseded(term: str, limits: VersionRange) -> bool:
    if term[0] not in "<>":
        return False
    bound = release_version(term.lstrip("<>=").rstrip(".*"))
    if term[0] == ">":
        return limits.floor is not None and bound < limits.floor
    return limits.cap is not None and reaches(bound, limits.cap)
