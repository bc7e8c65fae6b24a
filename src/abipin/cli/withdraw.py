"""abipin withdraw"""

import json
import sys
from collections.abc import Sequence

import click
from msgspec import Struct

from abipin.cli import outputs
from abipin.cli.options import common_options
from abipin.cli.output import print_json, printable, say, showing_progress
from abipin.cli.releasing import (
    allow_option,
    destination_options,
    dry_run_option,
    patch_fields,
    print_ending,
    print_patch,
)
from abipin.config.promises import is_placeholder
from abipin.findings import Finding
from abipin.pipeline.restore import restore
from abipin.process import redact
from abipin.publish.destination import Destination
from abipin.publish.unfinished import reminders
from abipin.publish.upload import Waiver
from abipin.publish.withdraw import WithdrawalRequest, Withdrawn, withdraw
from abipin.report.published import users_get
from abipin.text import some_of
from abipin.versions import parse_version


class WithdrawJson(Struct):
    version: outputs.Text  # the release
    build: str | None  # the value of `--build`
    undo: bool  # whether it was put back on offer
    dry_run: bool  # whether it was only planned
    wheels: Sequence[str]  # the wheels that it covers, also those that needed no change
    packages: Sequence[str]  # the conda packages, likewise
    stranded: Sequence[str]  # the dependents that can no longer be installed
    unchecked: str | None  # why the dependents could not be checked
    emptied: Sequence[str]  # the cells for which no other build is left
    along: Sequence[str]  # other wheels that go too, since the index yanks only whole releases
    steps: Sequence[str]  # what is left for you to do; empty in a dry run
    sdists: Sequence[str]  # the sdists that it covers
    notes: Sequence[str]  # what is worth knowing, though it stopped nothing
    patched: Sequence[outputs.FileDiffJson]  # with `--undo`, as for `publish`
    served_changes: Sequence[outputs.ServedChangeJson]  # with `--undo`, as for `publish`
    unserved: Sequence[str]  # with `--undo`, as for `publish`
    findings: Sequence[Finding]  # with `--undo`, as for `publish`
    changed: bool  # false if it was withdrawn already, or with `--undo` on offer already
    # Under `pip` and `conda`, the line's newest release that is left on offer, or null. Empty with
    # `--build` or `--undo`.
    newest: dict[str, str | None]


@click.command("withdraw")
@click.argument("version")
@click.option(
    "--reason", default="", metavar="TEXT", help="Why, for pip to show. Required but for --undo."
)
@click.option("--build", metavar="BUILD", help="Only a conda build number or string, or one file.")
@click.option(
    "--undo", is_flag=True, help="Put the release back on offer, with the caps that it needs."
)
@click.option(
    "--yes",
    "-y",
    is_flag=True,
    help="Go on even if dependents become uninstallable, or cannot be checked.",
)
@destination_options
@dry_run_option
@allow_option
@common_options
def command(
    version: str,
    reason: str,
    build: str | None,
    undo: bool,
    yes: bool,
    destination: Destination,
    dry_run: bool,
    allow: tuple[Waiver, ...],
    as_json: bool,
) -> None:
    """Yank a release and remove it from the repodata. Deletes no file.

    \b
    Example:
      abipin withdraw 12.6.1 --reason "cuda.ccudart exports no C functions"
    \f
    It yanks the wheels and sdists (PEP 592), and removes the conda packages from the repodata,
    metapackage and binaries together. An exact pip pin and a conda lock file still install.

    - It first lists the dependents that could no longer be installed. If there are any, it asks,
      and exits 1 unless you agree.
    - It says which release of the line users get instead.
    - It is safe to run again. A new `--reason` replaces the old one.
    - The manifest records the withdrawal, so later patch runs keep the release out.
    - `--undo` first serves the patch, and proves it with the release back on offer. It refuses a
      release that is listed as broken. Undo a `--build` by the name that it was withdrawn with.
    - Where no API allows a step, `withdraw` prints it for you: the page on PyPI, the
      `anaconda move` commands to the label `broken`, or the files to move on another server.
      `status` shows `live` until the steps are done.
    - For conda-forge it writes the admin request to `dist/destinations/NAME/requests/`.
    - PyPI yanks only whole releases. With `--build`, abipin names the other wheels that would go
      too.
    """
    if not undo and is_placeholder(reason):
        raise click.UsageError("Say why with --reason.")
    if not " ".join(reason.split()).isprintable():
        raise click.UsageError(
            "--reason is not printable UTF-8 text. Check the terminal's encoding."
        )
    request = WithdrawalRequest(parse_version(version), reason, build, undo)
    patched = None
    if undo:
        with showing_progress():
            restored = restore(destination, request, dry_run, allow)
        seen, patched = restored.files, restored.patched
    else:
        seen = withdraw(destination, request, dry_run=dry_run, force=yes, confirm=_confirm)
    notes = [*(patched.notes if patched else ()), *map(redact, _reminders(destination, request))]
    patch = patched.patch if patched else None
    if as_json:
        asked = {"version": request.version, "build": build, "undo": undo, "dry_run": dry_run}
        print_json(WithdrawJson, seen, **asked, notes=notes, **patch_fields(patch))
        return
    is_due = dry_run and (
        seen.changed or _has_new_reason(request, seen) or bool(patch and patch.is_new)
    )
    say(_headline(destination, request, seen, dry_run), "warning" if seen.steps else "")
    print_patch(patch)
    _print_files(seen, "restore" if undo else "withdraw")
    if _has_new_reason(request, seen):
        verb = "would be" if dry_run else "is now"
        say(f'The reason was "{seen.old_reason}", and {verb} "{request.withdrawal.reason}".')
    if seen.newest:
        verb = "will then get" if seen.steps else "would get" if is_due else "now get"
        say(users_get(destination.project.line_name_or_none(request.version), seen.newest, verb))
    print_ending(patch, notes, dry_run=is_due)
    if seen.steps:
        say("Left for you to do:")
        for number, step in enumerate(seen.steps, start=1):
            say(f"  {number}. {step}")
        say(f"Then confirm with: abipin status {request.version}{destination.option}")


def _has_new_reason(request: WithdrawalRequest, seen: Withdrawn) -> bool:
    return seen.old_reason not in (None, request.withdrawal.reason)


def _reminders(destination: Destination, request: WithdrawalRequest) -> list[str]:
    project, version = destination.project, request.version
    line = project.line_name_or_none(version)
    if line and (request.undo or request.build):  # an older build may be the latest now
        return reminders(destination, version)
    if not line or project.is_broken(version):
        return []
    entry = f'"{version}" = {json.dumps(request.withdrawal.reason, ensure_ascii=False)}'
    key = f'"{line}"' if "." in line else line
    return [
        f"If {version} is broken, add {entry} under [lines.{key}.broken] in {project.file.name}. "
        "Then `check`, `audit` and `doctor` say so too."
    ]


def _headline(
    destination: Destination, request: WithdrawalRequest, seen: Withdrawn, dry_run: bool
) -> str:
    title, where = request.title(destination), destination.where
    what = f"{title} {'to' if request.undo else 'from'} {where}"
    verb, done = ("restore", "Restored") if request.undo else ("withdraw", "Withdrew")
    if seen.steps:
        steps = "steps" if len(seen.steps) > 1 else "step"
        return f"Not finished: to {verb} {what}, take the {steps} below."
    if seen.changed and dry_run:
        sides = (destination.index, destination.channel)
        by_hand = any(each and not each.can_withdraw for each in sides)
        return f"Dry run: would {verb} {what}{', and leave steps to you' if by_hand else ''}."
    if seen.changed:
        return f"{done} {what}."
    if request.undo:
        return f"Nothing to undo: {title} is on offer in {where}."
    return f"Already withdrawn: {title} is not on offer in {where}."


def _print_files(seen: Withdrawn, verb: str) -> None:
    for name in seen.moving:
        say(f"{verb:<8}  {name}")
    if seen.along and seen.moving:
        say(
            f"The index can {verb} only a whole release, so also: {some_of(seen.along)}.", "warning"
        )
    for name in seen.stranded:
        say(f"stranded  {name} (cannot be installed without this release)", "warning")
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
