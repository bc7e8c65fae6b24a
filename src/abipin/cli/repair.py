"""abipin repair"""

from collections.abc import Sequence
from pathlib import Path

import click
from msgspec import Struct

from abipin.cli import outputs
from abipin.cli.options import common_options
from abipin.cli.output import finish, print_json, say, showing_progress
from abipin.cli.releasing import (
    allow_option,
    destination_options,
    dry_run_option,
    patch_fields,
    print_patch,
)
from abipin.findings import Finding
from abipin.pipeline.repair import Repaired, repair
from abipin.publish.destination import Destination
from abipin.publish.upload import Waiver
from abipin.report.release import commit_advice
from abipin.versions import parse_version


class RepairJson(Struct):
    version: outputs.Text  # the release that has the break
    dry_run: bool  # whether it was only planned
    complete: bool  # whether nothing is left to do
    patched: Sequence[outputs.FileDiffJson]  # the patch, against the packages' own pins
    unserved: Sequence[str]  # the files whose caps the channel's owners have yet to serve
    findings: Sequence[Finding]  # of the patch and its proof
    rebuilds: Sequence[outputs.RebuildJson]  # the earlier releases that were rebuilt, or would be
    published: Sequence[str]  # the new files, as "subdir/filename"
    served_changes: Sequence[outputs.ServedChangeJson]  # the patch, against what is served now
    left: Sequence[str]  # what is still wrong with the line's releases


@click.command("repair")
@click.argument("version")
@destination_options
@dry_run_option
@allow_option
@common_options
def command(
    version: str, destination: Destination, dry_run: bool, allow: tuple[Waiver, ...], as_json: bool
) -> None:
    """Fix the pins after a break that was found late.

    Declare the break at VERSION in abipin.toml first. Patches the dependents, then rebuilds the
    releases whose run_exports were wrong, raising their build numbers in abipin.toml. Exits 1
    if a part is left to another platform or to the channel's owners.

    \b
    Example:
      abipin repair 11.7.1 --to production
    \f
    1. It audits the channel, and derives each dependent's pin from its binary. Dependents may have
       been built on either side of the break.
    2. It proves the patch with the solver, and serves it.
    3. It rebuilds each release of the line whose `run_exports` are now wrong, from the published
       wheels, under the next build number. Commit that change to `abipin.toml`.

    - Every cell that can run here is rebuilt. For another cell, run the same command on its
      platform.
    - Withdrawn and broken releases are not rebuilt.
    - `run_exports` are widened only with `--allow lifting`.
    - It also exits 1 while a feedstock has yet to correct its `run_exports`.
    """
    broke = parse_version(version)
    with showing_progress():
        repaired = repair(destination, broke, dry_run=dry_run, allow=allow)
    if as_json:
        print_json(
            RepairJson,
            repaired,
            version=broke,
            dry_run=dry_run,
            complete=repaired.is_complete,
            published=[entry.key for entry in repaired.published],
            **patch_fields(repaired.patched.patch),
        )
    else:
        _print(repaired, destination.project.file)
    finish(repaired.exit_code)


def _print(repaired: Repaired, config: Path) -> None:
    print_patch(repaired.patched.patch)
    for rebuild in repaired.rebuilds:
        pins = "; ".join(rebuild.run_exports)
        say(f"rebuild    {rebuild.version} as build {rebuild.build_number}, exporting {pins}")
        for cell in rebuild.elsewhere:
            say(f"left       {cell}: run this command where that platform can be run", "warning")
    for entry in repaired.published:
        say(f"publish    {entry.key}")
    for note in (*repaired.patched.notes, *repaired.left):
        say(note, "warning")
    if repaired.patched.dry_run:
        say("Dry run: nothing was changed.")
    elif repaired.published:
        say(commit_advice(config))
    elif repaired.is_complete:
        say("Patched." if repaired.patched.changed else "Nothing to repair.")
