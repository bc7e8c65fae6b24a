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
from abipin.cli.output import print_json, say, warn
from abipin.errors import AbipinError
from abipin.platforms import PLATFORMS, Cell, host_platform, host_python, parse_python
from abipin.process import redact
from abipin.sources.release_cells import line_cells
from abipin.text import one_line
from abipin.toolchain.trees import Tree
from abipin.versions import parse_version

_NO_SOURCE = Tree(Path(), (), "")


class CibuildwheelJson(Struct):
    command: Sequence[str]  # the words of cibuildwheel's command line
    config: str  # the text of its configuration file
    notes: Sequence[str]  # the source's settings that were dropped


@click.command("cibuildwheel")
@click.argument("version")
@click.option("--from", "source", metavar="upstream|SOURCE", help="Add this source's own settings.")
@click.option("--platform", metavar="SUBDIR", help="The cell's platform. Default: this one.")
@click.option("--python", metavar="X.Y", help="The cell's Python. Default: the running one.")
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

    They are a file for cibuildwheel's --config-file, whose last comment is the command to run.

    \b
    Example:
      abipin cibuildwheel 12.9.11 --from ../cuda-python --platform win-64
    \f
    `--copy-to DIR` lets you run cibuildwheel by hand there. The copy's `.abipin/` holds the file,
    the toolkit and the consumers. Without it, `SOURCE` stands for the copy's path on Windows and
    macOS.

    A Python or a platform that the line lacks gets a warning. `build` takes such a cell too.

    The file starts from the source's `[tool.cibuildwheel]`, and your `CIBW_` variables apply on
    top. abipin changes these settings:

    - It adds the version and the toolkit to `environment`, after the source's and your own.
    - It replaces `test-command` and `test-requires` if the project has consumers, and drops
      `test-skip` and `test-groups`.
    - It replaces `repair-wheel-command` on Windows, if there are `build.windows_repair_options`.
    - It drops `build`, `skip`, `enable`, `archs` and `free-threaded-support`, since `--only` names
      the cell. So an `enable` that cibuildwheel 4 refuses stops nothing.
    - It writes `python` and `pip` for `{python}` and `{pip}` in a command.
    - It drops an option that cibuildwheel does not know, or a retired image such as
      `manylinux2010`, with a note. An option that looks misspelt exits 2.

    The test step builds each consumer against the new wheel, and imports it. If that fails, `build`
    exits 1 and names the consumer. Builds against earlier releases are tried afterwards, outside
    cibuildwheel.

    A container does not see your pip's settings. To use a mirror there, set
    `CIBW_ENVIRONMENT_PASS_LINUX=PIP_INDEX_URL`.
    """
    if platform and platform not in PLATFORMS:
        raise AbipinError(f"'{platform}' has no wheels", f"use one of {', '.join(PLATFORMS)}")
    project, release = current_project(), parse_version(version)
    cell = Cell(platform or host_platform(), parse_python(python or host_python()))
    if (cells := line_cells(project.line(release))) and cell not in cells:
        line = f"line {project.line_name(release)} in {project.file.name}"
        warn(f"{cell} is not a cell of {line}; see `abipin matrix` for its cells")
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
        title = f"{project.provider.name} {release} on {cell}"
        lead = f"cibuildwheel's settings for {title}."
        ending = "To build with them, add --from SOURCE --copy-to DIR, and run this in DIR:"
        if copy_to:
            lead = f"Copied the source to {copy_to}, with these settings for {title}."
            ending = f"To build, run this in {copy_to}:"
        above, below = _comments(lead, *config.notes), _comments(ending, shlex.join(words))
        say(redact(f"{above}\n\n{config.text.rstrip()}\n\n{below}"))


def _comments(*lines: str) -> str:
    return "\n".join(f"# {one_line(line)}" for line in lines)
