"""The pipeline: get, gate, build, try, stage; patch, verify, publish; report."""

from collections.abc import Collection, Sequence

from packaging.version import Version

from abipin.building.recipes import Builder
from abipin.errors import AbipinError, RefusedError
from abipin.files import write_atomic
from abipin.pipeline.deploy import PatchRefused, deploy
from abipin.pipeline.prepare import BuildOptions, prepare
from abipin.pipeline.summary import Released, release_page
from abipin.progress import Progress, silent
from abipin.publish.destination import Destination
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
    options = BuildOptions(builder=builder, rehearse=True, platforms=tuple(platforms))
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
    write_atomic(report, render_page(release_page(released)))
    return released
