import click

from abipin.cli.options import common_options
from abipin.cli.output import print_json, print_table


@click.command("matrix")
@click.argument("version", required=False)
@click.option("--line", "lines", multiple=True, metavar="N", help="Only this line. Repeatable.")
@click.option("--platform", metavar="SUBDIR", help="Only this platform.")
@click.option("--python", metavar="X.Y", help="Only this Python.")
@click.option("--kind", type=click.Choice(("wheel", "conda")), help="Only this kind.")
@common_options
def command(
    version: str | None,
    lines: tuple[str, ...],
    platform: str | None,
    python: str | None,
    kind: str | None,
    as_json: bool,
) -> None:
    """List the build matrix: line, platform, Python and kind.

    With VERSION, only its line. The JSON's `include` is a GitHub Actions matrix.

    \b
    Example:
      abipin matrix --line 12 --json
    """
    from abipin.artifacts.platforms import parse_platform, parse_python
    from abipin.build.cells import matrix
    from abipin.config.load import load_project
    from abipin.errors import NotFoundError
    from abipin.versions import parse_version

    project = load_project()
    lines += (project.line_name(parse_version(version)),) if version else ()
    wanted = {
        "platform": platform and parse_platform(platform),
        "python": python and parse_python(python),
        "kind": kind,
    }
    jobs = [
        job
        for job in matrix(project, list(dict.fromkeys(lines)))
        if all(job[key] == value for key, value in wanted.items() if value)
    ]
    if not jobs:
        raise NotFoundError(f"{project.file}: has no such cell; see its pythons and platforms")
    if as_json:
        print_json({"include": jobs})
    else:
        print_table(list(jobs[0]), [list(job.values()) for job in jobs])
