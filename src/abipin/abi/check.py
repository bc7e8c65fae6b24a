"""A consumer against provider releases: a verdict for each, the range that fits, and its pin."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from abipin.abi.candidates import Candidate, Skipped, find_candidates
from abipin.abi.fit import (
    TRY_CONFIRM,
    Fit,
    Verdict,
    fit,
    import_packages,
    verdict_of,
    without_neighbours,
)
from abipin.abi.needs import Needs, open_consumer, read_needs
from abipin.abi.pins import compare, declared_majors, declared_pins
from abipin.abi.range import Range, fitting_range
from abipin.abi.snapshot import Snapshot
from abipin.artifacts.artifact import Artifact
from abipin.artifacts.platforms import NOARCH, python_fits
from abipin.artifacts.refs import Selection, version_order
from abipin.errors import AbipinError
from abipin.findings import Finding, unknown

Progress = Callable[[str], None]


@dataclass(frozen=True)
class Result:
    provider: str
    version: str
    verdict: Verdict
    findings: tuple[Finding, ...]
    yanked: bool
    confirmed: Verdict | None = None  # what a real import gave, if one was tried


@dataclass(frozen=True)
class ProviderReport:
    name: str
    taken: Needs | None  # None if no release could be looked at
    results: tuple[Result, ...]
    range: Range | None
    declared: tuple[str, ...]
    findings: tuple[Finding, ...]  # about the declared pin


@dataclass(frozen=True)
class Report:
    consumer: Artifact
    providers: tuple[ProviderReport, ...]
    skipped: tuple[Skipped, ...]

    @property
    def results(self) -> list[Result]:
        return [result for provider in self.providers for result in provider.results]

    @property
    def exit_code(self) -> int:
        verdicts = {result.verdict for result in self.results}
        return 1 if verdicts & {"fails", "risky"} else 2 if "unknown" in verdicts else 0


def check(
    ref: str,
    against: Sequence[str],
    selection: Selection,
    *,
    confirm: bool = False,
    progress: Progress = lambda activity: None,
) -> Report:
    """With `confirm`, each pair is also really imported."""
    progress(f"Reading {ref}")
    consumer = open_consumer(ref, selection)
    candidates, skipped = find_candidates(against, consumer, _selection_for(consumer, selection))
    needs = read_needs(consumer, progress)
    by_provider = defaultdict(list)
    for candidate in sorted(candidates, key=lambda each: version_order(each.version)):
        by_provider[candidate.settings.name].append(candidate)
    reports = (
        _check_provider(consumer, needs, name, releases, confirm, progress)
        for name, releases in by_provider.items()
    )
    return Report(consumer, tuple(reports), tuple(skipped))


def _selection_for(consumer: Artifact, chosen: Selection) -> Selection:
    """The consumer's own Python and platform, where it is tied to them."""
    label = f"{consumer.path.name}: is built for"
    if chosen.python and not python_fits(chosen.python, consumer.python, consumer.or_later):
        raise AbipinError(f"{label} Python {consumer.python}; leave out --python {chosen.python}")
    if chosen.platform and consumer.platform not in (NOARCH, chosen.platform):
        raise AbipinError(f"{label} {consumer.platform}; leave out --platform {chosen.platform}")
    return Selection(
        chosen.python or (None if consumer.or_later else consumer.python),
        chosen.platform if consumer.platform == NOARCH else consumer.platform,
        chosen.channels,
    )


def _check_provider(
    consumer: Artifact,
    needs: Needs,
    name: str,
    candidates: Sequence[Candidate],
    confirm: bool,
    progress: Progress,
) -> ProviderReport:
    names = {*candidates[0].settings.names, *(each.source.name for each in candidates)}
    requirements = declared_pins(consumer, candidates[-1].python)
    pins = [pin for pin in requirements if pin.name in names]
    others = [pin.name for pin in requirements if pin.name not in names]
    taken, fits = _judge(consumer, needs, candidates, others, progress)
    results = []
    for candidate, found in zip(candidates, fits, strict=True):
        real = None
        if confirm:
            from abipin.abi.confirm import import_pair

            progress(f"Importing {consumer.name} with {candidate.provider} {candidate.version}")
            real = import_pair(consumer, needs if taken is None else taken, candidate, names)
            found = _reconciled(found, real)
        release = (candidate.provider, candidate.version)
        confirmed = real.verdict if real else None
        results.append(Result(*release, found.verdict, found.findings, candidate.yanked, confirmed))
    verdicts = [(result.version, result.verdict) for result in results]
    fitting = fitting_range(verdicts, declared_majors(pins, [version for version, _ in verdicts]))
    declared = tuple(pin.text for pin in pins)
    findings = tuple(compare(pins, verdicts, fitting))
    return ProviderReport(name, taken, tuple(results), fitting, declared, findings)


def _judge(
    consumer: Artifact,
    needs: Needs,
    candidates: Sequence[Candidate],
    other_requirements: Sequence[str],
    progress: Progress,
) -> tuple[Needs | None, list[Fit]]:
    """What the consumer takes from this provider, and how each release fits that."""
    if not needs.needs and not needs.unread:
        return needs, [Fit("ok", ())] * len(candidates)
    outcomes = [_snapshot(candidate, needs, progress) for candidate in candidates]
    snapshots = [each for each in outcomes if isinstance(each, Snapshot)]
    packages = import_packages(snapshots)
    taken = without_neighbours(needs.taken_from(packages), snapshots, other_requirements)
    fits = [
        _fit_if_comparable(consumer, taken, each, packages)
        if isinstance(each, Snapshot)
        else Fit("unknown", (each,))
        for each in outcomes
    ]
    return (taken if snapshots else None), fits


def _snapshot(candidate: Candidate, needs: Needs, progress: Progress) -> Snapshot | Finding:
    label = f"{candidate.provider} {candidate.version}"
    progress(f"Looking at {label}")
    try:
        snapshot = candidate.snapshot(need.module for need in needs.needs)
    except AbipinError as error:
        return unknown(None, f"{label} could not be imported: {error}", "mend that, and try again")
    if not snapshot.modules and not snapshot.other_modules:
        return unknown(None, f"{label} holds no modules", "name the package that has the binaries")
    return snapshot


def _fit_if_comparable(
    consumer: Artifact, taken: Needs, snapshot: Snapshot, packages: Sequence[str]
) -> Fit:
    """Signatures vary between platforms, and the sizes of types between Pythons too."""
    has_types = any(need.kind == "type" for need in taken.needs)
    if taken.needs and snapshot.platform not in (NOARCH, consumer.platform):
        theirs, ours = snapshot.platform, consumer.platform
    elif has_types and not python_fits(snapshot.python, consumer.python, consumer.or_later):
        theirs, ours = f"Python {snapshot.python}", f"Python {consumer.python}"
    else:
        return fit(taken, snapshot, packages)
    cause = f"{snapshot.filename} is for {theirs}, and {consumer.name} for {ours}"
    return Fit("unknown", (unknown(None, cause, f"give a file or a snapshot for {ours}"),))


def _reconciled(on_paper: Fit, real: Fit) -> Fit:
    """A real import has the last word, but for a warning, which a package may filter out."""
    if real.verdict == "unknown":
        findings = (*map(_after_confirming, on_paper.findings), *real.findings)
        return Fit(verdict_of(findings), findings)
    if real.verdict == on_paper.verdict or (on_paper.verdict, real.verdict) == ("risky", "ok"):
        notes = (finding for finding in real.findings if finding.severity == "info")
        return Fit(on_paper.verdict, (*on_paper.findings, *notes))
    if on_paper.verdict == "unknown":
        return real
    cause = f"reading the binaries gave `{on_paper.verdict}`, and importing gave `{real.verdict}`"
    note = Finding("verdict-differs", "info", None, cause=cause, fix="report this pair to abipin")
    return Fit(real.verdict, (*real.findings, note))


def _after_confirming(finding: Finding) -> Finding:
    fix = "import it where it is used, to see whether it works"
    return replace(finding, fix=fix) if finding.fix == TRY_CONFIRM else finding
