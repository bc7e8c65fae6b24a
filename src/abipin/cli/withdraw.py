"""abipin withdraw"""

import sys
from collections.abc import Sequence

import click

from abipin.cli import outputs
from abipin.cli.options import common_options
from abipin.cli.output import print_json, printable, say
from abipin.cli.releasing import destination_options, dry_run_option
from abipin.publish.destination import Destination
from abipin.publish.withdraw import WithdrawalRequest, Withdrawn, withdraw
from abipin.text import some_of
from abipin.versions import parse_version


@click.command("withdraw")
@click.argument("version")
@click.option("--reason", default="", metavar="TEXT", help="Why. pip shows it to its users.")
@click.option("--build", metavar="BUILD", help="Only a conda build number or string, or one file.")
@click.option("--undo", is_flag=True, help="Put it back on offer.")
@click.option("--yes", "-y", is_flag=True, help="Go on even if dependents become uninstallable.")
@destination_options
@dry_run_option
@common_options
def command(
    version: str,
    reason: str,
    build: str | None,
    undo: bool,
    yes: bool,
    destination: Destination,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Yank a release and remove it from the repodata. Deletes no file.

    \b
    Example:
      abipin withdraw 12.6.1 --reason "cuda.ccudart exports no C functions"
    """
    if not (undo or reason.strip()):
        raise click.UsageError("Say why with --reason.")
    if not " ".join(reason.split()).isprintable():
        raise click.UsageError(
            "--reason is not printable UTF-8 text. Check the terminal's encoding."
        )
    request = WithdrawalRequest(parse_version(version), reason, build, undo)
    seen = withdraw(destination, request, dry_run=dry_run, force=yes, confirm=_confirm)
    if as_json:
        asked = {"version": request.version, "build": build, "undo": undo, "dry_run": dry_run}
        print_json(outputs.WithdrawJson, seen, **asked)
        return
    _print_files(seen, "restore" if undo else "withdraw")
    if seen.steps:
        say("Left for you to do:")
        for number, step in enumerate(seen.steps, start=1):
            say(f"  {number}. {step}")
        say(f"Then confirm it with: abipin status {request.version} --to {destination.name}")
    elif dry_run:
        say("Dry run: nothing was changed.")
    else:
        verb = "Restored" if undo else "Withdrew"
        say(f"{verb} {destination.project.provider.name} {request.version}.")


def _print_files(seen: Withdrawn, verb: str) -> None:
    for name in (*seen.wheels, *seen.sdists, *seen.packages):
        say(f"{verb:<8}  {name}")
    if seen.along:
        say(
            f"The index can {verb} only a whole release, so also: {some_of(seen.along)}.", "warning"
        )
    for name in seen.stranded:
        say(f"stranded  {name}", "warning")
    for cell in seen.emptied:
        say(f"No other build is left for {cell}.", "warning")
    if seen.unchecked:
        say(f"The dependents were not checked: {seen.unchecked}", "warning")


def _confirm(stranded: Sequence[str]) -> bool:
    """Ask on stderr, which leaves stdout to --json. No answer is a no."""
    names = "\n".join(f"  {printable(name)}" for name in stranded)
    click.echo(f"These could no longer be installed:\n{names}", err=True)
    click.echo("Withdraw all the same? [y/N] ", err=True, nl=not sys.stdin.isatty())
    return sys.stdin.readline().strip().lower() in ("y", "yes")
