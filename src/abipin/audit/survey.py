"""The audit: read each dependent, try it on paper with the releases that it admits, and judge."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from packaging.version import Version

from abipin.abi.fit import fit, without_neighbours
from abipin.abi.needs import Needs
from abipin.abi.snapshot import Snapshot
from abipin.artifacts.platforms import NOARCH
from abipin.audit.choice import Choice
from abipin.audit.host import built_against
from abipin.audit.judge import judge, unaffected, unreadable
from abipin.audit.readings import Reading, read_dependents
from abipin.audit.releases import Releases
from abipin.audit.values import Audit, Cell, Dependent, Judgement, Locate
from abipin.audit.workers import Trouble, Workers, attempt
from abipin.errors import AbipinError
from abipin.findings import unknown

_TRY_CONFIRM = "Try `abipin check --confirm`."


@dataclass
class _Case:
    """A dependent that is being judged."""

    dependent: Dependent
    reading: Reading
    admitted: list[Version]
    packages: tuple[str, ...] = ()  # the provider's import packages
    lines: list[list[Version]] = field(default_factory=list)  # still to be tried
    cells: list[Cell] = field(default_factory=list)

    @property
    def needs(self) -> Needs:
        needs = self.reading.needs
        return needs.taken_from(self.packages) if self.packages else needs

    @property
    def is_open(self) -> bool:
        """Once its pin has to change, it gets its line's cap, and other lines cannot matter."""
        return bool(self.lines) and {cell.breaks for cell in self.cells} != {True, False}


def audit(
    dependents: Sequence[Dependent], locate: Locate, releases: Releases, workers: Workers
) -> Audit:
    survey = _Survey(releases, workers)
    judgements = survey.run(read_dependents(dependents, locate, workers))
    return Audit(
        releases.project.provider.name,
        tuple(judgements[each] for each in dependents),
        tuple(sorted({trouble.cause for trouble in survey.troubles if trouble.is_network})),
    )


class _Survey:
    def __init__(self, releases: Releases, workers: Workers) -> None:
        self._releases, self._workers = releases, workers
        self._project = releases.project
        self._snapshots: dict[Choice, Snapshot | Trouble] = {}
        self.troubles: list[Trouble] = []

    def run(self, readings: dict[Dependent, Reading | Trouble]) -> dict[Dependent, Judgement]:
        judgements, cases = {}, []
        is_listed = self._list_releases(readings)
        for dependent, reading in readings.items():
            admitted = attempt(partial(self._releases.admitted, dependent)) if is_listed else []
            if isinstance(reading, Trouble):
                self.troubles.append(reading)
                judgements[dependent] = unreadable(dependent, reading.cause)
            elif isinstance(admitted, Trouble):
                judgements[dependent] = unreadable(dependent, admitted.cause)
            else:
                cases.append(_Case(dependent, reading, admitted))
        self._find_import_packages([case for case in cases if _takes_any(case.reading.needs)])
        for case in cases:
            case.lines = self._lines(case) if case.needs.needs else []
        while waiting := [case for case in cases if case.is_open]:
            self._try_next_line(waiting)
        return judgements | {case.dependent: self._judge(case) for case in cases}

    def _list_releases(self, readings: dict[Dependent, Reading | Trouble]) -> bool:
        """Dependents that cimport nothing can be judged without the list."""
        try:
            return bool(readings and self._releases.versions)
        except AbipinError:
            if any(
                isinstance(each, Reading) and _takes_any(each.needs) for each in readings.values()
            ):
                raise
            return False

    def _find_import_packages(self, cases: list[_Case]) -> None:
        """From the ends of each range, so that a dependent of others only needs no snapshot."""
        ends = [self._choices(case, [*case.admitted[:1], *case.admitted[-1:]]) for case in cases]
        jobs = {
            choice: choice.import_packages
            for choices in ends
            for choice in choices.values()
            if isinstance(choice, Choice)
        }
        found = self._workers.run("listing the provider's modules", jobs)
        for case, choices in zip(cases, ends, strict=True):
            answers = [found[each] for each in choices.values() if isinstance(each, Choice)]
            known = (each for each in answers if not isinstance(each, Trouble))
            case.packages = tuple(sorted({name for names in known for name in names}))
            self.troubles += [each for each in answers if isinstance(each, Trouble)]

    def _lines(self, case: _Case) -> list[list[Version]]:
        """The admitted releases by line, the line that it was built against first."""
        lines = defaultdict(list)
        for version in case.admitted:
            lines[self._project.line_name_or_none(version)].append(version)
        host = built_against(case.reading.host, self._project.provider)
        home = host and self._project.line_name_or_none(host)
        return [lines[name] for name in sorted(lines, key=lambda name: name != home)]

    def _try_next_line(self, cases: list[_Case]) -> None:
        wanted = [self._choices(case, case.lines.pop(0)) for case in cases]
        jobs = {
            choice: partial(choice.snapshot, self._project.provider)
            for choices in wanted
            for choice in choices.values()
            if isinstance(choice, Choice) and choice not in self._snapshots
        }
        self._snapshots |= self._workers.run("reading the provider's releases", jobs)
        for case, choices in zip(cases, wanted, strict=True):
            found = {
                version: self._snapshots[choice] if isinstance(choice, Choice) else choice
                for version, choice in choices.items()
            }
            case.cells += [self._cell(case, *each) for each in found.items()]

    def _choices(self, case: _Case, versions: list[Version]) -> dict[Version, Choice | Trouble]:
        choose = self._releases.choice
        return {each: attempt(partial(choose, each, case.dependent)) for each in versions}

    def _cell(self, case: _Case, version: Version, snapshot: Snapshot | Trouble) -> Cell:
        cell = partial(Cell, self._project.binaries_package(version), version)
        if isinstance(snapshot, Trouble):
            self.troubles.append(snapshot)
            return cell("unknown", (unknown(None, snapshot.cause, "Give a saved snapshot."),))
        needs = without_neighbours(
            case.reading.needs, [snapshot], case.dependent.other_requirements
        )
        result = fit(needs, snapshot, case.packages or None)
        platform = case.dependent.subdir
        if platform in (snapshot.platform, NOARCH):
            return cell(result.verdict, result.findings)
        # Cython writes the same signatures for every platform, though sizes and modules may differ.
        certain = ("signature-changed", "capi-missing", "function-removed")
        if findings := tuple(each for each in result.findings if each.rule in certain):
            return cell("fails", findings)
        cause = f"only the release's {snapshot.platform} file could be imported"
        return cell("unknown", (unknown(None, cause, f"Give a snapshot saved on {platform}."),))

    def _judge(self, case: _Case) -> Judgement:
        package = self._project.binaries_package
        if not _takes_any(case.needs):
            cells = [Cell(package(version), version, "ok") for version in case.admitted]
            return unaffected(case.dependent, case.reading, cells, self._project)
        if not case.needs.needs:
            unread = tuple(
                unknown(each.module, f"cannot be read: {each.reason}", _TRY_CONFIRM)
                for each in case.needs.unread
            )
            case.cells = [Cell(package(each), each, "unknown", unread) for each in case.admitted]
        cells = sorted(case.cells, key=lambda cell: cell.version)
        return judge(case.dependent, Reading(case.needs, case.reading.host), cells, self._releases)


def _takes_any(needs: Needs) -> bool:
    return bool(needs.needs or needs.unread)
