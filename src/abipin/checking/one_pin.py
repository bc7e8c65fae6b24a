"""One of a consumer's pins, against the releases that it admits.

Where its binaries take something from the provider, every release is judged. Python names alone
are taken from most requirements, whose releases may be thousands. There the oldest and the newest
are judged, and between them as many as it takes to find where the verdict changes.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from packaging.version import Version

from abipin.checking.admitted import Admitted
from abipin.compat.assess import assess
from abipin.compat.assessment import Assessment, Policy
from abipin.compat.judge import Consumer
from abipin.compat.release_reader import ReleaseReader
from abipin.sources.catalogs import catalogs_of_refs

FEW_RELEASES = 10  # so many are all judged, whatever is taken from them


def assess_ends(consumer: Consumer, admitted: Admitted, reader: ReleaseReader) -> Assessment:
    """Judge the oldest and the newest release, and those that abipin.toml has something on."""
    project, versions = admitted.catalog.project, list(admitted.files)
    breaks = {each.version for each in project.breaks}
    marked = (each for each in versions if each in breaks or project.is_broken(each))
    return _assess(consumer, admitted, sorted({versions[0], *marked, versions[-1]}), reader)


def assess_the_rest(
    found: Assessment, admitted: Admitted, reader: ReleaseReader, *, every: bool
) -> Assessment:
    """Go on from `assess_ends`. With `every`, no release is left out."""
    versions, compiled = list(admitted.files), found.taken.compiled
    if every or compiled.needs or compiled.doubtful or len(versions) <= FEW_RELEASES:
        is_done = len(found.fits) == len(versions)
        return found if is_done else _assess(found.consumer, admitted, versions, reader)
    while more := list(_midpoints(found, versions)):
        found = _assess(found.consumer, admitted, sorted({*found.fits, *more}), reader)
        if not found.fits.keys() >= set(more):  # a file that states another version than its name
            break
    return found


def _midpoints(found: Assessment, versions: Sequence[Version]) -> Iterator[Version]:
    """The middle of each run of unjudged releases whose verdicts may decide the range."""
    places = [place for place, version in enumerate(versions) if version in found.fits]
    fitting = [place for place in places if found.fits[versions[place]].verdict == "ok"]
    is_searching = len(places) < FEW_RELEASES and any(fit.breaks for fit in found.results)
    for low, high in pairwise(places):
        if fitting:
            is_open = not {low, high} <= set(fitting) and fitting[0] <= high and low <= fitting[-1]
        else:
            is_open = is_searching
        if is_open and high - low > 1:
            yield versions[(low + high) // 2]


def _assess(
    consumer: Consumer, admitted: Admitted, versions: Sequence[Version], reader: ReleaseReader
) -> Assessment:
    refs, selection = admitted.refs(versions), admitted.catalog.selection
    [catalog], _ = catalogs_of_refs(refs, consumer.package, selection)
    return assess([consumer], catalog, Policy(), reader)[0]
