"""What became of a release: as stages, as a page, and in a few lines for the terminal."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from packaging.version import Version

from abipin.config.model import Project
from abipin.config.promises import boundaries, breaks_between, promise, run_exports
from abipin.findings import ABI_RULES, Finding, exit_code
from abipin.gates.run import GateResult
from abipin.manifest import GATES, Check, Status
from abipin.patches.diff import FileDiff
from abipin.patching.served_changes import ServedChange
from abipin.pipeline.patch_step import Patch
from abipin.pipeline.prepared import CheckResult, Prepared
from abipin.pipeline.rehearsal import REHEARSAL
from abipin.pipeline.release import Released
from abipin.process import redact
from abipin.report import published
from abipin.report.audit import with_plan
from abipin.report.findings import as_markdown, checks_as_markdown, tally_of
from abipin.report.page import Page, Stage
from abipin.text import counted, some_of, under, with_fix
from abipin.trials.outcomes import declared_symbol

_GRAVEST_FIRST: tuple[Status, ...] = ("failed", "warning", "passed", "skipped")

MAX_FILES = 10
MAX_NAMED = 3


def release_stages(released: Released) -> list[Stage]:
    """Each step of the release with its outcome, in order."""
    return [
        *map(_gate_stage, released.prepared.gates),
        *_trial_stages(released),
        *_last_stages(released),
    ]


def _trial_stages(released: Released) -> Iterator[Stage]:
    """A stage for each check, with its gravest result over the files."""
    for name in dict.fromkeys(check.name for check in released.trials):
        checks = [check for check in released.trials if check.name == name]
        status = min((check.status for check in checks), key=_GRAVEST_FIRST.index)
        details = (each.cause for each in checks if each.status == status)
        yield Stage(name, status, redact("; ".join(dict.fromkeys(details))))


def _last_stages(released: Released) -> Iterator[Stage]:
    if rehearsal := released.prepared.rehearsal:
        yield Stage(REHEARSAL, rehearsal.status, redact(rehearsal.detail))
    if released.patch:
        yield _patch_stage(released.patch)
    if released.deployed is None:
        is_to_blame = released.prepared.refusal is None
        detail = "did not finish" if released.is_partial else "did not happen"
        yield Stage("publish", "failed" if is_to_blame else "skipped", detail)
    elif released.deployed.dry_run:
        yield Stage("publish", "skipped", "a dry run")
    else:
        offered = (file.entry for file in released.deployed.files if file.action != "withdrawn")
        yield Stage("publish", "passed", f"{published.files_text(offered)} in {released.where}")


def release_page(released: Released) -> Page:
    """The report. It says what is so, not what this run did, so a rerun writes the same page."""
    status, headline, summary = _outcome(released)
    page = Page(
        title=released.title,
        status=status,
        verdict=headline,
        summary=summary,
        stages=tuple(release_stages(released)),
        findings=tuple(released.findings) if released.prepared.gates else None,
        pins={} if released.refusal else _pins(released.project, released.version),
        rehearsal=_rehearsed(released),
        notes=(
            *dict.fromkeys(each.note for each in released.trials if each.note),
            *map(redact, released.left),
        ),
        commands={name: redact(text) for name, text in released.commands.items()},
    )
    return with_plan(page, released.patch.plan) if released.patch else page


def _rehearsed(released: Released) -> FileDiff | None:
    rehearsal = released.prepared.rehearsal
    if rehearsal is None or rehearsal.before == rehearsal.after:
        return None
    pins = (rehearsal.before,), (rehearsal.after,)
    return FileDiff(rehearsal.consumer, *pins, rehearsal.outcome)


def _outcome(released: Released) -> tuple[Status, str, str]:
    if error := released.refusal:
        is_refused = error.exit_code == 1 and not released.is_partial
        headline = "Refused" if is_refused else "Could not finish"
        return "failed", headline, redact(str(error))
    if released.deployed and released.deployed.dry_run:
        return "passed", "Ready", "Every check passed. This was a dry run, so nothing is published."
    if warnings := released.prepared.warnings:
        return ("warning", "Published with warnings", redact(warnings[0].check.cause))
    if released.left:
        return "warning", "Published with warnings", redact(released.left[0])
    accepted = sum(finding.accepted for finding in released.findings)
    known = f", with {accepted:,} findings that abipin.toml accepts" if accepted else ""
    return "passed", "Published", f"Every gate and trial passed{known}."


def _gate_stage(gate: GateResult) -> Stage:
    against = f"against {gate.baseline}" if gate.baseline else "no baseline"
    tally = tally_of([each for each in gate.findings if each.severity != "info"])
    detail = f"{gate.platform}, Python {gate.python}{under(gate.emulator)}, {against}: {tally}."
    return Stage("gates", "failed" if gate.exit_code else "passed", detail)


def _patch_stage(patch: Patch) -> Stage:
    count = len(patch.plan.diff)
    changes = f"{counted(count, 'dependent')} patched in all" if count else "nothing to patch"
    outcomes: tuple[tuple[Status, str], ...] = (
        ("passed", ", proved by the solver" if count else ""),
        ("failed", ", and the proof failed"),
        ("warning", ", and some files could not be proved"),
    )
    status, proof = outcomes[exit_code((*patch.plan.findings, *patch.findings))]
    return Stage("patch", status, changes + proof)


def _pins(project: Project, version: Version) -> dict[str, str]:
    cap = promise(project, version).cap
    is_boundary = cap in boundaries(project, project.line_name(version))
    why = f"Up to the boundary at {cap}." if is_boundary else "Up to the end of its line."
    return dict.fromkeys(run_exports(project, version), why)


class SummaryRow(NamedTuple):
    label: str
    text: str
    status: Status = "passed"


def summary_rows(released: Released) -> list[SummaryRow]:
    """The rows that `release` prints below its headline."""
    pins = "; ".join(run_exports(released.project, released.version))
    checks = (each.check for each in released.prepared.outcomes)
    failures = tuple(each.cause for each in checks if each.status == "failed" and each.cause)
    return [
        *_break_rows(released),
        *([] if released.refusal else [SummaryRow("Pins", f"run_exports: {pins}")]),
        *_earlier_rows(released),
        *_patch_rows(released),
        *_check_rows(released),
        *(SummaryRow("Note", note) for note in released.notes if not note.endswith(failures)),
        *_install_rows(released.commands, [gate.python for gate in released.prepared.gates]),
        SummaryRow("Report", f"{released.report} (--verbose prints every check)"),
        *_to_do_rows(released),
    ]


def headline(released: Released) -> str:
    """What was published and where, or why nothing was."""
    title, where, refusal = released.title, released.where, released.refusal
    if released.deployed:
        return published.headline(title, released.deployed)
    if released.is_partial:
        return f"Could not finish publishing {title} to {where}. Some of its files may be there."
    if refusal and refusal.exit_code == 1:
        return f"Refused {title}, and published nothing to {where}."
    return f"Could not finish {title}, and published nothing to {where}."


def _install_rows(commands: Mapping[str, str], pythons: Sequence[str]) -> Iterator[SummaryRow]:
    comments = {"pip": f"  # in Python {' or '.join(dict.fromkeys(pythons))}"}
    for installer, command in commands.items():
        yield SummaryRow("Install", command + comments.get(installer, ""))
    if "%20" in commands.get("conda", ""):
        text = (
            "micromamba cannot read a channel whose path has a space. Use conda, or another --out."
        )
        yield SummaryRow("Install", text, "warning")


def _break_rows(released: Released) -> Iterator[SummaryRow]:
    gates = released.prepared.gates
    findings = list(dict.fromkeys(finding for gate in gates for finding in gate.findings))
    compared = (each for g in gates for each in (g.baseline, *g.interim, g.successor) if each)
    others = {
        other: breaks_between(released.project, released.version, Version(other))
        for other in compared
    }
    for each in dict.fromkeys(each for declared in others.values() for each in declared):
        kind = "A boundary" if each.kind == "boundary" else "A narrow break"
        yield SummaryRow("Breaks", f"{kind} at {each.version}. {each.reason}")
    for other, declared in others.items():
        changes = [
            finding
            for finding in findings
            if finding.baseline == other and finding.rule in ABI_RULES
            if finding.accepted or finding.blocks
        ]
        if changes:
            status: Status = "failed" if any(each.blocks for each in changes) else "passed"
            yield SummaryRow("Breaks", f"Against {other}: {_by_rule(changes)}.", status)
        elif not released.prepared.refusal:  # a trial may have found what the gates did not
            text = f"No change is seen against {other}, but what is declared holds."
            yield SummaryRow("Breaks", text if declared else f"None against {other}.")
    if not others and not any(gate.exit_code for gate in gates):
        yield SummaryRow("Breaks", "Not compared: no earlier release of its line was found.")
    warnings = [each for each in findings if each.severity == "warning" and not each.accepted]
    for text in dict.fromkeys(_warning(each, warnings) for each in warnings):
        yield SummaryRow("Warning", text, "warning")


def _warning(finding: Finding, among: Sequence[Finding]) -> str:
    alike = [each for each in among if (each.rule, each.cause) == (finding.rule, finding.cause)]
    fix = "" if finding.rule in ABI_RULES else finding.fix  # the report has the changes themselves
    return f"{_by_rule(alike)}. {with_fix(finding.cause, fix)}".strip()


def _by_rule(findings: Iterable[Finding]) -> str:
    """Counts by rule. What an import checks comes first, and a few changes are named in full."""
    subjects = defaultdict(list)
    for finding in findings:
        subjects[finding.rule].append(finding.title)
    parts: list[str] = []
    for rule in sorted(subjects, key=lambda rule: rule.startswith(("layout", "type", "enum"))):
        names = list(filter(None, subjects[rule]))
        named = f" ({', '.join(names)})" if 0 < len(names) <= MAX_NAMED else ""
        example = f" (such as {names[0]})" if names and not parts else ""
        parts.append(f"{len(subjects[rule])} {rule}{named or example}")
    return ", ".join(parts)


def _earlier_rows(released: Released) -> Iterator[SummaryRow]:
    is_dry = released.deployed is not None and released.deployed.dry_run
    for each in released.rebuilds:
        verb, pins = "would be" if is_dry else "is", "; ".join(each.run_exports)
        text = f"{each.version} {verb} repaired: its build {each.build_number} exports {pins}"
        yield SummaryRow("Earlier", text)


def _to_do_rows(released: Released) -> Iterator[SummaryRow]:
    """What is left after a release. A refusal has its own fix."""
    if released.deployed is None:
        return
    for text in (*published.handover_advice(released.patch), *released.left):
        yield SummaryRow("To do", text, "warning")
    if released.deployed.dry_run:
        yield SummaryRow("To do", published.AFTER_DRY_RUN)
    elif released.rebuilds:
        yield SummaryRow("To do", published.commit_advice(released.project.file))


def _change_rows(patch: Patch, is_served: bool) -> Iterator[SummaryRow]:
    """What this run changes, without the patches that the channel had before it."""
    changes = [(each.file, _change_text(each, is_served)) for each in patch.changes]
    changes += [
        (each.file, _repinning(each, False))
        for each in patch.plan.diff
        if each.file in patch.unserved
    ]
    for file, text in changes[:MAX_FILES]:
        yield SummaryRow("Patch", f"{file}: {text}")
    if len(changes) > MAX_FILES:
        yield SummaryRow("Patch", f"The report has {len(changes) - MAX_FILES:,} more.")
    if earlier := {each.file for each in patch.plan.diff} - {file for file, _ in changes}:
        yield SummaryRow(
            "Patch", f"Patched before, and unchanged: {counted(len(earlier), 'file')}."
        )
    elif not changes and not patch.plan.findings:
        yield SummaryRow("Patch", "No package in the channel needs a patch.")


def _change_text(change: ServedChange, is_served: bool) -> str:
    if change.action == "repinned":
        return _repinning(change, is_served)
    return change.action if is_served else f"would be {change.action}"


def _repinning(change: ServedChange | FileDiff, is_served: bool) -> str:
    def does(verb: str) -> str:
        return f"{verb}s" if is_served else f"would {verb}"

    def pins(lines: Sequence[str], key: str) -> str:
        own = (each.removeprefix(f"{key}: ") for each in lines if each.startswith(f"{key}: "))
        return " and ".join(own)

    parts = []
    keys = {line.partition(":")[0] for line in (*change.removed, *change.added)}
    for key in sorted(keys, key=lambda each: (each != "depends", each)):
        old, new = pins(change.removed, key), pins(change.added, key)
        text = f"{old} {does('become')} {new}"
        if not (old and new):
            text = f"{does('gain')} {new}" if new else f"{does('lose')} {old}"
        parts.append(text if key == "depends" else f"{text} under {key}")
    return "; ".join(parts)


def _patch_rows(released: Released) -> Iterator[SummaryRow]:
    if patch := released.patch:
        yield from _change_rows(patch, bool(released.deployed and not released.deployed.dry_run))
        for finding in (*patch.plan.findings, *patch.findings):
            if finding.severity != "info":
                text = f"{finding.subject}: {with_fix(finding.cause, finding.fix)}"
                yield SummaryRow("Patch", text, "warning")
    if rehearsal := released.prepared.rehearsal:
        if rehearsal.before:
            is_set = released.project.line(released.version).loose_pin
            pin = "the line's loose_pin" if is_set else "a pin on the whole line"
            text = f"Rehearsed on the test consumer {rehearsal.consumer}, as if it had {pin}"
            yield SummaryRow("Patch", f"{text}: {rehearsal.change}", rehearsal.status)
        yield SummaryRow("Patch", rehearsal.outcome, rehearsal.status)


def _check_rows(released: Released) -> Iterator[SummaryRow]:
    """One row a cell, and one for each cause that asks for attention."""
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
        skipped = _skipped([each.check for each in own if each.check.status == "skipped"])
        where = f"{cell}{under(own[0].check.emulator)}"
        yield SummaryRow("Checks", f"{where}: {tally or 'none passed'}{skipped}")
    yield from _trouble_rows([each for each in outcomes if each.check.name != GATES])


def _trouble_rows(outcomes: Sequence[CheckResult]) -> Iterator[SummaryRow]:
    """Each cause of a warning or a failure once, with the checks and the files that met it."""
    by_cause = defaultdict(list)
    for each in outcomes:
        if each.check.status in ("warning", "failed"):
            by_cause[each.check.status, each.check.cause].append(each)
    for (status, cause), alike in by_cause.items():
        names = some_of([*dict.fromkeys(each.check.name for each in alike)], MAX_NAMED, "; ")
        files = some_of([*dict.fromkeys(each.filename for each in alike)], MAX_NAMED)
        yield SummaryRow(status.capitalize(), f"{names}, for {files}: {cause}", status)


def _skipped(checks: Sequence[Check]) -> str:
    """How many checks were skipped, which and why, as the end of a cell's row."""
    if symbols := [*filter(None, map(declared_symbol, checks))]:
        rest = _skipped([check for check in checks if not declared_symbol(check)])
        return f"; {len(symbols)} broke as declared ({some_of(sorted({*symbols}), 1)}){rest}"
    if not checks:
        return ""
    names: dict[str, dict[str, None]] = defaultdict(dict)
    for check in checks:
        names[check.cause][check.name] = None
    told = [f"{some_of([*each], 1)}: {cause}" for cause, each in names.items() if cause]
    reasons = f" ({some_of(told, limit=2, separator='; ')})" if told else ""
    return f"; {len(checks)} skipped{reasons}"


def build_markdown(prepared: Prepared) -> str:
    """The findings and checks of a build, for a job's summary."""
    blocks = [as_markdown(each.title, each.findings, each.advice) for each in prepared.gates]
    rows = [(each.filename, each.check) for each in prepared.outcomes]
    stopped = [f"Stopped: {redact(str(prepared.refusal))}"] if prepared.refusal else []
    return "\n\n".join([*blocks, checks_as_markdown(rows, [*prepared.notes, *stopped])])
