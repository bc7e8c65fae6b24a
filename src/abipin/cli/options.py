"""Options that several commands share."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Function = TypeVar("Function", bound=Callable[..., Any])

FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)


def _export_as(variable: str) -> Callable[[click.Context, click.Parameter, object], None]:
    """Settings that travel in the environment reach worker processes too."""

    def export(context: click.Context, parameter: click.Parameter, value: object) -> None:
        if value:
            os.environ[variable] = "1" if value is True else str(value)

    return export


offline_option = click.option(
    "--offline",
    is_flag=True,
    expose_value=False,
    callback=_export_as("ABIPIN_OFFLINE"),
    help="Use only what is cached or local.",
)
project_option = click.option(
    "--project",
    type=click.Path(exists=True, resolve_path=True),
    metavar="PATH",
    expose_value=False,
    callback=_export_as("ABIPIN_PROJECT"),
    help="An abipin.toml or its folder. Default: the current folder's, else the built-in one.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
python_option = click.option("--python", metavar="X.Y", help="The Python to choose files for.")
platform_option = click.option(
    "--platform", metavar="SUBDIR", help="The platform, such as linux-64. Default: this one."
)
channel_option = click.option(
    "--channel",
    "channels",
    multiple=True,
    metavar="NAME|PATH|URL",
    help="Where conda: refs are looked up. Repeatable.",
)
from_option = click.option(
    "--from",
    "source",
    default="index",
    metavar="index|upstream|WHEEL_DIR|SOURCE",
    help="Where the wheels come from. Default: the index.",
)
out_option = click.option(
    "--out", type=FOLDER, default="dist", show_default=True, help="The staging folder."
)


def common_options(function: Function) -> Function:
    """--json (as `as_json`), --project and --offline."""
    return json_option(project_option(offline_option(function)))


def selection_options(function: Function) -> Function:
    """--python, --platform and --channel (as `channels`), which choose among a ref's files."""
    return python_option(platform_option(channel_option(function)))


def cell_options(function: Function) -> Function:
    """--from (as `source`), --python (as `pythons`), --platform and --builder: what is built."""
    pythons = click.option(
        "--python", "pythons", multiple=True, metavar="X.Y|all", help="Repeatable."
    )
    builders = click.Choice(("rattler-build", "conda-build"))
    builder = click.option("--builder", type=builders, default="rattler-build", show_default=True)
    return from_option(pythons(platform_option(builder(function))))
