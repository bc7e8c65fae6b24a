"""abipin diff"""

import click

from abipin.cli import outputs
from abipin.cli.findings import findings_options, print_findings
from abipin.cli.options import common_options, contract_option, selection_options
from abipin.cli.output import finish, print_json, showing_progress
from abipin.compat.diff import diff_refs
from abipin.contracts.cython import modules_of
from abipin.progress import progress
from abipin.sources.refs import Selection
from abipin.text import under


@click.command("diff")
@click.argument("old")
@click.argument("new")
@findings_options
@selection_options
@contract_option
@common_options
def command(
    old: str,
    new: str,
    private: bool,
    style: str,
    everything: bool,
    selection: Selection,
    as_json: bool,
) -> None:
    """Compare the binary interfaces of two releases.

    Reports every change, whatever abipin.toml accepts. Works for any Cython module or shared
    library. For conda packages it also says if the old one's run_exports were a broken promise.

    \b
    Example:
      abipin diff pypi:scikit-learn==1.2.2 pypi:scikit-learn==1.3.0 --private
    """
    with showing_progress():
        progress("Reading both releases", stage=True)
        found = diff_refs(old, new, selection, private=private)
    if as_json or style == "json":
        print_json(outputs.DiffJson, found)
    else:
        after = found.new
        python = f", Python {after.python}" if modules_of(after).modules else ""
        title = (
            f"{found.old.label} -> {after.label} ({after.platform}{python}{under(after.emulator)})"
        )
        print_findings(style, title, found.findings, everything=everything)
    finish(found.exit_code)
