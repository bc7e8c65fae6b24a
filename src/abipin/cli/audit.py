"""abipin audit"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from msgspec import Struct

from abipin.auditing.model import Audit, Judgement
from abipin.auditing.survey import AuditOptions, survey_target
from abipin.auditing.targets import AuditTarget, find_target
from abipin.cli import outputs
from abipin.cli.options import FILE, audit_options, common_options, current_project
from abipin.cli.output import (
    fields_of,
    finish,
    print_json,
    printable,
    say_all,
    showing_progress,
)
from abipin.files import write_atomic
from abipin.findings import Finding, Verdict
from abipin.process import redact
from abipin.progress import progress
from abipin.report.audit import audit_lines, audit_page
from abipin.report.judgements import as_audit
from abipin.report.page import render_page
from abipin.sources.refs import Selection


class EditJson(Struct):
    key: str
    old: str | None
    new: str


class JudgementJson(Struct):
    file: str
    subdir: str
    name: str
    version: str
    python: str | None
    declared: Sequence[str]
    verdict: Verdict
    evidence: str
    reason: str
    built_against: outputs.Text
    results: Sequence[outputs.FitJson]
    range: outputs.RangeJson | None
    edits: Sequence[EditJson]
    builds: Sequence[outputs.FitJson]
    compared: bool


class AuditJson(Struct):
    provider: str
    dependents: Sequence[JudgementJson]
    findings: Sequence[Finding]
    counts: outputs.CountsJson


@click.command("audit")
@audit_options
@click.option("--html", type=FILE, help="Write the page with the consumers-by-releases grid.")
@common_options
def command(html: Path | None, as_json: bool, **options: Any) -> None:
    """Check every dependent in a channel against the releases that its pin admits.

    The pins are the ones that the channel serves, so a channel that is patched well is clean.
    Packages that are named by ref, file or folder are judged by their own pins.

    \b
    Example:
      abipin audit --provider cuda-python --channel dist/channel --html audit.html
    """
    _, audit = run_audit(**options)
    channel = "the given files" if options["refs"] else redact(options["channel"])
    if html:
        write_atomic(html, render_page(audit_page(audit, channel)))
    if as_json:
        print_json(AuditJson, audit, dependents=list(map(_fields, audit.judgements)))
    else:
        say_all(audit_lines(audit, channel))
    finish(audit.exit_code)


def run_audit(
    refs: Sequence[str],
    provider: str | None,
    channel: str | None,
    unpatched: bool = False,
    **options: Any,
) -> tuple[AuditTarget, Audit]:
    """Audit what the values of `audit_options` name."""
    python, platform = options.pop("python"), options.pop("platform")
    if not (refs or channel):
        raise click.UsageError("Give --channel, or packages by ref or path.")
    selection = Selection.parse(current_project(announce=not provider), python, platform)
    with showing_progress():
        progress("listing the dependents")
        chosen = AuditOptions(python=selection.python, **options)
        target = find_target(selection, provider, channel, refs, unpatched=unpatched)
        for note in target.notes:
            announce(note)
        if refs and not target.repodata:  # --python has only chosen the wheels of refs
            chosen = replace(chosen, python=None)
        return target, as_audit(survey_target(target, chosen, announce))


def announce(note: str) -> None:
    """Say something on stderr at once, before a long download."""
    click.echo(printable(redact(f"abipin: {note}")), err=True)


def _fields(judgement: Judgement) -> dict[str, object]:
    dependent = judgement.dependent
    return fields_of(
        JudgementJson,
        judgement,
        **{name: getattr(dependent, name) for name in ("name", "version", "python")},
        subdir=dependent.platform,
        file=dependent.filename,
        declared=[*judgement.pins.entries, *judgement.pins.extras],
        compared=judgement.has_compared,
        results=list(judgement.fits.values()),
        builds=[fit for fits in judgement.builds.values() for fit in fits],
    )
