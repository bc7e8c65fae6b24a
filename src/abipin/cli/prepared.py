"""How `build` and `gate SOURCE_DIR` show what became of their cells."""

import itertools
from pathlib import Path
from typing import NoReturn

from abipin.cli.findings import print_findings
from abipin.cli.output import finish, print_error, print_json, say
from abipin.prepare import Prepared
from abipin.process import redact
from abipin.report.checks import checks_as_markdown
from abipin.report.findings import as_markdown

_COLOURS = {"failed": "red", "warning": "yellow"}


def print_prepared(prepared: Prepared, style: str, *, everything: bool = False) -> NoReturn:
    """Print in one of `gate`'s formats, and end with the refusal's message and exit code."""
    if style == "json":
        print_json(_fields(prepared))
    elif style == "markdown":
        say(as_summary(prepared))
    else:
        for gate in prepared.gates:
            print_findings(
                style, gate.title, gate.findings, {}, advice=gate.advice, everything=everything
            )
        print_checks(prepared)
        if prepared.notes or prepared.staged:
            say()
        for note in prepared.notes:
            say(note, "yellow")
        for held in prepared.staged:
            say(f"Staged {held.path}")
    # Not raised: with --json that would print a second object.
    if refusal := prepared.refusal:
        print_error(refusal)
    finish(refusal.exit_code if refusal else 0)


def print_checks(prepared: Prepared) -> None:
    """Each file with the result of each of its checks."""
    for filename, outcomes in itertools.groupby(prepared.outcomes, lambda each: each.filename):
        say(f"\n{filename}")
        for check in (outcome.check for outcome in outcomes):
            cause = check.detail.partition("\n")[0]
            say(f"  {check.status:8}{check.name}: {cause}", _COLOURS.get(check.status))


def as_summary(prepared: Prepared) -> str:
    blocks = [as_markdown(each.title, each.findings, each.advice) for each in prepared.gates]
    rows = [(each.filename, each.check) for each in prepared.outcomes]
    stopped = [f"Stopped: {redact(str(prepared.refusal))}"] if prepared.refusal else []
    return "\n\n".join([*blocks, checks_as_markdown(rows, [*prepared.notes, *stopped])])


def append_summary(file: Path, prepared: Prepared) -> None:
    with file.open("a", encoding="utf-8") as stream:
        stream.write(as_summary(prepared) + "\n")


def _fields(prepared: Prepared) -> dict[str, object]:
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
        "staged": [held.path for held in prepared.staged],
    }
    return fields | ({"error": redact(str(prepared.refusal))} if prepared.refusal else {})
