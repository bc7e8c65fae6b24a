"""Writing a patch's instructions."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from abipin.channel.repodata import (
    SECTIONS,
    Instructions,
    only_named,
    read_repodata,
    records_of,
    scan_repodata,
)
from abipin.patches.engine import generate
from abipin.patches.output import instruction_paths, write_instructions
from abipin.patches.rules import load_rules
from abipin.patching.inputs import PatchInputs, Sources, without_collector

if TYPE_CHECKING:
    from abipin.auditing.model import PatchPlan


PROJECT_OUTPUT = Path("dist", "patches")


@dataclass(frozen=True)
class Written:
    subdir: str
    path: Path
    records: int  # how many are patched
    written: bool  # False if the file was the same already


def generate_patch(
    inputs: PatchInputs, output: Path | None, names: Collection[str] | None
) -> "tuple[list[Written], PatchPlan | None]":
    """Write the instructions, for all packages or for `names`; by default, the project's own."""
    locate, plan = None, None
    if inputs.repodata is None and inputs.channel is None:
        from abipin.auditing.targets import project_channels

        repodata, locate = project_channels(inputs.project(), inputs.subdirs)
        sources: Sources = repodata.items()
        output = output or PROJECT_OUTPUT
    else:
        sources = inputs.sources(read_repodata if inputs.wants_evidence else scan_repodata)
    if names is not None:
        sources = _warning_of_absent(inputs, sources, names)
    # All subdirs first, so that a fault in one leaves every output as it was.
    if inputs.wants_evidence:
        plan = inputs.plan(dict(sources), names, locate)
    instructions = plan.instructions if plan else _by_rules(inputs, sources, names)
    written = []
    for subdir, path in instruction_paths(output, list(instructions), inputs.repodata).items():
        count = sum(1 for _ in records_of(instructions[subdir]))
        written.append(Written(subdir, path, count, write_instructions(path, instructions[subdir])))
    return written, plan


def _warning_of_absent(inputs: PatchInputs, sources: Sources, names: Collection[str]) -> Sources:
    """The sources as they are read. A misspelt name would pass for one that needs no patch."""
    absent = set(names)
    for subdir, records in sources:
        files = (filename for section in SECTIONS for filename in records.get(section, ()))
        absent.difference_update(filename.rsplit("-", 2)[0] for filename in files)
        yield subdir, records
    for name in sorted(absent):
        inputs.warn(f"CF_PKGS names '{name}', which is not in {inputs.where}; check the name")


def _by_rules(
    inputs: PatchInputs, sources: Sources, names: Collection[str] | None
) -> dict[str, Instructions]:
    with without_collector():
        rules = load_rules(inputs.rules_folder())
        return {
            subdir: generate(
                rules, records if names is None else only_named(records, names), subdir
            )
            for subdir, records in sources
        }
