"""A release in a few lines: the breaks, the pins and the patch first, then one row a cell."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from packaging.version import Version

from abipin.config.promises import breaks_between, run_exports
from abipin.findings import Finding
from abipin.gates.acceptance import ABI_RULES
from abipin.manifest import Status
from abipin.released import Released, files_text

MAX_NAMED = 3


class SummaryRow(NamedTuple):
    label: str
    text: str
    status: Status = "passed"


def summary_rows(released: Released) -> list[SummaryRow]:
    pins = "; ".join(run_exports(released.project, released.version))
    commands = (
        {} if not released.deployed or released.deployed.dry_run else released.deployed.commands
    )
    return [
        *_break_rows(released),
        SummaryRow("Pins", f"run_exports: {pins}"),
        *_patch_rows(released),
        *_check_rows(released),
        *(SummaryRow("Note", note) for note in released.prepared.notes),
        *_install_rows(commands),
        SummaryRow("Report", f"{released.report} (--verbose lists every check here)"),
    ]


def headline(released: Released) -> str:
    deployed = released.deployed
    if deployed is None:
        return f"{released.title} is not published."
    if deployed.dry_run:
        return f"Dry run: {released.title} is ready for {deployed.destination}."
    if not deployed.published:
        return f"Already published: {released.title}, at {deployed.destination}."
    return (
        f"Published {released.title} to {deployed.destination}: {files_text(deployed.published)}."
    )


def _install_rows(commands: Mapping[str, str]) -> Iterator[SummaryRow]:
    yield from (SummaryRow("Install", command) for command in commands.values())
    if "%20" in commands.get("conda", ""):
        text = (
            "micromamba cannot read a channel whose path has a space. Use conda, or another --out."
        )
        yield SummaryRow("Install", text, "warning")


def _break_rows(released: Released) -> Iterator[SummaryRow]:
    gates = released.prepared.gates
    findings = list(dict.fromkeys(finding for gate in gates for finding in gate.findings))
    others = dict.fromkeys(filter(None, (v for g in gates for v in (g.baseline, g.successor))))
    for other in others:
        declared = breaks_between(released.project, released.version, Version(other))
        for each in declared:
            kind = "A boundary" if each.kind == "boundary" else "A narrow break"
            yield SummaryRow("Breaks", f"{kind} at {each.version}. {each.reason}")
        changes = [
            finding
            for finding in findings
            if finding.baseline == other and finding.rule in ABI_RULES
            if finding.accepted or finding.blocks
        ]
        if changes:
            status: Status = "failed" if any(each.blocks for each in changes) else "passed"
            yield SummaryRow("Breaks", f"Against {other}: {_by_rule(changes)}.", status)
        elif not declared and all(gate.exit_code != 2 for gate in gates):
            yield SummaryRow("Breaks", f"None against {other}.")
    if not others:
        yield SummaryRow("Breaks", "Not compared: no earlier release of its line was found.")
    warnings = [each for each in findings if each.severity == "warning" and not each.accepted]
    for text in dict.fromkeys(_warning(each, warnings) for each in warnings):
        yield SummaryRow("Warning", text, "warning")


def _warning(finding: Finding, among: Sequence[Finding]) -> str:
    alike = [each for each in among if (each.rule, each.cause) == (finding.rule, finding.cause)]
    return f"{_by_rule(alike)}. {finding.cause} {finding.fix}".strip()


def _by_rule(findings: Iterable[Finding]) -> str:
    """Counts by rule. What an import checks comes first, and a few changes are named in full."""
    subjects = defaultdict(list)
    for finding in findings:
        subjects[finding.rule].append(finding.subject)
    parts: list[str] = []
    for rule in sorted(subjects, key=lambda rule: rule.startswith(("layout", "type", "enum"))):
        names = list(filter(None, subjects[rule]))
        named = f" ({', '.join(names)})" if 0 < len(names) <= MAX_NAMED else ""
        example = f" (such as {names[0]})" if names and not parts else ""
        parts.append(f"{len(subjects[rule])} {rule}{named or example}")
    return ", ".join(parts)


def _patch_rows(released: Released) -> Iterator[SummaryRow]:
    if patch := released.patch:
        if not patch.plan.diff:
            yield SummaryRow("Patch", "No package in the channel needs one.")
        for change in patch.plan.diff:
            old, new = ("; ".join(side) or "nothing" for side in (change.removed, change.added))
            yield SummaryRow("Patch", f"{change.file}: {old} becomes {new}")
        for finding in (*patch.plan.findings, *patch.findings):
            if finding.severity != "info":
                yield SummaryRow("Patch", f"{finding.subject}: {finding.cause}", "warning")
        if patch.unserved:
            text = f"The channel does not serve this yet. Ask its owners to apply {patch.handover}."
            yield SummaryRow("Patch", text, "warning")
    if rehearsal := released.prepared.rehearsal:
        if rehearsal.before:
            text = f"Rehearsed on {rehearsal.consumer}: {rehearsal.change}"
            yield SummaryRow("Patch", text, rehearsal.status)
        yield SummaryRow("Patch", rehearsal.outcome, rehearsal.status)


def _check_rows(released: Released) -> Iterator[SummaryRow]:
    """One row a cell, and one for each check that asks for attention."""
    outcomes = released.prepared.outcomes
    for cell in dict.fromkeys(each.cell for each in outcomes):
        own = [each for each in outcomes if each.cell == cell]
        counts = Counter(each.check.status for each in own)
        words: dict[Status, str] = {
            "passed": "passed",
            "warning": "with a warning",
            "failed": "failed",
        }
        tally = ", ".join(f"{counts[key]} {word}" for key, word in words.items() if counts[key])
        skipped = f"; {counts['skipped']} skipped" if counts["skipped"] else ""
        yield SummaryRow("Checks", f"{cell}: {tally or 'none passed'}{skipped}")
        for each in own:
            if each.check.status in ("warning", "failed") and each.check.name != "gates":
                cause = each.check.detail.partition("\n")[0]
                text = f"{each.check.name}, for {each.filename}: {cause}"
                yield SummaryRow(each.check.status.capitalize(), text, each.check.status)
