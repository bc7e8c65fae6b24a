"""The range of releases that a consumer fits, from a verdict on each."""

from collections.abc import Collection, Iterable

from packaging.version import Version

from abipin.compat.pair import Fit
from abipin.config.model import Project
from abipin.config.promises import line_end
from abipin.versions import VersionRange, version_or_none


def fitting_range(
    project: Project,
    declared: Collection[Version],
    fits: Iterable[Fit],
    majors: Collection[int] | None = None,
) -> VersionRange | None:
    """The range that holds every `ok` release and no other that was judged; None if it is empty.

    It starts at the oldest release that fits. After the newest, it ends at the next release that
    was judged, the next `declared` break, or the end of the line. It stays within `majors`. An `ok`
    for which nothing was compared counts for nothing, unless a declaration limits the consumer.
    """
    is_ok: dict[Version, bool] = {}
    for fit in fits:
        version = version_or_none(fit.version)
        is_evidence = fit.has_compared or fit.verdict != "ok" or declared
        if version is not None and is_evidence and (majors is None or version.major in majors):
            version = Version(version.public)
            is_ok[version] = is_ok.get(version, True) and fit.verdict == "ok"
    good = [version for version in is_ok if is_ok[version]]
    if not good:
        return None
    found = VersionRange.around(good, is_ok.keys() - good, declared)
    line = project.line_name_or_none(max(good)) or str(max(good).major)
    return VersionRange(min(good), found.cap, found.holes).capped(line_end(line))
