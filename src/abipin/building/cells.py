"""The build matrix as jobs, and the cells of it that a command line names."""

from collections.abc import Mapping, Sequence

from abipin.config.model import Project
from abipin.errors import AbipinError, NotFoundError
from abipin.manifest import KINDS
from abipin.platforms import PLATFORMS, Cell, host_platform, parse_platform, parse_python


def require_line(project: Project, name: str) -> str:
    if name not in project.lines:
        raise AbipinError(
            f"{project.file}: has no line '{name}'", f"use one of {', '.join(project.lines)}"
        )
    return name


def jobs(
    cells: Mapping[str, Sequence[Cell]], platform: str | None, python: str | None, kind: str | None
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
        for each_kind in ([kind] if kind else KINDS)
        if platform in (None, cell.platform) and python in (None, cell.python)
    ]


def require_host(platform: str | None) -> None:
    """Refuse a --platform other than this machine's."""
    if platform and parse_platform(platform) != host_platform():
        raise AbipinError(
            f"a {platform} package is gated and tried by importing it, which this "
            f"{host_platform()} machine cannot do",
            f"run `abipin build` on a {platform} machine",
        )


def chosen_cells(pythons: Sequence[str], matrix: Sequence[Cell]) -> list[Cell]:
    """This platform's cells for the values of --python, where `all` is those of `matrix`."""
    own = [cell.python for cell in matrix if cell.platform == host_platform()]
    if "all" in pythons and not own:
        raise NotFoundError(
            f"the release has no cell for {host_platform()}",
            "see `abipin matrix VERSION`, or name a Python",
        )
    named = [each for text in pythons for each in (own if text == "all" else [parse_python(text)])]
    return [Cell(host_platform(), python) for python in dict.fromkeys(named)]
