"""All gates on one file of one release."""

import dataclasses
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from abipin.compat.diff import broken_promise
from abipin.compat.snapshots import snapshot_like, snapshot_of_file
from abipin.config.model import Line
from abipin.config.promises import require_reasons
from abipin.contracts import has_binaries
from abipin.errors import AbipinError
from abipin.findings import Finding, exit_code, unknown
from abipin.gates import acceptance, comparison, cycles, imports, interop, libraries, sonames
from abipin.gates.acceptance import declarations_of
from abipin.gates.advice import advise
from abipin.gates.candidate import GateInput
from abipin.manifest import GateBasis
from abipin.packages.archives import CONDA_SUFFIXES
from abipin.packages.snapshot import SavedSnapshot, Snapshot
from abipin.process import redact
from abipin.progress import progress
from abipin.sources.baseline import Published
from abipin.sources.refs import Ref, Selection
from abipin.sources.releases import locate_release, provider_releases
from abipin.text import sentence, under
from abipin.versions import parse_version

# The gates that need no baseline. To add one, write its file and list it here.
GATES: dict[str, Callable[[GateInput], Iterable[Finding]]] = {
    gate.RULE: gate.check for gate in (imports, cycles, libraries, sonames, interop)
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
    snapshot: Snapshot = field(repr=False)  # of the release
    declarations: str = ""  # as in GateBasis
    interim: tuple[str, ...] = ()  # the withdrawn releases and pre-releases since the baseline

    @property
    def emulator(self) -> str | None:
        """What the candidate was imported under, if not natively."""
        return self.snapshot.emulator

    @property
    def basis(self) -> GateBasis:
        """What the verdict was made from, by which it can later be told to be stale."""
        return GateBasis(self.baseline, self.successor, self.declarations, self.interim)

    @property
    def exit_code(self) -> int:
        """1 if something breaks, else 2 if something could not be checked, else 0."""
        return exit_code(self.findings)

    @property
    def title(self) -> str:
        """The candidate, its baseline and its cell, as a heading."""
        others = " and ".join(filter(None, (self.baseline, *self.interim, self.successor)))
        against = f" against {others}" if others else ""
        cell = f"{self.platform}, Python {self.python}{under(self.emulator)}"
        return f"{self.name} {self.version}{against} ({cell})"


@dataclass(frozen=True)
class GateOptions:
    """How a person may have the gates run. A release always takes the defaults."""

    baseline: Ref | None = None  # in place of the one that the history gives
    accept: bool = True  # whether what abipin.toml declares and accepts counts
    private: bool = False  # whether changes in private modules count


DEFAULT_OPTIONS = GateOptions()


def gate(
    candidate: Ref,
    selection: Selection,
    options: GateOptions = DEFAULT_OPTIONS,
    published: Published | None = None,
) -> GateResult:
    """Run every gate on a release, by the project that describes it or else by defaults."""
    baseline, accept, private = options.baseline, options.accept, options.private
    if accept:
        require_reasons(selection.project)
    progress(f"Importing {candidate.name if isinstance(candidate, Path) else candidate}")
    subject = _gate_input(candidate, selection)
    findings: list[Finding] = []
    if not has_binaries(subject.snapshot):
        cause = (
            f"{subject.snapshot.label} has no binary, .pxd or public name, so nothing was gated."
        )
        findings.append(unknown(None, cause, "Name the package that holds the code."))
    progress("Comparing with the baseline")
    neighbours = comparison.Neighbours()
    if baseline is not None:
        neighbours = comparison.Neighbours(snapshot_like(baseline, subject.snapshot, selection))
    try:
        if baseline is None:
            neighbours = comparison.published_neighbours(
                subject, published or _beside(candidate, subject, selection)
            )
        findings += comparison.check(subject, neighbours, private)
    except AbipinError as error:
        findings.append(_could_not_run("The comparison with the baseline", error))
    for rule, check in GATES.items():
        progress(f"Gate {rule}")
        try:
            found = list(check(subject))
            # The comparison also sees a library that has ceased to load.
            said = {(each.rule, each.module, each.symbol, each.cause) for each in found}
            findings = [f for f in findings if (f.rule, f.module, f.symbol, f.cause) not in said]
            findings += found
        except AbipinError as error:
            findings.append(_could_not_run(f"The gate {rule}", error))
    snapshot, advice = subject.snapshot, None
    if accept:
        findings = acceptance.accept(
            subject.project,
            subject.version,
            neighbours.versions,
            findings,
            [snapshot, *neighbours.snapshots],
        )
        advice = advise(subject.project, subject.version, findings, neighbours.interim)
    if before := neighbours.baseline:
        changes = (each for each in findings if each.baseline == before.version)
        findings = [
            *broken_promise(before, snapshot, changes, selection.project.contracts),
            *findings,
        ]
    return GateResult(
        name=snapshot.name,
        version=snapshot.version,
        python=snapshot.python,
        platform=snapshot.platform,
        sha256=snapshot.sha256,
        baseline=neighbours.baseline.version if neighbours.baseline else None,
        successor=neighbours.successor.version if neighbours.successor else None,
        findings=tuple(findings),
        advice=advice,
        declarations=declarations_of(subject.project, subject.version),
        snapshot=snapshot,
        interim=tuple(neighbours.interim),
    )


def _gate_input(ref: Ref, selection: Selection) -> GateInput:
    file = locate_release(ref, selection)
    snapshot = snapshot_of_file(file, selection, every_module=True)
    version = parse_version(snapshot.version)
    project = selection.project.for_provider(snapshot.name)
    if not project.lines:
        project = dataclasses.replace(project, lines={str(version.major): Line()})
    project.line(version)  # raises for a version that is in no line
    return GateInput(project, version, snapshot, None if isinstance(file, SavedSnapshot) else file)


def _could_not_run(what: str, error: AbipinError) -> Finding:
    return unknown(None, f"{what} could not run: {redact(error.cause)}.", sentence(error.fix))


def _beside(ref: Ref, subject: GateInput, selection: Selection) -> Published:
    """The provider's packages in the channels of a conda: ref, or in a conda file's own channel."""
    if isinstance(ref, Path):
        is_in_channel = ref.name.endswith(CONDA_SUFFIXES) and any(ref.parent.glob("repodata.json*"))
        own = [str(ref.absolute().parent.parent)] if is_in_channel else []
        channels = [*own, *selection.channels] if ref.name.endswith(CONDA_SUFFIXES) else []
    else:
        named = selection.channels or selection.project.provider.channels
        channels = list(named) if ref.source == "conda" else []
    platform = subject.snapshot.platform
    found = provider_releases(
        subject.project, users_indexes=False, channels=channels, platform=platform
    )
    return Published([file for release in found for file in release.files])
