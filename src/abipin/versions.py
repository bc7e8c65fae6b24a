"""Versions, and ranges of them in conda's and pip's spelling."""

import functools
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from packaging.version import InvalidVersion, Version

from abipin.errors import AbipinError
from abipin.specs import conda_version

_LEADING_NUMBERS = re.compile(r"(\d+!)?\d+(\.\d+)*")
_ENDS_IN_A_LETTER = re.compile(r"\d[a-z]$")


def parse_version(text: str) -> Version:
    """A version that the user typed. Raises unless PEP 440 can read it."""
    try:
        return Version(text)
    except InvalidVersion:
        raise AbipinError(f"'{text}' is not a version", "write it like 1.2.3") from None


@functools.lru_cache(maxsize=1 << 16)
def version_or_none(text: str) -> Version | None:
    """A version as PEP 440 reads it; None if it cannot."""
    try:
        return Version(text)
    except InvalidVersion:
        return None


class CondaVersion(Version):
    """A version that PEP 440 cannot read or would misread, such as 1.1.1w or 9c.

    It keeps its spelling, and rattler orders it against any other version.
    """

    def __init__(self, text: str) -> None:
        numbers = _LEADING_NUMBERS.match(text)
        super().__init__(numbers[0] if numbers else "0")
        self._text = text

    def __str__(self) -> str:
        return self._text

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return CondaVersion, (self._text,)

    def __hash__(self) -> int:
        return hash(self._text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CondaVersion) and self._text == other._text

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __lt__(self, other: object) -> bool:
        return self._order(other) < 0

    def __le__(self, other: object) -> bool:
        return self._order(other) <= 0

    def __gt__(self, other: object) -> bool:
        return self._order(other) > 0

    def __ge__(self, other: object) -> bool:
        return self._order(other) >= 0

    def _order(self, other: object) -> int:
        ours, theirs = (conda_version(str(each)) or conda_version("0") for each in (self, other))
        assert ours is not None and theirs is not None
        return (ours > theirs) - (ours < theirs)


@functools.lru_cache(maxsize=1 << 16)
def release_version(text: str) -> Version:
    """A package's version as its installer orders it, whatever its spelling."""
    parsed = None if _ENDS_IN_A_LETTER.search(text) else version_or_none(text)
    return parsed or CondaVersion(text)


def in_epoch(epoch: int, numbers: Iterable[int]) -> Version:
    """The version with these numbers in an epoch."""
    return Version(f"{epoch}!{'.'.join(map(str, numbers))}")


def major_of(version: Version) -> Version:
    """The first version of its major series: 1!161 for 1!161.3030."""
    return in_epoch(version.epoch, [version.major])


def same_version(left: str, right: str) -> bool:
    """True for 22.08.00 and 22.8."""
    return release_version(left) == release_version(right)


@functools.lru_cache(maxsize=1 << 16)
def reaches(version: Version, threshold: Version) -> bool:
    """Whether `version` is `threshold`, one of its pre-releases, or later."""
    if _is_exact_bound(threshold):
        return version >= threshold
    return Version(version.base_version) >= threshold


def _is_exact_bound(version: Version) -> bool:
    """Whether it has no pre-releases that a cap would have to shut out with it."""
    return version.is_prerelease or version.is_postrelease or isinstance(version, CondaVersion)


def conda_cap(version: Version) -> str:
    """A conda bound that excludes `version` and, unlike a plain `<`, its pre-releases too."""
    if _is_exact_bound(version):
        return f"<{version}"
    return f"<{version}.0a0" if len(version.release) == 1 else f"<{version}a0"


@dataclass(frozen=True)
class VersionRange:
    """The versions from `floor` up to `cap`, but for the `holes`. Either end may be open."""

    floor: Version | None = None  # the lowest version in the range
    cap: Version | None = None  # the first version above the range, excluded with its pre-releases
    holes: tuple[Version, ...] = ()  # the versions in between that are excluded

    @classmethod
    def around(
        cls,
        fitting: Collection[Version],
        breaking: Collection[Version],
        declared: Collection[Version] = (),
    ) -> "VersionRange":
        """The widest range that keeps `breaking` out and `fitting`, which is not empty, in.

        A `declared` break ends it too, unless something beyond that break is known to fit.
        """
        oldest, newest = min(fitting), max(fitting)
        floors = [each for each in declared if reaches(oldest, each)]
        if below := [each for each in breaking if each < oldest]:
            floors = [each for each in floors if each > max(below)] or [oldest]
        # A cap shuts out its own pre-releases, so a release whose candidate fits is only a hole.
        beyond = [each for each in breaking if not reaches(newest, each)]
        caps = []
        for each in beyond:  # a pre-release that breaks stands for its final release
            final = Version(each.base_version)
            caps.append(final if each.is_prerelease and not reaches(newest, final) else each)
        caps += [each for each in declared if not reaches(newest, each)]
        holes = sorted(each for each in breaking if each > oldest and each not in beyond)
        floor = min(max(floors), oldest) if floors else None
        return cls(floor, min(caps, default=None), tuple(holes))

    def __contains__(self, given: Version | str) -> bool:
        version = given if isinstance(given, Version) else release_version(given)
        too_old = self.floor is not None and version < self.floor
        too_new = self.cap is not None and reaches(version, self.cap)
        return not (too_old or too_new or version in self.holes)

    def capped(self, cap: Version) -> "VersionRange":
        """The range, ending at `cap` at the latest."""
        return VersionRange(self.floor, min(self.cap or cap, cap), self.holes)

    @property
    def conda(self) -> str:
        """The range as the version part of a conda spec."""
        return self._spelt(conda_cap(self.cap) if self.cap else "")

    @property
    def pep440(self) -> str:
        """The range as a PEP 440 specifier."""
        return self._spelt(f"<{self.cap}" if self.cap else "")

    @property
    def has_pep440(self) -> bool:
        """Whether pip would read the range as conda does, which it would not with 1.1.1w."""
        return not any(isinstance(v, CondaVersion) for v in (self.floor, self.cap, *self.holes))

    def _spelt(self, cap: str) -> str:
        terms = (
            f">={self.floor}" if self.floor else "",
            cap,
            *(f"!={hole}" for hole in self.holes),
        )
        return ",".join(filter(None, terms))


def version_order(text: str) -> tuple[Version, str]:
    """A key that sorts versions, and two spellings of one version by their text."""
    return release_version(text), text
