"""abipin status"""

import click

from abipin.cli import outputs
from abipin.cli.options import common_options
from abipin.cli.output import finish, print_json, print_table, progress, say
from abipin.cli.releasing import destination_options
from abipin.publish.destination import Destination
from abipin.publish.status import StatusRow, release_status
from abipin.versions import parse_version

HEADER = ("version", "package", "platform", "python", "tag", "index", "channel")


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

    Without VERSION, for the latest release of each line. Exits 1 where one lags or differs.

    \b
    Example:
      abipin status 12.9.10 --to production
    """
    with progress() as show:
        rows = release_status(destination, parse_version(version) if version else None, show, wait)
    behind = sum(not row.ok for row in rows)
    if as_json:
        print_json(outputs.StatusJson, ok=not behind, cells=rows)
    else:
        print_table((*HEADER, "build", ""), list(map(_cells, rows)))
        if behind:
            say(f"Lagging or different: {behind} of {len(rows)}.", "fails")
        elif closed := sum(row.index == "closed" for row in rows):
            say(f"The index lacks {closed} of {len(rows)}, and takes no more.", "warning")
        else:
            say("All agree.", "ok")
    finish(1 if behind else 0)


def _cells(row: StatusRow) -> list[str]:
    build = "-" if row.build is None else str(row.build)
    if row.build is not None and row.build < (row.expected_build or 0):
        build += f", not {row.expected_build}"
    return [*(str(getattr(row, name) or "-") for name in HEADER), build, "" if row.ok else "<-"]
