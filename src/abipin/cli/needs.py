"""abipin needs"""

from itertools import groupby

import click

from abipin.artifacts.refs import Selection
from abipin.cli import outputs
from abipin.cli.options import common_options, selection_options
from abipin.cli.output import finish, print_json, progress, say
from abipin.compat.needs import open_consumer, read_needs
from abipin.contracts.needs import Need, Needs

_IF_GROWN = {"error": "fails", "warn": "warns", "ignore": "works"}


@click.command("needs")
@click.argument("ref")
@selection_options
@common_options
def command(ref: str, selection: Selection, as_json: bool) -> None:
    """Show what a consumer takes from whom.

    Reads the binaries, for any platform; none of their code runs. Exits 2 if a module could not
    be read.

    \b
    Example:
      abipin needs pypi:scikit-survival==0.25.0
    """
    with progress() as show:
        show(f"Reading {ref}", stage=True)
        consumer = open_consumer(ref, selection)
        needs = read_needs(consumer, selection.project, show)
    if as_json:
        print_json(outputs.NeedsJson, needs, consumer=consumer, unknown=needs.unread)
    else:
        _print(f"{consumer.name} {consumer.version} ({consumer.platform})", needs)
    finish(2 if needs.unread else 0)


def _print(label: str, needs: Needs) -> None:
    read = (
        f"{len(needs.modules) - len(needs.unread)} of {len(needs.modules)} extension modules read"
    )
    say(f"{label}: {read}{'' if needs.takes_any else '; it cimports nothing from other packages'}")
    for module, taken in groupby(needs.needs, key=lambda need: need.module):
        say(f"\n{module}")
        for need in taken:
            say(f"  {need.kind:<8}  {need.symbol}  {_expectation(need)}")
    if needs.unread:
        say()
    for unread in needs.unread:
        say(f"unknown  {unread.module}: {unread.reason}", "unknown")


def _expectation(need: Need) -> str:
    if need.check:
        return f"{need.size} bytes; if it grows, the import {_IF_GROWN[need.check]}"
    return need.signature or ""
