"""All gates on one file of one release."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from abipin.abi.providers import snapshot_like, snapshot_of_file
from abipin.abi.snapshot import is_snapshot_file, load_snapshot
from abipin.artifacts.refs import Ref, Selection
from abipin.artifacts.releases import locate_binaries
from abipin.config.load import project_of
from abipin.config.model import Line, Project, Provider
from abipin.errors import AbipinError
from abipin.findings import Finding, exit_code, unknown
from abipin.gates import acceptance, baselines, cycles, imports, interop, sonames
from abipin.gates.advice import advise
from abipin.gates.candidate import Candidate
from abipin.process import redact
from abipin.versions import parse_version

# The gates that need no baseline. To add one, write its file and list it here.
GATES: dict[str, Callable[[Candidate], Iterable[Finding]]] = {
    gate.RULE: gate.check for gate in (imports, cycles, sonames, interop)
}


@dataclass(frozen=True)
class GateResult:
    name: str
    version: str
    python: str
    platform: str
    sha256: str
    baseline: str | None
    successor: str | None  # the later release that a backport was also compared with
    findings: tuple[Finding, ...]
    advice: str | None  # abipin.toml entries that would accept what blocks

    @property
    def exit_code(self) -> int:
        return exit_code(self.findings)

    @property
    def title(self) -> str:
        others = " and ".join(filter(None, (self.baseline, self.successor)))
        against = f" against {others}" if others else ""
        return f"{self.name} {self.version}{against} ({self.platform}, Python {self.python})"


def gate(
    project: Project | None,
    candidate: Ref,
    selection: Selection,
    *,
    baseline: Ref | None = None,
    accept: bool = True,
    private: bool = False,
    extra_indexes: Sequence[str] = (),
    progress: Callable[[str], None] = lambda activity: None,
) -> GateResult:
    """With no `project`, the one that describes the package is used, or else defaults."""
    progress(f"Importing {candidate.name if isinstance(candidate, Path) else candidate}")
    subject = _candidate(project, candidate, selection)
    findings: list[Finding] = []
    progress("Comparing with the baseline")
    neighbours = baselines.Neighbours()
    if baseline is not None:
        neighbours = baselines.Neighbours(snapshot_like(baseline, subject.snapshot, selection))
    try:
        if baseline is None:
            neighbours = baselines.published_neighbours(subject, extra_indexes)
        findings += baselines.check(subject, neighbours, private)
    except AbipinError as error:
        findings.append(_could_not_run("The comparison with the baseline", error))
    for rule, check in GATES.items():
        progress(f"Gate {rule}")
        try:
            findings += check(subject)
        except AbipinError as error:
            findings.append(_could_not_run(f"The gate {rule}", error))
    if accept:
        findings = acceptance.accept(
            subject.project, subject.version, neighbours.versions, findings
        )
    snapshot = subject.snapshot
    return GateResult(
        name=snapshot.name,
        version=snapshot.version,
        python=snapshot.python,
        platform=snapshot.platform,
        sha256=snapshot.sha256,
        baseline=neighbours.baseline.version if neighbours.baseline else None,
        successor=neighbours.successor.version if neighbours.successor else None,
        findings=tuple(findings),
        advice=advise(subject.project, subject.version, findings) if accept else None,
    )


def _candidate(project: Project | None, ref: Ref, selection: Selection) -> Candidate:
    if isinstance(ref, Path) and is_snapshot_file(ref):
        file, snapshot = None, load_snapshot(ref)
    else:
        file = locate_binaries(ref, selection)
        snapshot = snapshot_of_file(
            file,
            selection.python,
            provider=project.provider if project else None,
            channels=selection.channels,
            every_module=True,
        )
    version = parse_version(snapshot.version)
    project = project or project_of(snapshot.name)
    project = project or Project(Provider(snapshot.name), {str(version.major): Line()})
    project.line(version)  # raises for a version that is in no line
    return Candidate(project, version, snapshot, file)


def _could_not_run(what: str, error: AbipinError) -> Finding:
    cause, _, fix = redact(str(error)).partition("; ")
    return unknown(
        None, f"{what} could not run: {cause}.", f"{fix[:1].upper()}{fix[1:]}." if fix else ""
    )
