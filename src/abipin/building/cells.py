"""The build matrix as jobs, and the cells of it that a command line names."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from abipin.config.model import Project
from abipin.errors import AbipinError, NotFoundError
from abipin.platforms import (
    NOARCH,
    PLATFORMS,
    Cell,
    host_platform,
    nearest_python,
    parse_platform,
    parse_python,
    python_order,
)
from abipin.toolchain.runners import is_within_reach

ALL = "all"

# Where a project asks its backend for the stable ABI, and what each backend calls that.
_BUILD_FILES = (
    *("pyproject.toml", "setup.py", "setup.cfg", "Cargo.toml", "meson.build", "CMakeLists.txt"),
)
_STABLE_ABI = re.compile(rb"abi3|limited[_-]api|py-api|stable_abi|use_sabi", re.I)


def require_line(project: Project, name: str) -> str:
    """The line's name, once it is known to be one of the project's."""
    if name not in project.lines:
        raise AbipinError(
            f"{project.file}: has no line '{name}'", f"use one of {', '.join(project.lines)}"
        )
    return name


def jobs(
    project: Project,
    cells: Mapping[str, Sequence[Cell]],
    platform: str | None,
    python: str | None,
    kind: str | None,
) -> list[dict[str, str]]:
    """The entries of a GitHub Actions matrix: each line's cells in each kind, or those chosen."""
    return [
        {
            "line": line_name,
            "platform": cell.platform,
            "python": cell.python,
            "kind": each_kind,
            "identifier": cell.identifier,
            "runner": PLATFORMS[cell.platform].runner,
        }
        for line_name in cells
        for cell in cells[line_name]
        for each_kind in project.lines[line_name].kinds_on(cell.platform)
        if platform in (None, cell.platform) and python in (None, cell.python)
        if kind in (None, each_kind)
    ]


def may_build_abi3(folder: Path) -> bool:
    """Whether the project in `folder` speaks of the stable ABI. Only a build can tell for sure."""
    files = (folder / name for name in _BUILD_FILES)
    return any(_STABLE_ABI.search(file.read_bytes()) for file in files if file.is_file())


def release_jobs(
    entries: Sequence[Mapping[str, str]], *, together: bool
) -> list[dict[str, object]]:
    """A CI job for each of a release's cells, or for each platform's if they go `together`.

    `entries` come from `jobs`. A job builds for its `pythons`, and just one makes the `sdist`.
    """
    groups: dict[tuple[str, str], list[Mapping[str, str]]] = {}
    for entry in sorted(entries, key=lambda each: python_order(each["python"])):
        key = (entry["platform"], "" if together else entry["python"])
        groups.setdefault(key, []).append(entry)
    firsts = sorted(groups.values(), key=lambda group: entries.index(group[0]))
    # Linux if there is one, since a checkout on Windows may have other line ends.
    maker = min(firsts, key=lambda group: not group[0]["platform"].startswith("linux"))
    return [
        {**group[0], "pythons": " ".join(each["python"] for each in group), "sdist": group is maker}
        for group in firsts
    ]


def require_host(platform: str | None, what: str) -> None:
    """Refuse a platform other than this machine's for `what`, which cannot be done across."""
    if platform and parse_platform(platform) != host_platform():
        raise AbipinError(
            f"{what} for {platform} cannot be done on this {host_platform()} machine",
            f"run it on a {platform} machine",
        )


def chosen_platforms(named: Sequence[str], matrix: Sequence[Cell]) -> tuple[list[str], list[str]]:
    """The platforms for the values of --platform, this machine's first, and those left out.

    `all` is those of `matrix`, but for any that no emulator brings within reach.
    """
    every = list(dict.fromkeys(cell.platform for cell in matrix)) if ALL in named else []
    chosen = [*filter(is_within_reach, every), *(parse_platform(n) for n in named if n != ALL)]
    if NOARCH in chosen:
        raise AbipinError("noarch has no cells", "name the platform of the binaries")
    platforms = list(dict.fromkeys(chosen)) or [host_platform()]
    platforms.sort(key=lambda platform: platform != host_platform())
    return platforms, [each for each in every if each not in platforms]


def chosen_cells(
    pythons: Sequence[str], matrix: Sequence[Cell], platforms: Sequence[str] = ()
) -> list[Cell]:
    """The platforms' cells for the values of --python, where `all` is those of `matrix`."""
    cells = []
    for platform in platforms or [host_platform()]:
        own = [cell.python for cell in matrix if cell.platform == platform]
        if ALL in pythons and not own:
            raise NotFoundError(
                f"the release has no cell for {platform}",
                "see `abipin matrix VERSION`, or name a Python",
            )
        named = [p for text in pythons for p in (own if text == ALL else [parse_python(text)])]
        cells += [Cell(platform, python) for python in dict.fromkeys(named)]
    return cells


def default_cells(own: Cell, matrix: Sequence[Cell], platforms: Sequence[str]) -> list[Cell]:
    """The cells to build when no Python is named: one for each platform.

    This machine's is `own`. Each other platform gets the Python that is nearest to `own`'s.
    """

    def nearest(platform: str) -> Cell:
        pythons = (cell.python for cell in matrix if cell.platform == platform)
        return Cell(platform, nearest_python(pythons, own.python) or own.python)

    return [own if platform == own.platform else nearest(platform) for platform in platforms]
