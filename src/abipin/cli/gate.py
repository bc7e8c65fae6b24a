"""abipin gate"""

from dataclasses import replace
from pathlib import Path

import click
from packaging.utils import canonicalize_name

from abipin.cli import outputs
from abipin.cli.findings import findings_options, print_findings
from abipin.cli.options import (
    FOLDER,
    common_options,
    contract_option,
    current_project,
    selection_options,
)
from abipin.cli.output import finish, print_json, showing_progress
from abipin.gates.run import GateOptions, gate
from abipin.sources.baseline import Published
from abipin.sources.refs import Selection, parse_ref


@click.command("gate")
@click.argument("ref")
@click.option(
    "--baseline",
    metavar="REF",
    help="What to compare with. Default: the line's latest usable release before it.",
)
@click.option("--no-accept", is_flag=True, help="Ignore what abipin.toml accepts.")
@click.option("--line", metavar="N", help="REF is a checkout of this line: build it first.")
@click.option(
    "--out", "folder", type=FOLDER, default="dist", show_default=True, help="The output folder."
)
@findings_options
@selection_options
@contract_option
@common_options
def command(
    ref: str,
    baseline: str | None,
    no_accept: bool,
    line: str | None,
    folder: Path,
    private: bool,
    style: str,
    everything: bool,
    selection: Selection,
    as_json: bool,
) -> None:
    """Run every gate on one release.

    Compares it with its baseline, imports it, and checks its library names and native types.
    With --line, builds one cell of a source folder, and tries the consumers on it too.

    \b
    Example:
      abipin gate pypi:cuda-python==11.8.3
    \f
    It exits 1 for a break that `abipin.toml` does not [accept](rules.md#accepting-a-finding), and
    else 2 if anything is unknown. It also works for a provider that no `abipin.toml` describes.
    `build` and `release` run it before they stage anything. [Rules](rules.md#the-baseline) says how
    the baseline is found. For a wheel of the project's provider, what `--out` has published counts
    too. With no baseline, the first line says "No baseline" in place of "Clean", and it exits 0.

    `abipin gate SOURCE_DIR --line N` is for a pull request. It builds one native wheel, runs the
    gates, the dependents and the consumers on it, and stages nothing.

    - A checkout that takes its version from a tag is built as the line's next patch version, with
      `.dev0`.
    - A checkout with an older layout follows the last release that had that layout.
    - A checkout that still carries a released version is compared with that release.
    """
    style, against = "json" if as_json else style, parse_ref(baseline) if baseline else None
    options = GateOptions(against, not no_accept, private)
    if line:
        # These are slow to import, and gating a file needs none of them.
        from abipin.cli.releasing import print_prepared
        from abipin.pipeline.checkout import gate_checkout
        from abipin.publish.outdir import OutputDir

        selection, out = replace(selection, project=current_project()), OutputDir(folder)
        with showing_progress():
            prepared = gate_checkout(Path(ref), line, selection, out, options)
        print_prepared(prepared, style, everything=everything)
    if Path(ref).is_dir():
        raise click.UsageError(f"{ref} is a folder; to build and gate it, name its --line.")
    with showing_progress():
        result = gate(parse_ref(ref), selection, options, _published(ref, selection, folder))
    if style == "json":
        print_json(outputs.GateJson, result)
    else:
        print_findings(style, result.title, result.findings, result.advice, everything=everything)
    finish(result.exit_code)


def _published(ref: str, selection: Selection, folder: Path) -> Published | None:
    """For a wheel of the project's provider, what `release` would find in the output folder."""
    names = map(canonicalize_name, selection.project.provider.names)
    is_own = ref.endswith(".whl") and canonicalize_name(Path(ref).name.partition("-")[0]) in names
    if not (is_own and folder.is_dir()):
        return None
    from abipin.publish.destination import Destination  # slow to import
    from abipin.publish.outdir import OutputDir

    out = OutputDir(folder)
    return Destination(selection.project, out).history() if out.manifest.is_file() else None
