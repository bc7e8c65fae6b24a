"""abipin repair"""

from collections.abc import Sequence

import click
from msgspec import Struct
from packaging.version import Version

from abipin.cli import outputs
from abipin.cli.options import common_options
from abipin.cli.output import finish, print_json, say, showing_progress
from abipin.cli.releasing import (
    allow_option,
    destination_options,
    dry_run_option,
    patch_fields,
    print_ending,
    print_patch,
)
from abipin.findings import Finding
from abipin.pipeline.repair import Repaired, repair
from abipin.publish.destination import Destination
from abipin.publish.upload import Waiver
from abipin.report.published import commit_advice
from abipin.text import counted
from abipin.versions import parse_version


class RepairJson(Struct):
    version: outputs.Text  # the release that has the break
    dry_run: bool  # whether it was only planned
    complete: bool  # false if a part is left to another platform or to other people
    patched: Sequence[outputs.FileDiffJson]  # the patch, against the packages' own pins
    unserved: Sequence[str]  # the files whose caps the channel's owners have yet to serve
    findings: Sequence[Finding]  # of the patch and its proof
    rebuilds: Sequence[outputs.RebuildJson]  # the releases with wrong `run_exports`
    published: Sequence[str]  # the new files, as "subdir/filename"
    served_changes: Sequence[outputs.ServedChangeJson]  # the patch, against what is served now
    left: Sequence[str]  # the releases that a feedstock has to rebuild, each as a sentence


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
    - It also exits 1 while a feedstock has yet to correct its `run_exports`. A dry run exits as the
      real run would.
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
        _print(repaired, destination, broke)
    finish(repaired.exit_code)


def _headline(repaired: Repaired, title: str) -> str:
    patched = repaired.patched
    what = f"the pins in {patched.where} for the break at {title}"
    count = sum(bool(each.cells) for each in repaired.rebuilds)
    parts = ["a new patch"] if patched.changed else []
    parts += [counted(count, "rebuilt release")] if count else []
    if not repaired.is_complete:
        lead = "Dry run: could not finish" if patched.dry_run else "Could not finish"
        return f"{lead} repairing {what}, since a part is left to others."
    if not parts:
        return f"Nothing to repair in {patched.where} for the break at {title}."
    verb = "Dry run: would repair" if patched.dry_run else "Repaired"
    return f"{verb} {what}, with {' and '.join(parts)}."


def _print(repaired: Repaired, destination: Destination, broke: Version) -> None:
    patched, project = repaired.patched, destination.project
    say(
        _headline(repaired, f"{project.provider.name} {broke}"),
        "" if repaired.is_complete else "failed",
    )
    print_patch(patched.patch)
    for rebuild in repaired.rebuilds:
        pins = "; ".join(rebuild.run_exports)
        say(f"rebuild    {rebuild.version} as build {rebuild.build_number}, exporting {pins}")
        for cell in rebuild.elsewhere:
            say(f"left       {cell}, which cannot run here", "warning")
    for entry in repaired.published:
        say(f"publish    {entry.key}")
    to_do = [*patched.notes, *repaired.left]
    if repaired.published:
        to_do.append(commit_advice(project.file))
    if platforms := sorted({cell.platform for r in repaired.rebuilds for cell in r.elsewhere}):
        to_do.append(f"Run `abipin repair {broke}{destination.option}` on {', '.join(platforms)}.")
    has_work = patched.changed or any(each.cells for each in repaired.rebuilds)
    print_ending(patched.patch, to_do, dry_run=patched.dry_run and has_work)
