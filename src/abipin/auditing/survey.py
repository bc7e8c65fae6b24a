"""The survey: read each dependent, try it on paper with the releases that it admits, and judge."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from packaging.version import Version

from abipin.auditing.evidence import DependentInfo, built_against, read_dependents
from abipin.auditing.judge import unaffected, unreadable, weigh_evidence
from abipin.auditing.model import Audit, Dependent, Judgement, Locate
from abipin.auditing.releases import Releases
from abipin.compat.pair import Consumer, Fit, judge, taken_from
from abipin.compat.snapshots import Candidate
from abipin.compat.workers import Workers, attempt
from abipin.contracts.needs import Needs
from abipin.contracts.snapshot import Snapshot
from abipin.errors import AbipinError, NetworkError


@dataclass
class _Case:
    """A dependent that is being judged."""

    dependent: Dependent
    consumer: Consumer
    host: dict[str, str] | None
    admitted: list[Version]
    taken: Needs  # from the provider; all its needs until the provider's outline is known
    outline: Snapshot | AbipinError | None = None
    lines: list[list[Version]] = field(default_factory=list)  # still to be tried
    fits: dict[Version, Fit] = field(default_factory=dict)

    @property
    def is_open(self) -> bool:
        """Whether a line is left that matters. A pin that has to change gets its line's cap."""
        return bool(self.lines) and {fit.breaks for fit in self.fits.values()} != {True, False}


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
        self._snapshots: dict[Candidate, Snapshot | AbipinError] = {}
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
            self._wanted.update(need.module for need in case.taken.needs)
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

    def _attribute_needs(self, cases: list[_Case]) -> None:
        """Tell which needs are on the provider, by the outlines of its first and last release."""
        ends = [self._candidates(c, [*c.admitted[:1], *c.admitted[-1:]]).values() for c in cases]
        jobs = {c: c.outline for each in ends for c in each if isinstance(c, Candidate)}
        found = self._workers.run("Listing the provider's modules", jobs)
        self.errors += [each for each in found.values() if isinstance(each, AbipinError)]
        for case, candidates in zip(cases, ends, strict=True):
            outlines = [found[each] if isinstance(each, Candidate) else each for each in candidates]
            if seen := [each for each in outlines if isinstance(each, Snapshot)]:
                case.taken = taken_from(case.consumer, self._project.provider.names, seen)
            case.outline = next(iter(seen or outlines), None)

    def _lines(self, case: _Case) -> list[list[Version]]:
        """The admitted releases by line, the line that it was built against first."""
        lines = defaultdict(list)
        for version in case.admitted:
            lines[self._project.line_name_or_none(version)].append(version)
        host = built_against(case.host, self._project.provider)
        home = host and self._project.line_name_or_none(host)
        return [lines[name] for name in sorted(lines, key=lambda name: name != home)]

    def _try_next_line(self, cases: list[_Case]) -> None:
        wanted = [self._candidates(case, case.lines.pop(0)) for case in cases]
        jobs = {
            candidate: partial(candidate.snapshot, self._wanted)
            for candidates in wanted
            for candidate in candidates.values()
            if isinstance(candidate, Candidate) and candidate not in self._snapshots
        }
        self._snapshots |= self._workers.run("Reading the provider's releases", jobs)
        for case, candidates in zip(cases, wanted, strict=True):
            for version, candidate in candidates.items():
                found = (
                    self._snapshots[candidate] if isinstance(candidate, Candidate) else candidate
                )
                if isinstance(found, AbipinError):
                    self.errors.append(found)
                case.fits[version] = self._fit(case, version, found)

    def _candidates(
        self, case: _Case, versions: list[Version]
    ) -> dict[Version, Candidate | AbipinError]:
        find = self._releases.candidate
        return {each: attempt(partial(find, each, case.dependent)) for each in versions}

    def _fit(self, case: _Case, version: Version, release: Snapshot | AbipinError) -> Fit:
        name = self._project.binaries_package(version)
        return judge(case.consumer, case.taken, name, str(version), release)

    def _judgement(self, case: _Case) -> Judgement:
        info, package = DependentInfo(case.taken, case.host), self._project.binaries_package
        if not case.taken.takes_any:
            fits = {each: Fit(package(each), str(each), "ok") for each in case.admitted}
            return unaffected(case.dependent, info, fits, self._project)
        if case.outline and not case.taken.needs:
            case.fits = {each: self._fit(case, each, case.outline) for each in case.admitted}
        return weigh_evidence(case.dependent, info, dict(sorted(case.fits.items())), self._releases)
