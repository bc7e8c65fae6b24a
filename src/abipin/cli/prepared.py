"""How `build` and `gate SOURCE_DIR` show what became of their cells."""

import itertools
from pathlib import Path

import click

from abipin.cli.findings import say_findings
from abipin.cli.output import finish, print_json, printable, say
from abipin.prepare import Prepared
from abipin.process import redact
from abipin.report.checks import checks_as_markdown
from abipin.report.findings import as_markdown, as_text

_COLOURS = {"failed": "red", "warning": "yellow"}


def print_prepared(prepared: Prepared, as_json: bool, *, staged: bool = True) -> None:
    """Ends the command with the refusal's message and exit code, if there is one."""
    if as_json:
        print_json(_fields(prepared, staged))
        end_as(prepared)
        return
    for result in prepared.gates:
        say_findings(as_text(result.title, result.findings, result.advice))
    print_checks(prepared)
    for held in prepared.staged if staged else ():
        say(f"Staged {held.path}")
    end_as(prepared)


def print_checks(prepared: Prepared) -> None:
    for filename, outcomes in itertools.groupby(prepared.outcomes, lambda each: each.filename):
        say(f"\n{filename}")
        for check in (outcome.check for outcome in outcomes):
            cause = check.detail.partition("\n")[0]
            say(f"  {check.status:8}{check.name}: {cause}", _COLOURS.get(check.status))
    say()
    for note in prepared.notes:
        say(note, "yellow")


def end_as(prepared: Prepared) -> None:
    """Like any error, but that with --json the one object on stdout has been printed."""
    if refusal := prepared.refusal:
        lines = [f"abipin: {' '.join(str(refusal).splitlines())}", refusal.detail]
        click.echo(printable(redact("\n".join(filter(None, lines)))), err=True)
        finish(refusal.exit_code)


def as_summary(prepared: Prepared) -> str:
    blocks = [as_markdown(each.title, each.findings, each.advice) for each in prepared.gates]
    rows = [(each.filename, each.check) for each in prepared.outcomes]
    stopped = [f"Stopped: {redact(str(prepared.refusal))}"] if prepared.refusal else []
    return "\n\n".join([*blocks, checks_as_markdown(rows, [*prepared.notes, *stopped])])


def append_summary(file: Path, prepared: Prepared) -> None:
    with file.open("a", encoding="utf-8") as stream:
        stream.write(as_summary(prepared) + "\n")


def _fields(prepared: Prepared, staged: bool) -> dict[str, object]:
    fields: dict[str, object] = {
        "findings": [finding for result in prepared.gates for finding in result.findings],
        "checks": [
            {
                "platform": each.cell.platform,
                "python": each.cell.python,
                "file": each.filename,
                "name": each.check.name,
                "status": each.check.status,
                "detail": each.check.detail,
            }
            for each in prepared.outcomes
        ],
        "notes": prepared.notes,
    }
    fields |= {"staged": [held.path for held in prepared.staged]} if staged else {}
    return fields | ({"error": redact(str(prepared.refusal))} if prepared.refusal else {})
