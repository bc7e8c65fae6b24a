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
    version: outputs.Text  # the release
    package: str  # the package's name
    platform: str  # a conda subdir, or `source` for an sdist
    python: str | None  # the cell's Python, or null for any
    tag: str | None  # the release's git tag, or `missing`; null if no release is tagged
    # The file's [state](commands.md#abipin-status) on the index; null with no index.
    index: str | None
    channel: str | None  # its state in the channel, likewise
    build: int | None  # the highest build number that the channel offers
    expected_build: int | None  # the build number that it should offer
    ok: bool  # false if the row lags or differs


class StatusJson(Struct):
    ok: bool  # whether every row is `ok`, and nothing is `left`
    cells: Sequence[StatusRowJson]  # one row for each package in each cell
    left: Sequence[str]  # what is still wrong with the line's releases, as for `publish`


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
    \f
    | State | Meaning |
    |---|---|
    | `published` | On offer |
    | `missing` | Not there, or only in an older build than is staged or in `abipin.toml` |
    | `pending` | Anaconda has it, and its CDN does not show it yet |
    | `closed` | The index lacks it, and takes no more. Not marked if the channel has it |
    | `differs` | Its hash is not the manifest's, or else the staged file's |
    | `withdrawn` | Yanked, or out of the repodata. Marked unless both sides agree |
    | `live` | Withdrawn with abipin, and still on offer |
    | `-` | The destination has no such side. Under `tag`, no release is tagged at all |

    - A row that lags or differs is marked with `<-`.
    - A line's latest release may be one that is only tagged.
    - An sdist has a row with the platform `source`. For the output folder, only the cells that were
      built are shown.
    - `build` is the highest build number that the channel offers.
    - `--wait` looks again every 30 seconds, until no row is marked or a file differs.
    - A release is bad if it is listed as broken, or withdrawn. `status` names the command that
      mends each such fault.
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
        say(f"Lagging or different: {behind} of {len(rows)}, marked <-.", "fails")
        states = {state for row in rows if not row.ok for state in (row.index, row.channel)}
        if "missing" in states:
            say("Publish what is missing with `abipin release`, or let an upload arrive: --wait.")
        if "differs" in states:
            say("A file that differs is not the one that was staged. Find out who replaced it.")
        if any(row.tag == "missing" for row in rows):
            say("Tag the release whose tag is missing, or fetch the tags.")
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
