"""The ABI gates: the candidate against the releases whose promises it takes part in."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace
from packaging.version import Version

from abipin.compat.diff import diff
from abipin.compat.lost_names import settled
from abipin.compat.snapshots import snapshot_of_file
from abipin.errors import AbipinError
from abipin.findings import NO_BASELINE, UNKNOWN, Finding, unknown
from abipin.gates import interim, toolkit
from abipin.gates.candidate import GateInput
from abipin.packages.package import Package
from abipin.packages.snapshot import Snapshot
from abipin.process import redact
from abipin.sources.baseline import Published, line_history
from abipin.sources.refs import Selection
from abipin.workers import attempt

UNLIKELY = "unlikely-boundary"
UNREAD = "index-unread"  # the subject of its `unknown`, by which that can be accepted


@dataclass(frozen=True)
class Neighbours:
    """The releases that a candidate is compared with."""

    baseline: Snapshot | None = None
    successor: Snapshot | None = None  # for a backport
    doubts: tuple[str, ...] = ()  # about the line's boundaries
    unread: tuple[str, ...] = ()  # why extra indexes were passed over
    # As `History.interim` gives them, each with its snapshot or with why there is none.
    interim: Mapping[str, Snapshot | AbipinError] = field(default_factory=dict)
    files: Mapping[str, Package] = field(default_factory=dict)  # by the hash of each snapshot

    @property
    def versions(self) -> list[str]:
        """Every release that the candidate is compared with."""
        return [*(each.version for each in (self.baseline, self.successor) if each), *self.interim]

    @property
    def snapshots(self) -> list[Snapshot]:
        """Those of these releases that could be read."""
        every = (self.baseline, self.successor, *self.interim.values())
        return [each for each in every if isinstance(each, Snapshot)]


def published_neighbours(candidate: GateInput, published: Published) -> Neighbours:
    """Find the releases to compare with, on the user's indexes and at the destination."""
    project, snapshot, version = candidate.project, candidate.snapshot, candidate.version
    history = line_history(project, version, snapshot.platform, published.files)
    history.require_earlier(version, published.versions)
    selection = Selection(snapshot.python, snapshot.platform, project=project)

    files: dict[str, Package] = {}

    def snapshot_of(other: Version) -> Snapshot:
        file = history.file_of(other, selection)
        found = snapshot_of_file(file, selection)
        files[found.sha256] = file
        return found

    baseline, successor = history.baseline(version), history.successor(version)
    unread = () if history.starts_line(version) else history.unread
    return Neighbours(
        baseline=snapshot_of(baseline) if baseline else None,
        successor=snapshot_of(successor) if successor else None,
        doubts=tuple(history.unlikely_boundaries(candidate.line_name)),
        unread=tuple(dict.fromkeys(error.cause for error in unread)),
        interim={
            str(each): attempt(partial(snapshot_of, each))
            for each in history.interim(version, published.versions)
        },
        files=files,
    )


def check(candidate: GateInput, neighbours: Neighbours, private: bool) -> list[Finding]:
    """Compare the candidate with its neighbours. `private` counts private modules in."""
    project, selection = candidate.project, Selection(project=candidate.project)

    def compare(old: Snapshot, new: Snapshot) -> list[Finding]:
        changes = diff(old, new, private=private, contracts=project.contracts)
        file = candidate.file if new is candidate.snapshot else neighbours.files.get(new.sha256)
        changes = settled(changes, new, lambda: file, selection)
        return [*changes, *toolkit.changes(project, old, new, private)]

    def grave_changes(old: Snapshot, new: Snapshot) -> list[Finding]:
        grave = (each for each in compare(old, new) if each.severity != "info")
        return [replace(each, baseline=old.version) for each in grave]

    findings = list(_about_the_history(candidate, neighbours))
    if before := neighbours.baseline:
        changes = compare(before, candidate.snapshot)
        findings += [replace(each, baseline=before.version) for each in changes]
    at_hand = [each for each in neighbours.interim.values() if isinstance(each, Snapshot)]
    findings += interim.check(candidate, before, at_hand, grave_changes)
    if after := neighbours.successor:
        promise = f"{after.label} is already out, and would break this backport's promise. "
        findings += [
            replace(each, baseline=after.version, cause=promise + each.cause)
            for each in grave_changes(candidate.snapshot, after)
        ]
    return findings


def _about_the_history(candidate: GateInput, neighbours: Neighbours) -> Iterator[Finding]:
    for doubt in neighbours.doubts:
        fix = "Correct its version in abipin.toml, unless it is planned."
        yield Finding(UNLIKELY, "warning", None, cause=doubt, fix=fix)
    for why in neighbours.unread:
        cause = f"An extra index may have a nearer release to compare with: {why}."
        yield unknown(UNREAD, cause, f"Mend or drop it, or {_how_to_accept(UNREAD)}.")
    if neighbours.baseline is None:
        cause = (
            f"Line {candidate.line_name} lists no usable release before {candidate.version}. "
            "If there is one, name it to `abipin gate --baseline`."
        )
        yield Finding(NO_BASELINE, "info", None, cause=cause)
    for version, error in neighbours.interim.items():
        if isinstance(error, AbipinError):
            release = f"{candidate.project.provider.name} {version}"
            cause = f"It was published, and cannot be compared with: {redact(error.cause)}."
            yield unknown(release, cause, f"Restore its file, or {_how_to_accept(release)}.")


def _how_to_accept(subject: str) -> str:
    return f'add [[accepted]] with rule = "{UNKNOWN}" and symbols = ["{subject}"]'
