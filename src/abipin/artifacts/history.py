"""The published releases of a line, and which of them a candidate has to be compared with."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from packaging.version import Version

from abipin.artifacts.indexes import list_wheels, wheels_on_page
from abipin.artifacts.listing import ListedFile
from abipin.artifacts.platforms import NOARCH, nearest_python
from abipin.artifacts.refs import Selection, choose_file
from abipin.artifacts.releases import Release
from abipin.config.model import Project


@dataclass(frozen=True)
class History:
    """A line's releases that have binaries for one platform, oldest first."""

    project: Project
    releases: dict[Version, Release]

    def sound(self) -> list[Version]:
        """Those that users get: not a pre-release, not yanked, not listed as broken."""
        return [
            version
            for version, release in self.releases.items()
            if not (version.is_prerelease or release.yanked)
            and version not in self.project.line(version).broken
        ]

    def baseline(self, candidate: Version) -> Version | None:
        return max((version for version in self.sound() if version < candidate), default=None)

    def successor(self, candidate: Version) -> Version | None:
        """For a backport, the next later release, which has to keep the backport's promise."""
        if candidate in self.releases:
            return None
        return min((version for version in self.sound() if version > candidate), default=None)

    def file_of(self, version: Version, selection: Selection) -> ListedFile:
        """The file for the selected Python, or where there is none, for the nearest one."""
        files = self.releases[version].files
        exact = choose_file(files, selection)
        return exact or _nearest(files, selection)


def line_history(
    project: Project, version: Version, platform: str, extra_indexes: Sequence[str] = ()
) -> History:
    """From the user's pip indexes and `extra_indexes`, such as a destination's. Always fresh."""
    line_name = project.line_name(version)
    first = project.lines[line_name].first
    files: dict[Version, dict[str, ListedFile]] = defaultdict(dict)
    for name in project.provider.names:
        listed = list_wheels(name, max_age=0)
        for index in extra_indexes:
            listed += wheels_on_page(f"{index.rstrip('/')}/{name}/", name)
        for file in listed:
            released = Version(file.version)
            in_line = project.line_name_or_none(released) == line_name
            has_binaries = file.fits(platform, None) and NOARCH not in file.platforms
            if in_line and has_binaries and (first is None or released >= first):
                files[released][file.filename] = file
    releases = {
        released: Release(project.binaries_package(released), str(released), (*found.values(),))
        for released, found in sorted(files.items())
    }
    return History(project, releases)


def _nearest(files: Sequence[ListedFile], selection: Selection) -> ListedFile:
    python = nearest_python(filter(None, (file.python for file in files)), selection.python)
    return next(file for file in files if file.python == python)
