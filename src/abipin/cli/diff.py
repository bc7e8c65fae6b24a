"""abipin diff"""

from collections.abc import Sequence

import click
from msgspec import UNSET, Struct, UnsetType

from abipin.cli.findings import findings_options, print_findings
from abipin.cli.options import common_options, contract_option, selection_options
from abipin.cli.output import fields_of, finish, print_json, say, showing_progress
from abipin.cli.outputs import FileJson
from abipin.compat.diff import Diff, diff_refs
from abipin.contracts.cython import modules_of
from abipin.findings import Finding
from abipin.progress import progress
from abipin.report.findings import escaped, gravest, verdict_on_files
from abipin.sources.refs import Selection
from abipin.text import under


class ComparisonJson(Struct):
    old: FileJson  # the older release's file
    new: FileJson  # the newer release's file
    findings: Sequence[Finding]  # the changes, gravest first


class DiffJson(Struct, kw_only=True):
    """If one pair was compared, its fields are at the top too."""

    old: FileJson | UnsetType = UNSET  # as in `files`
    new: FileJson | UnsetType = UNSET  # as in `files`
    findings: Sequence[Finding] | UnsetType = UNSET  # as in `files`
    files: Sequence[ComparisonJson]  # the result for each new file


@click.command("diff")
@click.argument("old")
@click.argument("new", nargs=-1, required=True)
@findings_options
@selection_options
@contract_option
@common_options
def command(
    old: str,
    new: tuple[str, ...],
    private: bool,
    style: str,
    everything: bool,
    selection: Selection,
    as_json: bool,
) -> None:
    """Compare two releases' binary interfaces and public names.

    Reports every change, whatever abipin.toml accepts. Works for any Cython module, shared library
    or Python package. For conda packages it also says if the old one's run_exports were a broken
    promise. Each of several NEW files is compared with the old release's file for its Python and
    platform.

    \b
    Example:
      abipin diff pypi:scikit-learn==1.2.2 pypi:scikit-learn==1.3.0 --private
    \f
    It exits 1 if something breaks, and else 2 if something could not be compared. It needs no
    `abipin.toml`. With several files, the first line is the verdict on all of them.
    [Rules](rules.md#rules-on-changes) explains each finding.
    """
    with showing_progress():
        progress("Reading both releases", stage=True)
        diffs = [diff_refs(old, each, selection, private=private) for each in dict.fromkeys(new)]
    if as_json or style == "json":
        files = [fields_of(ComparisonJson, each) for each in diffs]
        print_json(DiffJson, files=files, **(files[0] if len(files) == 1 else {}))
    else:
        _print(diffs, style, everything)
    finish(gravest(each.exit_code for each in diffs))


def _print(diffs: Sequence[Diff], style: str, everything: bool) -> None:
    are_several = len(diffs) > 1
    text, state = verdict_on_files([(each.new.filename, each.findings) for each in diffs])
    if are_several:
        say(f"**{escaped(text)}**" if style == "markdown" else text, state)
    for found in diffs:
        if are_several:
            say()
        print_findings(style, _title(found), found.findings, everything=everything)


def _title(found: Diff) -> str:
    after = found.new
    python = f", Python {after.python}" if modules_of(after).modules else ""
    return f"{found.old.label} -> {after.label} ({after.platform}{python}{under(after.emulator)})"
