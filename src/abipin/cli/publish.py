"""abipin publish, and the options and output that other commands which publish share."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from abipin.cli.options import common_options, out_option
from abipin.cli.output import print_json, progress, say

if TYPE_CHECKING:
    from packaging.version import Version

    from abipin.deploy import Deployed, Patch
    from abipin.publish.parcel import Waiver

to_option = click.option(
    "--to", metavar="NAME", help="A destination in abipin.toml. Default: the folders in --out."
)
allow_option = click.option(
    "--allow",
    multiple=True,
    type=click.Choice(["incomplete", "warnings", "unpatched", "uninstallable"]),
    help="Go on despite missing cells, checks with warnings, caps that are not served yet, or "
    "a dependent that the patch leaves uninstallable. Repeatable.",
)
dry_run_option = click.option("--dry-run", is_flag=True, help="Show the plan; publish nothing.")


@click.command("publish")
@click.argument("version", required=False)
@out_option
@to_option
@dry_run_option
@click.option("--patches-only", is_flag=True, help="Patch the channel, and add no file.")
@allow_option
@common_options
def command(
    version: str | None,
    out: Path,
    to: str | None,
    dry_run: bool,
    patches_only: bool,
    allow: "tuple[Waiver, ...]",
    as_json: bool,
) -> None:
    """Publish what was built and gated: patch, binaries, metapackage.

    VERSION can be left out when only one is staged. It is safe to run again.

    \b
    Example:
      abipin publish 12.9.10 --to production --dry-run
    """
    from abipin.config.load import load_project
    from abipin.deploy import deploy

    if patches_only and version:
        raise click.UsageError("--patches-only takes no VERSION.")
    project = load_project()
    chosen = None if patches_only else _version(version, out)
    with progress() as show:
        deployed = deploy(project, chosen, out, to, dry_run=dry_run, allow=allow, progress=show)
    if as_json:
        print_json({"version": chosen, **deployed_fields(deployed)})
    else:
        print_deployed(deployed)


def deployed_fields(deployed: "Deployed") -> dict[str, object]:
    files = [
        {
            "file": file.entry.key,
            "kind": file.entry.kind,
            "sha256": file.entry.sha256,
            "action": file.action,
        }
        for file in deployed.files
    ]
    return {
        "destination": deployed.destination,
        "dry_run": deployed.dry_run,
        "changed": deployed.changed,
        "files": files,
        **patch_fields(deployed.patch),
        "commands": deployed.commands,
    }


def patch_fields(patch: "Patch | None") -> dict[str, object]:
    return {
        "patched": patch.plan.diff if patch else (),
        "unserved": patch.unserved if patch else (),
        "findings": (*patch.plan.findings, *patch.findings) if patch else (),
    }


def print_deployed(deployed: "Deployed") -> None:
    print_patch(deployed.patch)
    for file in deployed.files:
        say(f"{file.action:<9}  {file.entry.key}")
    say(_summary(deployed))
    if not deployed.dry_run:
        for install in deployed.commands.values():
            say(f"  {install}")


def print_patch(patch: "Patch | None") -> None:
    if patch is None:
        return
    for change in patch.plan.diff:
        say(f"patch      {change.file}")
        for sign, entries in (("-", change.removed), ("+", change.added)):
            for entry in entries:
                say(f"{sign:>12} {entry}")
    for finding in (*patch.plan.findings, *patch.findings):
        if finding.severity != "info":
            colour = "red" if finding.blocks else "yellow"
            say(f"{finding.severity:<9}  {finding.subject}: {finding.cause}", colour)
    if patch.unserved:
        say(
            f"The channel does not serve this patch for {len(patch.unserved)} of the files. "
            f"Ask its owners to apply {patch.handover}.",
            "yellow",
        )


def _summary(deployed: "Deployed") -> str:
    if not deployed.changed:
        return f"Nothing new to publish to {deployed.destination}."
    count = len(deployed.published)
    parts = ["the patch"] if deployed.patch and deployed.patch.is_new else []
    parts += [f"{count} file{'s' * (count != 1)}"] if count else []
    verb = "Dry run: would publish" if deployed.dry_run else "Published"
    return f"{verb} {' and '.join(parts)} to {deployed.destination}."


def _version(text: str | None, out: Path) -> "Version":
    from abipin.publish.parcel import only_staged_version
    from abipin.versions import parse_version

    return parse_version(text) if text else only_staged_version(out)
