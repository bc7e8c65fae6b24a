"""abipin cache"""

from collections.abc import Sequence

import click
from msgspec import Struct

from abipin.cache import cache_root
from abipin.cli import outputs
from abipin.cli.options import json_option
from abipin.cli.output import print_json, print_table, say
from abipin.pruning import foreign_entries, prune, size_limit, usage
from abipin.text import some_of


class AreaJson(Struct):
    name: str  # the area's folder in the cache
    entries: int  # how many entries it has
    bytes: int  # their size; a file with several names counts once


class CacheJson(Struct):
    folder: outputs.Text  # the cache's folder
    areas: Sequence[AreaJson]  # what it holds
    freed: int  # how many bytes were removed
    limit: int | None  # the size limit in bytes, or null if there is none


@click.command("cache")
@click.argument("action", type=click.Choice(("show", "prune")), default="show")
@click.option(
    "--older-than",
    type=click.FloatRange(min=0),
    default=30,
    metavar="DAYS",
    help="Have prune remove what is this old. Default: 30.",
)
@click.option("--all", "everything", is_flag=True, help="Have prune remove everything.")
@json_option
def command(action: str, older_than: float, everything: bool, as_json: bool) -> None:
    """Show what the cache holds, or prune it.

    ABIPIN_CACHE_DIR moves the cache. When any other command ends, and with prune, what was used
    longest ago is removed until the cache is within ABIPIN_CACHE_LIMIT (default: 20GB). Whatever
    is removed is made again when it is needed.

    \b
    Example:
      abipin cache prune --older-than 7
    \f
    [Configuration](configuration.md#the-cache) says what is cached, and what is never removed.
    """
    freed = prune(0 if everything else older_than) if action == "prune" else 0
    areas, limit = usage(), size_limit()
    if as_json:
        print_json(CacheJson, folder=cache_root(), areas=areas, freed=freed, limit=limit)
        return
    bound = "" if limit is None else f" of at most {_size(limit)}"
    held = f"{_size(sum(area.bytes for area in areas))}{bound}"
    if action == "prune":
        say(f"Removed {_size(freed)}. The cache in {cache_root()} now holds {held}.")
    else:
        say(f"The cache in {cache_root()} holds {held}.")
    if action == "show" and areas:
        rows = [(area.name, str(area.entries), _size(area.bytes)) for area in areas]
        print_table(("Area", "Entries", "Size"), rows)
    if foreign := foreign_entries():
        say(
            f"The folder also holds {some_of(foreign)}, so the caches of uv, pip and conda tools "
            "in it may be yours, and are never removed. Move that away to have them pruned."
        )
    if action == "show" and areas:
        say("Nothing was removed. `abipin cache prune` removes what is old, and with --all, all.")


def _size(count: int) -> str:
    return f"{count / 1e6:,.1f} MB"
