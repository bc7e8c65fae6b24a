"""abipin cibuildwheel"""

import shlex
from collections.abc import Sequence
from pathlib import Path

import click
from msgspec import Struct

from abipin.building import cibuildwheel
from abipin.building.origins import open_source
from abipin.building.wheels import WheelBuild
from abipin.cli.options import FOLDER, common_options, current_project
from abipin.cli.output import print_json, say
from abipin.errors import AbipinError
from abipin.platforms import PLATFORMS, Cell, host_platform, host_python, parse_python
from abipin.process import redact
from abipin.toolchain.trees import Tree
from abipin.versions import parse_version

_NO_SOURCE = Tree(Path(), (), "")


class CibuildwheelJson(Struct):
    command: Sequence[str]
    config: str
    notes: Sequence[str]


@click.command("cibuildwheel")
@click.argument("version")
@click.option("--from", "source", metavar="upstream|SOURCE", help="Add this source's own settings.")
@click.option("--platform", metavar="SUBDIR", help="Default: this machine's.")
@click.option("--python", metavar="X.Y", help="Default: the running one.")
@click.option(
    "--copy-to",
    type=FOLDER,
    metavar="DIR",
    help="Write the source there, with the settings, the toolkit and the consumers.",
)
@common_options
def command(
    version: str,
    source: str | None,
    platform: str | None,
    python: str | None,
    copy_to: Path | None,
    as_json: bool,
) -> None:
    """Print the settings that `build` gives cibuildwheel for one cell.

    They are a file for cibuildwheel's --config-file, with its command in a comment.

    \b
    Example:
      abipin cibuildwheel 12.9.11 --from ../cuda-python --platform win-64
    """
    if platform and platform not in PLATFORMS:
        raise AbipinError(f"'{platform}' has no wheels", f"use one of {', '.join(PLATFORMS)}")
    project, release = current_project(), parse_version(version)
    cell = Cell(platform or host_platform(), parse_python(python or host_python()))
    tree = open_source(project, release, source, copy_to or Path("dist")) if source else _NO_SOURCE
    build = WheelBuild(project, release, project.binaries_package(release), cell, tree, False)
    if copy_to is None:
        config = build.cibuildwheel_config(Path("SOURCE"))
    elif source:
        config = build.export(copy_to)
    else:
        raise AbipinError("--copy-to needs a source to copy", "name one with --from")
    words = ["cibuildwheel", *cibuildwheel.arguments(cell, build.folder)]
    if as_json:
        text = redact(config.text)
        print_json(CibuildwheelJson, command=words, config=text, notes=config.notes)
    else:
        comments = "".join(f"# {line}\n" for line in (shlex.join(words), *config.notes))
        say(redact(f"{comments}\n{config.text}".rstrip()))
