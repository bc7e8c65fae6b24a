"""A consumer against provider releases: a verdict for each, the range that fits, and its pin."""

import contextlib
import dataclasses
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import TYPE_CHECKING

from packaging.utils import canonicalize_name
from packaging.version import Version

from abipin.artifacts.artifact import Artifact
from abipin.artifacts.listing import ListedFile
from abipin.artifacts.nearby import files_beside, files_listed
from abipin.artifacts.refs import Selection, locate, nearest_file, parse_ref
from abipin.compat.attribution import Standing, Witness, attribute
from abipin.compat.candidates import Skipped, find_candidates
from abipin.compat.declarations import BuildEvidence, Declarations
from abipin.compat.declared import compare_pins, declared_majors, declared_pins, is_admitted
from abipin.compat.hazards import NOT_COMPARED, hazards, with_hazards
from abipin.compat.needs import as_consumer, open_consumer, read_needs
from abipin.compat.pair import Consumer, Fit, judge, only_loads
from abipin.compat.ranges import fitting_range
from abipin.compat.snapshots import Candidate, modules_to_import
from abipin.compat.witnesses import Provenance, witness_files
from abipin.compat.workers import attempt
from abipin.config.promises import packages_to_pin
from abipin.contracts.base import Reach
from abipin.contracts.needs import Needs
from abipin.contracts.snapshot import Snapshot
from abipin.errors import AbipinError, NotFoundError
from abipin.findings import Finding, exit_code_of
from abipin.platforms import NOARCH, host_python, python_fits
from abipin.progress import Progress, silent
from abipin.versions import VersionRange, version_or_none, version_order

if TYPE_CHECKING:
    from abipin.artifacts.hosts import Host, HostPackage


@dataclass(frozen=True)
class ProviderReport:
    """The verdicts on one provider's releases, and the range that follows from them."""

    name: str
    taken: Needs | None  # None if no release could be looked at
    results: tuple[Fit, ...]
    range: VersionRange | None
    declared: tuple[str, ...]
    findings: tuple[Finding, ...]  # about the declared pin
    packages: tuple[str, ...]  # those that the range has to be put on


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
    for_consumer = _selection_for(consumer, selection)
    candidates, skipped = find_candidates(against, consumer, for_consumer)
    needs = read_needs(consumer, selection.project, progress)
    by_provider = defaultdict(list)
    for candidate in sorted(candidates, key=lambda each: version_order(each.version)):
        by_provider[candidate.settings.name].append(candidate)
    reports = (
        _ProviderCheck(ref, consumer, needs, releases, for_consumer, progress).report(confirm)
        for releases in by_provider.values()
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


class _ProviderCheck:
    """One consumer against the releases of one provider."""

    def __init__(
        self,
        ref: str,
        artifact: Artifact,
        needs: Needs,
        candidates: Sequence[Candidate],
        selection: Selection,
        progress: Progress,
    ) -> None:
        self._ref, self._artifact, self._candidates = ref, artifact, candidates
        self._consumer = as_consumer(artifact, needs)
        self._project = selection.project.for_provider(candidates[0].settings.name)
        self._selection = dataclasses.replace(selection, python=candidates[-1].python)
        self._progress = progress
        packages = (each.files[0].name for each in candidates)
        self._names = list(dict.fromkeys([*self._project.provider.names, *packages]))
        pins = declared_pins(artifact, candidates[-1].python or host_python())
        names = {str(canonicalize_name(name)) for name in self._names}
        self._pins = [pin for pin in pins if pin.name in names]

    def report(self, confirm: bool) -> ProviderReport:
        consumer, contracts = self._consumer, self._consumer.contracts
        witnesses = (Witness(partial(each.outline, contracts), s) for each, s in self._witnesses())
        taken, fits = judge_releases(consumer, self._candidates, self._progress, witnesses)
        needs, results = taken or consumer.needs, []
        declarations = self._declarations(needs, fits)
        for candidate, fit in zip(self._candidates, fits, strict=True):
            fit = self._confirmed(fit, needs, candidate) if confirm else fit
            fit = declarations.applied(fit) if declarations else fit
            file = candidate.files[0]
            results.append(dataclasses.replace(fit, yanked=file.yanked, build=file.build or None))
        majors = declared_majors(self._pins, [each.version for each in results])
        results, weighed = self._weighed(needs, results, majors)
        limits = declarations.limits if declarations else ()
        fitting = fitting_range(self._project, limits, weighed, majors)
        verdicts, packages = [(e.version, e.verdict) for e in weighed], self._packages(fitting)
        findings = compare_pins(
            self._pins, verdicts, fitting, only_loads=only_loads(needs), packages=packages
        )
        declared = tuple(pin.text for pin in self._pins)
        name = self._project.provider.name
        return ProviderReport(
            name, taken, tuple(results), fitting, declared, tuple(findings), tuple(packages)
        )

    def _packages(self, fitting: VersionRange | None) -> list[str]:
        """The packages that hold the binaries of the releases in the range."""
        inside = [
            (version, each.files[0].name)
            for each in self._candidates
            if (version := version_or_none(each.version)) and fitting and version in fitting
        ]
        if self._project.lines:
            return packages_to_pin(self._project, (version for version, _ in inside))
        return list(dict.fromkeys(name for _, name in inside))

    def _declarations(self, taken: Needs, fits: Sequence[Fit]) -> Declarations | None:
        if not self._project.lines:
            return None
        pairs = zip(self._candidates, fits, strict=True)
        matching = (each for each, fit in pairs if fit.verdict == "ok")
        nearest = next(matching, self._candidates[0])
        reference = partial(nearest.declarations, modules_to_import(taken), taken.contracts)
        evidence = BuildEvidence(self._host, self._pins, self._admitted, self._uploaded)
        return Declarations(self._project, self._consumer, taken, evidence, reference)

    def _admitted(self) -> dict[Version, Candidate]:
        """The releases that its pin admits: those given, and those that lie or are listed there."""
        last, by_version = self._candidates[-1], defaultdict(list)
        files = [each.files[0] for each in self._candidates]
        for name in self._names:
            files += files_beside(last.files[0], name)
            with contextlib.suppress(NotFoundError):
                files += files_listed(last.files[0], name, self._selection)
        for file in files:
            version = version_or_none(file.version)
            is_admitted_file = version and is_admitted(self._pins, file.version)
            if (
                version
                and is_admitted_file
                and file.name == self._project.binaries_package(version)
            ):
                by_version[version].append(file)
        return {
            version: dataclasses.replace(last, version=str(version), files=(nearest,))
            for version, listed in by_version.items()
            if (nearest := nearest_file(listed, self._selection))
        }

    def _uploaded(self) -> str | None:
        return locate(parse_ref(self._ref), self._selection).uploaded

    def _confirmed(self, fit: Fit, needs: Needs, candidate: Candidate) -> Fit:
        from abipin.compat.blame import reconciled
        from abipin.compat.confirm import import_pair

        name = self._artifact.name
        self._progress(f"Importing {name} with {fit.provider} {fit.version}", stage=True)
        controls = (each for each, _ in self._witnesses() if each.version != candidate.version)
        return reconciled(fit, import_pair(self._artifact, needs, candidate, controls))

    def _weighed(
        self, taken: Needs, results: Sequence[Fit], majors: Collection[int]
    ) -> tuple[list[Fit], list[Fit]]:
        """The results with a note of each hazard, and as they count for the range.

        A release counts as fitting only if it is safe as well as loads, where that can be told.
        """
        noted, weighed = list(results), list(results)
        for place, fit in enumerate(results if modules_to_import(taken) else ()):
            is_in_range = version_order(fit.version)[0].major in majors and fit.verdict == "ok"
            if is_in_range and (notes := self._hazards(taken, results, place)):
                noted[place] = with_hazards(fit, notes)
                weighed[place] = dataclasses.replace(fit, verdict="unknown")
        return noted, weighed

    def _hazards(self, taken: Needs, results: Sequence[Fit], place: int) -> list[Finding]:
        """What has changed in the release at `place` since the one that it was built with.

        For a release that the pin shuts out, the nearest admitted one that fits may stand in.
        """
        release = self._candidates[place]
        if self._built and self._built == version_or_none(release.version):
            return []
        if is_admitted(self._pins, release.version):
            # What a `void *` may hide is reason not to widen a pin, but too little to narrow one.
            found = _changes_since(self._built_with, taken, release, "named")
            return found if isinstance(found, list) else []
        found = _changes_since(self._built_with, taken, release, "opaque")
        if isinstance(found, list):
            return found
        nearest = sorted(range(len(results)), key=lambda other: abs(other - place))
        fitting = (self._candidates[n] for n in nearest if results[n].verdict == "ok")
        references = chain(fitting, (each for each, _ in self._witnesses()))
        reference = next((c for c in references if is_admitted(self._pins, c.version)), None)
        found = _changes_since(reference, taken, release, "opaque")
        if isinstance(found, list):
            return found
        cause = "no release that the pin admits could be read, so its types were not compared"
        blind = Finding(NOT_COMPARED, "info", None, cause=cause, fix="check against one too")
        return [blind] if found or any(need.kind == "type" for need in taken.needs) else []

    @cached_property
    def _built_with(self) -> Candidate | None:
        witnesses = (each for each, _ in self._witnesses()) if self._built else ()
        return next((c for c in witnesses if version_or_none(c.version) == self._built), None)

    @cached_property
    def _host(self) -> "Host | None":
        from abipin.artifacts.hosts import host_of  # slow to import

        return host_of(self._artifact)

    @cached_property
    def _recorded(self) -> "HostPackage":
        from abipin.artifacts.hosts import host_package

        return host_package(self._host, reversed(self._names))

    @cached_property
    def _built(self) -> Version | None:
        """The release that it was built against, which only a conda package records."""
        return version_or_none(self._recorded.version) if self._artifact.kind == "conda" else None

    def _witnesses(self) -> Iterator[tuple[Candidate, Standing]]:
        last = self._candidates[-1]
        file, selection = last.files[0], self._selection
        recorded = self._recorded
        provenance = Provenance(
            self._pins,
            recorded.version or None,
            recorded.build,
            self._uploaded,
        )
        sources: list[Callable[[], Sequence[ListedFile]]] = [
            lambda: [each.files[0] for each in self._candidates],
            partial(files_beside, file, file.name),
            partial(files_listed, file, file.name, selection),
        ]
        for each, standing in witness_files(provenance, sources, selection):
            yield dataclasses.replace(last, version=each.version, files=(each,)), standing


def _changes_since(
    reference: Candidate | None, taken: Needs, release: Candidate, reach: Reach
) -> list[Finding] | AbipinError | None:
    return attempt(partial(hazards, taken, reference, release, reach)) if reference else None


def judge_releases(
    consumer: Consumer,
    candidates: Sequence[Candidate],
    progress: Progress = silent,
    witnesses: Iterable[Witness] = (),
) -> tuple[Needs | None, list[Fit]]:
    """What the consumer takes from one provider, if that can be told, and how each release fits."""
    if not consumer.needs.takes_any:
        return consumer.needs, [Fit(each.name, each.version, "ok") for each in candidates]
    outlines = [attempt(partial(each.outline, consumer.contracts)) for each in candidates]
    seen = [each for each in outlines if isinstance(each, Snapshot)]
    found = attribute(consumer, candidates[0].settings.names, seen, witnesses)
    wanted, fits = modules_to_import(found.taken), []
    for candidate, release in zip(candidates, outlines, strict=True):
        if wanted and isinstance(release, Snapshot):
            progress(f"Looking at {candidate.name} {candidate.version}", stage=True)
            release = attempt(partial(candidate.snapshot, wanted, consumer.contracts))
        name, version = candidate.name, candidate.version
        fits.append(judge(consumer, found.taken, name, version, release, found.witness))
    return (found.taken if seen else None), fits
