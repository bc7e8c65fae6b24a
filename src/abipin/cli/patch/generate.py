"""abipin patch generate"""

import gc
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from abipin.cli.options import common_options
from abipin.cli.output import print_json, say
from abipin.cli.patch.evidence import noted_plan
from abipin.cli.patch.inputs import each_repodata, input_options, rules_folder

if TYPE_CHECKING:
    from abipin.audit.values import PatchPlan
    from abipin.patches.repodata import Instructions, Repodata

PROJECT_OUTPUT = Path("dist", "patches")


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
    help="The file to write, or for channels a folder that gets SUBDIR/patch_instructions.json. "
    "Default: dist/patches/; with --channel, patch_instructions/; with --repodata, "
    "patch_instructions.json.",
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

    With no arguments it writes the project's whole patch for its channels into dist/patches/:
    the reviewed rules, and what the dependents' binaries and host environments show. That
    downloads each dependent once. --channel names another channel. With --rules or --repodata
    the patch is the rules alone, and no binary is read to check them.

    CF_PKGS, a list of names joined by ';', limits the patch to those packages.

    \b
    Example:
      CF_PKGS=rmm abipin patch generate
    """
    from abipin.patches.output import instruction_paths, write_instructions
    from abipin.patches.repodata import records_of

    names = os.environ["CF_PKGS"].split(";") if "CF_PKGS" in os.environ else None
    # All subdirs first, so that a fault in one leaves every output as it was.
    plan = _planned(channel, subdirs, names) if rules is None and repodata is None else None
    if plan:
        instructions = plan.instructions
    else:
        instructions = _by_rules(rules, _sources(repodata, channel, subdirs), names)
    if repodata is None and channel is None:
        output = output or PROJECT_OUTPUT
    paths = instruction_paths(output, list(instructions), repodata)
    results = []
    for subdir, path in paths.items():
        written = write_instructions(path, instructions[subdir])
        records = sum(1 for _ in records_of(instructions[subdir]))
        results.append({"subdir": subdir, "path": path, "records": records, "written": written})
        if not as_json:
            say(f"{path}: {records:,} patched in {subdir}{'' if written else ' (as before)'}")
    if as_json:
        print_json({"outputs": results, **({"changes": plan.diff} if plan else {})})
    elif plan:
        say("\n".join(_outcome(plan)))


def _planned(channel: str | None, subdirs: Sequence[str], names: list[str] | None) -> "PatchPlan":
    from abipin.audit.targets import channel_locator, project_channels
    from abipin.config.load import load_project
    from abipin.patches.repodata import read_repodata

    project = load_project()
    if channel is None:
        return noted_plan(project, *project_channels(project, subdirs), names)
    unpatched = dict(each_repodata(None, channel, subdirs, read_repodata))
    return noted_plan(project, unpatched, channel_locator(channel), names)


def _sources(
    repodata: Path | None, channel: str | None, subdirs: Sequence[str]
) -> "Iterator[tuple[str, Repodata]]":
    from abipin.patches.repodata import scan_repodata

    if repodata is None and channel is None:
        from abipin.audit.targets import project_channels
        from abipin.config.load import load_project

        yield from project_channels(load_project(), subdirs)[0].items()
    else:
        yield from each_repodata(repodata, channel, subdirs, scan_repodata)


@_without_cycle_collection()
def _by_rules(
    rules: Path | None, sources: "Iterable[tuple[str, Repodata]]", names: list[str] | None
) -> "dict[str, Instructions]":
    from abipin.patches.engine import generate
    from abipin.patches.repodata import only_named
    from abipin.patches.rules import load_rules

    loaded = load_rules(rules_folder(rules))
    return {
        subdir: generate(loaded, records if names is None else only_named(records, names), subdir)
        for subdir, records in sources
    }


def _outcome(plan: "PatchPlan") -> Iterator[str]:
    """Each patched file with its pin before and after, and how much was looked at."""
    from abipin.patches.diff import counted, signed_lines

    yield ""
    for each in plan.diff:
        yield each.file
        yield from (f"  {line}" for line in signed_lines(each.removed, each.added))
    if plan.diff:
        verdict = f"Patched {counted(len(plan.diff), 'file')}"
    else:
        verdict = "Nothing was patched" if plan.findings else "No file needs a patch"
    looked_at = f"{counted(len(plan.audit.judgements), 'dependent')} of {plan.audit.provider}"
    unsettled = f", with {counted(len(plan.findings), 'warning')}" if plan.findings else ""
    yield f"{verdict}. Looked at {looked_at}{unsettled}."
