"""A consumer against provider releases: a verdict for each, the range that fits, and its pin."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from abipin.artifacts.artifact import Artifact
from abipin.artifacts.refs import Selection
from abipin.compat.candidates import Skipped, find_candidates
from abipin.compat.declared import compare_pins, declared_majors, declared_pins
from abipin.compat.needs import as_consumer, open_consumer, read_needs
from abipin.compat.pair import Consumer, Fit, judge, taken_from
from abipin.compat.ranges import fitting_range
from abipin.compat.snapshots import Candidate
from abipin.compat.workers import attempt
from abipin.config.model import Project
from abipin.contracts.needs import Needs
from abipin.contracts.snapshot import Snapshot
from abipin.errors import AbipinError
from abipin.findings import TRY_CONFIRM, Finding, exit_code_of
from abipin.platforms import NOARCH, host_python, python_fits
from abipin.progress import Progress, silent
from abipin.versions import VersionRange, version_order


@dataclass(frozen=True)
class ProviderReport:
    """The verdicts on one provider's releases, and the range that follows from them."""

    name: str
    taken: Needs | None  # None if no release could be looked at
    results: tuple[Fit, ...]
    range: VersionRange | None
    declared: tuple[str, ...]
    findings: tuple[Finding, ...]  # about the declared pin


@dataclass(frozen=True)
class CheckReport:
    """What `check` found out about one consumer."""

    consumer: Artifact
    providers: tuple[ProviderReport, ...]
    skipped: tuple[Skipped, ...]

    @property
    def results(self) -> list[Fit]:
        return [result for provider in self.providers for result in provider.results]

    @property
    def range(self) -> VersionRange | None:
        """The releases that fit; None if none does, or several providers were checked."""
        return self.providers[0].range if len(self.providers) == 1 else None

    @property
    def findings(self) -> list[Finding]:
        """What is wrong with the consumer's own pins."""
        return [finding for provider in self.providers for finding in provider.findings]

    @property
    def exit_code(self) -> int:
        return exit_code_of(result.verdict for result in self.results)


def check(
    ref: str,
    against: Sequence[str],
    selection: Selection,
    *,
    confirm: bool = False,
    progress: Progress = silent,
) -> CheckReport:
    """Judge a consumer against releases. With `confirm`, each pair is also really imported."""
    if not against:
        raise AbipinError("there is no release to check against", "name one")
    progress(f"Reading {ref}")
    consumer = open_consumer(ref, selection)
    candidates, skipped = find_candidates(against, consumer, _selection_for(consumer, selection))
    needs = read_needs(consumer, selection.project, progress)
    by_provider = defaultdict(list)
    for candidate in sorted(candidates, key=lambda each: version_order(each.version)):
        by_provider[candidate.settings.name].append(candidate)
    reports = (
        _check_provider(
            consumer, needs, selection.project.for_provider(name), releases, confirm, progress
        )
        for name, releases in by_provider.items()
    )
    return CheckReport(consumer, tuple(reports), tuple(skipped))


def _selection_for(consumer: Artifact, chosen: Selection) -> Selection:
    """The selection with the consumer's own Python and platform, where it is tied to them."""
    label = f"{consumer.path.name}: is built for"
    if chosen.python and not python_fits(chosen.python, consumer.python, consumer.or_later):
        raise AbipinError(
            f"{label} Python {consumer.python}", f"leave out --python {chosen.python}"
        )
    if chosen.platform and consumer.platform not in (NOARCH, chosen.platform):
        raise AbipinError(f"{label} {consumer.platform}", f"leave out --platform {chosen.platform}")
    return Selection(
        chosen.python or (None if consumer.or_later else consumer.python),
        chosen.platform if consumer.platform == NOARCH else consumer.platform,
        chosen.channels,
        chosen.project,
    )


def _check_provider(
    artifact: Artifact,
    needs: Needs,
    project: Project,
    candidates: Sequence[Candidate],
    confirm: bool,
    progress: Progress,
) -> ProviderReport:
    names = {*project.provider.names, *(each.files[0].name for each in candidates)}
    taken, fits = judge_releases(as_consumer(artifact, needs), candidates, progress)
    results = []
    for candidate, fit in zip(candidates, fits, strict=True):
        if confirm:
            from abipin.compat.confirm import import_pair

            progress(f"Importing {artifact.name} with {fit.provider} {fit.version}", stage=True)
            real = import_pair(artifact, taken or needs, candidate)
            fit = dataclasses.replace(_reconciled(fit, real), confirmed=real.verdict)
        results.append(dataclasses.replace(fit, yanked=candidate.files[0].yanked))
    pins = declared_pins(artifact, candidates[-1].python or host_python())
    pins = [pin for pin in pins if pin.name in names]
    majors = declared_majors(pins, [each.version for each in results])
    fitting = fitting_range(project, taken or needs, results, majors)
    findings = compare_pins(pins, [(each.version, each.verdict) for each in results], fitting)
    declared = tuple(pin.text for pin in pins)
    return ProviderReport(
        project.provider.name, taken, tuple(results), fitting, declared, tuple(findings)
    )


def judge_releases(
    consumer: Consumer, candidates: Sequence[Candidate], progress: Progress = silent
) -> tuple[Needs | None, list[Fit]]:
    """What the consumer takes from one provider, if that can be told, and how each release fits."""
    if not consumer.needs.takes_any:
        return consumer.needs, [Fit(each.name, each.version, "ok") for each in candidates]
    outlines = [attempt(candidate.outline) for candidate in candidates]
    seen = [each for each in outlines if isinstance(each, Snapshot)]
    taken = taken_from(consumer, candidates[0].settings.names, seen)
    fits = []
    for candidate, release in zip(candidates, outlines, strict=True):
        if taken.needs and isinstance(release, Snapshot):
            progress(f"Looking at {candidate.name} {candidate.version}", stage=True)
            release = attempt(partial(candidate.snapshot, [need.module for need in taken.needs]))
        fits.append(judge(consumer, taken, candidate.name, candidate.version, release))
    return (taken if seen else None), fits


def _reconciled(on_paper: Fit, real: Fit) -> Fit:
    """Join two verdicts. A real import wins, but for a warning, which a package may filter out."""
    release = (on_paper.provider, on_paper.version)
    if real.verdict == "unknown":
        return Fit.of(*release, (*map(_after_confirming, on_paper.findings), *real.findings))
    if real.verdict == on_paper.verdict or (on_paper.verdict, real.verdict) == ("risky", "ok"):
        notes = (finding for finding in real.findings if finding.severity == "info")
        return Fit.of(*release, (*on_paper.findings, *notes))
    if on_paper.verdict == "unknown":
        return real
    cause = f"reading the binaries gave `{on_paper.verdict}`, and importing gave `{real.verdict}`"
    note = Finding("verdict-differs", "info", None, cause=cause, fix="report this pair to abipin")
    return Fit.of(*release, (*real.findings, note))


def _after_confirming(finding: Finding) -> Finding:
    fix = "import it where it is used, to see whether it works"
    return replace(finding, fix=fix) if finding.fix == TRY_CONFIRM else finding
