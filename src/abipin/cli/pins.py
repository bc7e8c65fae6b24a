from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from abipin.cli.options import common_options, selection_options
from abipin.cli.output import print_json, progress, say

if TYPE_CHECKING:
    from abipin.build.pins import ConsumerPins, LinePins


@click.command("pins")
@click.argument("version", required=False)
@click.option("--line", "lines", multiple=True, metavar="N", help="Repeatable. Default: all.")
@click.option("--for", "consumer", metavar="REF", help="A built consumer, to read the pins off.")
@click.option(
    "--against", multiple=True, metavar="REF", help="With --for: the releases. Default: the line's."
)
@selection_options
@common_options
def command(
    version: str | None,
    lines: tuple[str, ...],
    consumer: str | None,
    against: tuple[str, ...],
    python: str | None,
    platform: str | None,
    channels: tuple[str, ...],
    as_json: bool,
) -> None:
    """Print the pins that a downstream package needs.

    For a line or a VERSION to build against, or with --for, exactly those of a built consumer.

    \b
    Example:
      abipin pins --line 12
      abipin pins --for pypi:rmm-cu12==24.12.0
    """
    from abipin.artifacts.refs import Selection
    from abipin.build import pins
    from abipin.build.cells import require_line
    from abipin.config.load import load_project

    if version and (consumer or lines):
        raise click.UsageError("VERSION goes with neither --for nor --line.")
    if against and not consumer:
        raise click.UsageError("--against needs --for.")
    project = load_project()
    names = [require_line(project, name) for name in lines]
    if consumer:
        selection = Selection.parse(python, platform, channels)
        with progress() as show:
            exact = pins.consumer_pins(project, consumer, names, against, selection, show)
        print_json(vars(exact)) if as_json else say(_for_consumer(exact, project.provider.name))
        if against and exact.run and not as_json:
            say("\n# Only the releases in --against were tried. Others in this range may break it.")
        return
    wanted = [version] if version else names or list(project.lines)
    found = [pins.line_pins(project, pins.version_for(project, text)) for text in wanted]
    print_json({"pins": found}) if as_json else say("\n\n".join(map(_for_line, found)))


def _for_line(pins: "LinePins") -> str:
    return "\n".join(
        [
            f"# Line {pins.line}, building against {pins.version}",
            *("\n# recipe.yaml or meta.yaml", "requirements:"),
            *_yaml_list("host", pins.host),
            *_yaml_list("run", pins.run),
            *("\n# conda_build_config.yaml", pins.conda_build_config),
            "# pyproject.toml",
            *_toml_list("build-system.requires", pins.build_requires),
            *_toml_list("project.dependencies", pins.dependencies),
        ]
    )


def _for_consumer(pins: "ConsumerPins", provider: str) -> str:
    if not pins.run:
        return f"{pins.consumer} cimports nothing from {provider}, so its binaries need no pin."
    return "\n".join(
        [
            *("# recipe.yaml", "requirements:"),
            *_yaml_list("run", pins.run),
            *_yaml_list("run_constraints", pins.run_constraints),
            "\n# pyproject.toml",
            *_toml_list("project.dependencies", pins.dependencies),
            *(["\n# constraints.txt", *pins.constraints] if pins.constraints else []),
        ]
    )


def _yaml_list(key: str, specs: Sequence[str]) -> list[str]:
    return [f"  {key}:", *(f"    - {spec}" for spec in specs)] if specs else []


def _toml_list(key: str, requirements: Sequence[str]) -> list[str]:
    quoted = ", ".join(f'"{requirement}"' for requirement in requirements)
    return [f"{key} = [{quoted}]"]
