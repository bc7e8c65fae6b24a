"""What commands print: results on stdout, progress on stderr and only on a terminal."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NoReturn

import click

from abipin.errors import AbipinError

SCHEMA = 1

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Names come from packages, and must not be able to steer the terminal."""
    return _CONTROL_CHARACTERS.sub("?", text)


def say(text: str = "", colour: str | None = None) -> None:
    text = printable(text)
    click.echo(click.style(text, fg=colour) if colour and not os.environ.get("NO_COLOR") else text)


def print_json(fields: Mapping[str, object]) -> None:
    import msgspec

    encoded = msgspec.json.encode({"schema": SCHEMA, **fields}, enc_hook=str)
    click.echo(msgspec.json.format(encoded, indent=2))


def print_error(error: AbipinError) -> str:
    """Print it on stderr, without secrets; returns its one line."""
    from abipin.process import redact

    message = printable(redact(" ".join(str(error).splitlines())))
    click.echo(f"abipin: {message}", err=True)
    if error.detail:
        click.echo(printable(redact(error.detail)), err=True)
    return message


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in (header, *rows):
        say("  ".join(map(str.ljust, row, widths)).rstrip())


def finish(exit_code: int) -> NoReturn:
    raise click.exceptions.Exit(exit_code)


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """A function that shows what is going on now."""
    if not sys.stderr.isatty():
        yield lambda activity: None
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("") as status:
        yield lambda activity: status.update(Text(printable(activity)))
