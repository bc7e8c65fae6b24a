"""The published releases of a line, and which of them a candidate has to be compared with."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from packaging.version import Version

from abipin.config.model import Project
from abipin.config.promises import boundaries, promise
from abipin.errors import NetworkError, NotFoundError
from abipin.packages.package import Package
from abipin.platforms import NOARCH, host_platform
from abipin.sources.indexes import find_wheels
from abipin.sources.refs import Selection, nearest_file
from abipin.sources.releases import Release, group_releases
from abipin.versions import reaches, version_or_none

_LIKELY_STEPS = 5  # how far ahead of the newest release a boundary is planned


@dataclass(frozen=True)
class Published:
    """What a destination, or a ref's own source, adds to the user's indexes."""

    files: Sequence[Package] = ()
    versions: Sequence[Version] = ()  # those that it has published, listed or not


@dataclass(frozen=True)
class History:
    """A line's releases that have binaries for one platform, oldest first."""

    project: Project
    releases: dict[Version, Release]
    others: tuple[Version, ...] = ()  # those for other platforms only, or from before `first`
    unread: tuple[NetworkError, ...] = ()  # of the extra indexes that were passed over

    def usable(self) -> list[Version]:
        """Those that users get: not a pre-release, not yanked, not listed as broken."""
        return [
            version
            for version, release in self.releases.items()
            if not (version.is_prerelease or release.yanked)
            and version not in self.project.line(version).broken
        ]

    def starts_line(self, candidate: Version) -> bool:
        """Whether abipin.toml says that no final release of the line comes before it."""
        first = self.project.line(candidate).first
        return first is not None and first >= Version(candidate.base_version)

    def require_earlier(self, candidate: Version, recorded: Iterable[Version] = ()) -> None:
        """Raise if no earlier release is listed, though abipin.toml or `recorded` knows of one.

        Likewise if an index that could not be read may have one.
        """
        line, name = self.project.line(candidate), self.project.line_name(candidate)
        published = (version for version, each in self.project.releases.items() if each.cells)
        known = [*filter(None, [line.first]), *line.broken, *published, *recorded]
        known = [each for each in known if self.project.line_name_or_none(each) == name]
        known = [each for each in known if line.first is None or each >= line.first]
        earlier = [each for each in known if not reaches(each, Version(candidate.base_version))]
        starts_line = self.starts_line(candidate)
        if self.unread and self.baseline(candidate) is None and (earlier or not starts_line):
            raise NetworkError(
                f"no release before {candidate} is listed, but {self.unread[0].cause}",
                f'mend or drop that index, or start the line here with first = "{candidate}"',
            )
        if earlier and not any(each < candidate for each in (*self.releases, *self.others)):
            raise NotFoundError(
                f"{self.project.provider.name} {min(earlier)} is known to exist, but no release "
                f"before {candidate} is listed",
                f'check your pip index and --to, or start the line here with first = "{candidate}"',
            )

    def unlikely_boundaries(self, line_name: str) -> list[str]:
        """A warning for each boundary that is no release of the line, and not a likely next one."""
        out = [Version(each.base_version) for each in (*self.releases, *self.others)]
        if not out:
            return []
        newest = max(out)
        return [
            f"The boundary at {each} is no release, and the line's newest is {newest}."
            for each in boundaries(self.project, line_name)
            if Version(each.base_version) not in out
            if min(out) < each < newest or _steps_ahead(each, newest) > _LIKELY_STEPS
        ]

    def baseline(self, candidate: Version) -> Version | None:
        """The latest usable release before the candidate, or else the latest that is yanked."""
        finals = (v for v in self.releases if not (v.is_prerelease or self.project.is_broken(v)))
        usable, earlier = self.usable(), [each for each in finals if each < candidate]
        return max(earlier, key=lambda each: (each in usable, each), default=None)

    def interim(self, candidate: Version, recorded: Iterable[Version] = ()) -> list[Version]:
        """The releases since the baseline whose promise admits the candidate, oldest first.

        They are withdrawn, listed as broken, or pre-releases. Of the development releases only the
        latest counts. One that is `recorded` as published counts even if it is no longer listed.
        """
        baseline, line_name = self.baseline(candidate), self.project.line_name(candidate)
        first = self.project.line(candidate).first
        found = sorted(
            each
            for each in {*self.releases, *set(recorded).difference(self.others)}
            if self.project.line_name_or_none(each) == line_name
            if each < candidate and (baseline is None or each > baseline)
            if (first is None or reaches(each, first)) and candidate in promise(self.project, each)
        )
        outdated = [each for each in found if each.is_devrelease][:-1]
        return [each for each in found if each not in outdated]

    def successor(self, candidate: Version) -> Version | None:
        """For a backport, the next later release, which has to keep the backport's promise."""
        if candidate in self.releases:
            return None
        return min((version for version in self.usable() if version > candidate), default=None)

    def file_of(self, version: Version, selection: Selection) -> Package:
        """The file for the selected Python, or where there is none, for the nearest one."""
        if version not in self.releases:
            raise NotFoundError(f"no index or channel lists {version}", "restore its files")
        files = self.releases[version].files
        return nearest_file(files, selection) or files[0]


def line_history(
    project: Project, version: Version, platform: str, also: Sequence[Package] = ()
) -> History:
    """The line of `version`, as the user's indexes list it now, and with the files in `also`.

    A release that has wheels for the platform is known by those, and another by its conda packages.
    """
    line_name, first = project.line_name(version), project.line(version).first
    listed = find_wheels(project.provider.names, max_age=0)
    found, elsewhere = {}, []
    for release in group_releases(project, [*also, *listed.files]):
        released = version_or_none(release.version)
        if not released or project.line_name_or_none(released) != line_name:
            continue
        # A provider may gain or lose its compiled code.
        other = host_platform() if platform == NOARCH else NOARCH
        files = [file for file in release.files if platform in file.platforms]
        files = files or [file for file in release.files if other in file.platforms]
        if files and (first is None or reaches(released, first)):
            wheels = [file for file in files if file.kind == "wheel"]
            found[released] = replace(release, files=tuple(wheels or files))
        else:
            elsewhere.append(released)
    return History(project, found, tuple(elsewhere), tuple(listed.unread))


def _steps_ahead(version: Version, of: Version) -> int:
    """By how much `version` is higher, in the first number that differs."""
    pairs = zip_longest(version.release, of.release, fillvalue=0)
    return next((ours - theirs for ours, theirs in pairs if ours != theirs), 0)
