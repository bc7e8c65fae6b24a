"""The one assessment: consumers against a provider's releases, for every command that judges.

For each consumer it tells which needs are on the provider, makes the checks of an import on paper
with each release, adds what abipin.toml declares, and compares the types that the needs reach.
"""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial

import msgspec
from packaging.version import Version

from abipin.compat.answers import with_answers
from abipin.compat.assessment import Assessment, Policy
from abipin.compat.attribution.across_releases import attribute
from abipin.compat.attribution.witnesses import Nearness, witnesses
from abipin.compat.declarations import Declarations
from abipin.compat.judge import Consumer, Fit, judge, unreadable
from abipin.compat.release_reader import ReleaseReader, SnapshotRequest
from abipin.compat.symbol_types import SymbolTypes, doubted_unless_compared
from abipin.compat.type_changes import type_changes
from abipin.contracts import capable, modules_to_import, only_loads
from abipin.contracts.capabilities import ComparesTypes, ImportsProvider, Reach
from abipin.errors import AbipinError
from abipin.findings import NOT_COMPARED, Finding
from abipin.packages.build_record import built_against
from abipin.packages.snapshot import Snapshot
from abipin.platforms import NOARCH, host_platform
from abipin.sources.catalog import Candidate, Catalog
from abipin.versions import major_of, release_version


def assess(
    consumers: Sequence[Consumer],
    catalog: Catalog,
    policy: Policy,
    reader: ReleaseReader | None = None,
) -> list[Assessment]:
    """Assess each consumer. The releases are read once for them all, by `reader` if it is given."""
    run = _Run(catalog, policy, reader or ReleaseReader())
    cases = [_Case(run, consumer) for consumer in consumers]
    if not policy.is_attributed:
        _attribute([case for case in cases if case.taken.takes_any], run)
    run.modules = frozenset().union(*(modules_to_import(case.taken) for case in cases))
    while waiting := [case for case in cases if case.has_a_line_left]:
        plans = [(case, case.next_line()) for case in waiting]
        needed = (request for case, requests in plans if case.taken.needs for request in requests)
        run.reader.prefetch("Reading the provider's releases", needed)
        for case, requests in plans:
            case.judge_line(requests)
    return [case.assessment() for case in cases]


def _attribute(cases: Sequence["_Case"], run: "_Run") -> None:
    """Tell which needs are on the provider, reading no more outlines than will be read anyway."""
    if run.policy.only_admitted:
        ends = [(case, [*case.versions[:1], *case.versions[-1:]]) for case in cases]
        _attribute_by([(case, case.outlines(versions)) for case, versions in ends], run)
        cases = [case for case in cases if only_loads(case.taken)]
    _attribute_by([(case, case.outlines(case.versions, builds=True)) for case in cases], run)


def _attribute_by(plans: Sequence[tuple["_Case", list[SnapshotRequest]]], run: "_Run") -> None:
    run.reader.prefetch("Listing what the provider offers", (r for _, each in plans for r in each))
    for case, requests in plans:
        case.attribute(requests)


class _Run:
    """What the consumers of one assessment share. In a channel, many have the same needs."""

    def __init__(self, catalog: Catalog, policy: Policy, reader: ReleaseReader) -> None:
        self.catalog, self.policy, self.reader = catalog, policy, reader
        self.modules: frozenset[str] = frozenset()  # those that any consumer needs imported
        self.fits: dict[Hashable, Fit] = {}
        self.type_changes = cache(partial(type_changes, reader=reader))


class _Case:
    """One consumer while it is being assessed."""

    def __init__(self, run: _Run, consumer: Consumer) -> None:
        self._run, self._catalog, self._consumer = run, run.catalog, consumer
        self._package, self._project = consumer.package, run.catalog.project
        self._pins = consumer.pins.on(*run.catalog.names)
        self._built = built_against(consumer.host, self._project.provider)
        self.versions = run.catalog.versions
        if run.policy.only_admitted:
            self.versions = run.catalog.admitted(self._package, self._pins)
        self.taken = consumer.needs  # all its needs, until they are attributed
        self._is_attributed = run.policy.is_attributed or not consumer.needs.takes_any
        self._outlines: list[SnapshotRequest] = []  # those that its needs were attributed by
        self._witness: Snapshot | None = None
        self._results: list[tuple[Candidate, Fit]] = []

    def outlines(self, versions: Iterable[Version], builds: bool = False) -> list[SnapshotRequest]:
        """The requests for the outlines of these releases, with `builds` of all their builds."""
        found = (each for v in versions for each in (builds and self._builds(v)) or self._files(v))
        return [SnapshotRequest(each, self._consumer.contracts) for each in dict.fromkeys(found)]

    def attribute(self, outlines: list[SnapshotRequest]) -> None:
        """Keep the needs that these releases, or witnesses, show to be on the provider."""
        self._outlines = outlines
        if seen := list(self._run.reader.readable(outlines)):
            found = attribute(self._consumer, self._catalog.names, seen, self._witnesses())
            self.taken, self._witness, self._is_attributed = found.taken, found.witness, True

    @property
    def has_a_line_left(self) -> bool:
        """Whether a line is left that matters. A pin that has to change gets its line's cap."""
        return bool(self._lines) and {fit.breaks for _, fit in self._results} != {True, False}

    def next_line(self) -> list[SnapshotRequest]:
        """The requests for the files of the next line's releases."""
        requests: list[SnapshotRequest] = []
        for version in self._lines.pop(0):
            builds = self._builds(version) if only_loads(self.taken) else []
            if modules_to_import(self.taken) or not builds:
                requests += map(self._request, self._files(version))
            requests += [SnapshotRequest(each, self._consumer.contracts) for each in builds]
        return requests

    def judge_line(self, requests: Sequence[SnapshotRequest]) -> None:
        """Judge the binaries against each file, and then add what is declared."""
        judged = [(each.candidate, self._on_paper(each)) for each in requests]
        fitting = (each for each, _ in sorted(judged, key=lambda each: each[1].verdict != "ok"))
        self._declarations.reference = self._declarations.reference or next(fitting, None)
        self._results += [(each, self._declarations.applied(fit)) for each, fit in judged]

    def assessment(self) -> Assessment:
        """The results, with the types compared."""
        self._results.sort(key=lambda each: each[1].release)
        results = tuple(
            self._with_types(candidate, self._with_symbol_types(candidate, fit))
            for candidate, fit in self._results
        )
        return Assessment(
            *(self._consumer, self._catalog, self.taken, self._is_attributed, results),
            candidates=tuple(candidate for candidate, _ in self._results),
            declared=tuple(self._declarations.limits),
        )

    @cached_property
    def _lines(self) -> list[list[Version]]:
        """The releases still to be judged, by line: first the line that it was built against."""
        if not self._run.policy.only_admitted:
            return [self.versions]
        if not self.taken.compiled.takes_any:  # names tie it to no line
            # A broken release that nothing serves is no reason to patch every dependent.
            broken = filter(self._project.is_broken, self.versions)
            absent = {each for each in broken if not self._catalog.is_served(each, self._package)}
            return [[each for each in self.versions if each not in absent]]
        lines = defaultdict(list)
        for version in self.versions:
            lines[self._project.line_name_or_none(version)].append(version)
        home = self._built and self._project.line_name_or_none(self._built)
        return [lines[name] for name in sorted(lines, key=lambda name: name != home)]

    @cached_property
    def _declarations(self) -> Declarations:
        def judge_paper(candidate: Candidate) -> Fit:
            return self._on_paper(self._request(candidate))

        reader = self._run.reader
        taken = self.taken.compiled  # a boundary spares pure Python
        return Declarations(self._consumer, taken, self._catalog, reader, judge_paper)

    def _files(self, version: Version) -> list[Candidate]:
        if not self._run.policy.every_build:
            return self._catalog.as_listed(version, self._package)
        can_import = not self.taken.compiled.takes_any or _can_import(self._package.platform)
        return [self._catalog.candidate(version, self._package, can_import)]

    def _builds(self, version: Version) -> list[Candidate]:
        if not self._run.policy.every_build:
            return []
        return self._catalog.builds(version, self._package, self._pins)

    def _request(self, candidate: Candidate) -> SnapshotRequest:
        if modules_to_import(self.taken):
            return SnapshotRequest(candidate, self._consumer.contracts, "wanted", self._run.modules)
        return SnapshotRequest(candidate, self._consumer.contracts)

    def _witnesses(self) -> Iterator[tuple[Snapshot, Nearness]]:
        for candidate, nearness in witnesses(self._consumer, self._catalog):
            request = SnapshotRequest(candidate, self._consumer.contracts)
            yield from ((each, nearness) for each in self._run.reader.readable([request]))

    def _on_paper(self, request: SnapshotRequest) -> Fit:
        """The verdict of the binaries alone, worked out once for consumers that are alike."""
        package, candidate = self._package, request.candidate
        place = (package.platform, package.python, package.or_later)
        witness = self._witness and self._witness.sha256
        key = (request, self.taken, place, witness, self._stand_in(request))
        if key not in self._run.fits:
            is_one_build = request.depth == "names" and only_loads(self.taken)
            is_one_build = is_one_build or not self._run.policy.every_build
            self._run.fits[key] = replace(
                self._judge(request),
                provider=candidate.name,
                version=candidate.version,
                yanked=all(each.yanked for each in candidate.files),
                build=(candidate.files[0].build or None) if is_one_build else None,
            )
        return self._run.fits[key]

    def _stand_in(self, request: SnapshotRequest) -> SnapshotRequest | None:
        """What to read for a request. With no need to compare, an outline that was read will do."""
        if self.taken.needs or request in self._outlines:
            return request
        return next(iter(self._outlines), request) if self.taken.takes_any else None

    def _judge(self, request: SnapshotRequest) -> Fit:
        candidate, taken = request.candidate, self.taken
        if (to_read := self._stand_in(request)) is None:
            return Fit(candidate.name, candidate.version, "ok")
        try:
            release = self._run.reader.read(to_read)
        except AbipinError as error:
            return unreadable(candidate, error)
        if request.depth == "names":  # where it is one of several builds, another file is imported
            importing = {each.name for each in capable(ImportsProvider)}
            needs = tuple(need for need in taken.needs if need.contract not in importing)
            taken = msgspec.structs.replace(taken, needs=needs)
        release = with_answers(release, taken, to_read.candidate)
        if to_read is not request:
            release = msgspec.structs.replace(release, version=candidate.version)
        return judge(self._consumer, taken, release, self._witness)

    def _with_symbol_types(self, candidate: Candidate, fit: Fit) -> Fit:
        """The fit with the changes behind the symbols that the loader binds."""
        if fit.verdict != "ok" or not only_loads(self.taken):
            return fit
        policy, is_admitted = self._run.policy, self._catalog.admits(self._pins, fit.release)
        # Among installed packages, a pin that is not met is reason enough to look.
        if policy.compares_types or (policy.is_attributed and not is_admitted):
            fit = self._symbol_types.applied(candidate, fit)
        return fit if is_admitted else doubted_unless_compared(fit)

    @cached_property
    def _symbol_types(self) -> SymbolTypes:
        def loads_with(candidate: Candidate) -> bool:
            request = SnapshotRequest(candidate, self._consumer.contracts)
            return self._on_paper(request).verdict == "ok"

        return SymbolTypes(self._consumer, self.taken, self._catalog, self._run.reader, loads_with)

    def _with_types(self, candidate: Candidate, fit: Fit) -> Fit:
        """The fit with the changes of types since the release that the consumer was built with."""
        is_asked = self._run.policy.compares_types and capable(ComparesTypes, self.taken.contracts)
        if not is_asked or fit.verdict != "ok" or fit.release == self._built:
            return fit
        is_admitted = self._catalog.admits(self._pins, fit.release)
        if self._built:
            # What a `void *` may hide is reason not to widen a pin, but too little to narrow one.
            if changes := self._changes(self._built, candidate, "named"):
                return fit.bound_by(changes)
            if changes is None and is_admitted:
                return _noted(fit, f"{self._built}, which it was built with, could not be read")
        if is_admitted or major_of(fit.release) not in self._majors:
            return fit
        return self._before_widening(candidate, fit)

    def _before_widening(self, candidate: Candidate, fit: Fit) -> Fit:
        """The fit with a release that its pin shuts out, doubted unless no type has changed."""
        for reference in itertools.islice(self._references(fit.release), 2 if self._built else 1):
            if (changes := self._changes(reference, candidate, "opaque")) is not None:
                fix = "keep it out of the pin"
                notes = [msgspec.structs.replace(c, severity="info", fix=fix) for c in changes]
                return replace(fit.with_findings([*fit.findings, *notes]), is_doubted=bool(notes))
        if not any(need.kind == "type" for need in self.taken.needs):
            return fit
        return replace(_noted(fit, "no release that the pin admits could be read"), is_doubted=True)

    def _references(self, near: Version) -> Iterator[Version]:
        """The release that it was built with, or those that may stand in for it, the best first."""
        yield from filter(None, [self._built])
        fitting = sorted({fit.release for _, fit in self._results if fit.verdict == "ok"})
        nearest = sorted(fitting, key=lambda each: abs(fitting.index(each) - fitting.index(near)))
        guesses = (release_version(c.version) for c, _ in witnesses(self._consumer, self._catalog))
        yield from filter(self._pins.admits, itertools.chain(nearest, guesses))

    def _changes(self, since: Version, candidate: Candidate, reach: Reach) -> list[Finding] | None:
        """The changes of types since a release; None if they could not be compared."""
        try:
            built = self._catalog.find(since, self._package)
            return self._run.type_changes(self.taken, built, candidate, reach) if built else None
        except AbipinError:
            return None

    @cached_property
    def _majors(self) -> set[Version]:
        return set(map(major_of, self._pins.samples(self.versions)))


def _noted(fit: Fit, why: str) -> Fit:
    cause = f"its types were not compared: {why}"
    note = Finding(NOT_COMPARED, "info", None, cause=cause, fix="check against that release too")
    return fit.with_findings([*fit.findings, note])


def _can_import(platform: str) -> bool:
    if platform in (host_platform(), NOARCH):
        return True
    from abipin.toolchain.runners import can_run  # slow to import

    return can_run(platform)
