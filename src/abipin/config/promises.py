"""The promise that a release makes: which later releases keep its consumers working."""

import re
from collections.abc import Iterable

from packaging.version import Version

from abipin.config.model import Break, Project
from abipin.errors import AbipinError
from abipin.specs import name_of
from abipin.versions import CondaVersion, VersionRange, in_epoch, reaches

# What the gates write where a person has to give the reason.
PLACEHOLDER_REASON = "SAY WHY"
_PLACEHOLDER = re.compile(rf"{PLACEHOLDER_REASON}|TODO|TBD|FIXME|XXX|REASON|WHY", re.I)


def is_placeholder(reason: str) -> bool:
    """Whether a reason only marks the place for one, as "TODO" does."""
    return bool(_PLACEHOLDER.fullmatch(reason.strip(" .:!?<>[]") or PLACEHOLDER_REASON))


def require_reasons(project: Project) -> None:
    """Raise if a break, an acceptance or a broken release has a placeholder for its reason."""
    entries = [(f"the break at {each.version}", each.reason) for each in project.breaks]
    entries += [(f"the accepted {each.rule}", each.reason) for each in project.accepted]
    for line in project.lines.values():
        entries += [(f"the broken {version}", reason) for version, reason in line.broken.items()]
    for entry, reason in entries:
        if is_placeholder(reason):
            raise AbipinError(
                f"{project.file}: the reason of {entry} is still '{reason}'",
                "say what changed, since its users will read that",
            )


def why_broken(project: Project, version: Version) -> str | None:
    """The reason for which a release is listed as broken, if it is."""
    reasons = (line.broken.get(version) for line in project.lines.values())
    return next(filter(None, reasons), None)


def boundaries(project: Project, line_name: str) -> list[Version]:
    """The versions of a line's declared boundaries, oldest first."""
    return sorted(
        declared.version
        for declared in project.breaks
        if declared.kind == "boundary" and project.line_name(declared.version) == line_name
    )


def line_end(line_name: str, epoch: int = 0) -> Version:
    """The first version after a line: 13 for line 12."""
    *leading, last = map(int, line_name.split("."))
    return in_epoch(epoch, [*leading, last + 1])


def end_of_series(project: Project, version: Version) -> Version:
    """The end of the version's line, or where it is in none, the next major version."""
    end = line_end(project.line_name_or_none(version) or str(version.major), version.epoch)
    if isinstance(version, CondaVersion) and len(version.release) == 1:
        return CondaVersion(f"{end}a")  # conda puts 10e before 10.0a0
    return end


def promise(project: Project, version: Version) -> VersionRange:
    """From `version` to the next boundary, or to the end of its line."""
    line_name = project.line_name(version)
    ahead = (each for each in boundaries(project, line_name) if not reaches(version, each))
    return VersionRange(version, next(ahead, end_of_series(project, version)))


def run_exports(project: Project, version: Version) -> list[str]:
    """The conda specs that a build against `version` inherits.

    They name the binaries alone. A metapackage may not exist, and has requirements of its own.
    """
    return [f"{project.binaries_package(version)} {promise(project, version).conda}"]


def exports_promise(project: Project, version: Version, exported: Iterable[str]) -> bool:
    """Whether what a build exports of the provider is the promise, in any spelling."""
    own = (spec for spec in exported if name_of(spec) in project.provider.names)
    return set(map(_terms, own)) == set(map(_terms, run_exports(project, version)))


def _terms(spec: str) -> tuple[str, frozenset[str]]:
    """A spec's name and bounds without needless zeros: the builders write <1.3a0 as <1.3.0a0."""
    name = name_of(spec)
    bounds = re.sub(r"\s", "", spec.partition(name)[2])
    return name, frozenset(re.sub(r"(\.0+)+(?=a0|,|$)|(?<=\.)0+(?=\d)", "", bounds).split(","))


def boundary_between(project: Project, one: Version, other: Version) -> Version | None:
    """A declared boundary that has the two releases on different sides."""
    for boundary in boundaries(project, project.line_name(max(one, other))):
        if reaches(one, boundary) != reaches(other, boundary):
            return boundary
    return None


def breaks_between(project: Project, one: Version, other: Version) -> list[Break]:
    """The declared breaks that have the two releases on different sides."""
    return [
        each
        for each in project.breaks
        if reaches(one, each.version) != reaches(other, each.version)
    ]


def narrow_breaks(project: Project, built_against: Version, candidate: Version) -> list[str]:
    """The symbols declared broken after the one release, up to the other."""
    return [
        symbol
        for declared in project.breaks
        if reaches(candidate, declared.version) and not reaches(built_against, declared.version)
        for symbol in declared.symbols
    ]
