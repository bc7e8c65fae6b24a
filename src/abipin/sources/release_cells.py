"""The cells of a release: those that its wheels or its source have, within what its line allows."""

from collections.abc import Iterable, Sequence

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from abipin.config.model import Line, Project
from abipin.errors import AbipinError
from abipin.packages.package import Package
from abipin.platforms import Cell
from abipin.sources.indexes import find_wheels
from abipin.sources.releases import group_releases
from abipin.versions import same_version


def line_cells(line: Line) -> list[Cell]:
    """Every cell that a release of the line may have."""
    return [Cell(platform, python) for platform in line.platforms for python in line.pythons]


def release_cells(
    project: Project,
    version: Version,
    *,
    wheels: Sequence[Package] = (),
    requires_python: str | None = None,
) -> list[Cell]:
    """The cells that the published `wheels` fill, or else that the source can be built for.

    Without wheels, what `bump` recorded of them counts, and so does `requires_python`.
    """
    allowed, record = line_cells(project.line(version)), project.record(version)
    if wheels:
        return [c for c in allowed if any(file.fits(c.platform, c.python) for file in wheels)]
    if record.cells:
        recorded = record.cells
        allowed = [cell for cell in allowed if cell.python in recorded.get(cell.platform, ())]
    return list(_supported(allowed, requires_python or record.requires_python or ""))


def published_wheels(project: Project, version: Version) -> Sequence[Package]:
    """The release's wheels of binaries on the user's indexes; none if it is not there."""
    listed = group_releases(project, find_wheels(project.provider.names).files)
    return next((each.files for each in listed if same_version(each.version, str(version))), ())


def known_cells(project: Project, version: Version) -> list[Cell]:
    """The cells of a release whose files are not at hand: as recorded, or else as published."""
    is_recorded = bool(project.record(version).cells)
    wheels = () if is_recorded else published_wheels(project, version)
    return release_cells(project, version, wheels=wheels)


def _supported(cells: Iterable[Cell], requires_python: str) -> Iterable[Cell]:
    try:
        supported = SpecifierSet(requires_python)
    except InvalidSpecifier:
        raise AbipinError(
            f"'{requires_python}' is not a Requires-Python", "write it like >=3.11"
        ) from None
    # A bound may lie inside a series, as in >=3.10.2.
    return (
        cell
        for cell in cells
        if any(f"{cell.python.removesuffix('t')}.{patch}" in supported for patch in (0, 999))
    )
