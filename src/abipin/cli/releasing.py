"""The options and the output that the commands which build or publish share."""

import itertools
from collections.abc import Iterable
from typing import TYPE_CHECKING, NoReturn, get_args

import click

from abipin.cli import outputs
from abipin.cli.findings import print_findings
from abipin.cli.options import FOLDER, bundled, current_project, joined_options
from abipin.cli.output import (
    closing_notes,
    fields_of,
    finish,
    print_error,
    print_json,
    say,
    say_all,
    warn,
)
from abipin.errors import AbipinError
from abipin.process import redact
from abipin.publish.destination import Destination
from abipin.publish.outdir import OutputDir
from abipin.publish.upload import Waiver
from abipin.report.findings import HEADLINES, tally_of, text_lines
from abipin.report.published import AFTER_DRY_RUN, handover_advice
from abipin.text import counted, with_fix

# `status`, `matrix` and `pins` take only options from here, and the pipeline is slow to import.
if TYPE_CHECKING:
    from abipin.gates.run import GateResult
    from abipin.pipeline.deploy import Deployed
    from abipin.pipeline.patch_step import Patch
    from abipin.pipeline.prepared import Prepared

out_option = click.option(
    "--out",
    type=FOLDER,
    default="dist",
    show_default=True,
    callback=lambda context, parameter, path: OutputDir(path),
    help="The output folder.",
)
from_option = click.option(
    "--from",
    "source",
    default="index",
    metavar="index|upstream|WHEEL_DIR|SOURCE",
    help="Where the wheels come from. Default: the index.",
)
cell_options = joined_options(
    from_option,
    click.option(
        "--python",
        "pythons",
        multiple=True,
        metavar="X.Y|all",
        help="Repeatable. Default: the Python nearest to this one that has a wheel.",
    ),
    click.option(
        "--platform",
        "platforms",
        multiple=True,
        metavar="SUBDIR|all",
        help="Repeatable. Default: this platform. Others run under qemu-user or Wine.",
    ),
    click.option(
        "--builder",
        type=click.Choice(("rattler-build", "conda-build")),
        default="rattler-build",
        show_default=True,
        help="What builds the conda packages. conda-build is installed on first use.",
    ),
)
allow_option = click.option(
    "--allow",
    multiple=True,
    type=click.Choice(get_args(Waiver)),
    help="Go on despite missing cells, checks with warnings, caps that are not served yet, "
    "a dependent that the patch leaves uninstallable, a patch that could not be proved, rules with "
    "lint errors, or an index that is closed to the release. `lifting` lifts the served caps "
    "that this checkout does not call for. Repeatable.",
)
dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Show the plan, and change no destination."
)


def _destination(out: OutputDir, to: str | None) -> Destination:
    project = current_project()
    if to in project.destinations and project.builtin is None:
        closing_notes.clear()  # at the end would be too late: its servers are public
        warn(
            f"no abipin.toml is here or above, so --to {to} is a destination of the built-in "
            f"{project.provider.name} project. For your own, stop this and pass --project"
        )
    return Destination(project, out, to)


destination_options = bundled(
    "destination",
    _destination,
    out_option,
    click.option(
        "--to", metavar="NAME", help="A destination in abipin.toml. Default: the folders in --out."
    ),
)


def deployed_fields(deployed: "Deployed") -> dict[str, object]:
    """The JSON fields that `publish` and `release` share."""
    files = [
        fields_of(outputs.UploadJson, each.entry, file=each.entry.key, action=each.action)
        for each in deployed.files
    ]
    fields: dict[str, object]
    fields = {"destination": deployed.destination, "dry_run": deployed.dry_run, "files": files}
    fields |= {"changed": deployed.changed, "commands": deployed.commands, "notes": deployed.notes}
    return fields | patch_fields(deployed.patch)


def patch_fields(patch: "Patch | None") -> dict[str, object]:
    """The JSON fields about a patch, empty if there is none."""
    return {
        "patched": patch.plan.diff if patch else (),
        "served_changes": patch.changes if patch else (),
        "unserved": patch.unserved if patch else (),
        "findings": (*patch.plan.findings, *patch.findings) if patch else (),
    }


def print_patch(patch: "Patch | None") -> None:
    """Print what this run changes of the served pins, without the patches of earlier runs."""
    from abipin.patches.diff import signed_lines

    if patch is None:
        return
    if unserved := [each for each in patch.plan.diff if each.file in patch.unserved]:
        say("The patch, against the packages' own pins:")
    for change in unserved:
        say(f"patch      {change.file}")
        for line in signed_lines(change.removed, change.added):
            say(f"           {line}")
    for finding in (*patch.plan.findings, *patch.findings):
        if finding.severity != "info":
            text = f"{finding.subject}: {with_fix(finding.cause, finding.fix)}"
            say(f"{finding.severity:<9}  {text}", finding.severity)
    _print_served(patch)


def _print_served(patch: "Patch") -> None:
    from abipin.patches.diff import signed_lines

    if patch.handover is None:
        say("Against what is served now:" if patch.changes else "No served pin changes.")
    for served in patch.changes:
        say(f"{served.action:<9}  {served.file}")
        for line in signed_lines(served.removed, served.added):
            say(f"           {line}")
    touched = {*patch.unserved, *(each.file for each in patch.changes)}
    if touched and (earlier := {each.file for each in patch.plan.diff} - touched):
        say(f"Patched before, and unchanged: {counted(len(earlier), 'file')}.")


def print_ending(patch: "Patch | None", to_do: Iterable[str], *, dry_run: bool) -> None:
    """Print what is left to do. `dry_run` is for a plan that would change something."""
    for text in (*to_do, *handover_advice(patch)):
        say(text, "warning")
    if dry_run:
        say(AFTER_DRY_RUN)


def print_gates(gates: Iterable["GateResult"], everything: bool) -> None:
    """Print each result's findings, below what was printed before."""
    for gate in gates:
        say()
        title = f"the gates of {gate.title}"
        verdict, *lines = text_lines(title, gate.findings, gate.advice, everything=everything)
        if gate.exit_code:  # the command's first line has the verdict
            verdict = (f"In {title}: {tally_of(gate.findings)}", "")
        say_all([verdict, *lines])
        if gate.advice:  # to be pasted, without the error that follows
            say()


def print_checks(prepared: "Prepared") -> None:
    """Each file with the result of each of its checks."""
    for filename, results in itertools.groupby(prepared.outcomes, lambda each: each.filename):
        say(f"\n{filename}")
        for check in (each.check for each in results):
            say(f"  {check.status:8}{check.name}: {check.cause}", check.status)


def print_prepared(prepared: "Prepared", style: str, *, everything: bool = False) -> NoReturn:
    """Print in one of `gate`'s formats, and end with the refusal's message and exit code."""
    if style == "json":
        checks = [
            fields_of(
                outputs.TrialJson,
                each.check,
                platform=each.cell.platform,
                python=each.cell.python,
                file=each.filename,
            )
            for each in prepared.outcomes
        ]
        findings = [finding for gate in prepared.gates for finding in gate.findings]
        staged, error = [each.path for each in prepared.staged], error_field(prepared.refusal)
        print_json(
            outputs.BuildJson, prepared, findings=findings, checks=checks, staged=staged, **error
        )
    elif style == "markdown":
        from abipin.report.release import build_markdown

        say(build_markdown(prepared))
    else:
        if prepared.refusal and not any(gate.exit_code for gate in prepared.gates):
            verdict = HEADLINES[prepared.refusal.exit_code]
            say(f"{verdict}: the checkout did not get through its checks.", "failed")
        for gate in prepared.gates:
            print_findings(style, gate.title, gate.findings, gate.advice, everything=everything)
        print_checks(prepared)
        print_notes(prepared)
    finish_with(prepared.refusal)


def print_notes(prepared: "Prepared") -> None:
    """The build's notes, as a paragraph."""
    for note in ("", *prepared.notes) if prepared.notes else ():
        say(note, "warning" if note else "")


def error_field(refusal: AbipinError | None) -> dict[str, str]:
    """The JSON field `error` for a refusal; no field without one."""
    return {"error": redact(str(refusal))} if refusal else {}


def finish_with(refusal: AbipinError | None) -> NoReturn:
    """End with the refusal, if there is one. Raising it would print a second JSON object."""
    if refusal:
        print_error(refusal)
    finish(refusal.exit_code if refusal else 0)
