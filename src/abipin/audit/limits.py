"""From verdicts to limits, and from limits to edits that only ever tighten a conda pin."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from packaging.version import Version

from abipin.audit.dependents import entry_admits
from abipin.audit.values import Dependent, Edit, Limits
from abipin.patches.specs import name_of
from abipin.versions import conda_cap, reaches, version_or_none

# "name", "name versions" or "name versions build", where versions is not bracketed or nested.
_PLAIN_ENTRY = re.compile(r"(?P<name>[\w.-]+) ?(?P<versions>[\w.*+!<>=~,|]*)(?P<build> [\w.*+]+)?")
_FAR = 9999


def limits_around(
    fitting: Collection[Version], breaking: Collection[Version], declared: Collection[Version]
) -> Limits:
    """The limits that keep `breaking` out and `fitting`, which is not empty, in.

    A `declared` break is a limit too, unless something beyond it is known to fit.
    """
    oldest, newest = min(fitting), max(fitting)
    floors = [each for each in declared if reaches(oldest, each)]
    if below := [each for each in breaking if each < oldest]:
        floors = [each for each in floors if each > max(below)] or [oldest]
    # A cap shuts out its own pre-releases, so a release whose candidate fits can only be a hole.
    beyond = [each for each in breaking if not reaches(newest, each)]
    caps = [each for each in declared if not reaches(newest, each)]
    caps += [_cap_at(each, newest) for each in beyond]
    return Limits(
        floor=min(max(floors), oldest) if floors else None,
        cap=min(caps, default=None),
        holes=tuple(sorted(each for each in breaking if each > oldest and each not in beyond)),
    )


def capped(limits: Limits, cap: Version) -> Limits:
    return replace(limits, cap=min(cap, limits.cap or cap))


def within(limits: Limits, version: Version) -> bool:
    too_old = limits.floor is not None and version < limits.floor
    too_new = limits.cap is not None and reaches(version, limits.cap)
    return not (too_old or too_new or version in limits.holes)


def conda_spec(limits: Limits) -> str:
    return ",".join(_terms(limits, conda_cap(limits.cap) if limits.cap else None))


def pep440_spec(limits: Limits) -> str:
    return ",".join(_terms(limits, f"<{limits.cap}" if limits.cap else None))


def entry_edits(dependent: Dependent, limits: Limits, releases: Sequence[Version]) -> list[Edit]:
    """Tighten each entry that admits more than `limits`, keeping what it already rules out."""
    edits = []
    for key, entries in dependent.entries.items():
        for entry in dict.fromkeys(entries):
            lacking = _lacking(entry, limits, releases)
            if lacking == Limits():
                continue
            if plain := _PLAIN_ENTRY.fullmatch(entry):
                versions = "|".join(_tightened(plain["versions"], lacking, releases))
                new = f"{plain['name']} {versions}{plain['build'] or ''}"
                edits.append(Edit(key, entry, new))
            elif (new := f"{name_of(entry)} {conda_spec(lacking)}") not in entries:
                edits.append(Edit(key, None, new))
    return edits


def edited(dependent: Dependent, edits: Sequence[Edit]) -> Dependent:
    return replace(
        dependent,
        depends=tuple(edited_entries(dependent.depends, "depends", edits)),
        constrains=tuple(edited_entries(dependent.constrains, "constrains", edits)),
    )


def edited_entries(entries: Sequence[str], key: str, edits: Sequence[Edit]) -> list[str]:
    replacements = {edit.old: edit.new for edit in edits if edit.key == key and edit.old}
    additions = (edit.new for edit in edits if edit.key == key and not edit.old)
    return list(dict.fromkeys([*(replacements.get(each, each) for each in entries), *additions]))


def _cap_at(breaking: Version, newest_fitting: Version) -> Version:
    """A pre-release that breaks stands for its final release."""
    final = Version(breaking.base_version)
    return final if breaking.is_prerelease and not reaches(newest_fitting, final) else breaking


def _terms(limits: Limits, cap: str | None) -> Iterator[str]:
    if limits.floor:
        yield f">={limits.floor}"
    yield from (f"!={hole}" for hole in limits.holes)
    if cap:
        yield cap


def _lacking(entry: str, limits: Limits, releases: Sequence[Version]) -> Limits:
    """The part of `limits` that `entry` does not already enforce."""
    floor, cap = limits.floor, limits.cap
    probes = [*releases, *(_neighbours(floor) if floor else ()), *(_neighbours(cap) if cap else ())]
    admitted = [each for each in probes if entry_admits(entry, each)]
    return Limits(
        floor if floor and any(each < floor for each in admitted) else None,
        cap if cap and any(reaches(each, cap) for each in admitted) else None,
        tuple(hole for hole in limits.holes if hole in admitted),
    )


def _neighbours(version: Version) -> list[Version]:
    """A version, and made-up ones just before and after it, which stand for unlisted releases."""
    parts = list(version.release)
    after = Version(".".join(map(str, [*parts, _FAR])))
    while parts and not parts[-1]:
        parts.pop()
    before = [Version(".".join(map(str, [*parts[:-1], parts[-1] - 1, _FAR])))] if parts else []
    return [*before, version, after]


def _tightened(versions: str, limits: Limits, releases: Sequence[Version]) -> Iterator[str]:
    for alternative in versions.split("|"):
        lacking = _lacking(f"any {alternative}".strip(), limits, releases)
        kept = [
            term for term in alternative.split(",") if term not in ("", "*")
            if not _is_superseded(term, lacking)
        ]  # fmt: skip
        terms = [*kept, *filter(None, conda_spec(lacking).split(","))]
        yield ",".join(sorted(terms, key=lambda term: (term[0] != ">", term[0] == "<"))) or "*"


def _is_superseded(term: str, limits: Limits) -> bool:
    bound = version_or_none(term.lstrip("<>="))
    if bound is None:
        return False
    if term[0] == ">":
        return limits.floor is not None and bound < limits.floor
    return term[0] == "<" and limits.cap is not None and reaches(bound, limits.cap)
