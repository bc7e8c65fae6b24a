"""The one assessment: consumers against a provider's releases, for every command that judges.

For each consumer it tells which needs are on the provider, makes the checks of an import on paper
with each release, adds what abipin.toml declares, and compares the types that the needs reach.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import starmap

import msgspec
from packaging.version import Version

from abipin.compat.assessment import Assessment, Policy
from abipin.compat.attribution.across_releases import attribute
from abipin.compat.attribution.witnesses import Nearness, witnesses
from abipin.compat.declarations import Declarations
from abipin.compat.declared_names import DeclaredNames
from abipin.compat.judge import Consumer, Fit, judge, unreadable
from abipin.compat.origins import Origins
from abipin.compat.release_reader import ReleaseReader, SnapshotRequest
from abipin.compat.symbol_types import SymbolTypes
from abipin.compat.type_changes import CompiledTypes, not_compared, type_changes
from abipin.contracts import CONTRACTS, capable, chosen, modules_to_import, only_loads
from abipin.contracts.capabilities import ComparesTypes, ImportsProvider
from abipin.contracts.needs import Needs
from abipin.errors import AbipinError
from abipin.findings import NOT_CHECKED, NOT_COMPARED, TRY_CONFIRM
from abipin.packages.snapshot import Snapshot
from abipin.platforms import NOARCH, host_platform
from abipin.sources.catalog import Candidate, Catalog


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
        activity = f"Reading releases of {catalog.project.provider.name}"
        run.reader.prefetch_for(activity, _needs_by_request(plans))
        for case, requests in plans:
            case.judge_line(requests)
    return [case.assessment() for case in cases]


def _needs_by_request(
    plans: Sequence[tuple["_Case", list[SnapshotRequest]]],
) -> dict[SnapshotRequest, set[Needs]]:
    needs = defaultdict(set)
    for case, requests in plans:
        if case.taken.needs:
            for request in requests:
                needs[request].add(case.taken)
    return needs


def _attribute(cases: Sequence["_Case"], run: "_Run") -> None:
    """Tell which needs are on the provider, reading no more outlines than will be read anyway."""
    if run.policy.only_admitted:
        _attribute_by([(case, case.outlines(case.samples)) for case in cases], run)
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
        self.versions = run.catalog.versions
        if run.policy.only_admitted:
            self.versions = run.catalog.admitted(self._package, self._pins)
        self.taken = consumer.needs  # all its needs, until they are attributed
        self._is_attributed = run.policy.is_attributed or not consumer.needs.takes_any
        self._outlines: list[SnapshotRequest] = []  # those that its needs were attributed by
        self._witness: Snapshot | None = None
        self._names = DeclaredNames(consumer, run.catalog, run.reader)
        self._results: list[tuple[Candidate, Fit]] = []

    @property
    def samples(self) -> list[Version]:
        """The releases that show which needs are on the provider: its oldest and its newest.

        A Python module may have come and gone between them, so for names the middle one counts too.
        """
        has_names = self.taken != self.taken.compiled
        middle = self.versions[len(self.versions) // 2 :][:1] if has_names else []
        return [*self.versions[:1], *middle, *self.versions[-1:]]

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
        for each, fit in judged:
            self._results.append((each, self._names.applied(each, self._declarations.applied(fit))))

    def assessment(self) -> Assessment:
        """The results, with the types compared."""
        self._results.sort(key=lambda each: each[1].release)
        results = tuple(starmap(self._with_types, self._results))
        if self._origins.suspects:  # a change that one release has shown may hit the earlier ones
            results = tuple(
                self._with_types(*each) if fit.verdict == "ok" else fit
                for each, fit in zip(self._results, results, strict=True)
            )
        return Assessment(
            *(self._consumer, self._catalog, self.taken, self._is_attributed, results),
            candidates=tuple(candidate for candidate, _ in self._results),
            declared=(*self._declarations.limits, *self._names.limits),
            rests_on_pin=self._origins.rest_on_pin,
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
        built = self._origins.recorded
        home = built and self._project.line_name_or_none(built)
        return [lines[name] for name in sorted(lines, key=lambda name: name != home)]

    @cached_property
    def _origins(self) -> Origins:
        def judge_paper(candidate: Candidate) -> Fit:
            return self._on_paper(self._request(candidate))

        return Origins(self._consumer, self.taken.compiled, self._catalog, judge_paper)

    @cached_property
    def _declarations(self) -> Declarations:
        taken = self.taken.compiled  # a boundary spares pure Python
        return Declarations(self._consumer, taken, self._catalog, self._run.reader, self._origins)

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
            self._run.reader.read(to_read)
        except AbipinError as error:
            return unreadable(candidate, error)
        if request.depth == "names":  # where it is one of several builds, another file is imported
            importing = {each.name for each in capable(ImportsProvider)}
            needs = tuple(need for need in taken.needs if need.contract not in importing)
            taken = msgspec.structs.replace(taken, needs=needs)
        release = self._run.reader.answered(to_read, taken)
        if to_read is not request:
            release = msgspec.structs.replace(release, version=candidate.version)
        fit = judge(self._consumer, taken, release, self._witness)
        if not candidate.is_stand_in:
            return fit
        fix = f"try --python {candidate.files[0].python}"  # since it cannot be imported with ours
        return fit.with_findings(
            msgspec.structs.replace(each, fix=fix) if each.fix == TRY_CONFIRM else each
            for each in fit.findings
        )

    def _with_types(self, candidate: Candidate, fit: Fit) -> Fit:
        """The fit with the changes of types since the release that the consumer was built with."""
        if fit.verdict != "ok":
            return fit
        is_admitted = self._catalog.admits(self._pins, fit.release)
        is_linked, is_cimported = only_loads(self.taken), self._cimports
        if (is_linked or is_cimported) and not self._is_to_compare(fit.release, is_admitted):
            return replace(fit, types_compared=False)
        if is_linked:
            fit = self._symbol_types.applied(candidate, fit)
        if is_cimported and not fit.breaks:
            fit = self._compiled_types.applied(candidate, fit, is_admitted)
        return fit if is_admitted else self._before_widening(fit)

    def _is_to_compare(self, release: Version, is_admitted: bool) -> bool:
        """Whether to compare types. Among installed packages, that takes a reason."""
        policy = self._run.policy
        if policy.compares_types or not policy.is_attributed:
            return policy.compares_types
        return not is_admitted or self._declarations.are_crossed(release)

    def _before_widening(self, fit: Fit) -> Fit:
        """The fit with a release that its pin shuts out, doubted unless all of it was judged."""
        if fit.verdict != "ok":
            return fit
        is_said = any(each.rule in (NOT_COMPARED, NOT_CHECKED) for each in fit.findings)
        if fit.types_compared is False and not is_said:
            return replace(not_compared(fit, "no header shows them"), is_doubted=True)
        # Names say nothing of what they stand for, and a contract that is left out may apply.
        is_whole = self.taken.compiled.needs and chosen(self._project.contracts) == CONTRACTS
        return fit if is_whole and not is_said else replace(fit, is_doubted=True)

    @property
    def _cimports(self) -> bool:
        return bool(capable(ComparesTypes, self.taken.contracts))

    @cached_property
    def _symbol_types(self) -> SymbolTypes:
        reader = self._run.reader
        return SymbolTypes(self._consumer, self.taken, self._catalog, reader, self._origins)

    @cached_property
    def _compiled_types(self) -> CompiledTypes:
        run = self._run
        return CompiledTypes(self.taken.compiled, self._origins, run.reader, run.type_changes)


def _can_import(platform: str) -> bool:
    if platform in (host_platform(), NOARCH):
        return True
    from abipin.toolchain.runners import can_run  # slow to import

    return can_run(platform)
