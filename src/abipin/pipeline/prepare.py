"""From wheels or source to staged files: check what can be known first, then run each cell."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from abipin.building.dropped import dropped_kinds
from abipin.building.layout import Layout
from abipin.building.origins import (
    ListedWheels,
    Origin,
    given_sdist,
    is_pure,
    matrix_of,
    open_origin,
)
from abipin.building.preflight import (
    check_conda_builds,
    check_conda_requirements,
    check_wheel_builds,
)
from abipin.building.sdists import tracked_files
from abipin.building.store import has_other_inputs
from abipin.building.wheels import WheelBuild
from abipin.errors import AbipinError
from abipin.manifest import Entry, Kind, Manifest
from abipin.pipeline.cell import BuildOptions, CellRun
from abipin.pipeline.cells import require_buildable, side_by_side, wanted_cells
from abipin.pipeline.prepared import Prepared
from abipin.pipeline.readiness import Planned, require_ready
from abipin.pipeline.sdists import stage_sdists
from abipin.platforms import NOARCH, SOURCE, Cell, host_platform, python_order
from abipin.progress import on_behalf_of, progress
from abipin.publish.destination import Destination
from abipin.toolchain.trees import Tree

_METAPACKAGE, _SDISTS = Cell(NOARCH, ""), Cell(SOURCE, "")  # as a release's matrix records them


def prepare(
    destination: Destination,
    version: Version,
    source: str | Path,
    pythons: Sequence[str] = (),
    options: BuildOptions | None = None,
) -> Prepared:
    """Stage the files of the options' platforms, for `pythons` or else for one Python.

    `source` is as for --from. What the destination or the output folder has published is not built
    again. A source that is missing or cannot be built raises; a later error is the `refusal`.
    """
    project, options = destination.project, options or BuildOptions()
    progress(f"Looking for {project.provider.name} {version}")
    origin = open_origin(project, version, source, destination.out.path)
    matrix = matrix_of(project, version, origin)
    cells, notes = wanted_cells(origin, matrix, pythons, options.platforms)
    cells = list(options.cells) or cells
    if is_pure(project, origin):
        cells = list(dict.fromkeys(Cell(host_platform(), cell.python) for cell in cells))
    require_buildable(cells, origin, options.builder if "conda" in options.kinds else None)
    if isinstance(origin, ListedWheels):
        origin.require(cells)
        if options.compile_conda:
            raise AbipinError("--compile-conda needs a source to compile", "name one with --from")
    else:  # an abi3 wheel is then built for the oldest Python
        cells.sort(key=lambda cell: python_order(cell.python))
    # The first cell makes the metapackage, in each kind that it has.
    cells.sort(key=lambda cell: not options.makes_conda(project.line(version), cell))
    notes += dropped_kinds(project, version, matrix, origin, destination.listing(destination.index))
    matrix += _beyond_the_cells(destination, version, origin)
    remote = Manifest() if destination.is_embedded else destination.published()
    run = _Run(destination, version, origin, cells, matrix, options, remote)
    prepared = Prepared(notes=notes)
    if options.publishing:
        try:
            require_ready(destination, run.planned, remote, options.publishing)
        except AbipinError as error:
            prepared.refusal = error
            return prepared
    run.check_source()
    with destination.out.locked():
        prepared.absorb(run.stage(given_sdist(project, version, source)))
    return prepared


def _beyond_the_cells(destination: Destination, version: Version, origin: Origin) -> list[Cell]:
    """What the release has once: its metapackage, and its sdists."""
    project, once = destination.project, []
    has_none = isinstance(origin, ListedWheels) and origin.is_whole and len(origin.files) == 1
    if project.is_split(version) and not has_none:
        once.append(_METAPACKAGE)
    if isinstance(origin, Tree) and project.build.sdist and destination.index:
        once.append(_SDISTS)
    return once


@dataclass(frozen=True)
class _Run:
    destination: Destination
    version: Version
    origin: Origin
    cells: Sequence[Cell]  # of this run
    matrix: Sequence[Cell]  # of the release
    options: BuildOptions
    remote: Manifest  # what the destination has published, unless it is the output folder

    @property
    def published(self) -> list[Entry]:
        """The release's published files: the destination's first, then the output folder's."""
        here = self.destination.out.published(self.version)
        return [*self.remote.of_version(self.version), *(each.entry for each in here)]

    @property
    def makes_sdists(self) -> bool:
        return _SDISTS in self.matrix and self.options.sdist and "wheel" in self.options.kinds

    @property
    def planned(self) -> Planned:
        cells = list(self.cells)
        if isinstance(self.origin, Tree) or len(self.origin.files) > 1:
            cells.append(_METAPACKAGE)
        if self.makes_sdists:
            cells.append(_SDISTS)
        return Planned(
            self.version, cells, self.matrix, is_pure(self.destination.project, self.origin)
        )

    def check_source(self) -> None:
        """Raise if a build that is still to be done is sure to fail."""
        if not isinstance(self.origin, Tree):
            return
        project, options = self.destination.project, self.options
        sdists = {entry.name for entry in self.published if entry.kind == "sdist"}
        if self.makes_sdists and not sdists.issuperset(project.packages(self.version)):
            tracked_files(self.origin)
        if cells := self._unpublished("wheel"):
            check_wheel_builds(project, self.version, self.origin, cells, native=options.native)
        line = project.line(self.version)
        if cells := [
            cell for cell in self._unpublished("conda") if options.makes_conda(line, cell)
        ]:
            builder = options.builder if options.compile_conda else None
            check_conda_builds(project, self.version, self.origin, cells, builder)
            layout = Layout(project, self.version, self.origin.root)
            check_conda_requirements(layout, cells, self._channel_with)

    def _channel_with(self, names: Sequence[str]) -> str | None:
        """The destination's channel, if it serves one of these packages of other projects."""
        channel = self.destination.channel
        platforms = list(dict.fromkeys(cell.platform for cell in self.cells))
        others = sorted(set(names) - set(self.destination.project.provider.names))
        return channel.url if channel and channel.listing(others, platforms) else None

    def stage(self, own_sdist: Path | None) -> Prepared:
        """Run the cells, and then make the sdists. `own_sdist` is the source, if that is one."""
        runs, wheels = self._cell_runs(), {}

        def build(cell: Cell) -> bool:
            run = runs[cell]
            with on_behalf_of(cell if len(runs) > 1 else None):
                try:
                    wheels[cell] = run.run(metapackage=cell == self.cells[0])
                except AbipinError as error:
                    run.prepared.refusal = error
                self.destination.out.record_refusal(self.version, cell, run.prepared.refusal)
                if len(runs) > 1:
                    progress("Stopped" if run.prepared.refusal else "Staged", stage=True)
            return run.prepared.refusal is None

        # A compile takes every core as it is.
        side_by_side(self.cells, build, at_once=isinstance(self.origin, ListedWheels))
        prepared = Prepared()
        for cell, run in runs.items():
            # Only now, or a cell that passes would stage the abi3 wheel that another has failed.
            if run.prepared.refusal:
                run.unstage(metapackage=cell == self.cells[0])
            prepared.absorb(run.prepared)
        prepared.staged = [each for each in prepared.staged if each.path.exists()]
        prepared.add_notes(self._stale_wheels())
        if self.makes_sdists and not prepared.refusal:
            first = replace(runs[self.cells[0]], prepared=prepared)
            try:
                stage_sdists(first, wheels[first.cell], own_sdist)
            except AbipinError as error:
                prepared.refusal = error
        return prepared

    def _stale_wheels(self) -> Iterator[str]:
        """A note on each wheel that an earlier run staged for another cell from other inputs."""
        if not isinstance(self.origin, Tree):
            return
        project, published = self.destination.project, {each.key for each in self.published}
        for entry in (file.entry for file in self.destination.out.staged(self.version)):
            cells = [cell for cell in self.matrix if cell.python and entry.serves(cell)]
            if entry.kind != "wheel" or entry.key in published or set(cells) & set(self.cells):
                continue
            release = (project, self.version, entry.name)
            builds = (
                WheelBuild(*release, cell, self.origin, self.options.native) for cell in cells
            )
            if cells and all(has_other_inputs(entry.sha256, each.key) for each in builds):
                yield (
                    f"{entry.filename} was staged before the source or its settings changed. "
                    "Build its cell again, or it is published as it is."
                )

    def _cell_runs(self) -> dict[Cell, CellRun]:
        runs, published, staging = {}, self.published, threading.Lock()
        for cell in self.cells:
            if len(self.cells) > 1:
                with on_behalf_of(cell):
                    progress("Waiting")
            release = (self.destination, self.version, published, self.origin)
            runs[cell] = CellRun(*release, cell, self.matrix, self.options, Prepared(), staging)
        return runs

    def _unpublished(self, kind: Kind) -> list[Cell]:
        binaries = self.destination.project.binaries_package(self.version)
        built = [each for each in self.published if (each.kind, each.name) == (kind, binaries)]
        return [cell for cell in self.cells if not any(each.serves(cell) for each in built)]
