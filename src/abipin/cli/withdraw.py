"""abipin withdraw"""

import dataclasses
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from abipin.cli.options import common_options, out_option
from abipin.cli.output import print_json, printable, progress, say
from abipin.cli.publish import dry_run_option, to_option
from abipin.errors import AbipinError, RefusedError

if TYPE_CHECKING:
    from abipin.publish.withdraw import Preview


@click.command("withdraw")
@click.argument("version")
@click.option("--reason", default="", metavar="TEXT", help="Why. pip shows it to its users.")
@click.option("--build", metavar="BUILD", help="Only a conda build number or string, or one file.")
@click.option("--undo", is_flag=True, help="Put it back on offer.")
@click.option("--yes", "-y", is_flag=True, help="Go on even if dependents become uninstallable.")
@out_option
@to_option
@dry_run_option
@common_options
def command(
    version: str,
    reason: str,
    build: str | None,
    undo: bool,
    yes: bool,
    out: Path,
    to: str | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Yank a release and remove it from the repodata. Deletes no file.

    \b
    Example:
      abipin withdraw 12.6.1 --reason "cuda.ccudart exports no C functions"
    """
    from abipin.config.load import load_project
    from abipin.publish.withdraw import Request, preview, withdraw
    from abipin.versions import parse_version

    if not (undo or reason.strip()):
        raise click.UsageError("Say why with --reason.")
    project = load_project()
    request = Request(parse_version(version), reason, build, undo)
    with progress() as show:
        seen = preview(project, request, out, to, show)
    if seen.unchecked and not yes:
        raise AbipinError(f"the dependents cannot be checked: {seen.unchecked}, or pass --yes")
    if seen.stranded and not (yes or dry_run):
        _confirm(seen.stranded)
    steps = [] if dry_run else withdraw(project, request, out, to)
    if as_json:
        asked = {"version": request.version, "build": build, "undo": undo, "dry_run": dry_run}
        print_json({**asked, **dataclasses.asdict(seen), "steps": steps})
        return
    _print_files(seen, "restore" if undo else "withdraw")
    if steps:
        say("Left for you to do:")
        for number, step in enumerate(steps, start=1):
            say(f"  {number}. {step}")
        say(f"Then confirm it with: abipin status {request.version} --to {to}")
    elif dry_run:
        say("Dry run: nothing was changed.")
    else:
        say(f"{'Restored' if undo else 'Withdrew'} {project.provider.name} {request.version}.")


def _print_files(seen: "Preview", verb: str) -> None:
    for name in (*seen.wheels, *seen.packages):
        say(f"{verb:<8}  {name}")
    for name in seen.stranded:
        say(f"stranded  {name}", "yellow")
    for cell in seen.emptied:
        say(f"No other build is left for {cell}.", "yellow")
    if seen.unchecked:
        say(f"The dependents were not checked: {seen.unchecked}", "yellow")


def _confirm(stranded: Sequence[str]) -> None:
    """On stderr, which leaves stdout to --json. No answer is a no."""
    names = "\n".join(f"  {printable(name)}" for name in stranded)
    click.echo(f"These could no longer be installed:\n{names}", err=True)
    click.echo("Withdraw all the same? [y/N] ", err=True, nl=not sys.stdin.isatty())
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise RefusedError("nothing was withdrawn; release a fix first, or pass --yes")
