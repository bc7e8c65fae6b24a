"""abipin matrix"""

from collections.abc import Sequence

import click
from msgspec import UNSET, Struct, UnsetType

from abipin.building.cells import jobs, release_jobs, require_line
from abipin.building.dropped import dropped_from_line
from abipin.cli.options import common_options, current_project
from abipin.cli.output import print_json, print_table, warn
from abipin.cli.releasing import from_option
from abipin.errors import NotFoundError
from abipin.pipeline.cells import plan_matrix
from abipin.platforms import parse_platform, parse_python
from abipin.sources.release_cells import line_cells
from abipin.versions import parse_version


class JobJson(Struct, kw_only=True):
    line: str  # the line's name
    platform: str  # a conda subdir
    python: str  # the cell's Python
    kind: str  # `wheel` or `conda`
    identifier: str  # the cell's name in cibuildwheel
    runner: str  # the GitHub runner for the platform
    pythons: str | UnsetType = UNSET  # with `--jobs`, the job's Pythons, separated by spaces
    sdist: bool | UnsetType = UNSET  # with `--jobs`, whether this job makes the sdist


class MatrixJson(Struct):
    """Notes go to stderr."""

    include: Sequence[JobJson]  # the entries of a GitHub Actions matrix


@click.command("matrix")
@click.argument("version", required=False)
@click.option("--line", "lines", multiple=True, metavar="N", help="Only this line. Repeatable.")
@click.option("--platform", metavar="SUBDIR", help="Only this platform.")
@click.option("--python", metavar="X.Y", help="Only this Python.")
@click.option("--kind", type=click.Choice(("wheel", "conda")), help="Only this kind.")
@click.option(
    "--jobs",
    "as_jobs",
    is_flag=True,
    help="One entry for each CI job. Cells that may share an abi3 wheel are one job.",
)
@from_option
@common_options
def command(
    version: str | None,
    lines: tuple[str, ...],
    platform: str | None,
    python: str | None,
    kind: str | None,
    as_jobs: bool,
    source: str,
    as_json: bool,
) -> None:
    """List the build matrix: line, platform, Python and kind.

    With VERSION, that release's own cells, as `build` finds them. Without, all that the lines
    allow. The JSON's `include` is a GitHub Actions matrix. Warns of the kinds of file that the
    previous release had and this one will lack.

    \b
    Example:
      abipin matrix 12.9.11 --json
    \f
    A line's `pythons` and `platforms` say what its releases may have. Each release has its own part
    of that:

    - A release from the index has the cells that have a published wheel.
    - A release from a source or a folder of wheels has the cells that its `Requires-Python` admits.
      If `bump` recorded `cells`, only those count.
    - `build` stores the matrix with each staged file, and `publish` and `status` go by that. For a
      release that abipin did not build, `status` takes the recorded cells, or else the published
      wheels.

    The matrix has only CPython, and on Linux only glibc. `init`, `matrix`, `build` and `release`
    name what the previous release had beyond it, such as musllinux or PyPy wheels, or an sdist.
    """
    if as_jobs and (lines or not version):
        raise click.UsageError("--jobs takes a VERSION, and no --line.")
    project = current_project()
    names = lines if lines or version else project.lines
    cells = {name: line_cells(project.lines[require_line(project, name)]) for name in names}
    notes = [note for name in names for note in dropped_from_line(project, name)]
    shares_wheels = False
    if version:
        plan = plan_matrix(project, parse_version(version), source, warn)
        cells[plan.line], shares_wheels = plan.cells, plan.may_share_wheels
        notes += plan.notes
    kind = kind or ("wheel" if as_jobs else None)
    chosen = jobs(
        project, cells, platform and parse_platform(platform), python and parse_python(python), kind
    )
    if not chosen:
        whose = f"{project.provider.name} {version}" if version else f"line {' or '.join(cells)}"
        if not any(cells.values()):
            fix = "give the line its pythons and platforms"
            raise NotFoundError(f"{project.file}: {whose} has no cell", fix)
        given = {"--platform": platform, "--python": python, "--kind": kind}
        asked = " ".join(f"{flag} {value}" for flag, value in given.items() if value)
        fix = "list the cells without that, or add it to the line"
        raise NotFoundError(f"{project.file}: {whose} has no cell with {asked}", fix)
    for note in dict.fromkeys(notes):
        warn(note)
    rows = release_jobs(chosen, together=shares_wheels) if as_jobs else chosen
    if as_json:
        print_json(MatrixJson, include=rows)
    else:
        print_table(list(rows[0]), [list(map(str, row.values())) for row in rows])
