"""The options with which the patch commands name their rules and their repodata."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from abipin.cli.options import FILE, Function
from abipin.errors import AbipinError

if TYPE_CHECKING:
    from abipin.patches.repodata import Repodata

_OPTIONS = (
    click.option(
        "--rules",
        type=click.Path(path_type=Path),
        metavar="DIR",
        help="A folder of rule files, or one file. Default: the project's patches/, "
        "and with --channel what the evidence in its dependents adds.",
    ),
    click.option(
        "--repodata", type=FILE, help="Unpatched repodata: .json, .json.zst or .json.bz2."
    ),
    click.option("--channel", metavar="NAME|PATH|URL", help="A channel, in place of --repodata."),
    click.option(
        "--subdir",
        "subdirs",
        multiple=True,
        metavar="SUBDIR",
        help="The subdir of --repodata (default: the one it names), or those of a channel "
        "(repeatable; default: all).",
    ),
)


def input_options(function: Function) -> Function:
    """--rules, --repodata, --channel and --subdir (as `subdirs`)."""
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def rules_folder(given: Path | None) -> Path:
    from abipin.patches.rules import rule_files

    if given is None:
        from abipin.config.load import load_project

        return load_project().root / "patches"
    if not rule_files(given):
        raise AbipinError(f"{given}: holds no .yaml or .yml file; name the folder of the rules")
    return given


def each_repodata(
    repodata: Path | None,
    channel: str | None,
    subdirs: Sequence[str],
    read: "Callable[[Path], Repodata]",
) -> "Iterator[tuple[str, Repodata]]":
    """Each subdir with its repodata, read one at a time."""
    from abipin.patches.sources import channel_files, checked_subdir, declared_subdir

    if channel is not None and repodata is None:
        for subdir, path in channel_files(channel, subdirs).items():
            yield subdir, read(path)
        return
    if channel is not None or repodata is None:
        raise click.UsageError("Give either --repodata or --channel.")
    if len(subdirs) > 1:
        raise click.UsageError("--repodata holds one subdir, so give --subdir once.")
    records = read(repodata)
    declared = declared_subdir(records)
    chosen = checked_subdir(subdirs[0]) if subdirs else declared
    if chosen is None:
        raise AbipinError(f"{repodata}: does not name its subdir; give --subdir")
    if declared not in (None, chosen):
        click.echo(f"abipin: warning: {repodata} is for {declared}, not {chosen}", err=True)
    yield chosen, records
