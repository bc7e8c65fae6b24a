"""The promises of the withdrawn releases and pre-releases that came after the baseline.

Consumers were built against those too, so a candidate keeps what they added. It need not keep what
they broke, since undoing that is what the next release is for.
"""

from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace
from packaging.version import Version

from abipin.config.promises import breaks_between
from abipin.contracts import has_binaries
from abipin.contracts.cython.model import NOT_IMPORTED
from abipin.findings import UNKNOWN, Finding
from abipin.gates.candidate import GateInput
from abipin.packages.snapshot import Snapshot
from abipin.text import some_of

UNDONE = "break-undone"
DAMAGED = "interim-damaged"

# Gives the breaks and warnings from one release to another, each with the first as its baseline.
Compare = Callable[[Snapshot, Snapshot], list[Finding]]


def check(
    candidate: GateInput, baseline: Snapshot | None, interim: Sequence[Snapshot], compare: Compare
) -> Iterator[Finding]:
    """What the candidate does to the consumers of the `interim` releases, given oldest first."""
    interim = list(filter(has_binaries, interim))  # nothing can be built against the others
    if not interim:
        return
    releases = [baseline, *interim] if baseline else interim
    changes = {each.version: compare(each, candidate.snapshot) for each in releases}
    reported = list(changes[baseline.version]) if baseline else []
    for release in reversed(interim):
        found = changes[release.version]
        if any(each.rule == UNKNOWN for each in found) and (damaged := _damaged(release, compare)):
            found = [each for each in found if each.rule != UNKNOWN or each.module not in damaged]
            yield _damaged_note(release, damaged)
        if not found:
            continue
        undone: set[Finding] = set()
        for earlier in releases[: releases.index(release)]:
            undone.update(_undone(found, compare(earlier, release), changes[earlier.version]))
        if undone:
            yield _undone_warning(release, undone)
        fresh = _unreported(candidate, [each for each in found if each not in undone], reported)
        reported += fresh
        promise = f"{release.label} was published with a promise too. "
        yield from (replace(each, cause=promise + each.cause) for each in fresh)


def _damaged(release: Snapshot, compare: Compare) -> set[str]:
    """The modules and libraries that are broken in the release itself."""
    unseen = (each for each in compare(release, release) if each.rule == UNKNOWN)
    return {each.module for each in unseen if each.module and NOT_IMPORTED not in each.cause}


def _undone(
    found: Sequence[Finding], on_the_way: Sequence[Finding], in_all: Sequence[Finding]
) -> Iterator[Finding]:
    """Those of `found` that only put back what an earlier release had.

    `on_the_way` are the changes from that release to the interim one, and `in_all` those from it
    to the candidate. The subject of a whole module's break is that module.
    """
    broken = {each.subject for each in on_the_way if each.blocks}
    still_broken = {each.subject for each in in_all if each.blocks}
    for finding in found:
        names = {finding.subject, finding.module}
        if finding.rule != UNKNOWN and names & broken and not names & still_broken:
            yield finding


def _unreported(
    candidate: GateInput, found: Sequence[Finding], reported: Sequence[Finding]
) -> list[Finding]:
    """Those of `found` that are not `reported` for another release, and declared there alike."""

    def identity(finding: Finding) -> object:
        other = Version(finding.baseline or "")
        between = breaks_between(candidate.project, other, candidate.version)
        is_declared = any(each.names(finding.subject, finding.module) for each in between)
        return finding.rule, finding.severity, finding.subject, is_declared

    known = set(map(identity, reported))
    return [each for each in found if identity(each) not in known]


def _damaged_note(release: Snapshot, modules: set[str]) -> Finding:
    """Nothing links with a damaged library, and a build takes from a module only its .pxd."""
    cause = f"These are broken in {release.label}, so only what they declare was compared."
    names = some_of(sorted(modules))
    return Finding(DAMAGED, "info", None, old=names, cause=cause, baseline=release.version)


def _undone_warning(release: Snapshot, undone: set[Finding]) -> Finding:
    cause = f"It undoes what {release.label} broke, and so breaks what was built against that."
    fix = f"Have whatever was built against {release.version} rebuilt."
    names = some_of(sorted({each.title for each in undone}))
    return Finding(
        UNDONE, "warning", None, old=names, cause=cause, fix=fix, baseline=release.version
    )
