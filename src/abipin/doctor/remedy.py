"""The one command that mends an environment, found by judging what would result."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from abipin.cache import cache_root
from abipin.config.model import Project
from abipin.doctor.changes import Change, Request
from abipin.doctor.commands import command_for
from abipin.doctor.diagnose import Diagnosis, diagnose
from abipin.doctor.environment import InstalledEnvironment
from abipin.doctor.files import Damage
from abipin.doctor.moves import Fault, Moves
from abipin.errors import AbipinError, UnsolvableError
from abipin.files import scratch_folder
from abipin.manifest import Kind
from abipin.progress import one_stage

MAX_TRIALS_A_FAULT = 10
_MAX_DEPTH = 4  # of moves that each mend what the one before broke

Key = tuple[str, str, str]  # what tells a fault in any copy of the environment
Judge = Callable[[InstalledEnvironment], Sequence[Diagnosis]]


@dataclass(frozen=True)
class Remedy:
    """A command whose result was judged."""

    provider: str | None  # of the first fault that it mends
    command: str
    checked: bool
    note: str


@dataclass(frozen=True)
class Advice:
    """What to do about a diagnosis."""

    remedy: Remedy | None = None
    unmended: tuple[str, ...] = ()  # for each fault that no command was found for, why


@dataclass(frozen=True)
class _Trial:
    """An environment, the requests that lead to it, and its faults with their diagnoses."""

    faults: Mapping[Key, tuple[Fault, Diagnosis]]
    requests: Mapping[Kind, Request] = field(default_factory=dict)
    changes: Sequence[Change] = ()


def advise(
    project: Project, diagnosis: Diagnosis, names: Sequence[str] = (), *, confirm: bool = False
) -> Advice:
    """The command for the faults of a diagnosis that was made with these `names` and `confirm`."""
    found = {key: fault for key, (fault, _) in _faults([diagnosis]).items()}
    wanted = {key: fault for key, fault in found.items() if _is_to_mend(fault)}
    if not wanted:
        return Advice()

    def others(environment: InstalledEnvironment) -> list[Diagnosis]:
        """A fix for the named packages must not break the rest."""
        return [diagnose(project, environment)] if names else []

    def judge(environment: InstalledEnvironment) -> list[Diagnosis]:
        return [diagnose(project, environment, names, confirm=confirm), *others(environment)]

    trial = _Trial(_faults([diagnosis, *others(diagnosis.as_listed)]))
    obstacles = {key: list[str]() for key in found}
    # Beside uv's cache, so that files are linked and not copied.
    with scratch_folder(cache_root() / "scratch") as folder:
        search = _Search(project, diagnosis.as_listed, judge, folder)
        # A pair that could not be checked may show as a fault once another is mended.
        for key in found:
            if key in trial.faults and (key in wanted or _is_to_mend(trial.faults[key][0])):
                wanted[key] = found[key]
                trial = search.mended(trial, key, obstacles[key]) or trial
    unmended = tuple(
        f"{fault.package.label}: {'; '.join(list(dict.fromkeys(obstacles[key]))[:3])}"
        for key, fault in wanted.items()
        if key in trial.faults
    )
    if not trial.changes:
        return Advice(None, unmended)
    provider = next(key[1] for key in wanted if key not in trial.faults) or None
    left = "gained no fault" if trial.faults else "had no fault"
    note = f"{_summary(trial.changes)} A copy of the environment with that change {left}."
    command = command_for(diagnosis.environment, trial.changes)
    return Advice(Remedy(provider, command, True, note), unmended)


def _is_to_mend(fault: Fault) -> bool:
    return isinstance(fault, Damage) or fault.fit.breaks or fault.is_refused


def _faults(diagnoses: Sequence[Diagnosis]) -> dict[Key, tuple[Fault, Diagnosis]]:
    """All that is not `ok`. Damaged files are first, since they may be the cause of the rest."""
    found: dict[Key, tuple[Fault, Diagnosis]] = {}
    for diagnosis in diagnoses:
        for damage in diagnosis.damage:
            key = (damage.package.name, damage.culprit.name if damage.culprit else "", "files")
            found.setdefault(key, (damage, diagnosis))
        for pair in sorted(diagnosis.pairs, key=lambda each: not each.fit.breaks):
            if pair.fit.verdict != "ok":
                key = (pair.package.name, pair.provider.name if pair.provider else "", "pair")
                found.setdefault(key, (pair, diagnosis))
    return found


def _summary(changes: Sequence[Change]) -> str:
    def words(change: Change) -> str:
        old, new = change.old, change.new
        if not (old and new):
            return f"{'adds' if new else 'removes'} {change.package.label}"
        if change.is_reinstall:
            return f"installs {old.label} again"
        if old.version == new.version:
            return f"takes another build of {old.label}"
        return f"moves {old.name} from {old.version} to {new.version}"

    more = f", and changes {len(changes) - 4} more" if len(changes) > 4 else ""
    return f"This {', '.join(map(words, changes[:4]))}{more}."


class _Search:
    """Tries moves, depth first, each in a copy of the environment."""

    def __init__(
        self, project: Project, environment: InstalledEnvironment, judge: Judge, folder: Path
    ) -> None:
        from abipin.doctor.staging import CondaStage  # slow to import

        self._project, self._environment, self._judge = project, environment, judge
        self._folders = (folder / str(number) for number in itertools.count())
        self._conda = CondaStage(environment)
        self._tried: list[Mapping[Kind, Request]] = []

    def mended(self, start: _Trial, key: Key, obstacles: list[str]) -> _Trial | None:
        """A trial without one fault of `start`, and with no new one."""
        self._tried = []
        tolerated = set(start.faults) - {key}
        try:
            return next(self._descend(start, [key], tolerated, obstacles), None)
        except AbipinError as error:
            obstacles.append(error.cause)
            return None

    def _descend(
        self, start: _Trial, path: Sequence[Key], tolerated: set[Key], obstacles: list[str]
    ) -> Iterator[_Trial]:
        """The trials without the faults on `path`, of which `start` has only the last."""
        fault, diagnosis = start.faults[path[-1]]
        for kind, request in Moves(self._project, diagnosis, obstacles).against(fault):
            requests = {**start.requests, kind: start.requests.get(kind, Request()).then(request)}
            if len(self._tried) >= MAX_TRIALS_A_FAULT:
                obstacles.append(f"{MAX_TRIALS_A_FAULT} changed copies were judged, in vain")
                return
            if (trial := self._try(requests, obstacles)) is None:
                continue
            new = [key for key in trial.faults if key not in tolerated]
            if not new:
                yield trial
                continue
            is_progress = set(new).isdisjoint(path) and len(path) < _MAX_DEPTH
            if is_progress and _is_to_mend(trial.faults[new[0]][0]):
                yield from self._descend(trial, [*path, new[0]], tolerated, [])
            asked = ", ".join(request.specs) or "the same packages installed again"
            obstacles.append(f"with {asked}, {new[0][0]} has a fault")

    def _try(self, requests: Mapping[Kind, Request], obstacles: list[str]) -> _Trial | None:
        from abipin.doctor.trial import changed_copy

        if requests in self._tried:
            return None
        self._tried.append(requests)
        folder = next(self._folders)
        try:
            changes = self._changes(requests, folder)
            if not changes:
                return None
            with one_stage(f"Judging a copy with {' '.join(each.spec for each in changes[:3])}"):
                copy = changed_copy(self._environment, changes, folder / "copy")
                return _Trial(_faults(self._judge(copy)), requests, changes)
        except AbipinError as error:
            obstacles.append(error.cause)
        except OSError as error:
            obstacles.append(f"the environment cannot be copied ({error})")
        return None

    def _changes(self, requests: Mapping[Kind, Request], folder: Path) -> list[Change]:
        from abipin.doctor.staging import stage_wheels

        changes = []
        if "conda" in requests:
            changes += self._conda.stage(requests["conda"], folder / "conda")
        if "wheel" in requests:
            changes += stage_wheels(self._environment, requests["wheel"], folder / "wheels")
        for old in filter(None, (each.old for each in changes)):
            if old.is_local and not self._project.for_provider(old.name).is_configured:
                raise UnsolvableError(f"{old.name} would have to change, and is not from an index")
        return changes
