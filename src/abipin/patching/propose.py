"""Proposing a proved patch to conda-forge."""

from dataclasses import replace
from pathlib import Path

from abipin.errors import AbipinError, RefusedError
from abipin.findings import Finding
from abipin.patches.diff import group_changes
from abipin.patches.engine import changes, instructions_of
from abipin.patches.lint import lint
from abipin.patches.proposal import Scope, merged_rules, request_text, write_proposal
from abipin.patches.rules import parse_rules
from abipin.patches.show_diff import show_diff_lines
from abipin.patching.derive import rules_text
from abipin.patching.inputs import PatchInputs
from abipin.patching.proof import Evidence, Proof, patched_names, read_evidence, whole_repodata


def propose_patch(
    inputs: PatchInputs, proof: Proof, name: str | None, output: Path
) -> tuple[Path, Path, list[Finding]]:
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
        plan = inputs.plan(unpatched, names)
    if plan and plan.exemptions:
        exemption = plan.exemptions[0]
        raise RefusedError(
            f"{exemption.rule}: the evidence in {exemption.file} contradicts the rule",
            "leave the file out with not_artifact_in",
        )
    merged = merged_rules(
        folder if has_rules else None, name, rules_text(plan.rules if plan else ())
    )
    rules = parse_rules(merged.text, merged.name)
    changed = [c for subdir, records in unpatched.items() for c in changes(rules, records, subdir)]
    if not changed:
        raise AbipinError("the rules change no record there, so there is nothing to propose")
    instructions = {
        subdir: instructions_of(each for each in changed if each.subdir == subdir)
        for subdir in unpatched
    }
    audited = Evidence.of(plan.audit) if plan else Evidence()
    if not (plan or proof.no_audit):
        # A request answers for the packages that it touches, and not for the rest of the channel.
        names = names or patched_names(unpatched, instructions)
        audited = read_evidence(inputs, unpatched, instructions, names)
    findings = proof.run(unpatched, instructions, audited)
    if broken := next((finding for finding in findings if finding.blocks), None):
        raise RefusedError(f"{broken.module} {broken.cause}", broken.fix)
    shown = show_diff_lines(unpatched, instructions)
    packages = sorted(patched_names(unpatched, instructions))
    scope = Scope(packages, list(unpatched), proof.packages)
    request = request_text(merged, scope, group_changes(changed), shown, findings)
    return *write_proposal(output, merged, request), findings


def _refuse_unfit_rules(folder: Path) -> None:
    for problem in lint(folder):
        if problem.severity == "error" or problem.code == "no-timestamp":
            raise RefusedError(f"{problem.file}:{problem.line}: {problem.message}")
