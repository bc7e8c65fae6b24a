"""abipin audit"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from abipin.artifacts.refs import Selection
from abipin.auditing.model import Audit, Judgement
from abipin.auditing.run import AuditTarget, audit_target, find_target
from abipin.cli import outputs
from abipin.cli.options import FILE, audit_options, common_options, current_project
from abipin.cli.output import BY_EXIT_CODE, fields_of, finish, print_json, printable, progress, say
from abipin.files import write_atomic
from abipin.findings import UNKNOWN
from abipin.process import redact
from abipin.report.audit import audit_page, audit_summary
from abipin.report.page import render_page


@click.command("audit")
@audit_options
@click.option("--html", type=FILE, help="Write the page with the consumers-by-releases grid.")
@common_options
def command(html: Path | None, as_json: bool, **options: Any) -> None:
    """Check every dependent in a channel against the releases that its pin admits.

    The pins are the ones that the channel serves, so a channel that is patched well is clean.

    \b
    Example:
      abipin audit --provider cuda-python --channel dist/channel --html audit.html
    """
    _, audit = run_audit(**options)
    channel = redact(options["channel"] or "the given wheels")
    if html:
        write_atomic(html, render_page(audit_page(audit, channel)))
    if as_json:
        print_json(outputs.AuditJson, audit, dependents=list(map(_fields, audit.judgements)))
    else:
        for judgement in audit.judgements:
            _show(judgement)
        say(audit_summary(audit, channel), BY_EXIT_CODE[audit.exit_code])
    finish(audit.exit_code)


def run_audit(
    wheels: Sequence[str],
    provider: str | None,
    channel: str | None,
    python: str | None,
    platform: str | None,
    unpatched: bool = False,
    **options: Any,
) -> tuple[AuditTarget, Audit]:
    """Audit what the values of `audit_options` name."""
    if bool(wheels) == bool(channel):
        raise click.UsageError("Give either --channel or wheels.")
    selection = Selection.parse(current_project(announce=not provider), python, platform)
    with progress() as show:
        show("listing the dependents")
        target = find_target(selection, provider, channel, wheels, unpatched=unpatched)
        python = selection.python if channel else None
        for note in target.notes:
            announce(note)
        return target, audit_target(
            target, python=python, progress=show, announce=announce, **options
        )


def announce(note: str) -> None:
    click.echo(printable(redact(f"abipin: {note}")), err=True)


def _fields(judgement: Judgement) -> dict[str, object]:
    dependent = judgement.dependent
    return fields_of(
        outputs.JudgementJson,
        judgement,
        **{name: getattr(dependent, name) for name in ("subdir", "name", "version", "python")},
        file=dependent.filename,
        declared=[*dependent.depends, *dependent.constrains],
        results=list(judgement.fits.values()),
        builds=[fit for fits in judgement.builds.values() for fit in fits],
    )


def _show(judgement: Judgement) -> None:
    dependent = judgement.dependent
    say(f"{judgement.verdict:8}{dependent.key}  ({dependent.pin})", judgement.verdict)
    say(f"        {judgement.reason}")
    for finding in judgement.findings:
        if finding.new:
            say(f"        Pin: {finding.new}")
        elif judgement.cimports:
            say(f"        {finding.cause + '. ' if finding.rule == UNKNOWN else ''}{finding.fix}")
