"""abipin needs"""

from collections.abc import Sequence
from itertools import groupby

import click
from msgspec import Struct

from abipin.cli import outputs
from abipin.cli.options import common_options, contract_option, selection_options
from abipin.cli.output import finish, print_json, say, showing_progress
from abipin.compat.needs import open_consumer, read_needs
from abipin.contracts.needs import Need, Needs
from abipin.progress import progress
from abipin.report.lines import TextLine, of_contracts
from abipin.sources.refs import Selection
from abipin.text import and_more, counted, readable

_SYMBOLS_SHOWN = 5
_IF_GROWN = {"error": "fails", "warn": "warns", "ignore": "works"}


class NeedJson(Struct, omit_defaults=True):
    """A field that does not apply is absent."""

    contract: str  # `cython`, `native`, `numpy` or `python`
    # The module that is imported. For `native` it is a library, or empty where the symbol names
    # none.
    module: str
    symbol: str  # what is taken from it; empty for the module or library itself
    # For `cython`: `function`, `variable` or `type`. For `native`: `library`, `symbol` or
    # `symbol-version`. For `numpy`: `abi`, `api` or `layout`. For `python`: `import`, `attribute`,
    # or `import-if-there` inside `except ModuleNotFoundError`.
    kind: str
    # The signature that the provider's function or variable must have, as text. For `numpy`, the
    # number.
    signature: str | None = None
    alias: str | None = None  # a fused function's name by types, which Cython 3.3 looks for first
    size: int | None = None  # the size of a type's struct when the consumer was built
    # What follows if the type has grown: `error`, `warn` or `ignore`. A smaller type is always an
    # error.
    check: str | None = None
    # The padding allowed for a type with items, if the check counts it.
    alignment: int | None = None
    vtable: bool = False  # whether the type must have C methods
    # The consumer's modules with this need, and the paths of its other binaries.
    used_by: tuple[str, ...] = ()
    version: str | None = None  # a symbol's version
    libraries: tuple[str, ...] = ()  # the libraries that a symbol with no `module` may come from


class UnreadJson(Struct):
    module: str  # the module or binary
    reason: str  # why it could not be read


class NeedsJson(Struct):
    consumer: outputs.FileJson  # the file that was read
    needs: Sequence[NeedJson]  # what it takes from other packages
    modules: Sequence[str]  # its extension modules
    variants: Sequence[str]  # its subpackages that are [variants](rules.md#variants)
    unknown: Sequence[UnreadJson]  # the modules that could not be read


@click.command("needs")
@click.argument("ref")
@click.option("--all", "everything", is_flag=True, help="List every symbol of each library.")
@selection_options
@contract_option
@common_options
def command(ref: str, everything: bool, selection: Selection, as_json: bool) -> None:
    """Show what a consumer takes from whom.

    Reads the binaries, for any platform; none of their code runs. Exits 2 if a module could not
    be read.

    \b
    Example:
      abipin needs pypi:scikit-survival==0.25.0
    \f
    - Needs on the package's own modules and libraries, on Python itself and on the system's
      libraries are left out.
    - The text shows five symbols of each library, and `--all` the rest.
    - A file with a module's usual name is always read.
    - Some files are read as modules only if they have Python's entry point. Those are named like
      `libname.so`, or lie in an egg, in a folder that is no package, or outside site-packages.
    """
    with showing_progress():
        progress(f"Reading {ref}", stage=True)
        consumer = open_consumer(ref, selection)
        needs = read_needs(consumer, selection.project)
    if as_json:
        print_json(NeedsJson, needs, consumer=consumer, unknown=needs.unread)
    else:
        scope = of_contracts(selection.project.contracts is not None)
        say(*_summary(f"{consumer.label} ({consumer.platform})", needs, scope))
        _print(needs, everything)
    finish(2 if needs.unread else 0)


def _summary(label: str, needs: Needs, scope: str) -> TextLine:
    if needs.unread:
        unread = counted(len({each.module for each in needs.unread}), "file")
        return TextLine(f"Could not tell all that {label} takes: {unread} went unread.", "unknown")
    taken = len({(need.module, need.symbol) for need in needs.needs})
    what = f"has {counted(taken, 'need')} on" if taken else "takes nothing from"
    modules = counted(len(needs.modules), "extension module")
    return TextLine(f"{label}, with {modules}, {what} other packages{scope}.")


def _print(needs: Needs, everything: bool) -> None:
    for module, group in groupby(needs.needs, key=lambda need: need.module):
        say(f"\n{module or 'Symbols that name no library'}")
        own = list(group)
        taken = [need for need in own if need.symbol]
        lines = list(
            dict.fromkeys(
                f"{n.kind:<8}  {readable(n.symbol)}  {_expectation(n)}".rstrip() for n in taken
            )
        )
        lines = lines or [f"the {'module' if own[0].guard else 'library'} itself"]
        is_long = not everything and all(need.contract in ("native", "python") for need in taken)
        limit = _SYMBOLS_SHOWN if is_long else len(lines)
        for line in (*lines[:limit], *and_more(lines, limit, "(--all lists them)")):
            say(f"  {line}")
    if needs.unread:
        say()
    for each in needs.unread:
        say(f"unknown  {each.module}: {each.reason}", "unknown")
    if needs.unread:
        say("`abipin check --confirm` tries a real import, for which nothing has to be read.")


def _expectation(need: Need) -> str:
    if need.check:
        return f"{need.size} bytes; if it grows, the import {_IF_GROWN[need.check]}"
    return need.signature or need.version or ""
