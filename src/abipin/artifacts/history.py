"""The published releases of a line, and which of them a candidate has to be compared with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from packaging.version import Version

from abipin.artifacts.listing import ListedFile
from abipin.artifacts.refs import Selection, nearest_file
from abipin.artifacts.releases import Release, provider_releases
from abipin.config.model import Project


@dataclass(frozen=True)
class History:
    """A line's releases that have binaries for one platform, oldest first."""

    project: Project
    releases: dict[Version, Release]

    def usable(self) -> list[Version]:
        """Those that users get: not a pre-release, not yanked, not listed as broken."""
        return [
            version
            for version, release in self.releases.items()
            if not (version.is_prerelease or release.yanked)
            and version not in self.project.line(version).broken
        ]

    def baseline(self, candidate: Version) -> Version | None:
        return max((version for version in self.usable() if version < candidate), default=None)

    def successor(self, candidate: Version) -> Version | None:
        """For a backport, the next later release, which has to keep the backport's promise."""
        if candidate in self.releases:
            return None
        return min((version for version in self.usable() if version > candidate), default=None)

    def file_of(self, version: Version, selection: Selection) -> ListedFile:
        """The file for the selected Python, or where there is none, for the nearest one."""
        files = self.releases[version].files
        return nearest_file(files, selection) or files[0]


def line_history(
    project: Project, version: Version, platform: str, extra_indexes: Sequence[str] = ()
) -> History:
    """The line of `version`, as the user's indexes and `extra_indexes` list it now."""
    line_name, first = project.line_name(version), project.line(version).first
    found = {}
    for release in provider_releases(project, indexes=extra_indexes, max_age=0):
        released = Version(release.version)
        in_line = project.line_name_or_none(released) == line_name
        files = tuple(file for file in release.files if platform in file.platforms)
        if in_line and files and (first is None or released >= first):
            found[released] = replace(release, files=files)
    return History(project, found)
