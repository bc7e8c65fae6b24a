"""abipin repair"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from abipin.cli.options import common_options, out_option
from abipin.cli.output import finish, print_json, progress, say
from abipin.cli.publish import allow_option, dry_run_option, patch_fields, print_patch, to_option

if TYPE_CHECKING:
    from abipin.publish.parcel import Waiver
    from abipin.repair import Repaired


@click.command("repair")
@click.argument("version")
@out_option
@to_option
@dry_run_option
@allow_option
@common_options
def command(
    version: str,
    out: Path,
    to: str | None,
    dry_run: bool,
    allow: "tuple[Waiver, ...]",
    as_json: bool,
) -> None:
    """Mend the pins after a break that was found late.

    Declare the break at VERSION in abipin.toml first. Patches the dependents, then rebuilds the
    releases whose run_exports were wrong, raising their build numbers in abipin.toml. Exits 1
    if a part is left to another platform or to the channel's owners.

    \b
    Example:
      abipin repair 11.7.1 --to production
    """
    from abipin.config.load import load_project
    from abipin.repair import repair
    from abipin.versions import parse_version

    project, broke = load_project(), parse_version(version)
    with progress() as show:
        repaired = repair(project, broke, out, to, dry_run=dry_run, allow=allow, progress=show)
    if as_json:
        print_json(
            {
                "version": broke,
                "dry_run": dry_run,
                "complete": repaired.is_complete,
                **patch_fields(repaired.patched.patch),
                "rebuilds": repaired.rebuilds,
                "published": [entry.key for entry in repaired.published],
            }
        )
    else:
        _print(repaired, project.file)
    finish(0 if repaired.is_complete else 1)


def _print(repaired: "Repaired", config: Path) -> None:
    print_patch(repaired.patched.patch)
    for rebuild in repaired.rebuilds:
        pins = "; ".join(rebuild.run_exports)
        say(f"rebuild    {rebuild.version} as build {rebuild.build_number}, exporting {pins}")
        for cell in rebuild.elsewhere:
            say(f"left       {cell}: run this command on a machine of that platform", "yellow")
    for entry in repaired.published:
        say(f"publish    {entry.key}")
    if repaired.patched.dry_run:
        say("Dry run: nothing was changed.")
    elif repaired.published:
        say(f"Commit {config.name} and recipe/, which have the new build numbers.")
    elif repaired.is_complete:
        say("Patched." if repaired.patched.changed else "Nothing to repair.")
