"""What `patch verify` and `patch propose` share: asking the solver."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from abipin.cli.options import Function
from abipin.cli.output import progress
from abipin.cli.patch.evidence import Breaks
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
_audit_option = click.option(
    "--no-audit",
    is_flag=True,
    help="Go by the rules and --breaks alone, without reading the channel's dependents.",
)


def proof_options(function: Function) -> Function:
    """--with-channel (as `extra_channels`), --breaks and --no-audit."""
    return _with_channel_option(_breaks_option(_audit_option(function)))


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
    audited: Breaks,
) -> "list[Finding]":
    """`pairs` are the breaks that the user names, and `audited` those that the binaries show."""
    from abipin.channel.breaks import declared_breaks
    from abipin.channel.verify import verify

    with progress() as show:
        named = declared_breaks(pairs, repodata, extra_channels) if pairs else {}
        breaks = {
            file: list(dict.fromkeys([*audited.get(file, ()), *named.get(file, ())]))
            for file in (*audited, *named)
        }
        return verify(repodata, instructions, extra_channels, breaks, show)


def _pair(value: str) -> tuple[str, str]:
    specs = [spec.strip() for spec in value.split(":")]
    if len(specs) != 2 or not all(specs):
        raise click.BadParameter(f"write '{value}' like 'app <2:lib >=1.5'.")
    return specs[0], specs[1]
