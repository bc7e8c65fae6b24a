"""The range of releases that a consumer fits. Every command reports this one."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import partial
from itertools import zip_longest

from packaging.version import Version

from abipin.compat.assessment import Assessment
from abipin.compat.judge import Fit
from abipin.config.model import Project
from abipin.config.promises import end_of_series
from abipin.versions import VersionRange, in_epoch, major_of, release_version


def fitting_range(found: Assessment) -> VersionRange | None:
    """The range of the releases that fit, within the major versions that its pin admits."""
    project, pins = found.catalog.project, found.pins
    majors = set(map(major_of, pins.samples(found.fits)))
    # It cannot be installed with a release from before the package that it requires.
    needs_split = project.provider.binaries and pins.on(project.provider.binaries).depends
    fits = (
        fit
        for fit in found.results
        if major_of(fit.release) in majors and (project.is_split(fit.release) or not needs_split)
    )
    fitting = range_of(project, fits, found.declared)
    return fitting and _within_pin(fitting, found)


def _within_pin(fitting: VersionRange, found: Assessment) -> VersionRange:
    """The range, without the later releases and the holes that its pin shuts out unjudged."""
    newest = max(version for version in found.fits if version in fitting)
    admits, bounds = partial(found.catalog.admits, found.pins), found.pins.bounds
    # Past a bound that it admits, as in `<=2.5`, a pin ends with the very next release.
    ends = [_after(newest, place) for place in range(len(newest.release))]
    ends += [e for b in bounds if b > newest for e in (b, _after(b, len(b.release)))]
    holes = {e for e in bounds if not admits(e) and admits(_after(e, len(e.release)))}
    if cap := min((each for each in ends if not admits(each) and each not in holes), default=None):
        fitting = fitting.capped(cap)
    holes = {each for each in holes if each in fitting and each not in found.fits}
    return replace(fitting, holes=tuple(sorted(holes.union(fitting.holes))))


def range_of(
    project: Project, fits: Iterable[Fit], declared: Collection[Version] = ()
) -> VersionRange | None:
    """The range that holds every `ok` release and no other that was judged; None if it is empty.

    It starts at the oldest release that fits. After the newest, it ends where the next release
    that was judged differs, at the next `declared` break, or with the line.

    A release that is listed as broken is a hole. An `ok` for which nothing was compared counts
    only if a break is declared.
    """
    is_ok: dict[Version, bool] = {}
    for fit in fits:
        if fit.has_compared or fit.verdict != "ok" or declared:
            version = Version(fit.release.public) if fit.release.local else fit.release
            is_ok[version] = is_ok.get(version, True) and fit.verdict == "ok" and not fit.is_doubted
    if not (good := [version for version in is_ok if is_ok[version]]):
        return None
    widest = range_around(good, is_ok.keys() - good, declared)
    span = VersionRange(min(good), widest.cap).capped(end_of_series(project, max(good)))
    broken = (each for line in project.lines.values() for each in line.broken if each in span)
    return VersionRange(span.floor, span.cap, tuple(sorted({*widest.holes, *broken})))


def range_around(
    fitting: Collection[Version], breaking: Collection[Version], declared: Collection[Version]
) -> VersionRange:
    """As `VersionRange.around`, but it leaves no room for releases just before one that breaks."""
    widest = VersionRange.around(fitting, breaking, declared)
    if widest.cap is None or widest.cap in declared:
        return widest
    return widest.capped(_end_between(max(fitting), widest.cap))


def _end_between(fitting: Version, breaking: Version) -> Version:
    """Where a range ends that admits nothing unseen: 2.12, if 2.11.3 fits and 2.13.2 does not."""
    pairs = zip_longest(fitting.release, breaking.release, fillvalue=0)
    place = next((index for index, (ours, theirs) in enumerate(pairs) if ours != theirs), None)
    if place is None or fitting.epoch != breaking.epoch:
        return breaking
    end = _after(fitting, place)
    return end if end < breaking else breaking


def _after(version: Version, place: int) -> Version:
    """The first version that has a higher number at `place`."""
    numbers = (*version.release, *[0] * place)
    zeros = [0] * (len(version.release) - place - 1) if place else []
    return in_epoch(version.epoch, (*numbers[:place], numbers[place] + 1, *zeros))


def packages_to_pin(found: Assessment, limits: VersionRange) -> tuple[str, ...]:
    """The packages that hold the binaries of the releases within `limits`, the oldest first.

    A metapackage admits later binaries than its own, so a cap on it alone would not hold.
    """
    project = found.catalog.project
    inside = [each for each in found.candidates if each.version in limits]
    if project.is_configured:
        names = [project.binaries_package(release_version(each.version)) for each in inside]
    else:
        names = [each.files[0].name for each in inside]
    return tuple(dict.fromkeys(names)) or (project.provider.name,)
