"""The kinds of file that a project has published, and that a release by abipin would lack."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from abipin.building.origins import ListedWheels, Origin, is_pure
from abipin.config.model import Project
from abipin.errors import NetworkError
from abipin.packages.package import Package
from abipin.platforms import NOARCH, Cell
from abipin.sources.indexes import files_on_page, find_files
from abipin.sources.release_cells import line_cells
from abipin.sources.releases import Release, group_releases
from abipin.toolchain.trees import Tree
from abipin.versions import same_version, version_or_none

_INTERPRETERS = {"pp": "PyPy", "graalpy": "GraalPy", "cp": "Python 2"}
_UNKNOWN = "What earlier releases had is not known, so a kind of file may go missing"


def dropped_kinds(
    project: Project,
    version: Version,
    cells: Sequence[Cell],
    origin: Origin | None,
    also: Sequence[Package] = (),
) -> list[str]:
    """Notes on what the previous release had, and what `origin` has, beyond the release's `cells`.

    No `origin` stands for the index. `also` are files that the user's indexes may not list.
    """
    try:
        files = [*also, *find_files(project.provider.names).files]
    except NetworkError as error:
        return [f"{_UNKNOWN}: {error.cause}."]
    releases = group_releases(project, files)
    sources = [each for each in _finals(releases) if Version(each.version) < version][-1:]
    if isinstance(origin, ListedWheels) and not origin.is_whole:
        name = origin.binaries[0].name
        releases = group_releases(
            project, files_on_page(Path(origin.where).resolve().as_uri(), name)
        )
    if not isinstance(origin, Tree):
        sources += [each for each in releases if same_version(each.version, str(version))]
    is_out = any(same_version(each.version, str(version)) for each in sources)
    # On the index, the newest release at hand tells.
    newest = (file for each in sources[-1:] for file in each.files if file.kind == "wheel")
    is_any = is_pure(project, origin) if origin else all(NOARCH in f.platforms for f in newest)
    from_source = isinstance(origin, Tree)
    return _notes(project, sources, cells, is_any, from_source=from_source, is_out=is_out)


def dropped_from_line(project: Project, line_name: str) -> list[str]:
    """Notes on what a line's newest release has, and no release from its source could have."""
    try:
        releases = _finals(group_releases(project, find_files(project.provider.names).files))
    except NetworkError as error:
        return [f"{_UNKNOWN}: {error.cause}."]
    own = [r for r in releases if project.line_name_or_none(Version(r.version)) == line_name]
    cells = line_cells(project.lines[line_name])
    return _notes(project, (own or releases)[-1:], cells, project.provider.pure, from_source=True)


def _finals(releases: Iterable[Release]) -> list[Release]:
    offered = (each for each in releases if not each.yanked)
    return [r for r in offered if (v := version_or_none(r.version)) and not v.is_prerelease]


def _notes(
    project: Project,
    releases: Sequence[Release],
    cells: Sequence[Cell],
    is_any: bool,
    *,
    from_source: bool,
    is_out: bool = False,
) -> list[str]:
    """Each kind is named once, for the last of `releases` that has it.

    `is_any` says that the new release has one wheel for any platform, which leaves nobody out.
    With `is_out`, the last of them is the one to be released, whose wheels exist already.
    """
    notes, named = [], set[str]()
    for release in reversed(releases):
        title = f"{release.name} {release.version}"
        wheels = (file for file in release.files if file.kind == "wheel" and not is_any)
        kinds = {kind for wheel in wheels for kind in _kinds_beyond(wheel, cells)} - named
        listed = ", ".join(sorted(kinds)) if cells else ""  # a line with no Python has no matrix
        if listed and is_out and release is not releases[-1]:
            notes.append(f"{title} had wheels for {listed}, but {releases[-1].version} has none.")
        elif listed:
            notes.append(
                f"{title} has wheels for {listed}, which the matrix lacks. "
                "abipin will publish none of those."
            )
        named |= kinds
    with_sdist = [each for each in releases if any(file.kind == "sdist" for file in each.files)]
    if with_sdist and not (from_source and project.build.sdist):
        why = "build.sdist is false" if from_source else "only a build from source makes one"
        title = f"{with_sdist[-1].name} {with_sdist[-1].version}"
        notes.append(f"{title} has an sdist. abipin will publish none, since {why}.")
    return notes


def _kinds_beyond(wheel: Package, cells: Sequence[Cell]) -> Iterable[str]:
    """What the wheel is for that no cell is: an interpreter, a platform or a Python."""
    if not wheel.platforms:
        return [_foreign_kind(wheel)]
    if NOARCH in wheel.platforms:
        return ["any platform (pure Python)"]
    kinds = []
    for platform in wheel.platforms:
        pythons = [cell.python for cell in cells if cell.platform == platform]
        if not pythons:
            kinds.append(platform)
        elif not any(wheel.fits(platform, python) for python in pythons):
            is_elsewhere = any(cell.python == wheel.python for cell in cells)
            kinds.append(f"Python {wheel.python}" + (f" on {platform}" if is_elsewhere else ""))
    return kinds


def _foreign_kind(wheel: Package) -> str:
    """The interpreter if it is not CPython 3, or else the platform's tag without its version."""
    tag = min(parse_wheel_filename(wheel.filename)[3], key=str)
    if wheel.python is None and not wheel.or_later:
        return _INTERPRETERS.get(tag.interpreter.rstrip("0123456789_"), tag.interpreter)
    return re.sub(r"^([a-z]+)\d*(_\d+)*_", r"\1_", tag.platform)
