from pathlib import Path
from typing import TYPE_CHECKING

import click

from abipin.cli.options import FILE, cell_options, common_options, out_option
from abipin.cli.output import progress

if TYPE_CHECKING:
    from abipin.build.recipes import Builder
    from abipin.manifest import Kind


@click.command("build")
@click.argument("version")
@cell_options
@click.option("--kind", type=click.Choice(("wheel", "conda")), help="Stage only this kind.")
@click.option("--native", is_flag=True, help="Build wheels on this machine, without cibuildwheel.")
@click.option(
    "--compile-conda", is_flag=True, help="Compile the conda package, by the source recipe."
)
@click.option("--to", metavar="NAME", help="A destination: what it has already is not rebuilt.")
@click.option("--summary", type=FILE, metavar="FILE", help="Append the results as Markdown.")
@out_option
@common_options
def command(
    version: str,
    source: str,
    pythons: tuple[str, ...],
    platform: str | None,
    kind: "Kind | None",
    builder: "Builder",
    native: bool,
    compile_conda: bool,
    to: str | None,
    summary: Path | None,
    out: Path,
    as_json: bool,
) -> None:
    """Build, gate, try and stage cells of a release.

    Publishes nothing. Finished cells are kept, so a rerun builds only the rest.

    \b
    Example:
      abipin build 12.9.10 --python 3.12 --python 3.13
    """
    from abipin.build.cells import KINDS, require_host
    from abipin.cli.prepared import append_summary, print_prepared
    from abipin.config.load import load_project
    from abipin.prepare import Options, prepare
    from abipin.publish.holdings import holdings
    from abipin.versions import parse_version

    project, wanted = load_project(), parse_version(version)
    require_host(platform)
    options = Options((kind,) if kind else KINDS, builder, native, compile_conda)
    with progress() as show:
        there = holdings(project, out, to) if to else None
        prepared = prepare(
            project, wanted, source, out, pythons, options=options, destination=there, progress=show
        )
    if summary:
        append_summary(summary, prepared)
    print_prepared(prepared, "json" if as_json else "text")
