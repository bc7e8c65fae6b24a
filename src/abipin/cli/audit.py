"""abipin audit"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from abipin.cli.auditing import Request, audit_options
from abipin.cli.options import FILE, common_options
from abipin.cli.output import finish, print_json, say

if TYPE_CHECKING:
    from abipin.audit.values import Judgement

_COLOURS = {"ok": "green", "fails": "red", "risky": "red", "unknown": "yellow"}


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
    from abipin.findings import exit_code
    from abipin.pages import audit_page, audit_summary
    from abipin.process import redact

    request = Request(**options)
    _, audit = request.run(unpatched=False)
    channel = redact(request.channel or "the given wheels")
    if html:
        from abipin.files import write_atomic
        from abipin.report.page import render_page

        write_atomic(html, render_page(audit_page(audit, channel)))
    code = exit_code(audit.findings)
    if as_json:
        dependents = [_as_json(each) for each in audit.judgements]
        print_json(
            {"provider": audit.provider, "dependents": dependents, "findings": audit.findings}
        )
    else:
        for judgement in audit.judgements:
            _show(judgement)
        say(audit_summary(audit, channel), ("green", "red", "yellow")[code])
    finish(code)


def _show(judgement: "Judgement") -> None:
    from abipin.findings import UNKNOWN

    dependent = judgement.dependent
    say(f"{judgement.verdict:8}{dependent.key}  ({dependent.pin})", _COLOURS[judgement.verdict])
    say(f"        {judgement.reason}")
    for finding in judgement.findings:
        if finding.new:
            say(f"        Pin: {finding.new}")
        elif judgement.cimports:
            say(f"        {finding.cause + '. ' if finding.rule == UNKNOWN else ''}{finding.fix}")


def _as_json(judgement: "Judgement") -> dict[str, object]:
    from abipin.abi.range import fitting_range

    dependent = judgement.dependent
    fitting = fitting_range((str(cell.version), cell.verdict) for cell in judgement.cells)
    return {
        "file": dependent.filename,
        "subdir": dependent.subdir,
        "name": dependent.name,
        "version": dependent.version,
        "python": dependent.python,
        "declared": [*dependent.depends, *dependent.constrains],
        "verdict": judgement.verdict,
        "evidence": judgement.evidence,
        "reason": judgement.reason,
        "built_against": judgement.built_against,
        "results": [
            {
                "provider": cell.package,
                "version": cell.version,
                "verdict": cell.verdict,
                "findings": cell.findings,
            }
            for cell in judgement.cells
        ],
        "range": fitting and {"conda": fitting.conda, "pep440": fitting.pep440},
        "edits": judgement.edits,
    }
