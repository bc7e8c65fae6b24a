from pathlib import Path
from typing import TYPE_CHECKING

import click

from abipin.cli.options import cell_options, common_options, out_option
from abipin.cli.output import finish, print_error, print_json, progress, say
from abipin.cli.publish import allow_option, deployed_fields, dry_run_option, to_option

if TYPE_CHECKING:
    from abipin.build.recipes import Builder
    from abipin.publish.parcel import Waiver
    from abipin.released import Released

_COLOURS = {"failed": "red", "warning": "yellow"}


@click.command("release")
@click.argument("version")
@cell_options
@out_option
@to_option
@dry_run_option
@allow_option
@click.option("--verbose", "-v", is_flag=True, help="List every finding's group and check.")
@common_options
def command(
    version: str,
    source: str,
    pythons: tuple[str, ...],
    platform: str | None,
    builder: "Builder",
    out: Path,
    to: str | None,
    dry_run: bool,
    allow: "tuple[Waiver, ...]",
    verbose: bool,
    as_json: bool,
) -> None:
    """Gate, build, try, patch and publish one version.

    Does this platform and one Python unless told otherwise. Without --to, it publishes to the
    folders channel/ and index/simple/ in --out, beside report.html.

    \b
    Example:
      abipin release 11.7.1
    """
    from abipin.build.cells import require_host
    from abipin.config.load import load_project
    from abipin.prepare import Options
    from abipin.release import release
    from abipin.versions import parse_version

    project, wanted = load_project(), parse_version(version)
    require_host(platform)
    with progress() as show:
        released = release(
            project,
            wanted,
            source,
            out,
            to,
            pythons=pythons,
            options=Options(builder=builder),
            dry_run=dry_run,
            allow=allow,
            progress=show,
        )
    if as_json:
        print_json(_fields(released))
    elif released.prepared.gates or not released.refusal:
        _print_summary(released, verbose)
    if released.refusal:
        print_error(released.refusal)
    finish(released.refusal.exit_code if released.refusal else 0)


def _fields(released: "Released") -> dict[str, object]:
    from abipin.config.promises import run_exports
    from abipin.process import redact

    return {
        "name": released.project.provider.name,
        "version": released.version,
        **(deployed_fields(released.deployed) if released.deployed else {"changed": False}),
        "run_exports": run_exports(released.project, released.version),
        "stages": released.stages,
        "notes": released.prepared.notes,
        "findings": released.findings,
        "report": released.report,
        **({"error": redact(str(released.refusal))} if released.refusal else {}),
    }


def _print_summary(released: "Released", verbose: bool) -> None:
    from abipin.cli.findings import say_findings
    from abipin.cli.prepared import print_checks
    from abipin.process import redact
    from abipin.report.findings import as_text
    from abipin.summary import headline, summary_rows

    for gate in released.prepared.gates:
        if gate.exit_code or verbose:
            say_findings(as_text(gate.title, gate.findings, gate.advice) + "\n")
    if verbose:
        print_checks(released.prepared)
        say()
    say(headline(released))
    previous = None
    for label, text, status in summary_rows(released):
        say(f"{'' if label == previous else label:9}{redact(text)}", _COLOURS.get(status))
        previous = label
