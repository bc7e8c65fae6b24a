"""The pipeline: get, gate, build, try, stage; patch, verify, publish; report."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from abipin.config.model import Project
from abipin.deploy import PatchRefused, deploy
from abipin.errors import AbipinError, RefusedError
from abipin.files import write_atomic
from abipin.prepare import Options, prepare
from abipin.progress import Progress, silent
from abipin.publish.holdings import holdings
from abipin.publish.parcel import Waiver
from abipin.released import Released, release_page
from abipin.report.page import render_page

REPORT_FILE = "report.html"


def release(
    project: Project,
    version: Version,
    source: str,
    out: Path,
    to: str | None = None,
    *,
    pythons: Sequence[str] = (),
    options: Options | None = None,
    dry_run: bool = False,
    allow: Collection[Waiver] = (),
    progress: Progress = silent,
) -> Released:
    """Raises if it cannot start. What stops it later is in the result, and in the report."""
    there = holdings(project, out, to) if to else None
    options = replace(options or Options(), rehearse=True)
    prepared = prepare(
        project,
        version,
        source,
        out,
        pythons,
        options=options,
        destination=there,
        progress=progress,
    )
    deployed, patch, refusal = None, None, prepared.refusal
    if refusal is None:
        try:
            deployed = deploy(
                project, version, out, to, dry_run=dry_run, allow=allow, progress=progress
            )
            patch = deployed.patch
            if {file.action for file in deployed.files} == {"withdrawn"}:
                undo = f"release a new version, or run `abipin withdraw {version} --undo`"
                deployed, refusal = None, RefusedError(f"{version} is withdrawn; {undo}")
        except AbipinError as error:
            patch, refusal = error.patch if isinstance(error, PatchRefused) else None, error
    released = Released(project, version, prepared, patch, deployed, refusal, out / REPORT_FILE)
    write_atomic(released.report, render_page(release_page(released)))
    return released
