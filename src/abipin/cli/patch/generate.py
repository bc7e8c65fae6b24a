"""abipin patch generate"""

import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from abipin.cli.options import common_options
from abipin.cli.output import print_json, say
from abipin.cli.patch.evidence import project_plan, wants_plan
from abipin.cli.patch.inputs import each_repodata, input_options, rules_folder

if TYPE_CHECKING:
    from abipin.patches.repodata import Instructions, Repodata


@contextmanager
def _without_cycle_collection() -> Iterator[None]:
    """Records hold no cycles, and looking for them would take a tenth of the run."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@click.command("generate")
@input_options
@click.option(
    "--output",
    type=click.Path(path_type=Path),
    help="The file to write. With --channel, a folder that gets SUBDIR/patch_instructions.json. "
    "Default: patch_instructions.json, or patch_instructions/.",
)
@common_options
def command(
    rules: Path | None,
    repodata: Path | None,
    channel: str | None,
    subdirs: tuple[str, ...],
    output: Path | None,
    as_json: bool,
) -> None:
    """Write patch_instructions.json, as conda-forge's engine would.

    With --channel and no --rules it is the project's whole patch, as a release makes it: the
    reviewed rules, and what the dependents' binaries and host environments show.

    CF_PKGS, a list of names joined by ';', limits the patch to those packages.

    \b
    Example:
      abipin patch generate --rules patches --repodata repodata.json.zst --subdir linux-64 \\
        --output patch_instructions.json
    """
    from abipin.patches.output import instruction_paths, write_instructions
    from abipin.patches.repodata import records_of

    # All subdirs first, so that a fault in one leaves every output as it was.
    if channel is not None and wants_plan(rules, repodata, channel):
        instructions = _planned(channel, subdirs)
    else:
        instructions = _by_rules(rules, repodata, channel, subdirs)
    paths = instruction_paths(output, list(instructions), repodata)
    results = []
    for subdir, path in paths.items():
        written = write_instructions(path, instructions[subdir])
        records = sum(1 for _ in records_of(instructions[subdir]))
        results.append({"subdir": subdir, "path": path, "records": records, "written": written})
        if not as_json:
            say(f"{path}: {records:,} patched in {subdir}{'' if written else ' (as before)'}")
    if as_json:
        print_json({"outputs": results})


@_without_cycle_collection()
def _by_rules(
    rules: Path | None, repodata: Path | None, channel: str | None, subdirs: Sequence[str]
) -> "dict[str, Instructions]":
    from abipin.patches.engine import generate
    from abipin.patches.repodata import scan_repodata
    from abipin.patches.rules import load_rules

    loaded = load_rules(rules_folder(rules))
    return {
        subdir: generate(loaded, _selected(records), subdir)
        for subdir, records in each_repodata(repodata, channel, subdirs, scan_repodata)
    }


def _planned(channel: str, subdirs: Sequence[str]) -> "dict[str, Instructions]":
    from abipin.patches.repodata import read_repodata

    sources = each_repodata(None, channel, subdirs, read_repodata)
    return project_plan(channel, {name: _selected(each) for name, each in sources}).instructions


def _selected(records: "Repodata") -> "Repodata":
    from abipin.patches.repodata import only_named

    names = os.environ.get("CF_PKGS")
    return records if names is None else only_named(records, names.split(";"))
