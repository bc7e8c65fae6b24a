"""Native headers, taken from the wheels that a line names."""

import contextlib
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from abipin.cache import cache_key, cached_folder
from abipin.config.model import Project
from abipin.errors import AbipinError, NotFoundError
from abipin.packages import archives
from abipin.packages.package import Package
from abipin.platforms import host_platform
from abipin.sources.refs import PackageRef, Selection, list_files
from abipin.sources.releases import group_releases, releases
from abipin.specs import name_of

Which = Literal["matching", "oldest", "newest"]

_UNDER_INCLUDE = re.compile(r"(?:^|/)include/(.+)")


@dataclass(frozen=True)
class Headers:
    version: str  # of the first package
    include_folders: tuple[Path, ...]


def headers_for(
    project: Project, version: Version, which: Which = "matching", platform: str | None = None
) -> Headers:
    """The headers of a release's line. `matching` is the newest of its minor, or the nearest."""
    files = cross_header_wheels(project, version, which, platform or host_platform())
    return Headers(files[0].version if files else "", tuple(map(include_folder, files)))


def header_wheels(
    project: Project, version: Version, which: Which = "matching", platform: str | None = None
) -> list[Package]:
    """The wheels that hold the native headers for a release."""
    selection = Selection(platform=platform)
    metapackage = project.build.toolkit_metapackage
    names = project.line(version).headers
    return [_choose(name, version, which, selection, metapackage) for name in names]


def with_toolkit(project: Project, version: Version, platform: str | None = None) -> Project:
    """The project with, among a line's headers, those of its toolkit wheels that a platform has."""
    name, line = project.line_name(version), project.line(version)
    selection, found = Selection(platform=platform), list(line.headers)
    for wheel in line.recipe.toolkit_wheels:
        with contextlib.suppress(NotFoundError):
            _choose(wheel, version, "matching", selection, project.build.toolkit_metapackage)
            found.append(wheel)
    whole = replace(line, headers=tuple(dict.fromkeys(found)))
    return replace(project, lines={**project.lines, name: whole})


def toolkit_wheels(project: Project, version: Version, platform: str) -> list[Package]:
    """The line's header wheels, and those of its toolkit wheels that the platform has."""
    return header_wheels(with_toolkit(project, version, platform), version, platform=platform)


def cross_header_wheels(
    project: Project, version: Version, which: Which, platform: str
) -> list[Package]:
    """The releases that this platform would take, each by the other's wheel where it has one.

    Wheels for a new platform start late, and its oldest could be newer than the provider.
    """
    selection = Selection(platform=platform)

    def counterpart(own: Package) -> Package:
        same = releases(PackageRef("pypi", own.name, own.version), selection)
        return next(filter(None, (each.file_for(selection) for each in same)), own)

    own = header_wheels(project, version, which)
    return own if platform == host_platform() else list(map(counterpart, own))


def _choose(
    name: str, version: Version, which: Which, selection: Selection, metapackage: str | None = None
) -> Package:
    # Not `releases`, which would download each release of a metapackage to look behind it.
    listed = list_files(PackageRef("pypi", name), selection)
    files = {
        Version(release.version): file
        for release in group_releases(selection.project.for_provider(name), listed)
        if not release.yanked and (file := release.file_for(selection))
    }
    final = [each for each in files if not each.is_prerelease]
    if not final:
        raise NotFoundError(
            f"{name} has no wheel for {selection.subdir}", "check the line's headers"
        )
    # Header packages that are numbered like the provider are held to its major version.
    offered = [each for each in final if each.major == version.major]
    if which != "matching":
        return files[min(offered or final) if which == "oldest" else max(offered or final)]
    if not offered and metapackage and (pin := _pin_of(name, metapackage, version, selection)):
        if not (pinned := list(pin.filter(final))):
            cause = f"{metapackage} pins {name}{pin}, which has no wheel for {selection.subdir}"
            raise AbipinError(cause, "check the index")
        return files[max(pinned)]
    not_newer = [each for each in offered or final if each.release[:2] <= version.release[:2]]
    return files[max(not_newer, default=min(offered or final))]


def _pin_of(
    name: str, metapackage: str, version: Version, selection: Selection
) -> SpecifierSet | None:
    """What the metapackage that matches `version` requires of `name`, under any extra."""
    try:
        wheel = _choose(metapackage, version, "matching", selection).fetch()
    except NotFoundError as error:  # not to be taken for a platform that lacks `name`
        raise AbipinError(error.cause, "check build.toolkit_metapackage") from None
    texts = (text for text in wheel.core.requires if canonicalize_name(name_of(text)) == name)
    return next((Requirement(text).specifier for text in texts), None)


def include_folder(file: Package) -> Path:
    """A folder in the cache with all that a package has below any folder named `include`."""

    def unpack(folder: Path) -> None:
        for member in archives.members(file.fetch().path):
            if match := _UNDER_INCLUDE.search(member.name):
                member.copy_to(folder / match[1].lstrip("/"))

    return cached_folder("headers", cache_key(file.sha256 or file.fetch().sha256), unpack)
