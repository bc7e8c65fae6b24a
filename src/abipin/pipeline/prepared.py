"""What a build has found and staged."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from abipin.building.sdists import Sdist
from abipin.errors import AbipinError, RefusedError
from abipin.findings import LISTED_BROKEN, NO_BASELINE, UNKNOWN
from abipin.gates.run import GateResult
from abipin.manifest import GATES, Check, Status
from abipin.packages.package import Artifact
from abipin.pipeline.rehearsal import Rehearsal
from abipin.platforms import Cell
from abipin.publish.outdir import StagedFile
from abipin.report.findings import verdict
from abipin.text import as_fix, some_of


@dataclass(frozen=True)
class CheckResult:
    """One check of one file."""

    cell: Cell
    filename: str
    check: Check


@dataclass
class Prepared:
    """The results of a build. An `add` method raises once it has recorded one that stops it."""

    gates: list[GateResult] = field(default_factory=list)
    outcomes: list[CheckResult] = field(default_factory=list)
    staged: list[StagedFile] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # worth knowing, though they stop nothing
    refusal: AbipinError | None = None  # the first cell's; the cells that passed are staged
    rehearsal: Rehearsal | None = None

    def add_gate(self, cell: Cell, filename: str, result: GateResult, config: Path) -> Check:
        """Record the gates' result for one file. Raises if it stops the release."""
        notable = tuple(finding for finding in result.findings if finding.severity != "info")
        status: Status = "failed" if result.exit_code else "passed"
        said = verdict([*notable, *(each for each in result.findings if each.rule == NO_BASELINE)])
        check = Check(GATES, status, said, notable, basis=result.basis, emulator=result.emulator)
        self.gates.append(result)
        self.outcomes.append(CheckResult(cell, filename, check))
        if breaks := [finding for finding in notable if finding.blocks]:
            named = [" in ".join(filter(None, (each.rule, each.subject))) for each in breaks]
            fix = f"fix that, or declare it in {config}" if result.advice else breaks[0].fix
            # No declaration lets a release pass that is listed as broken.
            fix = next((each.fix for each in notable if each.rule == LISTED_BROKEN), fix)
            raise RefusedError(f"{result.title}: {some_of(named, 1)}", as_fix(fix))
        if result.exit_code:
            blind = next(each for each in notable if each.rule == UNKNOWN and not each.accepted)
            cause = f"{result.title} could not be gated: {blind.cause.rstrip('.')}"
            raise AbipinError(cause, as_fix(blind.fix))
        return check

    def add_checks(self, cell: Cell, file: Artifact | Sdist, found: Iterable[Check]) -> list[Check]:
        """Record the checks of one file. Raises if one has failed."""
        checks = list(found)
        self.outcomes += [CheckResult(cell, file.path.name, check) for check in checks]
        self.add_notes(check.note for check in checks if check.note)
        for check in checks:
            if check.status == "failed":
                cause, _, log = check.detail.partition("\n")
                cause = f"{file.path.name} failed '{check.name}': {cause.rstrip('.')}"
                raise RefusedError(cause, "mend that before you release", detail=log)
        return checks

    @property
    def warnings(self) -> list[CheckResult]:
        """The checks that ended in a warning."""
        return [each for each in self.outcomes if each.check.status == "warning"]

    def add_notes(self, notes: Iterable[str]) -> None:
        """Record notes, each only once."""
        self.notes = list(dict.fromkeys([*self.notes, *notes]))

    def absorb(self, other: "Prepared") -> None:
        """Take in the results of another cell."""
        self.gates += other.gates
        self.outcomes += other.outcomes
        self.staged = list({each.path: each for each in (*self.staged, *other.staged)}.values())
        self.add_notes(other.notes)
        self.rehearsal = self.rehearsal or other.rehearsal
        if self.refusal and other.refusal:
            self.add_notes([f"Also stopped: {other.refusal}"])
        self.refusal = self.refusal or other.refusal
