"""The page of commands, from Click. What follows a form feed in a docstring is only shown here."""

import inspect
import re
import textwrap
from collections.abc import Iterator

import click

from abipin import cli
from reference_pages.descriptions import Undescribed
from reference_pages.markdown import link, paragraphs, table

# Listed once for all commands.
_SHARED = ("--json", "--project", "--offline", "--contract")
_EXAMPLE = re.compile(r"\x08\nExample:\n(.*)", re.DOTALL)


def all_commands(group: click.Group = cli.abipin) -> Iterator[tuple[str, click.Command]]:
    """Each command and group below `group`, with its full name."""
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield name, command
        if isinstance(command, click.Group):
            yield from ((f"{name} {inner}", each) for inner, each in all_commands(command))


def parts() -> dict[str, str]:
    """What the template is filled with."""
    commands = dict(all_commands())
    summaries = (
        (link(f"`{name}`", f"abipin {name}"), cli.COMMANDS.get(name) or each.get_short_help_str(99))
        for name, each in commands.items()
    )
    shared = (each for each in _options(commands["check"]) if each.opts[0] in _SHARED)
    return {
        "overview": table(("Command", "Does"), summaries),
        "shared_options": table(("Option", "Meaning"), (_row("check", each) for each in shared)),
        "commands": paragraphs(*(section(name, each) for name, each in commands.items())),
    }


def section(name: str, command: click.Command) -> str:
    """A command's example, help, usage, options and further facts."""
    short, _, further = inspect.cleandoc(command.help or "").partition("\f")
    if not (example := _EXAMPLE.search(short)):
        raise Undescribed(f"abipin {name}: give its docstring a summary and an example")
    usage = " ".join(["abipin", name, *command.collect_usage_pieces(click.Context(command))])
    rows = [_row(name, each) for each in _options(command) if each.opts[0] not in _SHARED]
    shared = [f"`{each.opts[0]}`" for each in _options(command) if each.opts[0] in _SHARED]
    return paragraphs(
        f"## abipin {name}",
        f"```sh\n{textwrap.dedent(example[1]).strip()}\n```",
        _with_flags_as_code(short[: example.start()]),
        f"Usage: `{usage}`",
        table(("Option", "Meaning"), rows),
        f"{link('Shared options', 'Shared options')}: {', '.join(shared)}. "
        f"{link('Its JSON', name, 'json.md')}."
        if shared
        else "",
        further,
    )


def _options(command: click.Command) -> list[click.Option]:
    return [each for each in command.params if isinstance(each, click.Option)]


def _row(name: str, option: click.Option) -> tuple[str, str]:
    if not option.help:
        raise Undescribed(f"abipin {name} {option.opts[0]}: give it a help text")
    spelling, text = option.get_help_record(click.Context(click.Command(name)))
    text = re.sub(r"  \[default: (.*)\]$", r" Default: \1.", text)
    text = re.sub(r"  \[x>=0\]$", "", text)
    return f"`{spelling}`", _with_flags_as_code(text)


def _with_flags_as_code(text: str) -> str:
    return re.sub(r"(?<![`\w-])--[a-z][a-z0-9-]*", r"`\g<0>`", text)
