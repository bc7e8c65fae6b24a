"""Audits and patch plans, as the parts of a page."""

from collections.abc import Iterator
from dataclasses import replace

from abipin.auditing.model import Audit, Judgement, PatchPlan
from abipin.findings import BY_EXIT_CODE, UNKNOWN, exit_code
from abipin.manifest import Status
from abipin.patches.diff import FileDiff, signed_lines
from abipin.report.judgements import counts_text
from abipin.report.lines import TextLine
from abipin.report.page import Grid, GridRow, Page
from abipin.text import counted, floor_first, with_fix

_OUTCOMES: tuple[tuple[Status, str], ...] = (
    ("passed", "Clean"),
    ("failed", "Breaks"),
    ("warning", "Could not tell"),
)
# The first that some dependent has is the verdict.
_FAULTS = {"fails": "Breaks", "missing": "A dependency is missing", "risky": "May break"}


def audit_lines(audit: Audit, channel: str, page: object = None) -> Iterator[TextLine]:
    """The verdict, each dependent with its own and the reason, and then what to do.

    `page` is where the HTML was written.
    """
    status, verdict = _outcome(audit)
    state = "warning" if status == "warning" else BY_EXIT_CODE[audit.exit_code]
    yield TextLine(f"{verdict}. {audit_summary(audit, channel)}", state)
    if page:
        yield TextLine(f"The grid of files and releases is in {page}.")
    if audit.judgements:
        yield TextLine()
    for each in audit.judgements:
        yield from _dependent_lines(each)
    if loose := sum(any(finding.new for finding in e.findings) for e in audit.judgements):
        pins = counted(loose, "pin")
        yield TextLine(f"\nTo write {pins}, run `abipin patch derive` on the same packages.")
    if any(each.fault == "risky" for each in audit.judgements):
        yield TextLine("To accept a risk, test that pair, and leave the file out of the patch.")


def _dependent_lines(each: Judgement) -> Iterator[TextLine]:
    label = "skipped" if each.is_passed_over else each.verdict
    word, state = ("missing", "fails") if each.fault == "missing" else (label, label)
    yield TextLine(f"{word:8}{each.key}  ({floor_first(each.pins.text) or 'no pin'})", state)
    yield TextLine(f"        {each.reason}")
    for finding in each.findings:
        if finding.new:
            yield TextLine(f"        Pin: {finding.new}")
            if each.builds_note:
                yield TextLine(f"        {each.builds_note}")
        elif each.error:
            yield TextLine(f"        {finding.fix}")
        elif each.is_affected:
            cause = finding.cause if finding.rule == UNKNOWN else ""
            yield TextLine(f"        {with_fix(cause, finding.fix)}")


def _outcome(audit: Audit) -> tuple[Status, str]:
    status, verdict = _OUTCOMES[exit_code(audit.findings)]
    faults = {each.fault for each in audit.judgements}
    verdict = next((text for fault, text in _FAULTS.items() if fault in faults), verdict)
    if status != "passed" or not audit.not_compared:
        return status, verdict
    if audit.counts.fitting:
        return "passed", "No break found"
    return "warning", "Nothing was compared"


def audit_page(audit: Audit, channel: str) -> Page:
    """An audit as a page, with the grid of dependents and releases."""
    status, verdict = _outcome(audit)
    return Page(
        title=f"{audit.provider} audit",
        status=status,
        verdict=verdict,
        summary=audit_summary(audit, channel),
        findings=tuple(audit.findings),
        grid=grid_of(audit),
    )


def with_plan(page: Page, plan: PatchPlan) -> Page:
    """`page` with the plan's patch diff, its exemptions and its grid."""
    patches = tuple(_explained(plan))
    return replace(page, patches=patches, exemptions=plan.exemptions, grid=grid_of(plan.audit))


def _explained(plan: PatchPlan) -> Iterator[FileDiff]:
    limited = (each for each in plan.audit.judgements if each.limits)
    reasons = {each.key: f"{each.reason} {each.builds_note}".rstrip() for each in limited}
    return (replace(each, why=reasons.get(each.file, "By a reviewed rule.")) for each in plan.diff)


def audit_summary(audit: Audit, channel: str) -> str:
    """How many dependents are at risk, unknown, fine or not compared, in one line."""
    if not audit.judgements:
        return f"Nothing in {channel} depends on {audit.provider}."
    summary = f"{counted(len(audit.judgements), 'dependent')} in {channel}: {counts_text(audit)}."
    return " ".join([summary, *_not_compared(audit)])


def _not_compared(audit: Audit) -> Iterator[str]:
    count = sum(
        any(fit.verdict == "ok" and fit.types_compared is False for fit in each.fits.values())
        for each in audit.judgements
    )
    if count:
        yield f"Types were not compared for {count:,} of them, with some or all releases."


def grid_of(audit: Audit) -> Grid:
    """The dependents by releases, gravest first. One that takes nothing adds no column."""
    telling = [each for each in audit.judgements if each.is_affected] or audit.judgements
    versions = sorted({version for each in telling for version in each.fits})
    gravity = {1: 0, 2: 1, 0: 2}  # by exit code
    ordered = sorted(audit.judgements, key=lambda each: gravity[exit_code(each.findings)])
    return Grid(audit.provider, tuple(map(str, versions)), tuple(map(_row, ordered)))


def _row(judgement: Judgement) -> GridRow:
    cells = {str(version): fit for version, fit in judgement.fits.items()}
    pin = floor_first(judgement.pins.text)
    return GridRow(judgement.key, pin, judgement.reason, cells, judgement.is_passed_over)


def plan_lines(plan: PatchPlan) -> Iterator[str]:
    """Each patched file with its pin before and after and the reason, and what was looked at."""
    passed_over = len(plan.audit.not_compared)
    for each in _explained(plan):
        yield each.file
        yield from (f"  {line}" for line in (*signed_lines(each.removed, each.added), each.why))
    looked_at = f"{counted(len(plan.audit.judgements), 'dependent')} of {plan.audit.provider}"
    unsettled = f", with {counted(len(plan.findings), 'warning')}" if plan.findings else ""
    yield f"Looked at {looked_at}{unsettled}."
    if plan.audit.judgements and not (plan.findings or passed_over or plan.diff):
        yield "No file needs a patch: each pin admits only releases that the package fits."
    if passed_over:
        yield f"Nothing was compared for {passed_over:,} of them."
    yield from _not_compared(plan.audit)
