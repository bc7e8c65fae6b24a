"""Proposing a proved patch to conda-forge."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from abipin.channel.repodata import Repodata, scan_repodata
from abipin.channel.sources import channel_files
from abipin.errors import AbipinError, RefusedError
from abipin.patches.diff import group_changes
from abipin.patches.engine import changes, instructions_of
from abipin.patches.lint import lint
from abipin.patches.proposal import Scope, merged_rules, request_text, write_proposal
from abipin.patches.rules import Rule, parse_rules
from abipin.patches.show_diff import show_diff_lines
from abipin.patching.inputs import PatchInputs
from abipin.patching.proof import (
    Evidence,
    Proof,
    Proved,
    patched_names,
    read_evidence,
    whole_repodata,
)
from abipin.patching.served_pins import TightPin, tight_among_changed, tight_among_matched
from abipin.sources.channels import fetch_repodata
from abipin.text import counted

_NOT_WRITTEN = "nothing was written"


@dataclass(frozen=True)
class Proposal:
    """A request that was written."""

    rule_file: Path
    request: Path
    where: str  # the repodata that it is for
    files: int  # how many it patches
    proved: Proved
    tight: Sequence[TightPin]  # those of them that need no patch


def propose_patch(inputs: PatchInputs, proof: Proof, name: str | None, output: Path) -> Proposal:
    """Write the rule file and the request's text, if the rules pass lint and their proof."""
    inputs = proof.focus(inputs)
    folder = inputs.rules_folder()
    has_rules = inputs.rules is not None or folder.is_dir()
    if has_rules:
        _refuse_unfit_rules(folder)
    if inputs.channel is None and inputs.repodata is None:
        inputs = replace(inputs, channel="conda-forge")
    unpatched = whole_repodata(inputs)
    names, plan = proof.names_in(unpatched), None
    if inputs.wants_evidence and not proof.no_audit:
        plan = inputs.plan(unpatched, names, for_proof=True)
    if plan and plan.exemptions:
        exemption = plan.exemptions[0]
        raise RefusedError(
            f"{_NOT_WRITTEN}: the evidence in {exemption.file} contradicts {exemption.rule}",
            "leave the file out with not_artifact_in",
        )
    merged = merged_rules(folder if has_rules else None, name, plan.rules_text if plan else "")
    rules = parse_rules(merged.text, merged.name)
    changed = [c for subdir, records in unpatched.items() for c in changes(rules, records, subdir)]
    if not changed:
        raise _nothing_to_propose(inputs, rules, unpatched)
    instructions = {
        subdir: instructions_of(each for each in changed if each.subdir == subdir)
        for subdir in unpatched
    }
    audited = Evidence.of(plan.audit) if plan else Evidence()
    if not (plan or proof.no_audit):
        # A request answers for the packages that it touches, and not for the rest of the channel.
        names = names or patched_names(unpatched, instructions)
        audited = read_evidence(inputs, unpatched, instructions, names)
    proved = proof.run(unpatched, instructions, audited)
    if broken := [each for each in proved.findings if each.blocks]:
        files = counted(len({each.module for each in broken}), "file")
        cause = f"the patch fails for {files}: {broken[0].module} {broken[0].cause}"
        others = " `abipin patch verify` lists every failure." * (len(broken) > 1)
        raise RefusedError(f"{_NOT_WRITTEN}, as {cause}. {broken[0].fix}{others}")
    tight = list(
        tight_among_changed(changed, _served(inputs, unpatched, {c.subdir for c in changed}))
    )
    shown = show_diff_lines(unpatched, instructions)
    packages = sorted(patched_names(unpatched, instructions))
    scope = Scope(packages, list(unpatched), proof.packages)
    request = request_text(merged, scope, group_changes(changed), shown, proved.findings)
    return Proposal(
        *write_proposal(output, merged, request), inputs.where, len(changed), proved, tight
    )


def _served(
    inputs: PatchInputs, unpatched: Mapping[str, Repodata], subdirs: set[str]
) -> dict[str, Repodata]:
    """The served repodata of some subdirs, which is what was read unless there is another."""
    served = dict(unpatched)
    if inputs.channel:
        for subdir, path in channel_files(inputs.channel, sorted(subdirs)).items():
            if path.name.startswith("repodata_from_"):
                other = fetch_repodata(inputs.channel, subdir, unpatched=False)
                served[subdir] = scan_repodata(other) if other else {}
    return served


def _nothing_to_propose(
    inputs: PatchInputs, rules: Sequence[Rule], unpatched: Mapping[str, Repodata]
) -> AbipinError:
    cause = f"{_NOT_WRITTEN}, as the rules change no file in {inputs.where}"
    if tight := [str(each) for each in tight_among_matched(rules, unpatched)]:
        more = f" (and likewise {len(tight) - 1:,} more)" * (len(tight) > 1)
        return AbipinError(f"{cause}: {tight[0]}{more}", "such a file needs no patch")
    return AbipinError(cause, f"to see why, run {inputs.command('diff', '--explain', 'FILENAME')}")


def _refuse_unfit_rules(folder: Path) -> None:
    for problem in lint(folder):
        if problem.severity == "error" or problem.code == "no-timestamp":
            where = f"{problem.file}:{problem.line}"
            raise RefusedError(f"{_NOT_WRITTEN}, as lint stops at {where}: {problem.message}")
