"""The audit that `audit` and `patch derive` both run."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import click

from abipin.auditing.model import Audit
from abipin.auditing.survey import AuditOptions, survey_target
from abipin.auditing.targets import AuditTarget, find_target
from abipin.cli.options import current_project
from abipin.cli.output import (
    printable,
    showing_progress,
)
from abipin.process import redact
from abipin.progress import progress
from abipin.report.judgements import as_audit
from abipin.sources.refs import Selection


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
