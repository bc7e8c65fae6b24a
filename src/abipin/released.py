"""What became of a release, stage by stage, for the terminal and for the report."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from abipin.config.model import Project
from abipin.config.promises import boundaries, promise, run_exports
from abipin.deploy import Deployed, Patch
from abipin.errors import AbipinError
from abipin.findings import Finding, exit_code
from abipin.gates.run import GateResult
from abipin.manifest import Check, Entry
from abipin.pages import with_plan
from abipin.prepare import Prepared
from abipin.process import redact
from abipin.rehearsal import NAME as REHEARSAL
from abipin.report.groups import verdict
from abipin.report.page_values import Command, Page, PatchedFile, Pin, Stage, Status

_GRAVEST_FIRST: tuple[Status, ...] = ("failed", "warning", "passed", "skipped")


@dataclass(frozen=True)
class Released:
    project: Project
    version: Version
    prepared: Prepared
    patch: Patch | None
    deployed: Deployed | None
    refusal: AbipinError | None
    report: Path

    @property
    def title(self) -> str:
        return f"{self.project.provider.name} {self.version}"

    @property
    def findings(self) -> list[Finding]:
        """Each once, though every cell finds it."""
        found = [finding for gate in self.prepared.gates for finding in gate.findings]
        found += [finding for each in self.trials for finding in each.findings]
        if self.patch:
            found += [*self.patch.plan.findings, *self.patch.findings]
        return list(dict.fromkeys(found))

    @property
    def stages(self) -> list[Stage]:
        return [*map(_gate_stage, self.prepared.gates), *self._trial_stages(), *self._last_stages()]

    @property
    def trials(self) -> list[Check]:
        return [each.check for each in self.prepared.outcomes if each.check.name != "gates"]

    def _trial_stages(self) -> Iterator[Stage]:
        """One for each check, as its gravest result over the files."""
        for name in dict.fromkeys(check.name for check in self.trials):
            checks = [check for check in self.trials if check.name == name]
            status = min((check.status for check in checks), key=_GRAVEST_FIRST.index)
            details = (each.detail.partition("\n")[0] for each in checks if each.status == status)
            yield Stage(name, status, redact("; ".join(dict.fromkeys(details))))

    def _last_stages(self) -> Iterator[Stage]:
        if rehearsal := self.prepared.rehearsal:
            yield Stage(REHEARSAL, rehearsal.status, redact(rehearsal.detail))
        if self.patch:
            yield _patch_stage(self.patch)
        if self.deployed is None:
            is_to_blame = self.prepared.refusal is None
            yield Stage("publish", "failed" if is_to_blame else "skipped", "did not happen")
        elif self.deployed.dry_run:
            yield Stage("publish", "skipped", "a dry run")
        else:
            offered = (file.entry for file in self.deployed.files if file.action != "withdrawn")
            where = self.deployed.destination
            yield Stage("publish", "passed", f"{files_text(offered)} at {where}")


def release_page(released: Released) -> Page:
    """It says what is so, not what this run did, so that a second run writes the same page."""
    status, headline, summary = _outcome(released)
    deployed = released.deployed
    commands = deployed.commands if deployed and not deployed.dry_run else {}
    page = Page(
        title=released.title,
        status=status,
        verdict=headline,
        summary=summary,
        stages=tuple(released.stages),
        findings=tuple(released.findings) if released.prepared.gates else None,
        pins=_pins(released.project, released.version),
        rehearsal=_rehearsed(released),
        notes=tuple(dict.fromkeys(each.note for each in released.trials if each.note)),
        commands=tuple(Command(label, redact(text)) for label, text in commands.items()),
    )
    return with_plan(page, released.patch.plan) if released.patch else page


def _rehearsed(released: Released) -> PatchedFile | None:
    rehearsal = released.prepared.rehearsal
    if rehearsal is None or rehearsal.before == rehearsal.after:
        return None
    pins = (rehearsal.before,), (rehearsal.after,)
    return PatchedFile(rehearsal.consumer, *pins, rehearsal.outcome)


def _outcome(released: Released) -> tuple[Status, str, str]:
    if error := released.refusal:
        return (
            "failed",
            "Refused" if error.exit_code == 1 else "Could not finish",
            redact(str(error)),
        )
    if released.deployed and released.deployed.dry_run:
        return "passed", "Ready", "Every check passed. This was a dry run, so nothing is published."
    if warnings := released.prepared.warnings:
        return (
            "warning",
            "Published with warnings",
            redact(warnings[0].check.detail.partition("\n")[0]),
        )
    accepted = sum(finding.accepted for finding in released.findings)
    known = f", with {accepted:,} findings that abipin.toml accepts" if accepted else ""
    return "passed", "Published", f"Every gate and trial passed{known}."


def _gate_stage(gate: GateResult) -> Stage:
    against = f"against {gate.baseline}" if gate.baseline else "no baseline"
    tally = verdict([each for each in gate.findings if each.severity != "info"]).partition(": ")[2]
    detail = f"{gate.platform}, Python {gate.python}, {against}: {tally}"
    return Stage("gates", "failed" if gate.exit_code else "passed", detail)


def _patch_stage(patch: Patch) -> Stage:
    count = len(patch.plan.diff)
    changes = f"{count} dependent{'s' * (count != 1)} to patch" if count else "nothing to patch"
    outcomes: tuple[tuple[Status, str], ...] = (
        ("passed", ", proved by the solver" if count else ""),
        ("failed", ", and the proof failed"),
        ("warning", ", and some files could not be proved"),
    )
    status, proof = outcomes[exit_code((*patch.plan.findings, *patch.findings))]
    return Stage("patch", status, changes + proof)


def files_text(entries: Iterable[Entry]) -> str:
    """How many files there are of each kind."""
    counts = Counter(entry.kind for entry in entries)
    nouns = {"wheel": "wheel", "conda": "conda package"}
    parts = [f"{count} {nouns[kind]}{'s' * (count != 1)}" for kind, count in sorted(counts.items())]
    return " and ".join(parts) or "no file"


def _pins(project: Project, version: Version) -> tuple[Pin, ...]:
    cap = promise(project, version).cap
    is_boundary = cap in boundaries(project, project.line_name(version))
    why = f"Up to the boundary at {cap}." if is_boundary else "Up to the end of its line."
    return tuple(Pin(spec, "run_exports", why) for spec in run_exports(project, version))
