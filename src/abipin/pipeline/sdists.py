"""Staging a release's sdists, each of which has been built into a wheel."""

from collections.abc import Sequence
from pathlib import Path

from abipin.building.sdists import BUILDS, Sdist, tried_sdist
from abipin.building.wheels import WheelBuild
from abipin.manifest import Check, Entry
from abipin.packages.package import Artifact
from abipin.pipeline.cell import CellRun
from abipin.platforms import SOURCE
from abipin.progress import progress
from abipin.publish.outdir import as_recorded
from abipin.toolchain.trees import Tree


def stage_sdists(run: CellRun, wheels: Sequence[Artifact], own: Path | None) -> None:
    """Make, try and stage the sdist of each of a cell's wheels, unless one is published.

    `own` is the sdist that the wheels were built from, if the source was one.
    """
    published = {entry.name for entry in run.published if entry.kind == "sdist"}
    kept = {entry.sha256 for entry in run.published}
    try:
        for wheel in wheels:
            if wheel.name not in published:
                kept.add(_stage(run, wheel, own).sha256)
    finally:  # an earlier run's sdist is not to be published, even in place of one that fails
        for file in run.out.copies(run.version):
            if file.entry.kind == "sdist" and file.entry.sha256 not in kept:
                file.unstage()


def _stage(run: CellRun, wheel: Artifact, own: Path | None) -> Entry:
    assert isinstance(run.origin, Tree)
    if own:
        sdist = Sdist.at(own)
        check = Check(BUILDS, "passed", f"{wheel.filename} was built from it")
    else:
        build = WheelBuild(
            run.project, run.version, wheel.name, run.cell, run.origin, run.options.native
        )
        log = run.out.log_file(run.version, run.cell, f"{wheel.name}-sdist")
        progress(f"Making the sdist of {wheel.name}, and building a wheel from it", stage=True)
        sdist, check = tried_sdist(build, wheel, log)
    entry = Entry(
        filename=sdist.path.name,
        sha256=sdist.sha256,
        size=sdist.path.stat().st_size,
        kind="sdist",
        name=wheel.name,
        version=wheel.version,
        platform=SOURCE,
        requires_python=wheel.core.requires_python or None,
        checks=tuple(run.prepared.add_checks(run.cell, sdist, [check])),
        matrix=as_recorded(run.matrix),
    )
    run.prepared.staged.append(run.out.stage_file(sdist.path, entry))
    return entry
