"""abipin publish"""

import click

from abipin.cli import outputs
from abipin.cli.options import common_options
from abipin.cli.output import print_json, say, showing_progress
from abipin.cli.releasing import (
    allow_option,
    deployed_fields,
    destination_options,
    dry_run_option,
    print_patch,
)
from abipin.pipeline.deploy import Deployed, deploy
from abipin.process import redact
from abipin.publish.destination import Destination
from abipin.publish.unfinished import reminders
from abipin.publish.upload import Waiver, only_staged_version
from abipin.text import counted
from abipin.versions import parse_version


@click.command("publish")
@click.argument("version", required=False)
@destination_options
@dry_run_option
@click.option("--patches-only", is_flag=True, help="Patch the channel, and add no file.")
@allow_option
@common_options
def command(
    version: str | None,
    destination: Destination,
    dry_run: bool,
    patches_only: bool,
    allow: tuple[Waiver, ...],
    as_json: bool,
) -> None:
    """Publish what was built and gated.

    The patch goes first, then the binaries, and last the metapackage.
    VERSION can be left out when only one is staged. It is safe to run again.

    \b
    Example:
      abipin publish 12.9.10 --to production --dry-run
    """
    if patches_only and version:
        raise click.UsageError("--patches-only takes no VERSION.")
    chosen = None
    if not patches_only:
        chosen = parse_version(version) if version else only_staged_version(destination.out)
    with showing_progress():
        deployed = deploy(destination, chosen, dry_run=dry_run, allow=allow)
        left = [redact(each) for each in reminders(destination, chosen)]
    if as_json:
        print_json(outputs.PublishJson, version=chosen, left=left, **deployed_fields(deployed))
        return
    print_patch(deployed.patch)
    for file in deployed.files:
        say(f"{file.action:<9}  {file.entry.key}")
    for note in (*deployed.notes, *left):
        say(note, "warning")
    say(_summary(deployed))
    if not dry_run:
        for install in deployed.commands.values():
            say(f"  {install}")


def _summary(deployed: Deployed) -> str:
    if not deployed.changed:
        return f"Nothing new to publish to {deployed.destination}."
    count = len(deployed.published)
    parts = ["the patch"] if deployed.patch and deployed.patch.is_new else []
    parts += [counted(count, "file")] if count else []
    verb = "Dry run: would publish" if deployed.dry_run else "Published"
    return f"{verb} {' and '.join(parts)} to {deployed.destination}."
