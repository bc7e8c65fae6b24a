"""abipin release"""

import click

from abipin.building.recipes import Builder
from abipin.cli import outputs
from abipin.cli.findings import all_option
from abipin.cli.options import common_options
from abipin.cli.output import fields_of, print_json, say, showing_progress
from abipin.cli.releasing import (
    allow_option,
    cell_options,
    deployed_fields,
    destination_options,
    dry_run_option,
    error_field,
    finish_with,
    print_checks,
    print_gates,
)
from abipin.config.promises import run_exports
from abipin.files import write_atomic
from abipin.pipeline.cell import BuildOptions
from abipin.pipeline.readiness import Publishing
from abipin.pipeline.release import Released, release
from abipin.process import redact
from abipin.publish.destination import Destination
from abipin.publish.upload import Waiver
from abipin.report.page import render_page
from abipin.report.release import headline, release_page, release_stages, summary_rows
from abipin.versions import parse_version


@click.command("release")
@click.argument("version")
@cell_options
@destination_options
@dry_run_option
@allow_option
@click.option("--verbose", "-v", is_flag=True, help="Show the gates' findings and every check.")
@all_option
@common_options
def command(
    version: str,
    source: str,
    pythons: tuple[str, ...],
    platforms: tuple[str, ...],
    builder: Builder,
    destination: Destination,
    dry_run: bool,
    allow: tuple[Waiver, ...],
    verbose: bool,
    everything: bool,
    as_json: bool,
) -> None:
    """Gate, build, try, patch and publish one version.

    Does this platform and one Python unless told otherwise. Without --to, it publishes to the
    folders channel/ and index/simple/ in --out, beside report.html. Earlier releases whose
    run_exports cross a boundary are rebuilt, with their build numbers raised in abipin.toml.

    \b
    Example:
      abipin release 11.7.1
      abipin release 11.7.1 --platform all
    \f
    `release` does [`build`](#abipin-build) and then [`publish`](#abipin-publish). It builds wheels
    from a source natively, without cibuildwheel.

    Before it builds, it looks for some of `publish`'s refusals: missing cells, a withdrawn or
    broken version, a closed index, an error in `patches/`, and a missing login.

    Its summary has the verdict, the breaks since the baseline, the pins, the changes to the
    channel, each cell's checks, the install commands, and what is left to do. A refusal has no
    pins, and ends with the findings and the fix.

    ### The patch rehearsal

    If a break is declared between the baseline and the release, `release` rehearses its patch:

    1. It takes a project of `consumers/` as built against the baseline, and gives it the line's
       `loose_pin`.
    2. It puts that consumer in a scratch channel with both releases, and derives the patch from its
       binary.
    3. It solves, installs and imports, once without the patch and once with it.

    - The release is refused if the patched pair does not import.
    - The summary and the report show the pin before and after. A consumer that a narrow break does
      not touch keeps its pin.
    - A rehearsal that cannot run is a warning, which stops a release with `--to`.
    - The rehearsal is skipped if `loose_pin` excludes either release.
    - Nothing of the rehearsal is published.

    ### Earlier releases

    A new boundary outdates the `run_exports` of the releases before it. What is built against those
    would inherit a pin that crosses it. So `release` rebuilds them, as [`repair`](#abipin-repair)
    does. Commit the new build numbers in `abipin.toml` and `recipe/`.

    - Solvers prefer the new build. The old one stays on offer for those who pin it exactly.
    - Releases before the line's `first` are left alone.
    - `release` cannot rebuild a platform that does not run here, or a feedstock's packages.
      `publish` builds nothing. Both then say what is left, and exit 0. `status` exits 1 until it is
      done.
    """
    wanted = parse_version(version)
    with showing_progress():
        options = BuildOptions(builder=builder, platforms=platforms)
        released = release(
            destination, wanted, source, pythons, options, Publishing(allow, dry_run)
        )
    write_atomic(released.report, render_page(release_page(released)))
    if as_json:
        fields: dict[str, object] = {"changed": False, "stages": release_stages(released)}
        fields |= deployed_fields(released.deployed) if released.deployed else {}
        fields |= {"findings": released.findings, "notes": released.notes}
        fields |= {"name": released.project.provider.name, **error_field(released.refusal)}
        fields |= {"rebuilds": [fields_of(outputs.RebuildJson, each) for each in released.rebuilds]}
        fields |= {"left": [redact(each) for each in released.left]}
        pins = run_exports(released.project, wanted)
        print_json(outputs.ReleaseJson, released, run_exports=pins, **fields)
    elif released.prepared.gates or not released.refusal:
        _print_summary(released, verbose or everything, everything)
    finish_with(released.refusal)


def _print_summary(released: Released, verbose: bool, everything: bool) -> None:
    gates = released.prepared.gates
    say(headline(released), "failed" if released.refusal else "")
    if verbose:
        print_gates([gate for gate in gates if not gate.exit_code], everything)
        print_checks(released.prepared)
        say()
    previous = None
    for label, text, status in summary_rows(released):
        say(f"{'' if label == previous else label:9}{redact(text)}", status)
        previous = label
    print_gates([gate for gate in gates if gate.exit_code], everything)
