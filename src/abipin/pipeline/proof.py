"""Proving a patch with the solver, and proposing a proved one to conda-forge."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from abipin.auditing.dependents import channel_dependents
from abipin.auditing.derive import rules_text
from abipin.auditing.plan import breaks_of, warnings_of
from abipin.auditing.run import AuditTarget, audit_target, channel_locator
from abipin.channel.repodata import Instructions, Repodata, read_repodata
from abipin.channel.verify import PATCH_PROVED, NameAndVersion, declared_breaks, verify
from abipin.errors import AbipinError, NetworkError, RefusedError
from abipin.findings import Finding
from abipin.patches.diff import group_changes
from abipin.patches.engine import changes, generate
from abipin.patches.lint import lint
from abipin.patches.output import read_outputs
from abipin.patches.proposal import merged_rules, request_text, write_proposal
from abipin.patches.rules import load_rules, parse_rules
from abipin.pipeline.patch import PatchInputs
from abipin.platforms import NOARCH
from abipin.progress import Progress

Breaks = Mapping[str, Sequence[NameAndVersion]]  # by "subdir/filename"


@dataclass(frozen=True)
class Proof:
    """What a patch is proved against."""

    extra_channels: Sequence[str] = ()  # where other dependencies come from
    breaks: Sequence[tuple[str, str]] = ()  # a consumer's spec, and that of releases that break it
    no_audit: bool = False  # whether to leave out the breaks that the binaries show

    def run(
        self,
        repodata: Mapping[str, Repodata],
        instructions: Mapping[str, Instructions],
        audited: Breaks,
        progress: Progress,
    ) -> list[Finding]:
        named = declared_breaks(self.breaks, repodata, self.extra_channels) if self.breaks else {}
        breaks = {
            file: list(dict.fromkeys([*audited.get(file, ()), *named.get(file, ())]))
            for file in (*audited, *named)
        }
        return verify(repodata, instructions, self.extra_channels, breaks, progress)


def verify_patch(
    inputs: PatchInputs, proof: Proof, given: Path | None, progress: Progress
) -> list[Finding]:
    """Prove the instructions in `given`, or else those of the rules or of the whole project."""
    unpatched = _whole_repodata(inputs)
    if inputs.wants_evidence and not (given or proof.no_audit):
        plan = inputs.plan(unpatched, progress)
        return proof.run(unpatched, plan.instructions, plan.breaks, progress)
    if given:
        instructions = read_outputs(given, list(unpatched))
    else:
        rules = load_rules(inputs.rules_folder())
        instructions = {name: generate(rules, each, name) for name, each in unpatched.items()}
    audited = {} if proof.no_audit else _audited_breaks(inputs, unpatched, None, progress)
    return proof.run(unpatched, instructions, audited, progress)


def propose_patch(
    inputs: PatchInputs, proof: Proof, name: str | None, output: Path, progress: Progress
) -> tuple[Path, Path, list[Finding]]:
    """Write the rule file and the request's text, if the rules pass lint and their proof."""
    folder = inputs.rules_folder()
    has_rules = inputs.rules is not None or folder.is_dir()
    for problem in lint(folder) if has_rules else ():
        if problem.severity == "error" or problem.code == "no-timestamp":
            raise RefusedError(f"{problem.file}:{problem.line}: {problem.message}")
    if inputs.channel is None and inputs.repodata is None:
        inputs = replace(inputs, channel="conda-forge")
    unpatched = _whole_repodata(inputs)
    plan = (
        inputs.plan(unpatched, progress) if inputs.wants_evidence and not proof.no_audit else None
    )
    for exemption in plan.exemptions if plan else ():  # a rule file has no way to say so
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
    instructions = {subdir: generate(rules, each, subdir) for subdir, each in unpatched.items()}
    audited: Breaks = plan.breaks if plan else {}
    if not (plan or proof.no_audit):
        # A request answers for the packages that it touches, and not for the rest of the channel.
        names = {each.before["name"] for each in changed}
        audited = _audited_breaks(inputs, unpatched, names, progress)
    findings = proof.run(unpatched, instructions, audited, progress)
    if broken := next((finding for finding in findings if finding.blocks), None):
        raise RefusedError(f"{broken.module} {broken.cause}", broken.fix)
    request = request_text(merged, group_changes(changed), findings)
    return *write_proposal(output, merged, request), findings


def _whole_repodata(inputs: PatchInputs) -> dict[str, Repodata]:
    """The repodata by subdir, with a channel's noarch: hardly anything solves without it."""
    if inputs.channel and inputs.subdirs:
        inputs = replace(inputs, subdirs=(*inputs.subdirs, NOARCH))
    return dict(inputs.sources(read_repodata))


def _audited_breaks(
    inputs: PatchInputs,
    unpatched: Mapping[str, Repodata],
    names: Collection[str] | None,
    progress: Progress,
) -> Breaks:
    """What the binaries of a channel's dependents show, or of those with these `names`."""
    if inputs.channel is None:
        return {}
    project = inputs.project()
    dependents = channel_dependents(unpatched, project.provider.names)
    dependents = [each for each in dependents if names is None or each.name in names]
    target = AuditTarget(project, dependents, channel_locator(inputs.channel, unpatched), unpatched)
    audit = audit_target(target, progress=progress)
    if audit.out_of_reach:
        raise NetworkError(f"{audit.out_of_reach[0]}, or pass --no-audit")
    for finding in warnings_of(audit):
        inputs.warn(f"{finding.module}: {finding.cause}")
    return breaks_of(audit)


def proof_summary(findings: Sequence[Finding]) -> str:
    if not findings:
        return "Nothing to prove: no record changes, and no release is known to break one."
    proved = sum(finding.rule == PATCH_PROVED for finding in findings)
    failed = {finding.module for finding in findings if finding.blocks}
    unproved = {finding.module for finding in findings if finding.severity == "warning"} - failed
    return f"Files proved: {proved:,}; failed: {len(failed):,}; not proved: {len(unproved):,}."
