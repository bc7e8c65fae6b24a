"""The cells that one run builds: choosing them, and running them side by side."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from abipin.building.cells import chosen_cells, chosen_platforms, default_cells, require_host
from abipin.building.origins import Origin, default_cell
from abipin.building.recipes import Builder
from abipin.platforms import Cell
from abipin.process import stopping_children
from abipin.toolchain.runners import runner_for
from abipin.toolchain.trees import Tree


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
