"""Reading the releases of a catalogue: each once, and only as closely as the needs ask."""

import contextlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from abipin.compat.answers import Answers, answers_to, with_answers
from abipin.compat.snapshots import inspect_file
from abipin.contracts import (
    CONTRACTS,
    capable,
    import_failures,
    modules_to_import,
    not_imported,
    offers_in,
)
from abipin.contracts.base import Inspection
from abipin.contracts.capabilities import ImportsProvider
from abipin.contracts.needs import Needs
from abipin.errors import AbipinError, NetworkError
from abipin.packages.installed import InstalledPackage
from abipin.packages.modules import absent_modules
from abipin.packages.package import Package
from abipin.packages.snapshot import SavedSnapshot, Snapshot
from abipin.sources.catalog import Candidate
from abipin.sources.refs import Selection
from abipin.toolchain.shared_installs import keeping_installs
from abipin.workers import IN_TURN, Workers, attempt

# Modules that releases import without requiring them, because nearly every environment had them.
TAKEN_FOR_GRANTED = {
    "distutils": "setuptools<81",
    "pkg_resources": "setuptools<81",
    "setuptools": "setuptools<81",
    "packaging": "packaging",
    "typing_extensions": "typing-extensions",
    "numpy": "numpy",
}


@dataclass(frozen=True)
class SnapshotRequest:
    """One look at one release. By default it is an outline, for which nothing is imported."""

    candidate: Candidate
    contracts: frozenset[str]
    depth: Literal["names", "declared", "wanted"] = "names"
    modules: frozenset[str] = frozenset()  # to import, or to read the declarations of

    @classmethod
    def of_types(cls, candidate: Candidate, taken: Needs) -> "SnapshotRequest":
        """The request for how a release declares the types that these needs can reach."""
        return cls(candidate, frozenset(taken.contracts), "declared", modules_to_import(taken))


class ReleaseReader:
    """Answers each request once, be the answer a snapshot or an error."""

    def __init__(self, workers: Workers = IN_TURN) -> None:
        self._workers = workers
        self._answers: dict[SnapshotRequest, Snapshot | AbipinError] = {}
        self._asked: dict[SnapshotRequest, dict[Needs, Answers]] = {}
        self.errors: list[AbipinError] = []  # those that were given as answers

    def prefetch(self, activity: str, requests: Iterable[SnapshotRequest]) -> None:
        """Read many releases side by side."""
        jobs = {each: partial(read_release, each) for each in requests if each not in self._answers}
        self._answers |= self._workers.run(activity, jobs)

    def prefetch_for(
        self, activity: str, needs: Mapping[SnapshotRequest, Collection[Needs]]
    ) -> None:
        """As `prefetch`. A release that is installed to be read is asked for these needs too."""
        unread = (each for each in needs if each not in self._answers)
        jobs = {each: partial(_read_and_ask, each, needs[each]) for each in unread}
        for request, found in self._workers.run(activity, jobs).items():
            if isinstance(found, AbipinError):
                self._answers[request] = found
            else:
                self._answers[request], self._asked[request] = found

    def answered(self, request: SnapshotRequest, taken: Needs) -> Snapshot:
        """The snapshot, with what an import shows of the needs that its files do not settle."""
        release, answers = self.read(request), self._asked.get(request, {}).get(taken)
        if answers is None:
            answers = answers_to(taken, release, request.candidate)
        return with_answers(release, answers)

    def read(self, request: SnapshotRequest) -> Snapshot:
        """The snapshot. Raises if the release cannot be read."""
        if request not in self._answers:
            self._answers[request] = attempt(partial(read_release, request))
        answer = self._answers[request]
        if isinstance(answer, AbipinError):
            self.errors.append(answer)
            raise answer.with_traceback(None)
        return answer

    def readable(self, requests: Iterable[SnapshotRequest]) -> Iterator[Snapshot]:
        """The snapshots of those releases that can be read."""
        for request in requests:
            with contextlib.suppress(AbipinError):
                yield self.read(request)


def _read_and_ask(
    request: SnapshotRequest, needs: Collection[Needs]
) -> tuple[Snapshot, dict[Needs, Answers]]:
    if request.depth != "wanted":
        return read_release(request), {}
    with keeping_installs():
        release = read_release(request)
        return release, {each: answers_to(each, release, request.candidate) for each in needs}


def read_release(request: SnapshotRequest) -> Snapshot:
    """The snapshot of the first of a candidate's files that offers anything."""
    for file in request.candidate.files:
        inspection = Inspection(
            request.candidate.settings, request.depth, (*sorted(request.modules),)
        )
        is_installed = isinstance(file, InstalledPackage)
        if request.depth == "wanted" and not (is_installed or isinstance(file, SavedSnapshot)):
            found = _with_modules(file, request, inspection)
        else:
            found = _inspect(file, request, inspection)
        # Having no libraries is an answer. Having no modules is a sign of the wrong package.
        is_empty = all(each.is_empty(offer) for each, offer in offers_in(found, CONTRACTS))
        if is_installed or not (is_empty and capable(ImportsProvider, request.contracts)):
            return found
    cause = f"{request.candidate.files[0].filename} holds no modules"
    raise AbipinError(cause, "name the package that has the binaries")


def _inspect(file: Package, request: SnapshotRequest, inspection: Inspection) -> Snapshot:
    candidate = request.candidate
    selection = Selection(candidate.python, None, candidate.channels, candidate.project)
    return inspect_file(file, inspection, selection, request.contracts)


def _with_modules(file: Package, request: SnapshotRequest, inspection: Inspection) -> Snapshot:
    """Import only the wanted modules, or if that fails, the whole release."""
    try:
        found = _inspect(file, request, inspection)
    except NetworkError:
        raise
    except AbipinError:
        return whole_snapshot(file, request)
    if request.modules.isdisjoint((*not_imported(found), *import_failures(found))):
        return found
    return whole_snapshot(file, request)


def whole_snapshot(file: Package, request: SnapshotRequest) -> Snapshot:
    """Install a release in each way that may help, and import all its compiled modules."""
    settings = request.candidate.settings
    inspection = Inspection(settings, "compiled")
    found = _inspect(file, request, inspection)
    if also := tuple(sorted(request.modules & not_imported(found))):
        inspection = replace(inspection, wanted=also)
        found = _inspect(file, request, inspection)
    while more := _undeclared(found, request.modules) - set(settings.import_requirements):
        requirements = (*settings.import_requirements, *sorted(more))
        settings = replace(settings, import_requirements=requirements)
        found = _inspect(file, request, replace(inspection, settings=settings))
    return found


def _undeclared(snapshot: Snapshot, wanted: frozenset[str]) -> set[str]:
    """The requirements for lack of which wanted modules could not be imported."""
    errors = (error for name, error in import_failures(snapshot).items() if name in wanted)
    lacking = (name for error in errors for name in absent_modules(error))
    return {TAKEN_FOR_GRANTED[name] for name in lacking if name in TAKEN_FOR_GRANTED}
