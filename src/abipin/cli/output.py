"""What commands print: results on stdout, progress and warnings on stderr."""

import os
import re
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import NoReturn

import click

from abipin.errors import AbipinError
from abipin.progress import Progress

SCHEMA = 1
QUIET_SECONDS = 5.0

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


def warn(text: str) -> None:
    click.echo(printable(f"abipin: warning: {text}"), err=True)


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in (header, *rows):
        say("  ".join(map(str.ljust, row, widths)).rstrip())


def finish(exit_code: int) -> NoReturn:
    raise click.exceptions.Exit(exit_code)


@contextmanager
def progress() -> Iterator[Progress]:
    """Show what is going on: a live line on a terminal, and elsewhere a log of the stages."""
    if not sys.stderr.isatty():
        with closing(_StageLog()) as log:
            yield log
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("") as status:
        yield lambda activity, stage=False: status.update(Text(printable(activity)))


class _StageLog:
    """One line on stderr for each stage. A run that ends soon has none."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._lock = threading.Lock()
        self._held: list[str] | None = []
        self._timer = threading.Timer(QUIET_SECONDS, self._release)
        self._timer.daemon = True
        self._timer.start()

    def __call__(self, activity: str, *, stage: bool = False) -> None:
        if stage:
            line = f"[{time.monotonic() - self._started:4.0f} s] {printable(activity)}"
            with self._lock:
                if self._held is None:
                    click.echo(line, err=True)
                else:
                    self._held.append(line)

    def close(self) -> None:
        self._timer.cancel()
        self._timer.join()

    def _release(self) -> None:
        with self._lock:
            for line in self._held or ():
                click.echo(line, err=True)
            self._held = None
