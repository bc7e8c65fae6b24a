"""The options that every command has, and the project that they choose."""

import dataclasses
import functools
import inspect
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from abipin.cli.output import closing_notes

if TYPE_CHECKING:
    from abipin.config.model import Project


Decorator = Callable[[Callable[..., None]], Callable[..., None]]

_CONTRACTS = "abipin.contracts"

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


def joined_options(*options: Callable[[Any], Any]) -> Decorator:
    """One decorator for several options, which --help lists in this order."""
    return lambda command: functools.reduce(lambda done, add: add(done), options[::-1], command)


common_options = joined_options(json_option, project_option, offline_option)


def _choose_contracts(context: click.Context, _: click.Parameter, names: tuple[str, ...]) -> None:
    if names:
        from abipin.contracts import named_contracts

        context.meta[_CONTRACTS] = named_contracts(names)


contract_option = click.option(
    "--contract",
    multiple=True,
    metavar="KIND",
    expose_value=False,
    callback=_choose_contracts,
    help="Judge only by cython, native, numpy, headers or python. Repeatable. Default: all.",
)


def current_project(*, announce: bool = True) -> "Project":
    """The project of --project, or the nearest one upwards, or else the built-in one."""
    project, context = _loaded_project(announce), click.get_current_context(silent=True)
    if context and _CONTRACTS in context.meta:
        return dataclasses.replace(project, contracts=context.meta[_CONTRACTS])
    return project


@functools.cache
def _loaded_project(announce: bool) -> "Project":
    from abipin.config.load import find_project, load_project

    chosen = os.environ.get("ABIPIN_PROJECT")
    path = Path(chosen) if chosen else find_project(Path.cwd())
    project = load_project(path)
    if path is None and announce:
        name = project.provider.name
        closing_notes.append(f"no abipin.toml is here or above, so the built-in {name} one is used")
    return project


def bundled(name: str, make: Callable[..., object], *options: Callable[[Any], Any]) -> Decorator:
    """Options that reach a command as the one argument `name`, which `make` makes of them."""
    keys = list(inspect.signature(make).parameters)

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(function)
        def command(**values: Any) -> None:
            function(**{name: make(*map(values.pop, keys))}, **values)

        return joined_options(*options)(command)

    return decorate


def _selection(python: str | None, platform: str | None, channels: Sequence[str]) -> object:
    from abipin.sources.refs import Selection

    return Selection.parse(current_project(announce=False), python, platform, channels)


_channels_option = click.option(
    "--channel",
    "channels",
    multiple=True,
    metavar="NAME|PATH|URL",
    help="Where conda: refs are looked up. Repeatable.",
)
selection_options = bundled(
    "selection", _selection, python_option, platform_option, _channels_option
)


audit_options = joined_options(
    click.argument("refs", nargs=-1, metavar="[REF]..."),
    click.option("--provider", metavar="NAME", help="Whose dependents. Default: the project's."),
    click.option(
        "--channel",
        metavar="NAME|PATH|URL",
        help="A channel, or a folder of packages. With conda refs, where to look them up.",
    ),
    click.option(
        "--against",
        multiple=True,
        metavar="REF",
        help="The provider's releases, in place of the channel's and the index's. Repeatable.",
    ),
    click.option(
        "--package",
        "packages",
        multiple=True,
        metavar="SPEC",
        help="Only these dependents: a glob, or a match spec like ntl=11.3.2. Repeatable.",
    ),
    click.option(
        "--confirm",
        is_flag=True,
        help="Also import each dependent, with the releases that settle its range.",
    ),
    python_option,
    click.option(
        "--platform",
        metavar="SUBDIR",
        help="The platform, such as linux-64. Default: all of a channel's; for refs, this one.",
    ),
    contract_option,
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
)
