"""Versions, and ranges of them in conda's and pip's spelling."""

import functools
from collections.abc import Collection
from dataclasses import dataclass

from packaging.version import InvalidVersion, Version

from abipin.errors import AbipinError


def parse_version(text: str) -> Version:
    try:
        return Version(text)
    except InvalidVersion:
        raise AbipinError(f"'{text}' is not a version", "write it like 1.2.3") from None


@functools.lru_cache(maxsize=1 << 16)
def version_or_none(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None


def same_version(left: str, right: str) -> bool:
    """True for 22.08.00 and 22.8, and for equal texts that PEP 440 cannot read."""
    return (version_or_none(left) or left) == (version_or_none(right) or right)


@functools.lru_cache(maxsize=1 << 16)
def reaches(version: Version, threshold: Version) -> bool:
    """Whether `version` is `threshold`, one of its pre-releases, or later."""
    if threshold.is_prerelease or threshold.is_postrelease:
        return version >= threshold
    return Version(version.base_version) >= threshold


def conda_cap(version: Version) -> str:
    """A conda bound that excludes `version` and, unlike a plain `<`, its pre-releases too."""
    if version.is_prerelease or version.is_postrelease:
        return f"<{version}"
    return f"<{version}.0a0" if len(version.release) == 1 else f"<{version}a0"


@dataclass(frozen=True)
class VersionRange:
    """The versions from `floor` up to `cap`, but for the `holes`. Either end may be open."""

    floor: Version | None = None
    cap: Version | None = None  # excluded, with its pre-releases
    holes: tuple[Version, ...] = ()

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
        version = parse_version(str(given))
        too_old = self.floor is not None and version < self.floor
        too_new = self.cap is not None and reaches(version, self.cap)
        return not (too_old or too_new or version in self.holes)

    def capped(self, cap: Version) -> "VersionRange":
        """The range, ending at `cap` at the latest."""
        return VersionRange(self.floor, min(self.cap or cap, cap), self.holes)

    @property
    def conda(self) -> str:
        return self._spelt(conda_cap(self.cap) if self.cap else "")

    @property
    def pep440(self) -> str:
        return self._spelt(f"<{self.cap}" if self.cap else "")

    def _spelt(self, cap: str) -> str:
        terms = (
            f">={self.floor}" if self.floor else "",
            cap,
            *(f"!={hole}" for hole in self.holes),
        )
        return ",".join(filter(None, terms))


def version_order(text: str) -> tuple[Version, str]:
    return version_or_none(text) or Version("0"), text
