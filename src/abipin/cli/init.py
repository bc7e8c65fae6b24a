from pathlib import Path

import click

from abipin.cli.options import FOLDER, json_option, offline_option
from abipin.cli.output import print_json, say


@click.command("init")
@click.argument("folder", type=FOLDER, default=".")
@click.option("--provider", metavar="NAME", help="Default: the built-in project's.")
@click.option("--line", metavar="N", help="Its line. Default: that of its newest release.")
@json_option
@offline_option
def command(folder: Path, provider: str | None, line: str | None, as_json: bool) -> None:
    """Write a project: the built-in one, or one for your provider.

    Replaces no file.

    \b
    Example:
      abipin init --provider cymem
    """
    from abipin.scaffold import write_project

    written = write_project(folder, provider, line)
    if as_json:
        print_json({"files": written})
        return
    more = f" and {len(written) - 1} more files" if written[1:] else ""
    say(f"Wrote {written[0]}{more}. From its folder, run: abipin release VERSION")
