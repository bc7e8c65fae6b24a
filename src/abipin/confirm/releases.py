"""Confirming an assessment by real imports: with every release, or with those that settle it."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby, islice, pairwise

from abipin.compat.assessment import Assessment
from abipin.compat.attribution.witnesses import witnesses
from abipin.compat.judge import Fit
from abipin.confirm.blame import IMPORT_FAILS, inconclusive, reconciled
from abipin.confirm.import_pair import import_pair
from abipin.findings import Finding, Severity
from abipin.packages.package import Artifact
from abipin.progress import progress
from abipin.sources.catalog import Candidate

# How many releases are tried, spread evenly, before it is taken that none imports.
_TRIES = 9


def confirm_all(artifact: Artifact, found: Assessment) -> Assessment:
    """The assessment of `artifact`, with each verdict reconciled with a real import."""
    results = (_confirmed(artifact, found, place) for place in range(len(found.results)))
    return replace(found, results=tuple(results))


def confirm_ends(artifact: Artifact, found: Assessment) -> Assessment:
    """As `confirm_all`, but it imports only where the verdict may change, found by bisection.

    It first looks for a release that works, which tells whose fault a failure is. Then it imports
    both ends of each run of like verdicts. Between two that bear theirs out, the others keep it.
    """
    search = _Search(artifact, found)
    search.find_one_that_works()
    for place in _ends_of_runs(found.results):
        search.confirm(place)
    spans = list(pairwise(sorted(search.tried)))
    while spans:
        low, high = spans.pop()
        if high - low > 1 and not search.settle(low, high):
            middle = (low + high) // 2
            search.confirm(middle)
            spans += [(low, middle), (middle, high)]
    return replace(found, results=tuple(search.results))


class _Search:
    """The verdicts so far, by their place among the releases."""

    def __init__(self, artifact: Artifact, found: Assessment) -> None:
        self._artifact, self._found = artifact, found
        self.results = list(found.results)
        self.tried: set[int] = set()
        self._working: list[Candidate] = []

    def confirm(self, place: int) -> None:
        """Import with one release, once."""
        if place not in self.tried:
            self.tried.add(place)
            self.results[place] = _confirmed(self._artifact, self._found, place, self._working)
            if self.results[place].confirmed == "ok":
                self._working.append(self._found.candidates[place])

    def find_one_that_works(self) -> None:
        """Try the release that it was likely built against, and then others that may fit."""
        found = self._found
        places = [place for place, fit in enumerate(found.results) if not fit.breaks]
        witness = next((each.version for each, _ in witnesses(found.consumer, found.catalog)), None)
        likeliest = [place for place in places if found.results[place].version == witness][-1:]
        for place in islice(chain(likeliest, _spread(places)), _TRIES):
            self.confirm(place)
            if self._working:
                # A failure that could not be blamed now has a release to be compared with.
                for each in [e for e in self.tried if self.results[e].confirmed == "unknown"]:
                    self.tried.remove(each)
                    self.confirm(each)
                return

    def settle(self, low: int, high: int) -> bool:
        """Decide the releases between two imported ones; False if that takes more imports."""
        first, last = self.results[low], self.results[high]
        if first.verdict != last.verdict:
            return False
        if first.verdict == self._found.results[low + 1].verdict:
            return True
        if first.verdict == "ok":  # what was not seen is not cleared by its neighbours
            return False
        cause = f"not imported; {first.version} and {last.version} around it gave `{first.verdict}`"
        fix = "import it with `abipin check --confirm`, if it is needed"
        severity: Severity = "break" if first.verdict == "fails" else "warning"
        finding = Finding(IMPORT_FAILS, severity, None, cause=cause, fix=fix)
        for place in range(low + 1, high):
            fit = self._found.results[place]
            added = finding if first.breaks else inconclusive(cause)
            self.results[place] = fit.with_findings([*fit.findings, added])
        return True


def _spread(places: Sequence[int]) -> Iterator[int]:
    """The middle one, then the middles of both halves, and so on."""
    parts = deque([places])
    while parts:
        if part := parts.popleft():
            middle = len(part) // 2
            yield part[middle]
            parts += [part[:middle], part[middle + 1 :]]


def _ends_of_runs(results: Sequence[Fit]) -> Iterator[int]:
    for _, run in groupby(range(len(results)), key=lambda place: results[place].verdict):
        places = list(run)
        yield from (places[0], places[-1])


def _confirmed(
    artifact: Artifact, found: Assessment, place: int, working: Iterable[Candidate] = ()
) -> Fit:
    fit, release = found.results[place], found.candidates[place]
    progress(f"Importing {artifact.name} with {fit.provider} {fit.version}", stage=True)
    others = chain(working, (each for each, _ in witnesses(found.consumer, found.catalog)))
    controls = (each for each in others if each.version != release.version)
    return reconciled(fit, import_pair(artifact, found.taken, release, controls))
