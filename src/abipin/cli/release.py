import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

import click

from abipin.cli.options import cell_options, common_options, out_option
from abipin.cli.output import finish, print_error, print_json, progress, say
from abipin.cli.publish import allow_option, deployed_fields, dry_run_option, print_patch, to_option

if TYPE_CHECKING:
    from abipin.build.recipes import Builder
    from abipin.publish.parcel import Waiver
    from abipin.released import Released

_WIDTH = 170
_COLOURS = {"failed": "red", "warning": "yellow"}


@click.command("release")
@click.argument("version")
@cell_options
@out_option
@to_option
@dry_run_option
@allow_option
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
    as_json: bool,
) -> None:
    """Gate, build, try, patch and publish one version.

    Does this platform and one Python unless told otherwise. Without --to, it publishes to the
    folders channel/ and index/simple/ in --out, beside report.html.

    \b
    Example:
      abipin release 11.7.1
    """
    from abipin.build.cells import chosen_cells
    from abipin.config.load import load_project
    from abipin.prepare import Options
    from abipin.release import release
    from abipin.versions import parse_version

    project, wanted = load_project(), parse_version(version)
    cells = chosen_cells(project, wanted, pythons, platform)
    with progress() as show:
        released = release(
            project,
            wanted,
            source,
            out,
            to,
            cells=cells,
            options=Options(builder=builder),
            dry_run=dry_run,
            allow=allow,
            progress=show,
        )
    if as_json:
        print_json(_fields(released))
    elif released.prepared.gates or not released.refusal:
        _print_summary(released)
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


def _print_summary(released: "Released") -> None:
    from abipin.cli.findings import say_findings
    from abipin.report.findings import as_text

    for gate in released.prepared.gates:
        if gate.exit_code:
            say_findings(as_text(gate.title, gate.findings, gate.advice) + "\n")
    say(released.title)
    for stage in released.stages:
        line = f"{stage.name}: {stage.detail}"
        brief = (
            line if stage.status in _COLOURS else textwrap.shorten(line, _WIDTH, placeholder=" ...")
        )
        say(f"  {stage.status:8}{brief}", _COLOURS.get(stage.status))
    for note in released.prepared.notes:
        say(note, "yellow")
    print_patch(released.patch)
    if (deployed := released.deployed) and not deployed.dry_run:
        say(f"\n{'Published' if deployed.changed else 'Already published'}. Install it with:")
        for install in deployed.commands.values():
            say(f"  {install}")
    say(f"Report: {released.report}")
