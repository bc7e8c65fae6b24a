"""The survey: read each dependent, try it on paper with the releases that it admits, and judge."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import chain

import msgspec
from packaging.version import Version

from abipin.artifacts.hosts import Host, built_against, host_package
from abipin.artifacts.listing import ListedFile
from abipin.artifacts.refs import Selection
from abipin.auditing.evidence import DependentInfo, read_dependents
from abipin.auditing.judge import unaffected, unreadable, weigh_evidence
from abipin.auditing.model import GRAVEST_FIRST, Audit, Dependent, Judgement, Locate
from abipin.auditing.releases import Releases
from abipin.compat.attribution import Witness, attribute
from abipin.compat.declarations import BuildEvidence, Declarations
from abipin.compat.declared import DeclaredPin
from abipin.compat.pair import Consumer, Fit, judge, only_loads
from abipin.compat.snapshots import Candidate, modules_to_import
from abipin.compat.witnesses import Provenance, witness_files
from abipin.compat.workers import Workers, attempt
from abipin.contracts import contract_named
from abipin.contracts.needs import Needs
from abipin.contracts.snapshot import Snapshot
from abipin.errors import AbipinError, NetworkError
from abipin.platforms import NOARCH


@dataclass
class _Case:
    """A dependent that is being judged."""

    dependent: Dependent
    consumer: Consumer
    host: Host | None
    admitted: list[Version]
    taken: Needs  # from the provider; all its needs until the provider's outline is known
    outline: Snapshot | AbipinError | None = None
    declarations: Declarations | None = None
    lines: list[list[Version]] = field(default_factory=list)  # still to be tried
    fits: dict[Version, Fit] = field(default_factory=dict)
    builds: dict[Version, tuple[Fit, ...]] = field(default_factory=dict)

    @property
    def is_open(self) -> bool:
        """Whether a line is left that matters. A pin that has to change gets its line's cap."""
        return bool(self.lines) and {fit.breaks for fit in self.fits.values()} != {True, False}


@dataclass(frozen=True)
class _Look:
    """One look at one file of the provider."""

    candidate: Candidate
    contracts: frozenset[str]
    imports: bool = False


def survey(
    dependents: Sequence[Dependent], locate: Locate, releases: Releases, workers: Workers
) -> Audit:
    """Judge each dependent against the releases that its pin admits."""
    running = _Survey(releases, workers)
    judgements = running.run(read_dependents(releases.project, dependents, locate, workers))
    return Audit(
        releases.project.provider.name,
        tuple(judgements[each] for each in dependents),
        tuple(sorted({str(each) for each in running.errors if isinstance(each, NetworkError)})),
    )


def _declared_types(release: Candidate, taken: Needs) -> Snapshot:
    return release.declarations(modules_to_import(taken), taken.contracts)


class _Survey:
    def __init__(self, releases: Releases, workers: Workers) -> None:
        self._releases, self._workers = releases, workers
        self._project = releases.project
        self._wanted: set[str] = set()  # the provider's modules that any dependent needs
        self._snapshots: dict[_Look, Snapshot | AbipinError] = {}
        self._declared_types = cache(_declared_types)
        self.errors: list[AbipinError] = []

    def run(
        self, infos: dict[Dependent, DependentInfo | AbipinError]
    ) -> dict[Dependent, Judgement]:
        judgements, cases = {}, []
        is_listed = self._list_releases(infos)
        for each, info in infos.items():
            admitted = attempt(partial(self._releases.admitted, each)) if is_listed else []
            if isinstance(info, AbipinError):
                self.errors.append(info)
                judgements[each] = unreadable(each, str(info))
            elif isinstance(admitted, AbipinError):
                judgements[each] = unreadable(each, str(admitted))
            else:
                place = (each.subdir, each.python, each.or_later)
                consumer = Consumer(each.name, *place, info.needs, each.other_requirements)
                cases.append(_Case(each, consumer, info.host, admitted, info.needs))
        self._attribute_needs([case for case in cases if case.taken.takes_any])
        for case in cases:
            case.lines = self._lines(case) if case.taken.needs else []
            self._wanted |= modules_to_import(case.taken)
        while waiting := [case for case in cases if case.is_open]:
            self._try_next_line(waiting)
        return judgements | {case.dependent: self._judgement(case) for case in cases}

    def _list_releases(self, infos: dict[Dependent, DependentInfo | AbipinError]) -> bool:
        """Whether the releases can be listed. Dependents that take nothing can do without."""
        try:
            return bool(infos and self._releases.versions)
        except AbipinError:
            read = (each for each in infos.values() if isinstance(each, DependentInfo))
            if any(
                e.needs.takes_any or (e.needs.is_compiled and self._project.breaks) for e in read
            ):
                raise
            return False

    def _read(self, activity: str, readings: Iterable[_Look | AbipinError]) -> None:
        jobs = {
            each: partial(each.candidate.snapshot, self._wanted, each.contracts)
            if each.imports
            else partial(each.candidate.outline, each.contracts)
            for each in readings
            if isinstance(each, _Look) and each not in self._snapshots
        }
        self._snapshots |= self._workers.run(activity, jobs)

    def _result(self, reading: _Look | AbipinError) -> Snapshot | AbipinError:
        found = self._snapshots[reading] if isinstance(reading, _Look) else reading
        if isinstance(found, AbipinError):
            self.errors.append(found)
        return found

    def _attribute_needs(self, cases: list[_Case]) -> None:
        """Tell which needs are on the provider, by its first and last release and by witnesses."""
        ends = [
            [self._reading(c, v, imports=False) for v in {*c.admitted[:1], *c.admitted[-1:]}]
            for c in cases
        ]
        self._read("Listing the provider's modules", chain.from_iterable(ends))
        for case, readings in zip(cases, ends, strict=True):
            self._attribute(case, readings)
        # Where the loader decides, every build is read anyway, and each may show a symbol's owner.
        linked = [case for case in cases if only_loads(case.taken)]
        builds = [
            [r for v in c.admitted for r in self._readings(c, v, static=True)] for c in linked
        ]
        self._read("Reading the provider's libraries", chain.from_iterable(builds))
        for case, readings in zip(linked, builds, strict=True):
            self._attribute(case, readings)

    def _attribute(self, case: _Case, readings: Iterable[_Look | AbipinError]) -> None:
        outlines = list(map(self._result, readings))
        if seen := [each for each in outlines if isinstance(each, Snapshot)]:
            names = self._project.provider.names
            case.taken = attribute(case.consumer, names, seen, self._witnesses(case)).taken
        case.outline = next(iter(seen or outlines), None)

    def _witnesses(self, case: _Case) -> Iterator[Witness]:
        dependent = case.dependent
        recorded = host_package(case.host, reversed(self._project.provider.names))
        pins = [DeclaredPin(dependent.kind, each) for each in dependent.depends]
        built = dependent.built.isoformat() if dependent.built else None
        provenance = Provenance(pins, recorded.version or None, recorded.build, lambda: built)
        selection = Selection(
            dependent.python, None if dependent.subdir == NOARCH else dependent.subdir
        )
        files = partial(self._releases.files_for, dependent)
        for file, standing in witness_files(provenance, [files], selection):
            yield Witness(partial(self._outline, case, file), standing)

    def _outline(self, case: _Case, file: ListedFile) -> Snapshot:
        candidate = self._releases.as_candidate(file, case.dependent)
        reading = _Look(candidate, frozenset(case.consumer.contracts))
        if reading not in self._snapshots:
            self._snapshots[reading] = attempt(partial(candidate.outline, reading.contracts))
        if isinstance(found := self._result(reading), AbipinError):
            raise found
        return found

    def _lines(self, case: _Case) -> list[list[Version]]:
        """The admitted releases by line, the line that it was built against first."""
        lines = defaultdict(list)
        for version in case.admitted:
            lines[self._project.line_name_or_none(version)].append(version)
        host = built_against(case.host, self._project.provider)
        home = host and self._project.line_name_or_none(host)
        return [lines[name] for name in sorted(lines, key=lambda name: name != home)]

    def _try_next_line(self, cases: list[_Case]) -> None:
        """Judge each against its next line, once for all that take and admit the same."""
        alike: dict[tuple[object, tuple[Version, ...]], list[_Case]] = defaultdict(list)
        for case in cases:
            pins = (case.dependent.kind, case.dependent.depends, case.dependent.constrains)
            binary = replace(case.consumer, name="", requirements=())
            alike[(binary, case.taken, pins), tuple(case.lines.pop(0))].append(case)
        plans = [
            (group, version, self._readings(group[0], version))
            for (_, line), group in alike.items()
            for version in line
        ]
        self._read("Reading the provider's releases", (r for _, _, each in plans for r in each))
        for (first, *others), version, readings in plans:
            self._try(first, version, readings)
            for case in others:
                if first.fits[version].verdict == "unknown":  # whose cause may name it
                    self._try(case, version, readings)
                    continue
                case.fits[version] = first.fits[version]
                if version in first.builds:
                    case.builds[version] = first.builds[version]
        for group, version, _ in plans:
            for case in group:
                self._declare(case, version)

    def _try(self, case: _Case, version: Version, readings: list[_Look | AbipinError]) -> None:
        fits = [self._fit(case, version, each) for each in readings]
        worst = min(fits, key=lambda fit: GRAVEST_FIRST.index(fit.verdict))
        case.fits[version] = replace(worst, yanked=self._releases.is_yanked(version))
        builds = tuple(fit for fit in fits if fit.build)
        if len({fit.verdict for fit in builds}) > 1:
            case.builds[version] = builds

    def _declare(self, case: _Case, version: Version) -> None:
        """Add what the project declares of a release. It holds for every build."""
        fit = self._declarations(case).applied(case.fits[version])
        if fit != case.fits[version]:
            case.fits[version] = fit
            case.builds.pop(version, None)

    def _declarations(self, case: _Case) -> Declarations:
        dependent, releases = case.dependent, self._releases

        def admitted() -> dict[Version, Candidate]:
            return {each: releases.candidate(each, dependent) for each in case.admitted}

        def reference() -> Snapshot:
            fitting = (version for version, fit in case.fits.items() if fit.verdict == "ok")
            nearest = releases.candidate(next(fitting, releases.versions[0]), dependent)
            return self._declared_types(nearest, case.taken)

        if case.declarations is None:
            pins = [DeclaredPin(dependent.kind, each) for each in dependent.depends]
            date = dependent.built.isoformat() if dependent.built else None
            evidence = BuildEvidence(case.host, pins, admitted, lambda: date)
            case.declarations = Declarations(
                self._project, case.consumer, case.taken, evidence, reference
            )
        return case.declarations

    def _readings(
        self, case: _Case, version: Version, *, static: bool = False
    ) -> list[_Look | AbipinError]:
        """The files to judge by: each build where the loader decides, and one to import."""
        imports = not static and bool(modules_to_import(case.taken))
        find = partial(self._releases.builds, version, case.dependent)
        builds = attempt(find) if only_loads(case.taken) else []
        if isinstance(builds, AbipinError):
            return [builds]
        whole = [self._reading(case, version, imports=imports)] if imports or not builds else []
        return [*whole, *(_Look(each, frozenset(case.consumer.contracts)) for each in builds)]

    def _reading(self, case: _Case, version: Version, *, imports: bool) -> _Look | AbipinError:
        found = attempt(partial(self._releases.candidate, version, case.dependent))
        if isinstance(found, AbipinError):
            return found
        return _Look(found, frozenset(case.consumer.contracts), imports)

    def _fit(self, case: _Case, version: Version, reading: _Look | AbipinError) -> Fit:
        taken, build = case.taken, None
        if isinstance(reading, _Look) and not reading.imports:
            static = (need for need in taken.needs if not contract_named(need.contract).imports)
            taken = msgspec.structs.replace(taken, needs=tuple(static))
            build = reading.candidate.files[0].build or None
        name = self._project.binaries_package(version)
        return replace(
            judge(case.consumer, taken, name, str(version), self._result(reading)), build=build
        )

    def _judgement(self, case: _Case) -> Judgement:
        info, package = DependentInfo(case.taken, case.host), self._project.binaries_package
        declarations = self._declarations(case)
        if not case.taken.takes_any:
            # A broken release that nothing serves is no reason to patch every dependent.
            broken = filter(self._project.is_broken, case.admitted)
            absent = {v for v in broken if not self._releases.is_served(v, case.dependent)}
            bare = {v: Fit(package(v), str(v), "ok") for v in case.admitted if v not in absent}
            case.fits = {version: declarations.applied(fit) for version, fit in bare.items()}
            if case.fits == bare and not declarations.limits:
                return unaffected(case.dependent, info, bare, self._project)
        elif case.outline and not case.taken.needs:
            for each in case.admitted:
                fit = judge(case.consumer, case.taken, package(each), str(each), case.outline)
                case.fits[each] = declarations.applied(fit)
        fits, limits = dict(sorted(case.fits.items())), declarations.limits
        return weigh_evidence(case.dependent, info, fits, case.builds, self._releases, limits)
