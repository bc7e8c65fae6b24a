"""The range of releases that a consumer fits. Every command reports this one."""

from collections.abc import Collection, Iterable

from packaging.version import Version

from abipin.compat.assessment import Assessment
from abipin.compat.judge import Fit
from abipin.config.model import Project
from abipin.config.promises import end_of_series
from abipin.versions import VersionRange, major_of, release_version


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
    return range_of(project, fits, found.declared)


def range_of(
    project: Project, fits: Iterable[Fit], declared: Collection[Version] = ()
) -> VersionRange | None:
    """The range that holds every `ok` release and no other that was judged; None if it is empty.

    It starts at the oldest release that fits. After the newest, it ends at the next release that
    was judged, the next `declared` break, or the end of the line. A release that is listed as
    broken is a hole. An `ok` for which nothing was compared counts only if a break is declared.
    """
    is_ok: dict[Version, bool] = {}
    for fit in fits:
        if fit.has_compared or fit.verdict != "ok" or declared:
            version = Version(fit.release.public) if fit.release.local else fit.release
            is_ok[version] = is_ok.get(version, True) and fit.verdict == "ok" and not fit.is_doubted
    if not (good := [version for version in is_ok if is_ok[version]]):
        return None
    widest = VersionRange.around(good, is_ok.keys() - good, declared)
    span = VersionRange(min(good), widest.cap).capped(end_of_series(project, max(good)))
    broken = (each for line in project.lines.values() for each in line.broken if each in span)
    return VersionRange(span.floor, span.cap, tuple(sorted({*widest.holes, *broken})))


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
