"""The ABI gates: the candidate against the releases whose promises it takes part in."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace
from packaging.version import Version

from abipin.artifacts.history import line_history
from abipin.artifacts.refs import Selection
from abipin.compat.diff import diff
from abipin.compat.snapshots import snapshot_of_file
from abipin.contracts.snapshot import Snapshot
from abipin.findings import Finding
from abipin.gates.candidate import GateInput

NO_BASELINE = "no-baseline"


@dataclass(frozen=True)
class Neighbours:
    baseline: Snapshot | None = None
    successor: Snapshot | None = None  # for a backport

    @property
    def versions(self) -> list[str]:
        return [each.version for each in (self.baseline, self.successor) if each]


def published_neighbours(candidate: GateInput, extra_indexes: Sequence[str]) -> Neighbours:
    project, snapshot = candidate.project, candidate.snapshot
    history = line_history(project, candidate.version, snapshot.platform, extra_indexes)
    selection = Selection(snapshot.python, snapshot.platform, project=project)

    def snapshot_of(version: Version | None) -> Snapshot | None:
        if version is None:
            return None
        file = history.file_of(version, selection)
        return snapshot_of_file(file, selection)

    return Neighbours(
        snapshot_of(history.baseline(candidate.version)),
        snapshot_of(history.successor(candidate.version)),
    )


def check(candidate: GateInput, neighbours: Neighbours, private: bool) -> list[Finding]:
    findings = []
    if before := neighbours.baseline:
        changes = diff(before, candidate.snapshot, private=private)
        findings += [replace(each, baseline=before.version) for each in changes]
    else:
        cause = f"It is the first release of line {candidate.line_name}, so it has no baseline."
        findings.append(Finding(NO_BASELINE, "info", None, cause=cause))
    if after := neighbours.successor:
        promise = f"{after.label} is already out, and would break this backport's promise. "
        findings += [
            replace(each, baseline=after.version, cause=promise + each.cause)
            for each in diff(candidate.snapshot, after, private=private)
            if each.severity != "info"
        ]
    return findings
