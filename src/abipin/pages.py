"""Audits and patch plans, as the parts of a page."""

from collections import Counter
from dataclasses import replace

from abipin.audit.values import Audit, Cell, Judgement, PatchPlan
from abipin.findings import UNKNOWN, exit_code
from abipin.report.page_values import Exempted, Grid, GridCell, GridRow, Page, PatchedFile, Status

_OUTCOMES: tuple[tuple[Status, str], ...] = (
    ("passed", "Clean"),
    ("failed", "Breaks"),
    ("warning", "Could not tell"),
)
_DETAILS_PER_CELL = 40


def audit_page(audit: Audit, channel: str) -> Page:
    status, verdict = _OUTCOMES[exit_code(audit.findings)]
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
    reasons = {each.dependent.key: each.reason for each in plan.audit.judgements if each.limits}
    return replace(
        page,
        patches=tuple(
            PatchedFile(
                each.file, each.removed, each.added, reasons.get(each.file, "By a reviewed rule.")
            )
            for each in plan.diff
        ),
        exemptions=tuple(Exempted(each.file, each.rule, each.reason) for each in plan.exemptions),
        grid=grid_of(plan.audit),
    )


def audit_summary(audit: Audit, channel: str) -> str:
    if not audit.judgements:
        return f"Nothing in {channel} depends on {audit.provider}."
    counts = Counter(exit_code(each.findings) for each in audit.judgements)
    words = {1: "open to a release that breaks", 2: "unknown", 0: "sound"}
    parts = ", ".join(f"{counts[code]:,} {word}" for code, word in words.items() if counts[code])
    total = len(audit.judgements)
    return f"{total:,} dependent{'s' if total > 1 else ''} in {channel}: {parts}."


def grid_of(audit: Audit) -> Grid:
    """A dependent that cimports nothing fits all, and so adds no column of its own."""
    telling = [each for each in audit.judgements if each.cimports] or audit.judgements
    versions = sorted({cell.version for each in telling for cell in each.cells})
    gravest_first = sorted(
        audit.judgements, key=lambda each: (1, 2, 0).index(exit_code(each.findings))
    )
    return Grid(audit.provider, tuple(map(str, versions)), tuple(map(_row, gravest_first)))


def _row(judgement: Judgement) -> GridRow:
    cells = {str(cell.version): GridCell(cell.verdict, _details(cell)) for cell in judgement.cells}
    return GridRow(judgement.dependent.key, judgement.dependent.pin, judgement.reason, cells)


def _details(cell: Cell) -> tuple[str, ...]:
    texts = (each.cause if each.rule == UNKNOWN else each.subject for each in cell.findings)
    details = list(dict.fromkeys(texts))
    more = len(details) - _DETAILS_PER_CELL
    return (*details[:_DETAILS_PER_CELL], *([f"and {more:,} more"] if more > 0 else []))
