"""Pins as text to paste into a recipe or a pyproject.toml."""

import textwrap
from collections.abc import Iterator, Sequence

from abipin.checking.consumer_pins import ConsumerPins
from abipin.config.model import Break
from abipin.pins.available_releases import ChannelExports
from abipin.pins.line_pins import Broken, LinePins
from abipin.text import floor_first, some_of

_NAMED_SYMBOLS = 2
_WIDTH = 100


def line_pins_text(pins: LinePins) -> str:
    """The pins for building against a release, as text to paste."""
    return "\n".join(
        [
            f"# Line {pins.line}, building against {pins.version}",
            *map(_comment, pins.notes),
            *(_comment(text) for each in pins.channels for text in _lacking(each, pins)),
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
            "# `abipin check WHEEL`, and `abipin pins --for WHEEL` for the widest range that fits.",
        ]
    )


def _lacking(found: ChannelExports, pins: LinePins) -> Iterator[str]:
    """That a channel lacks the release, which is said before the recipe that asks for it."""
    lacks = f"{found.channel} has no build of {pins.version}, so the recipe needs another channel."
    if found.status == "no-build":
        yield lacks
    elif found.version and found.version != pins.version:
        yield f"{lacks} Or build against its newest, with `abipin pins {found.version}`."


def _about(found: ChannelExports, pins: LinePins) -> Iterator[str]:
    """What the user has to know about a channel; nothing if its build exports the promise."""
    channel, by_hand = found.channel, "So keep the run pin in your recipe."
    if found.status == "unknown":
        yield f"The run_exports in {channel} could not be read: {found.cause}. {by_hand}"
    elif found.status == "none":
        yield f"The build of {found.version} in {channel} has no run_exports. {by_hand}"
    elif found.status == "different":
        exports = f"exports {'; '.join(found.run_exports)}, which is not the promise"
        yield f"The build of {found.version} in {channel} {exports}. {by_hand}"


def consumer_pins_text(pins: ConsumerPins, provider: str) -> str:
    """A built consumer's pins, as text to paste."""
    if not pins.run:
        return f"{pins.consumer} takes nothing from {provider} while loading, so no range is given."
    remarks = [
        *_broken("Listed as broken, and so left out:", pins.broken),
        *map(_comment, pins.notes),
        *_breaks("Narrow breaks in this range, after the last release tried:", pins.breaks),
    ]
    return "\n".join(
        [
            _comment(_verdict(pins)),
            _comment(f"Declared: {floor_first('; '.join(pins.declared)) or 'no pin'}"),
            "# Its binaries fit the range below. Keep a higher floor if its Python code needs one.",
            *("\n# recipe.yaml", "requirements:"),
            *_yaml_list("run", pins.run),
            *_yaml_list("run_constraints", pins.run_constraints),
            *(["\n# pyproject.toml"] if pins.dependencies else []),
            *_toml_list("project.dependencies", pins.dependencies),
            *(["\n# constraints.txt", *pins.constraints] if pins.constraints else []),
            *(["", *remarks] if remarks else []),
        ]
    )


def _verdict(pins: ConsumerPins) -> str:
    if not pins.let_in:
        return f"{pins.consumer} admits no release that was seen to break it."
    admits = f"{pins.consumer} admits {pins.let_in[0].provider}"
    if breaking := [fit.version for fit in pins.let_in if fit.breaks]:
        return f"Too loose: {admits} {some_of(breaking)}, with which it breaks."
    unjudged = some_of([fit.version for fit in pins.let_in])
    return f"Could not tell: {admits} {unjudged}, which it is not known to fit."


def _breaks(heading: str, breaks: Sequence[Break]) -> Iterator[str]:
    if breaks:
        yield _comment(heading)
    for each in breaks:
        yield _comment(f"{each.version}: {each.reason}", 2)
        yield _comment(some_of(each.symbols, _NAMED_SYMBOLS), 4)


def _broken(heading: str, broken: Sequence[Broken]) -> Iterator[str]:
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
    return [f"{key} = [{quoted}]"] if requirements else []
