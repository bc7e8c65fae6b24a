"""abipin init"""

from pathlib import Path

import click

from abipin.cli import outputs
from abipin.cli.options import FOLDER, json_option, offline_option
from abipin.cli.output import print_json, say
from abipin.config.load import load_project
from abipin.pipeline.init import write_project
from abipin.text import and_more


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
    written = write_project(load_project(), folder, provider, line)
    if as_json:
        print_json(outputs.InitJson, files=written)
    else:
        files = " ".join([str(written[0]), *and_more(written, 1, "files")])
        say(f"The project has {files}. From its folder, run: abipin release VERSION")
