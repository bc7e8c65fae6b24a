"""abipin cache"""

import click

from abipin.cache import cache_root, prune, usage
from abipin.cli import outputs
from abipin.cli.options import json_option
from abipin.cli.output import print_json, print_table, say


@click.command("cache")
@click.argument("action", type=click.Choice(("show", "prune")), default="show")
@click.option(
    "--older-than",
    type=click.FloatRange(min=0),
    default=30,
    metavar="DAYS",
    help="What prune removes. Default: 30.",
)
@click.option("--all", "everything", is_flag=True, help="Have prune remove everything.")
@json_option
def command(action: str, older_than: float, everything: bool, as_json: bool) -> None:
    """Show what the cache holds, or prune it.

    ABIPIN_CACHE_DIR moves the cache. Whatever is pruned is made again when it is needed.

    \b
    Example:
      abipin cache prune --older-than 7
    """
    freed = prune(0 if everything else older_than) if action == "prune" else 0
    areas = usage()
    if as_json:
        print_json(outputs.CacheJson, folder=cache_root(), areas=areas, freed=freed)
        return
    say(f"{cache_root()}: {_size(sum(area.bytes for area in areas))}")
    if action == "prune":
        say(f"Removed {_size(freed)}.")
    elif areas:
        rows = [(area.name, str(area.entries), _size(area.bytes)) for area in areas]
        print_table(("Area", "Entries", "Size"), rows)


def _size(count: int) -> str:
    return f"{count / 1e6:,.1f} MB"
