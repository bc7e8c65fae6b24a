"""abipin status"""

from collections.abc import Sequence

import click
from msgspec import Struct

from abipin.cli import outputs
from abipin.cli.options import common_options
from abipin.cli.output import finish, print_json, print_table, say, showing_progress
from abipin.cli.releasing import destination_options
from abipin.publish.destination import Destination
from abipin.publish.status import StatusRow, release_status
from abipin.publish.unfinished import unfinished
from abipin.versions import parse_version

HEADER = ("version", "package", "platform", "python", "tag", "index", "channel")


class StatusRowJson(Struct):
    version: outputs.Text
    package: str
    platform: str
    python: str | None
    tag: str | None
    index: str | None
    channel: str | None
    build: int | None
    expected_build: int | None
    ok: bool


class StatusJson(Struct):
    ok: bool
    cells: Sequence[StatusRowJson]
    left: Sequence[str]


@click.command("status")
@click.argument("version", required=False)
@destination_options
@click.option(
    "--wait",
    type=click.IntRange(0),
    default=0,
    metavar="SECONDS",
    help="Look again until all agree, as after an upload to a channel behind a CDN.",
)
@common_options
def command(version: str | None, destination: Destination, wait: int, as_json: bool) -> None:
    """Compare the git tag, the index and the channel for each cell.

    Without VERSION, for the latest release of each line. Exits 1 where one lags or differs,
    and while a release of the line exports a pin across a boundary, or is bad and on offer.

    \b
    Example:
      abipin status 12.9.10 --to production
    """
    wanted = parse_version(version) if version else None
    with showing_progress():
        rows = release_status(destination, wanted, wait)
        left = unfinished(destination, wanted)
    ok = all(row.ok for row in rows) and not left
    if as_json:
        print_json(StatusJson, ok=ok, cells=rows, left=left)
    else:
        _print(rows, left)
    finish(0 if ok else 1)


def _print(rows: Sequence[StatusRow], left: Sequence[str]) -> None:
    print_table((*HEADER, "build", ""), list(map(_cells, rows)))
    if behind := sum(not row.ok for row in rows):
        say(f"Lagging or different: {behind} of {len(rows)}.", "fails")
    elif closed := sum(row.index == "closed" for row in rows):
        say(f"The index lacks {closed} of {len(rows)}, and takes no more.", "warning")
    elif not left:
        say("All agree.", "ok")
    for text in left:
        say(text, "fails")


def _cells(row: StatusRow) -> list[str]:
    build = "-" if row.build is None else str(row.build)
    if row.build is not None and row.build < (row.expected_build or 0):
        build += f", not {row.expected_build}"
    return [*(str(getattr(row, name) or "-") for name in HEADER), build, "" if row.ok else "<-"]
