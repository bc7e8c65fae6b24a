import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from abipin.cli.options import common_options, out_option, selection_options
from abipin.cli.output import print_json, progress, say

if TYPE_CHECKING:
    from abipin.build.offered import ChannelExports
    from abipin.build.pins import Broken, ConsumerPins, LinePins
    from abipin.config.model import Break

_NAMED_SYMBOLS = 2
_WIDTH = 100


@click.command("pins")
@click.argument("version", required=False)
@click.option("--line", "lines", multiple=True, metavar="N", help="Repeatable. Default: all.")
@click.option("--for", "consumer", metavar="REF", help="A built consumer, to read the pins off.")
@click.option(
    "--against", multiple=True, metavar="REF", help="With --for: the releases. Default: the line's."
)
@selection_options
@out_option
@common_options
def command(
    version: str | None,
    lines: tuple[str, ...],
    consumer: str | None,
    against: tuple[str, ...],
    python: str | None,
    platform: str | None,
    channels: tuple[str, ...],
    out: Path,
    as_json: bool,
) -> None:
    """Print the pins that a downstream package needs.

    For a line or a VERSION to build against, or with --for, exactly those of a built consumer.
    A line stands for its newest release, on the index or in --out. The builds in the provider's
    channels, or in --channel, are read to tell whether they export the run pin.

    \b
    Example:
      abipin pins --line 12
      abipin pins --for pypi:rmm-cu12==24.12.0
    """
    from abipin.artifacts.refs import Selection
    from abipin.build import pins
    from abipin.build.cells import require_line
    from abipin.build.offered import Offered
    from abipin.config.load import load_project
    from abipin.publish.layout import channel_folder, simple_folder

    if version and (consumer or lines):
        raise click.UsageError("VERSION goes with neither --for nor --line.")
    if against and not consumer:
        raise click.UsageError("--against needs --for.")
    project = load_project()
    names = [require_line(project, name) for name in lines]
    selection = Selection.parse(python, platform, channels)
    if consumer:
        with progress() as show:
            exact = pins.consumer_pins(project, consumer, names, against, selection, show)
        print_json(vars(exact)) if as_json else say(_for_consumer(exact, project.provider.name))
        if against and exact.run and not as_json:
            say("\n# Only the releases in --against were tried. Others in this range may break it.")
        return
    wanted = [version] if version else names or list(project.lines)
    offered = Offered(project, selection, simple_folder(out), channel_folder(out))
    with progress() as show:
        show("looking at the index and the channels")
        found = [pins.line_pins(offered, text) for text in wanted]
    print_json({"pins": found}) if as_json else say("\n\n".join(map(_for_line, found)))


def _for_line(pins: "LinePins") -> str:
    return "\n".join(
        [
            f"# Line {pins.line}, building against {pins.version}",
            *map(_comment, pins.notes),
            *("\n# recipe.yaml or meta.yaml", "requirements:"),
            *_yaml_list("host", pins.host),
            *_yaml_list("run", pins.run),
            *(_comment(text) for each in pins.channels for text in _about(each, pins)),
            *("\n# conda_build_config.yaml", pins.conda_build_config),
            "# pyproject.toml",
            *_toml_list("build-system.requires", pins.build_requires),
            *_toml_list("project.dependencies", pins.dependencies),
            "",
            *_breaks("Narrow breaks in this range, for what cimports these symbols:", pins.breaks),
            *_broken("Listed as broken, and in this range; exclude each with !=:", pins.broken),
            "# A wheel's pin cannot be patched once it is published. Before you publish one, run",
            "# `abipin pins --for WHEEL`, which gives the range that its binaries fit.",
        ]
    )


def _about(found: "ChannelExports", pins: "LinePins") -> Iterator[str]:
    """What the user has to know about a channel; nothing if its build exports the promise."""
    channel, by_hand = found.channel, "Write the run pin by hand."
    if found.status == "unknown":
        yield f"The run_exports in {channel} could not be read: {found.cause}. {by_hand}"
    elif found.status == "no-build":
        yield f"{channel} has no build of line {pins.line}."
    elif found.version != pins.version:
        yield f"{channel} has no build of {pins.version}. The line's newest is {found.version}."
    if found.status == "none":
        yield f"The build of {found.version} in {channel} has no run_exports. {by_hand}"
    elif found.status == "different":
        exports = f"exports {'; '.join(found.run_exports)}, which is not the promise"
        yield f"The build of {found.version} in {channel} {exports}. {by_hand}"


def _for_consumer(pins: "ConsumerPins", provider: str) -> str:
    if not pins.run:
        return f"{pins.consumer} cimports nothing from {provider}, so its binaries need no pin."
    remarks = [
        *_broken("Listed as broken, and so left out:", pins.broken),
        *map(_comment, pins.notes),
        *_breaks("Narrow breaks in this range, after the last release tried:", pins.breaks),
    ]
    return "\n".join(
        [
            _comment(f"Declared: {'; '.join(pins.declared) or 'no pin'}"),
            "# Its binaries fit the range below. Keep a higher floor if its Python code needs one.",
            *("\n# recipe.yaml", "requirements:"),
            *_yaml_list("run", pins.run),
            *_yaml_list("run_constraints", pins.run_constraints),
            "\n# pyproject.toml",
            *_toml_list("project.dependencies", pins.dependencies),
            *(["\n# constraints.txt", *pins.constraints] if pins.constraints else []),
            *(["", *remarks] if remarks else []),
        ]
    )


def _breaks(heading: str, breaks: "Sequence[Break]") -> Iterator[str]:
    if breaks:
        yield _comment(heading)
    for each in breaks:
        more = len(each.symbols) - _NAMED_SYMBOLS
        symbols = ", ".join(each.symbols[:_NAMED_SYMBOLS]) + (f" and {more} more" * (more > 0))
        yield _comment(f"{each.version}: {each.reason}", 2)
        yield _comment(symbols, 4)


def _broken(heading: str, broken: "Sequence[Broken]") -> Iterator[str]:
    if broken:
        yield _comment(heading)
    yield from (_comment(f"{each.version}: {each.reason}", 2) for each in broken)


def _comment(text: str, indent: int = 0) -> str:
    """Lines that can be pasted into YAML or TOML. Names and URLs stay whole."""
    lines = textwrap.wrap(text, _WIDTH - 2 - indent, break_long_words=False, break_on_hyphens=False)
    return "\n".join(f"# {' ' * indent}{line}" for line in lines)


def _yaml_list(key: str, specs: Sequence[str]) -> list[str]:
    return [f"  {key}:", *(f"    - {spec}" for spec in specs)] if specs else []


def _toml_list(key: str, requirements: Sequence[str]) -> list[str]:
    quoted = ", ".join(f'"{requirement}"' for requirement in requirements)
    return [f"{key} = [{quoted}]"]
