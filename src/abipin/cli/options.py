"""The options that every command has, and the project that they choose."""

import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from abipin.cli.output import closing_notes

if TYPE_CHECKING:
    from abipin.config.model import Project

Function = TypeVar("Function", bound=Callable[..., Any])

FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)


def _export_as(variable: str) -> Callable[[click.Context, click.Parameter, object], None]:
    """A callback that puts the option in the environment, where worker processes see it too."""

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
    help="An abipin.toml or its folder. Default: the nearest one upwards, else the built-in.",
)


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
python_option = click.option("--python", metavar="X.Y", help="The Python to choose files for.")
platform_option = click.option(
    "--platform", metavar="SUBDIR", help="The platform, such as linux-64. Default: this one."
)


def joined_options(*options: Callable[[Any], Any]) -> Callable[[Function], Function]:
    """One decorator for several options, which --help lists in this order."""

    def decorate(function: Function) -> Function:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


common_options = joined_options(json_option, project_option, offline_option)


@functools.cache
def current_project(*, announce: bool = True) -> "Project":
    """The project of --project, or the nearest one upwards, or else the built-in one."""
    from abipin.config.load import find_project, load_project

    chosen = os.environ.get("ABIPIN_PROJECT")
    path = Path(chosen) if chosen else find_project(Path.cwd())
    project = load_project(path)
    if path is None and announce:
        name = project.provider.name
        closing_notes.append(f"no abipin.toml is here or above, so the built-in {name} one is used")
    return project


def selection_options(function: Callable[..., None]) -> Callable[..., None]:
    """--python, --platform and --channel, which reach the command as one `selection`."""

    @python_option
    @platform_option
    @click.option(
        "--channel",
        "channels",
        multiple=True,
        metavar="NAME|PATH|URL",
        help="Where conda: refs are looked up. Repeatable.",
    )
    @functools.wraps(function)
    def command(
        python: str | None, platform: str | None, channels: Sequence[str], **rest: Any
    ) -> None:
        from abipin.artifacts.refs import Selection

        project = current_project(announce=False)
        function(selection=Selection.parse(project, python, platform, channels), **rest)

    return command
