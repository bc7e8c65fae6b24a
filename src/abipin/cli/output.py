"""What commands print: results on stdout, progress and warnings on stderr."""

import os
import re
import shlex
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, NoReturn

import click

from abipin.errors import AbipinError
from abipin.progress import listening
from abipin.text import without_logins

if TYPE_CHECKING:
    from msgspec import Struct
    from rich.console import RenderableType

    from abipin.platforms import Cell

SCHEMA = 1
QUIET_SECONDS = 5.0

_COLOURS = {
    **dict.fromkeys(("ok", "accepted"), "green"),
    **dict.fromkeys(("unknown", "warning"), "yellow"),
    **dict.fromkeys(("fails", "risky", "break", "failed", "error"), "red"),
}
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# A command that is advised, and is about the project. Not in a comment, which goes into a file.
_ADVISED = re.compile(
    r"^ *#.*|\b(abipin) (?=(?:build|bump|matrix|pins|publish|release|repair|status|withdraw)\b)",
    re.M,
)

# Said on stderr at the end, so that a failure still takes one line.
closing_notes: list[str] = []


def printable(text: str) -> str:
    """The text without logins, and without control characters, which could steer the terminal."""
    return _CONTROL_CHARACTERS.sub("?", without_logins(text))


def _for_this_project(text: str) -> str:
    """The text with `--project` in each command that it advises, if this run was given one."""
    if (project := os.environ.get("ABIPIN_PROJECT") or ".") == ".":
        return text
    start = f"abipin --project {shlex.quote(project)} "
    return _ADVISED.sub(lambda found: start if found[1] else found[0], text)


def say(text: str = "", state: str = "") -> None:
    """Print on stdout, in the colour of a verdict, a status or a severity."""
    text = printable(_for_this_project(text))
    colour = None if os.environ.get("NO_COLOR") else _COLOURS.get(state)
    click.echo(click.style(text, fg=colour) if colour else text)


def say_all(lines: Iterable[tuple[str, str]]) -> None:
    """Print a report's lines."""
    for text, state in lines:
        say(text, state)


def fields_of(
    shape: "type[Struct]", source: object = None, /, **given: object
) -> dict[str, object]:
    """The fields of `shape`: those that are `given`, and the other required ones from `source`."""
    from msgspec.structs import fields

    wanted = (each.name for each in fields(shape) if each.required and each.name not in given)
    return {name: getattr(source, name) for name in wanted} | given


def print_json(shape: "type[Struct]", source: object = None, /, **given: object) -> None:
    """Print one of the types of `outputs`, filled as by `fields_of`."""
    import msgspec

    filled = msgspec.convert(fields_of(shape, source, **given), shape, from_attributes=True)
    document = {"schema": SCHEMA, **msgspec.to_builtins(filled, enc_hook=str)}
    click.echo(
        without_logins(msgspec.json.format(msgspec.json.encode(document), indent=2).decode())
    )


def print_error(error: AbipinError) -> str:
    """Print it on stderr, without secrets; returns its one line."""
    from abipin.process import redact

    message = printable(redact(_for_this_project(" ".join(str(error).splitlines()))))
    aside = f" ({closing_notes.pop()})" if closing_notes else ""
    click.echo(f"abipin: {message}{aside}", err=True)
    if error.detail:
        click.echo(printable(redact(error.detail)), err=True)
    return message


def warn(text: str) -> None:
    """Print a warning on stderr."""
    click.echo(printable(f"abipin: warning: {_for_this_project(text)}"), err=True)


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print rows in aligned columns."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in (header, *rows):
        say("  ".join(map(str.ljust, row, widths)).rstrip())


def finish(exit_code: int) -> NoReturn:
    """End the command with an exit code."""
    raise click.exceptions.Exit(exit_code)


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show what is going on: a live line on a terminal, and elsewhere a log of the stages."""
    if not sys.stderr.isatty():
        with closing(_StageLog()) as log, listening(log):
            yield
        return
    from rich.console import Console

    console = Console(stderr=True)
    grid = _CellTable(console.width - 2)  # beside the spinner
    status = console.status("")

    def update(activity: str, *, stage: bool, cell: "Cell | None") -> None:
        status.update(grid.after(activity, cell))

    with status, listening(update):
        yield


class _CellTable:
    """The latest activity, above a table of what each cell is doing if there are several."""

    def __init__(self, width: int) -> None:
        self._width, self._headline = width, ""
        self._cells: dict[tuple[str, str], str] = {}
        self._lock = threading.Lock()

    def after(self, activity: str, cell: "Cell | None") -> "RenderableType":
        from rich.console import Group
        from rich.table import Table
        from rich.text import Text

        with self._lock:
            if cell is None:
                self._headline = printable(activity)
            else:
                self._headline = "Building the cells"
                self._cells[cell.python, cell.platform] = printable(activity)
            cells = dict(self._cells)
        if not cells:
            return Text(self._headline)
        platforms = dict.fromkeys(platform for _, platform in cells)
        table = Table("Python", box=None, width=self._width)
        for platform in platforms:
            table.add_column(platform, ratio=1, no_wrap=True)
        for python in dict.fromkeys(python for python, _ in cells):
            table.add_row(python, *(Text(cells.get((python, each), "")) for each in platforms))
        return Group(Text(self._headline), table)


class _StageLog:
    """One line on stderr for each stage. A run that ends soon has none."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._lock = threading.Lock()
        self._held: list[str] | None = []
        self._timer = threading.Timer(QUIET_SECONDS, self._release)
        self._timer.daemon = True
        self._timer.start()

    def __call__(self, activity: str, *, stage: bool = False, cell: "Cell | None" = None) -> None:
        if stage:
            activity = f"{cell}: {activity.removesuffix(f' for {cell}')}" if cell else activity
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
