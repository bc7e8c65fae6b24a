"""The ABI gates: the candidate against the releases whose promises it takes part in."""

from dataclasses import dataclass

from msgspec.structs import replace
from packaging.version import Version

from abipin.artifacts.history import Published, line_history
from abipin.artifacts.refs import Selection
from abipin.compat.diff import diff
from abipin.compat.snapshots import snapshot_of_file
from abipin.contracts.snapshot import Snapshot
from abipin.findings import Finding
from abipin.gates.candidate import GateInput

NO_BASELINE = "no-baseline"
UNLIKELY = "unlikely-boundary"
UNREAD = "index-unread"


@dataclass(frozen=True)
class Neighbours:
    baseline: Snapshot | None = None
    successor: Snapshot | None = None  # for a backport
    doubts: tuple[str, ...] = ()  # about the line's boundaries
    unread: tuple[str, ...] = ()  # why extra indexes were passed over

    @property
    def versions(self) -> list[str]:
        return [each.version for each in (self.baseline, self.successor) if each]


def published_neighbours(candidate: GateInput, published: Published) -> Neighbours:
    """The candidate's baseline and successor, among the user's indexes and what is `published`."""
    project, snapshot, version = candidate.project, candidate.snapshot, candidate.version
    history = line_history(project, version, snapshot.platform, published.files)
    history.require_earlier(version, published.versions)
    selection = Selection(snapshot.python, snapshot.platform, project=project)

    def snapshot_of(other: Version | None) -> Snapshot | None:
        return snapshot_of_file(history.file_of(other, selection), selection) if other else None

    doubts = tuple(history.unlikely_boundaries(candidate.line_name))
    baseline, successor = history.baseline(version), history.successor(version)
    unread = tuple(dict.fromkeys(error.cause for error in history.unread))
    return Neighbours(snapshot_of(baseline), snapshot_of(successor), doubts, unread)


def check(candidate: GateInput, neighbours: Neighbours, private: bool) -> list[Finding]:
    contracts = candidate.project.contracts
    fix = "Correct its version in abipin.toml, unless it is planned."
    findings = [Finding(UNLIKELY, "warning", None, cause=c, fix=fix) for c in neighbours.doubts]
    for why in neighbours.unread:
        cause = f"An extra index may have a nearer release to compare with: {why}."
        findings.append(Finding(UNREAD, "warning", None, cause=cause, fix="Mend or drop it."))
    if before := neighbours.baseline:
        changes = diff(before, candidate.snapshot, private=private, contracts=contracts)
        findings += [replace(each, baseline=before.version) for each in changes]
    else:
        cause = (
            f"Line {candidate.line_name} has no usable release before it, so it has no baseline."
        )
        findings.append(Finding(NO_BASELINE, "info", None, cause=cause))
    if after := neighbours.successor:
        promise = f"{after.label} is already out, and would break this backport's promise. "
        findings += [
            replace(each, baseline=after.version, cause=promise + each.cause)
            for each in diff(candidate.snapshot, after, private=private, contracts=contracts)
            if each.severity != "info"
        ]
    return findings
