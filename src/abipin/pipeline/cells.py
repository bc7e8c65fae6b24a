"""The cells of a release and of one run: choosing them, and running them side by side."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from abipin.building.cells import (
    chosen_cells,
    chosen_platforms,
    default_cells,
    may_build_abi3,
    require_host,
)
from abipin.building.dropped import dropped_kinds
from abipin.building.layout import Layout
from abipin.building.origins import (
    INDEX,
    Origin,
    default_cell,
    matrix_of,
    matrix_on_index,
    open_origin,
)
from abipin.building.recipes import Builder
from abipin.config.model import Project
from abipin.platforms import Cell
from abipin.process import stopping_children
from abipin.toolchain.runners import runner_for
from abipin.toolchain.trees import Tree


@dataclass(frozen=True)
class MatrixPlan:
    """A release's cells, as far as they are known before anything is built."""

    line: str
    cells: list[Cell]
    notes: list[str]  # on the kinds of file that it will lack
    may_share_wheels: bool  # whether one build may give the wheel of several cells


def plan_matrix(
    project: Project, version: Version, source: str, warn: Callable[[str], None]
) -> MatrixPlan:
    """The cells that `build --from source` would have."""
    origin = None if source == INDEX else open_origin(project, version, source, Path("dist"))
    cells = (
        matrix_of(project, version, origin) if origin else matrix_on_index(project, version, warn)
    )
    shares = False
    if isinstance(origin, Tree):
        layout = Layout(project, version, origin.root)
        shares = may_build_abi3(layout.path(project.binaries_package(version)))
    notes = dropped_kinds(project, version, cells, origin)
    return MatrixPlan(project.line_name(version), cells, notes, shares)


def wanted_cells(
    origin: Origin, matrix: Sequence[Cell], pythons: Sequence[str], platforms: Sequence[str]
) -> tuple[list[Cell], list[str]]:
    """The cells that --python and --platform name, and a note on each platform left out."""
    chosen, left_out = chosen_platforms(platforms, matrix)
    cells = chosen_cells(pythons, matrix, chosen)
    notes = [f"{name} is left out, since no emulator here runs it." for name in left_out]
    return cells or default_cells(default_cell(origin, matrix), matrix, chosen), notes


def require_buildable(cells: Sequence[Cell], origin: Origin, builder: Builder | None) -> None:
    """Raise, before any work is done, if this machine cannot build and try one of the cells."""
    for platform in dict.fromkeys(cell.platform for cell in cells):
        if isinstance(origin, Tree):
            require_host(platform, "building from source")
        if builder == "conda-build":
            require_host(platform, "building with conda-build")
        runner_for(platform)


def side_by_side(cells: Sequence[Cell], build: Callable[[Cell], bool], *, at_once: bool) -> None:
    """Build the cells, one on each core if `at_once`.

    Once `build` has returned False, that platform's cells which have not started are left.
    """
    stopped: set[str] = set()

    def unless_stopped(cell: Cell) -> None:
        if cell.platform not in stopped and not build(cell):
            stopped.add(cell.platform)

    if len(cells) == 1 or not at_once:
        for cell in cells:
            unless_stopped(cell)
        return
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        try:
            list(pool.map(unless_stopped, cells))
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            with stopping_children():
                pool.shutdown()
            raise
