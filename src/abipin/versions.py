"""Versions, and ranges of them in conda's and pip's spelling."""

from dataclasses import dataclass

from packaging.version import InvalidVersion, Version

from abipin.errors import AbipinError


def parse_version(text: str) -> Version:
    try:
        return Version(text)
    except InvalidVersion:
        raise AbipinError(f"'{text}' is not a version; write it like 1.2.3") from None


def version_or_none(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None


def same_version(left: str, right: str) -> bool:
    """True for 22.08.00 and 22.8, and for equal texts that PEP 440 cannot read."""
    return (version_or_none(left) or left) == (version_or_none(right) or right)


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
class Span:
    """The versions from `floor` up to, and not including, `cap`."""

    floor: Version
    cap: Version

    def __contains__(self, version: Version) -> bool:
        return self.floor <= version and not reaches(version, self.cap)

    @property
    def conda(self) -> str:
        return f">={self.floor},{conda_cap(self.cap)}"

    @property
    def pep440(self) -> str:
        return f">={self.floor},<{self.cap}"
