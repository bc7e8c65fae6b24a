"""Native headers, taken from the wheels that a line names."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from packaging.version import Version

from abipin.artifacts import archives
from abipin.artifacts.listing import ListedFile
from abipin.artifacts.refs import PackageRef, Selection
from abipin.artifacts.releases import releases
from abipin.cache import cache_key, cached_folder
from abipin.config.model import Project
from abipin.errors import NotFoundError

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
    files = header_wheels(project, version, which, platform)
    return Headers(files[0].version if files else "", tuple(map(_unpacked, files)))


def header_wheels(
    project: Project, version: Version, which: Which = "matching", platform: str | None = None
) -> list[ListedFile]:
    selection = Selection(platform=platform)
    return [_choose(name, version, which, selection) for name in project.line(version).headers]


def _choose(name: str, version: Version, which: Which, selection: Selection) -> ListedFile:
    files = {
        Version(release.version): file
        for release in releases(PackageRef("pypi", name), selection)
        if not release.yanked and (file := release.file_for(selection))
    }
    final = [each for each in files if not each.is_prerelease]
    # Header packages that are numbered like the provider are held to its major version.
    offered = [each for each in final if each.major == version.major] or final
    if not offered:
        raise NotFoundError(
            f"{name} has no wheel for {selection.subdir}", "check the line's headers"
        )
    if which == "matching":
        not_newer = [each for each in offered if each.release[:2] <= version.release[:2]]
        return files[max(not_newer, default=min(offered))]
    return files[min(offered) if which == "oldest" else max(offered)]


def _unpacked(file: ListedFile) -> Path:
    def unpack(folder: Path) -> None:
        for member in archives.members(file.fetch().path):
            if match := _UNDER_INCLUDE.search(member.name):
                member.copy_to(folder / match[1].lstrip("/"))

    return cached_folder("headers", cache_key(file.sha256 or file.fetch().sha256), unpack)
