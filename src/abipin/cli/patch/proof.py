"""What `patch verify` and `patch propose` share: asking the solver."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from abipin.cli.options import Function
from abipin.cli.output import progress
from abipin.cli.patch.inputs import each_repodata

if TYPE_CHECKING:
    from abipin.findings import Finding
    from abipin.patches.repodata import Instructions, Repodata

_with_channel_option = click.option(
    "--with-channel",
    "extra_channels",
    multiple=True,
    metavar="NAME|PATH|URL",
    help="Where other dependencies come from, such as conda-forge. Repeatable.",
)
_breaks_option = click.option(
    "--breaks",
    multiple=True,
    metavar="CONSUMER:PROVIDER",
    callback=lambda context, parameter, values: [_pair(value) for value in values],
    help="Two conda specs: packages, and the releases that break them. Repeatable.",
)


def proof_options(function: Function) -> Function:
    """--with-channel (as `extra_channels`) and --breaks."""
    return _with_channel_option(_breaks_option(function))


def whole_repodata(
    repodata: Path | None, channel: str | None, subdirs: Sequence[str]
) -> "dict[str, Repodata]":
    """Of a channel, noarch is always read: hardly anything can be solved without it."""
    from abipin.patches.repodata import read_repodata

    wanted = (*subdirs, "noarch") if channel and subdirs else subdirs
    return dict(each_repodata(repodata, channel, wanted, read_repodata))


def prove(
    repodata: "Mapping[str, Repodata]",
    instructions: "Mapping[str, Instructions]",
    extra_channels: Sequence[str],
    pairs: Sequence[tuple[str, str]],
) -> "list[Finding]":
    from abipin.channel.verify import verify

    with progress() as show:
        breaks = _known_breaks(repodata, extra_channels, pairs)
        return verify(repodata, instructions, extra_channels, breaks, show)


def _known_breaks(
    repodata: "Mapping[str, Repodata]",
    extra_channels: Sequence[str],
    pairs: Sequence[tuple[str, str]],
) -> dict[str, list[tuple[str, str]]]:
    """From "subdir/filename" to the releases, as name and version, that break the file."""
    from abipin.channel.breaks import declared_breaks

    return declared_breaks(pairs, repodata, extra_channels) if pairs else {}


def _pair(value: str) -> tuple[str, str]:
    specs = [spec.strip() for spec in value.split(":")]
    if len(specs) != 2 or not all(specs):
        raise click.BadParameter(f"write '{value}' like 'app <2:lib >=1.5'.")
    return specs[0], specs[1]
