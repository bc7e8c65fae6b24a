"""abipin matrix"""

import click

from abipin.artifacts.matrix import line_cells
from abipin.building.cells import jobs, require_line
from abipin.building.origins import matrix_from
from abipin.cli import outputs
from abipin.cli.options import common_options, current_project
from abipin.cli.output import print_json, print_table, warn
from abipin.cli.releasing import from_option
from abipin.errors import NotFoundError
from abipin.platforms import parse_platform, parse_python
from abipin.versions import parse_version


@click.command("matrix")
@click.argument("version", required=False)
@click.option("--line", "lines", multiple=True, metavar="N", help="Only this line. Repeatable.")
@click.option("--platform", metavar="SUBDIR", help="Only this platform.")
@click.option("--python", metavar="X.Y", help="Only this Python.")
@click.option("--kind", type=click.Choice(("wheel", "conda")), help="Only this kind.")
@from_option
@common_options
def command(
    version: str | None,
    lines: tuple[str, ...],
    platform: str | None,
    python: str | None,
    kind: str | None,
    source: str,
    as_json: bool,
) -> None:
    """List the build matrix: line, platform, Python and kind.

    With VERSION, that release's own cells, as `build` finds them. Without, all that the lines
    allow. The JSON's `include` is a GitHub Actions matrix.

    \b
    Example:
      abipin matrix 12.9.11 --json
    """
    project = current_project()
    names = lines if lines or version else project.lines
    cells = {name: line_cells(project.lines[require_line(project, name)]) for name in names}
    if version:
        release = parse_version(version)
        cells[project.line_name(release)] = matrix_from(project, release, source, warn)
    chosen = jobs(
        cells, platform and parse_platform(platform), python and parse_python(python), kind
    )
    if not chosen:
        fix = "see the line's pythons and platforms, and the release's cells"
        raise NotFoundError(f"{project.file}: has no such cell", fix)
    if as_json:
        print_json(outputs.MatrixJson, include=chosen)
    else:
        print_table(list(chosen[0]), [list(job.values()) for job in chosen])
