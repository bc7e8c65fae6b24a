"""The pipeline: get, gate, build, try, stage; patch, verify, publish; report."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from packaging.version import Version

from abipin.building.recipes import Builder
from abipin.config.promises import require_reasons
from abipin.errors import AbipinError, RefusedError
from abipin.files import write_atomic
from abipin.pipeline.deploy import PatchRefused, deploy
from abipin.pipeline.prepare import BuildOptions, prepare
from abipin.pipeline.readiness import Publishing
from abipin.pipeline.repair import outdated_by_boundaries, rebuilt
from abipin.pipeline.summary import Released, release_page
from abipin.progress import Progress, silent
from abipin.publish.destination import Destination
from abipin.publish.unfinished import reminders
from abipin.publish.upload import Waiver
from abipin.report.page import render_page


def release(
    destination: Destination,
    version: Version,
    source: str,
    pythons: Sequence[str] = (),
    builder: Builder = "rattler-build",
    *,
    platforms: Sequence[str] = (),
    dry_run: bool = False,
    allow: Collection[Waiver] = (),
    progress: Progress = silent,
) -> Released:
    """Prepare, deploy and report. Raises if it cannot start; a later error is the `refusal`."""
    require_reasons(destination.project)
    options = BuildOptions(
        builder=builder,
        rehearse=True,
        platforms=tuple(platforms),
        publishing=Publishing(allow, dry_run),
    )
    prepared = prepare(destination, version, source, pythons, options, progress)
    deployed, patch, refusal = None, None, prepared.refusal
    if refusal is None:
        try:
            deployed = deploy(destination, version, dry_run=dry_run, allow=allow, progress=progress)
            patch = deployed.patch
            if {file.action for file in deployed.files} == {"withdrawn"}:
                undo = f"release a new version, or run `abipin withdraw {version} --undo`"
                deployed, refusal = None, RefusedError(f"{version} is withdrawn", undo)
        except AbipinError as error:
            patch, refusal = error.patch if isinstance(error, PatchRefused) else None, error
    report = destination.out.report
    released = Released(destination.project, version, prepared, patch, deployed, refusal, report)
    if deployed:
        released = _with_earlier_releases(released, destination, builder, allow, progress)
    write_atomic(report, render_page(release_page(released)))
    return released


def _with_earlier_releases(
    released: Released,
    destination: Destination,
    builder: Builder,
    allow: Collection[Waiver],
    progress: Progress,
) -> Released:
    """Rebuild the releases whose run_exports cross a boundary, and say what is left of that."""
    assert released.deployed is not None
    done, left = [], []
    try:
        due = outdated_by_boundaries(destination, released.version)
        due = [replace(each, builder=builder) for each in due if each.cells]
        if released.deployed.dry_run:
            return replace(released, rebuilds=tuple(due))
        for rebuild, _ in rebuilt(destination, due, allow, progress):
            done.append(rebuild)
    except AbipinError as error:
        left.append(f"An earlier release could not be rebuilt: {error}")
    left += reminders(destination, released.version)
    return replace(released, rebuilds=tuple(done), left=tuple(left))
