"""abipin inspect"""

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


@click.command("inspect")
@click.argument("ref")
@click.option("--output", "-o", type=FILE, help="Save the snapshot; the file is then a REF.")
@selection_options
@common_options
def command(ref: str, output: Path | None, selection: Selection, as_json: bool) -> None:
    """Show what a provider offers to its consumers.

    Imports it in a throwaway environment. Exits 2 if a module could not be read.

    \b
    Example:
      abipin inspect pypi:cuda-python==11.7.1 --output snapshot.json
    \f
    A private module that cannot be read leaves the exit code at 0. A saved
    [snapshot](json.md#snapshot) lets another machine judge against the release without importing
    it.
    """
    with showing_progress():
        progress(f"Importing {ref}")
        snapshot = snapshot_of(ref, selection, every_module=True)
    failures = import_failures(snapshot)
    if output:
        write_atomic(output, encode_snapshot(snapshot))
    if as_json:
        click.echo(encode_snapshot(snapshot), nl=False)
    else:
        say(f"{snapshot.label} ({snapshot.platform}, Python {snapshot.python})")
        _print_modules(snapshot)
        _print_libraries(snapshot)
        for name, error in failures.items():
            say(f"{name} could not be read: {error}", "warning")
    finish(0 if all(map(is_private, failures)) else 2)


def _print_modules(snapshot: Snapshot) -> None:
    rows, offer = [], modules_of(snapshot)
    for name, module in offer.modules.items():
        if module.compiled and not module.error:
            declared = offer.pxds[name].declarations if name in offer.pxds else {}
            counts = (module.capsules or {}, module.types, declared)
            rows.append([name, *(str(len(each)) for each in counts)])
    if rows:
        say()
        print_table(("Module", "C symbols", "Types", "In .pxd"), rows)


def _print_libraries(snapshot: Snapshot) -> None:
    offer = Native().load(snapshot)
    rows = [
        [each.name, "not read" if each.error else str(len(set().union(*each.exports.values())))]
        for each in (offer.libraries if offer else ())
        if not each.is_private
    ]
    if rows:
        say()
        print_table(("Library", "Symbols"), rows)
