"""What the patch commands do with rules and repodata: generate, lint, diff and explain.

The audit is imported on use. Running rules on a repodata file must start quickly.
"""

import gc
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from abipin.channel.repodata import (
    Instructions,
    Repodata,
    only_named,
    read_repodata,
    records_of,
    scan_repodata,
)
from abipin.channel.sources import channel_files, checked_subdir, declared_subdir
from abipin.errors import AbipinError
from abipin.patches.diff import ChangeGroup, group_changes
from abipin.patches.engine import changes, generate
from abipin.patches.explain import Explanation, explain_file
from abipin.patches.lint import lint
from abipin.patches.lint.problems import Problem
from abipin.patches.output import instruction_paths, write_instructions
from abipin.patches.rules import Rule, load_rules, rule_files
from abipin.progress import caution

if TYPE_CHECKING:
    from abipin.auditing.model import PatchPlan
    from abipin.config.model import Project
    from abipin.sources.channels import Locate

PROJECT_OUTPUT = Path("dist", "patches")

Sources = Iterable[tuple[str, Repodata]]  # by subdir


@dataclass(frozen=True)
class PatchInputs:
    """The rules and the repodata that a command was given. What is None is the project's."""

    project: "Callable[[], Project]"
    rules: Path | None = None
    repodata: Path | None = None
    channel: str | None = None
    subdirs: Sequence[str] = ()
    warn: Callable[[str], None] = caution

    @property
    def has_repodata(self) -> bool:
        """Whether the user has said which repodata to patch."""
        return self.repodata is not None or self.channel is not None or bool(self.subdirs)

    @property
    def wants_evidence(self) -> bool:
        """Whether the patch is the project's whole one, which needs a channel's files."""
        return self.rules is None and self.repodata is None

    def rules_folder(self) -> Path:
        """The rules that the user named, or else the project's."""
        if self.rules is None:
            return self.project().root / "patches"
        if not rule_files(self.rules):
            cause = f"{self.rules}: holds no .yaml or .yml file"
            raise AbipinError(cause, "name the folder of the rules")
        return self.rules

    def sources(self, read: Callable[[Path], Repodata] = scan_repodata) -> Sources:
        """Each subdir with its repodata, read one at a time."""
        if (self.channel is None) == (self.repodata is None):
            raise AbipinError("give either --repodata or --channel")
        if self.repodata is None:
            files = channel_files(str(self.channel), self.subdirs)
            return ((subdir, read(path)) for subdir, path in files.items())
        if len(self.subdirs) > 1:
            raise AbipinError("--repodata holds one subdir", "give --subdir once")
        records = read(self.repodata)
        declared = declared_subdir(records)
        chosen = checked_subdir(self.subdirs[0]) if self.subdirs else declared
        if chosen is None:
            raise AbipinError(f"{self.repodata}: does not name its subdir", "give --subdir")
        if declared not in (None, chosen):
            self.warn(f"{self.repodata} is for {declared}, not {chosen}")
        return [(chosen, records)]

    def plan(
        self,
        unpatched: Mapping[str, Repodata],
        names: Collection[str] | None = None,
        locate: "Locate | None" = None,
    ) -> "PatchPlan":
        """Plan the patch that a release would give the channel, or the packages `names` in it."""
        from abipin.auditing.targets import channel_locator
        from abipin.config.promises import require_reasons
        from abipin.patching.plan import plan_packages

        require_reasons(self.project())
        locate = locate or channel_locator(str(self.channel), unpatched)
        plan = plan_packages(self.project(), unpatched, locate, names)
        for each in plan.exemptions:
            self.warn(f"{each.file} is exempt from {each.rule}. {each.reason}")
        for finding in plan.findings:
            self.warn(f"{finding.module}: {finding.cause}")
        return plan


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
    # All subdirs first, so that a fault in one leaves every output as it was.
    if inputs.wants_evidence:
        plan = inputs.plan(dict(sources), names, locate)
    instructions = plan.instructions if plan else _by_rules(inputs, sources, names)
    written = []
    for subdir, path in instruction_paths(output, list(instructions), inputs.repodata).items():
        count = sum(1 for _ in records_of(instructions[subdir]))
        written.append(Written(subdir, path, count, write_instructions(path, instructions[subdir])))
    return written, plan


def lint_patch(inputs: PatchInputs) -> list[Problem]:
    """The problems of the rules, on the repodata too if there is any."""
    folder = inputs.rules_folder()
    if not folder.exists():
        raise AbipinError(f"the project has no {folder}", "name the rules with --rules")
    return lint(folder, inputs.sources() if inputs.has_repodata else ())


def diff_patch(inputs: PatchInputs) -> list[ChangeGroup]:
    """What the patch changes, grouped by identical change."""
    rules, sources, plan = _in_force(inputs)
    return group_changes(
        change
        for subdir, records in sources
        for change in changes(rules, records, subdir, plan.exempt_in(subdir) if plan else None)
    )


def explain_patch(inputs: PatchInputs, filename: str) -> list[Explanation]:
    """Why one record is or is not touched."""
    rules, sources, _ = _in_force(inputs)
    return explain_file(rules, sources, filename)


def _in_force(inputs: PatchInputs) -> "tuple[list[Rule], Sources, PatchPlan | None]":
    if not inputs.wants_evidence:
        return load_rules(inputs.rules_folder()), inputs.sources(), None
    from abipin.patching.plan import rules_of

    unpatched = dict(inputs.sources(read_repodata))
    plan = inputs.plan(unpatched)
    return rules_of(plan), unpatched.items(), plan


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


@contextmanager
def without_collector() -> Iterator[None]:
    """Records hold no cycles, and looking for them would take a quarter of the run."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
