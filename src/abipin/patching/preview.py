"""What a patch would change, and why, without writing it."""

from typing import TYPE_CHECKING

from abipin.channel.repodata import (
    read_repodata,
)
from abipin.patches.diff import ChangeGroup, group_changes
from abipin.patches.engine import changes
from abipin.patches.explain import Explanation, explain_file
from abipin.patches.rules import Rule, load_rules
from abipin.patching.inputs import PatchInputs, Sources

if TYPE_CHECKING:
    from abipin.auditing.model import PatchPlan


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
    rules, sources, plan = _in_force(inputs)
    exempt = {(each.file, each.rule): each.reason for each in plan.exemptions} if plan else {}
    return explain_file(rules, sources, filename, exempt)


def _in_force(inputs: PatchInputs) -> "tuple[list[Rule], Sources, PatchPlan | None]":
    inputs = inputs.with_noarch()
    if not inputs.wants_evidence:
        return load_rules(inputs.rules_folder()), inputs.sources(), None
    from abipin.patching.plan import rules_of

    unpatched = dict(inputs.sources(read_repodata))
    plan = inputs.plan(unpatched)
    return rules_of(plan), unpatched.items(), plan
