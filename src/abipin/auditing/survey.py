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
from abipin.compat.declared import DeclaredPin
from abipin.compat.hazards import breaks_crossed, declared_hazards, with_hazards
from abipin.compat.pair import Consumer, Fit, judge, only_loads
from abipin.compat.snapshots import Candidate, modules_to_import
from abipin.compat.witnesses import Provenance, witness_files
from abipin.compat.workers import Workers, attempt
from abipin.contracts import contract_named
from abipin.contracts.needs import Needs
from abipin.contracts.snapshot import Snapshot
from abipin.errors import AbipinError, NetworkError
from abipin.findings import Finding, unknown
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


class _Survey:
    def __init__(self, releases: Releases, workers: Workers) -> None:
        self._releases, self._workers = releases, workers
        self._project = releases.project
        self._wanted: set[str] = set()  # the provider's modules that any dependent needs
        self._snapshots: dict[_Look, Snapshot | AbipinError] = {}
        self._declared_hazards = cache(declared_hazards)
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
            if any(each.needs.takes_any for each in read):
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
            built = built_against(case.host, self._project.provider)
            binary = replace(case.consumer, name="", requirements=())
            alike[(binary, case.taken, pins, built), tuple(case.lines.pop(0))].append(case)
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

    def _try(self, case: _Case, version: Version, readings: list[_Look | AbipinError]) -> None:
        fits = [self._fit(case, version, each) for each in readings]
        worst = min(fits, key=lambda fit: GRAVEST_FIRST.index(fit.verdict))
        built = built_against(case.host, self._project.provider)
        found = self._hazards(case, built, version) if built and worst.verdict == "ok" else ()
        case.fits[version] = with_hazards(worst, found) if found else worst
        builds = tuple(fit for fit in fits if fit.build)
        if len({fit.verdict for fit in builds}) > 1:
            case.builds[version] = builds

    def _hazards(self, case: _Case, built: Version, version: Version) -> Sequence[Finding]:
        """What the declared breaks between the two do to it, though it imports."""
        crossed = partial(breaks_crossed, self._project, case.taken, built)
        if not (declared := crossed(version)):
            return ()
        reference = built
        if built not in self._releases.versions:  # so the listed one most like it stands in
            away = {each: set(crossed(each)) for each in self._releases.versions}
            reference = min(away, key=lambda v: (len(away[v].intersection(declared)), len(away[v])))
        shared = crossed(reference)
        if not (declared := [each for each in declared if each not in shared]):
            return ()
        old, new = (self._reading(case, each, imports=False) for each in (reference, version))
        if not (isinstance(old, _Look) and isinstance(new, _Look)):
            return ()
        return self._declared_hazards(case.taken, tuple(declared), old.candidate, new.candidate)

    def _doubts(self, case: _Case) -> Iterator[Finding]:
        """A doubt where its side of a declared break matters, and is not recorded."""
        fitting = [version for version, fit in sorted(case.fits.items()) if fit.verdict == "ok"]
        if fitting and not built_against(case.host, self._project.provider):
            for change in self._hazards(case, fitting[0], fitting[-1])[:1]:
                cause = f"It does not record which release it was built with, and {change.cause}."
                yield unknown(case.dependent.key, cause, "Pin it to its own side of that break.")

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
        if not case.taken.takes_any:
            fits = {each: Fit(package(each), str(each), "ok") for each in case.admitted}
            return unaffected(case.dependent, info, fits, self._project)
        if case.outline and not case.taken.needs:
            case.fits = {
                each: judge(case.consumer, case.taken, package(each), str(each), case.outline)
                for each in case.admitted
            }
        fits = dict(sorted(case.fits.items()))
        judgement = weigh_evidence(case.dependent, info, fits, case.builds, self._releases)
        doubts = tuple(self._doubts(case))
        return replace(judgement, findings=(*judgement.findings, *doubts)) if doubts else judgement
