"""A consumer's own pins: whom it takes something from, and whether all that they admit fits."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from packaging.utils import canonicalize_name

from abipin.checking.admitted import Admitted, admitted_releases
from abipin.checking.check import (
    CheckReport,
    ProviderReport,
    provider_report,
    selection_for,
    unrelated,
)
from abipin.checking.one_pin import assess_ends, assess_the_rest
from abipin.compat.assessment import Assessment
from abipin.compat.judge import Consumer, Fit
from abipin.compat.needs import read_consumer
from abipin.compat.release_reader import ReleaseReader, SnapshotRequest
from abipin.contracts import capable
from abipin.contracts.capabilities import LinksLibraries
from abipin.contracts.needs import Guard, Need
from abipin.errors import AbipinError, NetworkError, NotFoundError
from abipin.findings import TRY_CONFIRM, UNKNOWN, Finding, unknown
from abipin.packages.modules import is_named_after
from abipin.packages.package import Artifact
from abipin.pins.advice import Evidence
from abipin.platforms import host_python
from abipin.progress import one_stage, progress
from abipin.sources.catalogs import Skipped
from abipin.sources.refs import Selection
from abipin.specs import name_of
from abipin.text import some_of
from abipin.workers import start_workers

NOT_REQUIRED, BUILT_BY_PIP = "not-required", "built-by-pip"

_OF_THE_CELL = ("python", "python-abi")  # a conda package names its cell among its requirements
_PYTHONS = [f"3.{minor}" for minor in range(8, 30)]


def check_own_pins(
    files: Sequence[Artifact],
    providers: Sequence[str],
    selection: Selection,
    *,
    confirm: bool = False,
) -> list[CheckReport]:
    """Judge each file, in its own cell, against the releases that its requirements admit.

    `providers` limits that to these packages. With `confirm`, each pair is also really imported.
    """
    reports = []
    with start_workers() as workers:
        reader = ReleaseReader(workers)
        for file in files:
            progress(f"Reading {file.filename}")
            cell = _cell_of(file, selection)
            consumer = read_consumer(file, cell.project, cell.python)
            search = _Search(consumer, cell, [each for each in files if each is not file], reader)
            doubts = search.among(providers) if providers else search.everywhere()
            judged = tuple(search.judged(file, confirm=confirm))
            remarks = (*doubts, *search.on_stand_ins())
            report = CheckReport(file, judged, search.skipped(), remarks, cell.python)
            reports.append(
                replace(
                    report,
                    passed_over=tuple(search.passed_over),
                    is_partial=cell.project.contracts is not None,
                )
            )
    return reports


def _cell_of(file: Artifact, chosen: Selection) -> Selection:
    """The file's cell. Where several Pythons fit it, ours if that is one, and else the oldest."""
    cell = selection_for(file, chosen)
    pythons = filter(None, (cell.python, host_python(), file.python, *_PYTHONS))
    python = next((each for each in pythons if file.fits(cell.subdir, each)), file.python)
    return replace(cell, python=cell.python or python or host_python())


class _Search:
    """Finds the providers of one consumer, by a first look at each package that may be one."""

    def __init__(
        self, consumer: Consumer, cell: Selection, beside: Sequence[Artifact], reader: ReleaseReader
    ) -> None:
        self._consumer, self._cell, self._beside, self._reader = consumer, cell, beside, reader
        self._seen: dict[str, tuple[Admitted, Assessment]] = {}
        self._unseen: dict[str, AbipinError] = {}
        self._to_judge: list[str] = []
        self.passed_over: list[str] = []

    def among(self, names: Sequence[str]) -> list[Finding]:
        """Take these for its providers. Returns what stands in the way of judging them."""
        self._to_judge = self._look_at(names)
        strangers = (unrelated(self._seen[name][1]) for name in self._to_judge)
        return [*filter(None, strangers), *map(self._unseen_finding, self._unseen)]

    def everywhere(self) -> list[Finding]:
        """Find them among its requirements, and then further afield for needs that are left."""
        consumer, pins = self._consumer, self._consumer.pins
        required = [name_of(each) for each in pins.entries if not each.startswith("__")]
        if consumer.needs.takes_any or consumer.needs.is_compiled:
            self._to_judge = [n for n in self._look_at(required) if self._seen[n][1].is_affected]
        unseen = list(self._unseen)
        self.passed_over = [name for name in self._seen if name not in self._to_judge]
        notes = list(self._further_afield())
        left = self._unclaimed()
        suspects = [name for name in unseen if self._may_have(name, left)]
        doubts = list(map(self._unseen_finding, suspects))
        self.passed_over += [name for name in unseen if name not in suspects]
        unread = (
            unknown(each.module, f"cannot be read: {each.reason}", TRY_CONFIRM)
            for each in consumer.needs.unread
        )
        if not any(each.rule == UNKNOWN for each in doubts):
            doubts += _of_nobody(consumer.package.name, left)
        if not self._to_judge:  # then nothing at all is known of what it does take
            notes = [unknown(None, each.cause, each.fix) for each in notes]
        return [*doubts, *unread, *notes]

    def judged(self, file: Artifact, *, confirm: bool) -> Iterator[ProviderReport]:
        """The report on each provider that was found."""
        for name in self._to_judge:
            admitted, ends = self._seen[name]
            progress(f"Judging {file.filename} with {ends.results[-1].provider}", stage=True)
            found = assess_the_rest(ends, admitted, self._reader)
            if all(fit.verdict != "ok" for fit in found.results):  # so pip has to build one
                admitted = admitted.with_stand_ins(admitted.stand_ins)
                found = assess_the_rest(found, admitted, self._reader)
                self._seen[name] = admitted, ends
            if confirm:
                from abipin.confirm.releases import confirm_all  # slow to import

                found = confirm_all(file, found)
            yield _report(found, admitted)

    def skipped(self) -> tuple[Skipped, ...]:
        """The admitted releases of its providers that no installer takes."""
        return tuple(each for name in self._to_judge for each in self._seen[name][0].skipped)

    def on_stand_ins(self) -> Iterator[Finding]:
        """A note on the releases that were judged by a wheel for another Python."""
        for name in self._to_judge:
            admitted, python = self._seen[name][0], self._cell.python
            if versions := [str(v) for v in reversed(admitted.files) if v in admitted.stand_ins]:
                cause = (
                    f"for Python {python}, pip builds {name} {some_of(versions, 3)} from source, "
                    "so a wheel for another Python was judged"
                )
                fix = "see that the release you pin builds"
                yield Finding(BUILT_BY_PIP, "info", None, cause=cause, fix=fix)

    def _further_afield(self) -> Iterator[Finding]:
        """Look among its extras, what its requirements bring in, and the project's provider."""
        extras = list(map(name_of, self._consumer.pins.extras))
        for name in self._candidates(extras):
            if not (left := set(filter(_is_essential, self._unclaimed()))):
                return
            for provider in self._look_at([name]):
                taken = self._seen[provider][1].taken
                if left.isdisjoint(taken.needs):
                    continue
                if taken.compiled.needs or name in extras:
                    self._to_judge.append(provider)
                if name not in extras:
                    what = "every release" if taken.compiled.needs else "no release"
                    user, fix = self._consumer.package.name, f"require {provider}"
                    cause = f"{user} uses {provider} and does not require it, so {what} is judged"
                    yield Finding(NOT_REQUIRED, "info", None, cause=cause, fix=fix)

    def _candidates(self, extras: Sequence[str]) -> Iterator[str]:
        """No name is guessed from a module's, since a stranger may own it on the index."""
        direct = [found for _, found in self._seen.values()]
        yield from extras
        for found in direct:
            try:
                newest = found.candidates[-1].files[0].fetch()
                yield from sorted(newest.pins(self._cell.python).required)
            except AbipinError:
                continue  # its needs stay unclaimed, and the report says so
        project = self._cell.project
        modules = {need.module.partition(".")[0] for need in self._unclaimed() if not need.guard}
        if project.builtin is None:  # the user has not chosen this project
            modules = {e for e in modules if e and is_named_after(e, project.provider.names)}
        if project.is_configured and modules:
            yield project.provider.name

    def _look_at(self, names: Iterable[str]) -> list[str]:
        """Judge the ends of what it admits of each. Returns the new providers that were read."""
        project, read = self._cell.project, []
        for name in (project.for_provider(self._spelt(each)).provider.name for each in names):
            is_known = name in self._seen or name in self._unseen
            if is_known or canonicalize_name(name) in _OF_THE_CELL:
                continue
            try:
                with one_stage(f"Looking at {name}"):
                    self._seen[name] = self._first_look(name)
            except AbipinError as error:
                self._unseen[name] = error
                continue
            if self._seen[name][1].is_attributed:
                read.append(name)
        return read

    def _spelt(self, name: str) -> str:
        return name if self._consumer.package.kind == "conda" else canonicalize_name(name)

    def _first_look(self, name: str) -> tuple[Admitted, Assessment]:
        admitted = admitted_releases(self._consumer, name, self._cell, self._beside)
        if not admitted.files:
            place = f"Python {self._cell.python} on {self._cell.subdir}"
            fix = "check the pin and the index or --channel, or choose the others with --provider"
            raise NotFoundError(
                f"no release that its pin admits has a file for {place}",
                f"try --python {admitted.other_python}" if admitted.other_python else fix,
            )
        found = assess_ends(self._consumer, admitted, self._reader)
        if not found.is_attributed:  # this raises, unless the package only holds nothing
            self._reader.read(SnapshotRequest(found.candidates[-1], frozenset()))
        return admitted, found

    def _unclaimed(self) -> list[Need]:
        shares = (found.taken for _, found in self._seen.values() if found.is_attributed)
        claimed = {need for each in shares for need in (*each.needs, *each.doubtful)}
        return [need for need in self._consumer.needs.needs if need not in claimed]

    def _may_have(self, name: str, needs: Sequence[Need]) -> bool:
        """Whether a requirement that could not be read may be what one of these needs is on.

        For a need that the consumer imports without, its name has to suggest that, unless the
        requirement was only out of reach or nothing else is compared.
        """
        if isinstance(self._unseen[name], NetworkError) or not self._to_judge:
            return bool(needs)
        words = set(canonicalize_name(name).split("-"))
        return any(
            _is_essential(need) or canonicalize_name(need.module).partition("-")[0] in words
            for need in needs
        )

    def _unseen_finding(self, name: str) -> Finding:
        error = self._unseen[name]
        return unknown(None, f"{name} could not be judged: {error.cause}", error.fix)


def _is_essential(need: Need) -> bool:
    """Whether the consumer fails without it. A symbol of no named library may be anyone's."""
    return bool(need.module) and need.guard in (None, Guard())


def _of_nobody(consumer: str, needs: Sequence[Need]) -> Iterator[Finding]:
    """What no package was found for. Libraries may be the system's, and modules cannot."""
    linking = {each.name for each in capable(LinksLibraries)}
    essential = list(filter(_is_essential, needs))
    users = defaultdict[str, set[str]](set)
    for need in (each for each in essential if each.contract not in linking):
        users[need.module].update(need.used_by)
    if modules := [f"{each} (for {some_of(sorted(users[each]), 1)})" for each in sorted(users)]:
        cause = f"{consumer} needs {some_of(modules)}, which none of its requirements has"
        yield unknown(None, cause, "require the package that has it, or offer that as an extra")
    if libraries := sorted({each.module for each in essential if each.contract in linking}):
        cause = f"{consumer} links to {some_of(libraries)}, which is left to the system, unjudged"
        yield Finding(NOT_REQUIRED, "info", None, cause=cause, fix="require its package, if any")


def _report(found: Assessment, admitted: Admitted) -> ProviderReport:
    """The report, with the admitted releases that cannot be judged."""
    name = found.results[-1].provider
    cause = (
        f"{name} has no wheel for this cell, so pip would build its sdist, which cannot be judged"
    )
    doubt = unknown(None, cause, "wait for the wheel, or shut the release out")
    results = (*found.results, *(Fit.of(name, str(v), [doubt]) for v in admitted.from_source))
    fits = {version: fit.verdict == "ok" for version, fit in found.fits.items()}
    fits |= dict.fromkeys(admitted.from_source, False)
    evidence = replace(Evidence.of(found), catalog=admitted.catalog, fits=fits)
    report = provider_report(found, evidence)
    fitting = None if admitted.from_source else report.range
    return replace(report, results=results, range=fitting, other_python=admitted.other_python)
