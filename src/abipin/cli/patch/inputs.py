"""The options that name the rules and the repodata."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from abipin.cli.options import FILE, bundled, current_project
from abipin.cli.output import warn
from abipin.patching.inputs import PatchInputs

if TYPE_CHECKING:
    from abipin.config.model import Project


def _project() -> "Project":
    """With --provider, whether the project is the built-in one is of no interest."""
    return current_project(announce=not click.get_current_context().params.get("provider"))


input_options = bundled(
    "inputs",
    lambda rules, repodata, channel, subdirs: PatchInputs(
        _project, rules, repodata, channel, subdirs, warn
    ),
    click.option(
        "--rules",
        type=click.Path(path_type=Path),
        metavar="DIR",
        help="A folder of rule files, or one file. Default: the project's patches/, "
        "and with --channel what the evidence in its dependents adds.",
    ),
    click.option(
        "--repodata", type=FILE, help="Unpatched repodata: .json, .json.zst or .json.bz2."
    ),
    click.option("--channel", metavar="NAME|PATH|URL", help="A channel, in place of --repodata."),
    click.option(
        "--subdir",
        "subdirs",
        multiple=True,
        metavar="SUBDIR",
        help="The subdir of --repodata (default: the one it names), or those of a channel "
        "(repeatable; default: all). Except in `generate`, noarch is read too.",
    ),
)
