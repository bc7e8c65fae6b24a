"""abipin inspect"""

from collections.abc import Mapping
from pathlib import Path

import click

from abipin.cli.options import FILE, common_options, selection_options
from abipin.cli.output import finish, print_table, say, showing_progress
from abipin.compat.snapshots import snapshot_of
from abipin.contracts import import_failures
from abipin.contracts.cython import modules_of
from abipin.contracts.native import Native
from abipin.files import write_atomic
from abipin.packages.modules import is_private
from abipin.packages.snapshot import Snapshot, encode_snapshot
from abipin.progress import progress
from abipin.sources.refs import Selection
from abipin.text import counted


@click.command("inspect")
@click.argument("ref")
@click.option("--output", "-o", type=FILE, help="Save the snapshot; the file is then a REF.")
@selection_options
@common_options
def command(ref: str, output: Path | None, selection: Selection, as_json: bool) -> None:
    """Show what a provider offers to its consumers.

    Imports it in a throwaway environment. Exits 2 if a public module could not be read.

    \b
    Example:
      abipin inspect pypi:cuda-python==11.7.1 --output snapshot.json
    \f
    A saved [snapshot](json.md#snapshot) lets another machine judge against the release without
    importing it.
    """
    with showing_progress():
        progress(f"Importing {ref}")
        snapshot = snapshot_of(ref, selection, every_module=True)
    failures = import_failures(snapshot)
    is_whole = all(map(is_private, failures))
    if output:
        write_atomic(output, encode_snapshot(snapshot))
    if as_json:
        click.echo(encode_snapshot(snapshot), nl=False)
    else:
        _print(snapshot, failures, is_whole)
        if output:
            say(f"\nSaved {output}. Give it wherever a release is asked for, as to --against.")
    finish(0 if is_whole else 2)


def _print(snapshot: Snapshot, failures: Mapping[str, str], is_whole: bool) -> None:
    label = f"{snapshot.label} ({snapshot.platform}, Python {snapshot.python})"
    tables = {
        ("Module", "C symbols", "Types", "In .pxd"): (modules := _module_rows(snapshot)),
        ("Library", "Symbols"): (libraries := _library_rows(snapshot)),
    }
    if not is_whole:
        unread = f"{counted(len(failures), 'module')} could not be read"
        say(f"Could not tell all that {label} offers: {unread}.", "unknown")
    elif modules or libraries:
        shared = f"{len(libraries)} shared librar{'y' if len(libraries) == 1 else 'ies'}"
        kinds = [counted(len(modules), "extension module")] * bool(modules)
        say(f"{label} offers {' and '.join(kinds + [shared] * bool(libraries))}.")
    else:
        say(f"{label} has no extension module or public library. --json lists its Python names.")
    for header, rows in tables.items():
        if rows:
            say()
            print_table(header, rows)
    if failures:
        say()
    for name, error in failures.items():
        say(f"{name} could not be read: {error}", "warning")
    if not is_whole:
        say("If an import lacks a package, name that in provider.import_requirements.")


def _module_rows(snapshot: Snapshot) -> list[list[str]]:
    rows, offer = [], modules_of(snapshot)
    for name, module in offer.modules.items():
        if module.compiled and not module.error:
            declared = offer.pxds[name].declarations if name in offer.pxds else {}
            counts = (module.capsules or {}, module.types, declared)
            rows.append([name, *(str(len(each)) for each in counts)])
    return rows


def _library_rows(snapshot: Snapshot) -> list[list[str]]:
    offer = Native().load(snapshot)
    return [
        [each.name, "not read" if each.error else str(len(set().union(*each.exports.values())))]
        for each in (offer.libraries if offer else ())
        if not each.is_private
    ]
