from itertools import groupby
from typing import TYPE_CHECKING

import click

from abipin.cli.options import common_options, selection_options
from abipin.cli.output import finish, print_json, progress, say

if TYPE_CHECKING:
    from abipin.abi.needs import Need, Needs
    from abipin.artifacts.artifact import Artifact

_IF_GROWN = {"error": "an error", "warn": "a warning", "ignore": "allowed"}


@click.command("needs")
@click.argument("ref")
@selection_options
@common_options
def command(
    ref: str, python: str | None, platform: str | None, channels: tuple[str, ...], as_json: bool
) -> None:
    """Show what a consumer takes from whom.

    Reads the binaries, for any platform; none of their code runs. Exits 2 if a module could not
    be read.

    \b
    Example:
      abipin needs pypi:scikit-survival==0.25.0
    """
    from abipin.abi.needs import open_consumer, read_needs
    from abipin.artifacts.refs import Selection

    with progress() as show:
        show(f"Reading {ref}")
        consumer = open_consumer(ref, Selection.parse(python, platform, channels))
        needs = read_needs(consumer, show)
    if as_json:
        print_json(
            {
                "consumer": identity(consumer),
                "needs": needs.needs,
                "modules": needs.modules,
                "variants": needs.variants,
                "unknown": [{"module": u.module, "reason": u.reason} for u in needs.unread],
            }
        )
    else:
        _print(f"{consumer.name} {consumer.version} ({consumer.platform})", needs)
    finish(2 if needs.unread else 0)


def identity(consumer: "Artifact") -> dict[str, object]:
    fields = {name: getattr(consumer, name) for name in ("name", "version", "python", "platform")}
    return {**fields, "filename": consumer.path.name, "sha256": consumer.sha256}


def _print(label: str, needs: "Needs") -> None:
    read = (
        f"{len(needs.modules) - len(needs.unread)} of {len(needs.modules)} extension modules read"
    )
    is_empty = not needs.needs and not needs.unread
    say(f"{label}: {read}{'; it cimports nothing from other packages' if is_empty else ''}")
    for module, taken in groupby(needs.needs, key=lambda need: need.module):
        say(f"\n{module}")
        for need in taken:
            say(f"  {need.kind:<8}  {need.symbol}  {_expectation(need)}")
    if needs.unread:
        say()
    for unread in needs.unread:
        say(f"unknown  {unread.module}: {unread.reason}", "yellow")


def _expectation(need: "Need") -> str:
    if need.check:
        return f"{need.size} bytes; larger is {_IF_GROWN[need.check]}"
    return need.signature or ""
