"""abipin build"""

from pathlib import Path

import click

from abipin.building.recipes import Builder
from abipin.cli.findings import all_option
from abipin.cli.options import FILE, common_options
from abipin.cli.output import showing_progress
from abipin.cli.releasing import cell_options, destination_options, print_prepared
from abipin.manifest import KINDS, Kind
from abipin.pipeline.cell import BuildOptions
from abipin.pipeline.prepare import prepare
from abipin.publish.destination import Destination
from abipin.report.release import build_markdown
from abipin.versions import parse_version


@click.command("build")
@click.argument("version")
@cell_options
@click.option("--kind", type=click.Choice(("wheel", "conda")), help="Stage only this kind.")
@click.option("--native", is_flag=True, help="Build wheels on this machine, without cibuildwheel.")
@click.option(
    "--compile-conda", is_flag=True, help="Compile the conda package, by the source recipe."
)
@click.option("--no-sdist", is_flag=True, help="Leave the sdist to another run.")
@destination_options
@click.option("--summary", type=FILE, metavar="FILE", help="Append the results as Markdown.")
@all_option
@common_options
def command(
    version: str,
    source: str,
    pythons: tuple[str, ...],
    platforms: tuple[str, ...],
    kind: Kind | None,
    builder: Builder,
    native: bool,
    compile_conda: bool,
    no_sdist: bool,
    destination: Destination,
    summary: Path | None,
    everything: bool,
    as_json: bool,
) -> None:
    """Build, gate, try and stage cells of a release.

    Publishes nothing. Finished cells are kept, so a rerun builds only the rest, and with --to,
    what that destination has already is not built again.

    \b
    Example:
      abipin build 12.9.10 --python 3.12 --python 3.13
      abipin build 12.9.10 --platform all
    """
    options = BuildOptions(
        (kind,) if kind else KINDS,
        builder,
        native,
        compile_conda,
        platforms=platforms,
        sdist=not no_sdist,
    )
    with showing_progress():
        prepared = prepare(destination, parse_version(version), source, pythons, options)
    if summary:
        with summary.open("a", encoding="utf-8") as stream:
            stream.write(build_markdown(prepared) + "\n")
    print_prepared(prepared, "json" if as_json else "text", everything=everything)
