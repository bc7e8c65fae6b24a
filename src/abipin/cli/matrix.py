from pathlib import Path

import click

from abipin.cli.options import common_options, from_option
from abipin.cli.output import print_json, print_table, warn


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
    from abipin.artifacts.cache import is_offline
    from abipin.artifacts.matrix import line_cells, release_cells
    from abipin.artifacts.platforms import parse_platform, parse_python
    from abipin.build.cells import jobs, require_line
    from abipin.build.origins import matrix_from
    from abipin.config.load import load_project
    from abipin.errors import NetworkError, NotFoundError
    from abipin.versions import parse_version

    project = load_project()
    names = lines if lines or version else project.lines
    cells = {name: line_cells(project.lines[require_line(project, name)]) for name in names}
    if version:
        release = parse_version(version)
        try:
            cells[project.line_name(release)] = matrix_from(project, release, source, Path("dist"))
        except NetworkError:
            if not is_offline():
                raise
            warn(f"the wheels of {release} are not known offline, so this goes by abipin.toml")
            cells[project.line_name(release)] = release_cells(project, release)
    wanted = {
        "platform": platform and parse_platform(platform),
        "python": python and parse_python(python),
        "kind": kind,
    }
    chosen = [
        job
        for name in cells
        for job in jobs(name, cells[name])
        if all(job[key] == value for key, value in wanted.items() if value)
    ]
    if not chosen:
        raise NotFoundError(f"{project.file}: has no such cell; see its pythons and platforms")
    if as_json:
        print_json({"include": chosen})
    else:
        print_table(list(chosen[0]), [list(job.values()) for job in chosen])
