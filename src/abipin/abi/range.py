"""The versions that fit, from a verdict for each release, as a conda spec and as PEP 440."""

from collections.abc import Iterable
from dataclasses import dataclass

from packaging.version import Version

from abipin.abi.fit import Verdict
from abipin.versions import Span, reaches, version_or_none


@dataclass(frozen=True)
class Range:
    span: Span
    holes: tuple[Version, ...] = ()

    def __contains__(self, version: Version) -> bool:
        return version in self.span and version not in self.holes

    @property
    def conda(self) -> str:
        return self.span.conda + self._exclusions

    @property
    def pep440(self) -> str:
        return self.span.pep440 + self._exclusions

    @property
    def _exclusions(self) -> str:
        return "".join(f",!={hole}" for hole in self.holes)


def fitting_range(
    verdicts: Iterable[tuple[str, Verdict]], majors: Iterable[int] | None = None
) -> Range | None:
    """The range that holds every `ok` release and no other that was judged; None if it is empty.

    It starts at the oldest release that fits, and ends at the next judged release after the
    newest one, or else with that one's major line. `majors` are the lines to stay within.
    """
    fits: dict[Version, bool] = {}
    lines = None if majors is None else set(majors)
    for text, verdict in verdicts:
        version = version_or_none(text)
        if version is not None and (lines is None or version.major in lines):
            version = Version(version.public)
            fits[version] = fits.get(version, True) and verdict == "ok"
    good = sorted(version for version, fit in fits.items() if fit)
    if not good:
        return None
    bad = sorted(version for version, fit in fits.items() if not fit)
    line_end = Version(str(good[-1].major + 1))
    # `<2.0` shuts out 2.0rc1 too, so a release cannot be the cap if its own candidate fits.
    caps = [each for each in bad if each > good[-1] and not reaches(good[-1], each)]
    span = Span(good[0], min([*caps, line_end]))
    return Range(span, tuple(version for version in bad if version in span))
