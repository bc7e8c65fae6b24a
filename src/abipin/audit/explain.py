"""Putting a judgement into words: its reason, and its findings."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from packaging.version import Version

from abipin.abi.needs import Needs
from abipin.audit.limits import pep440_spec, within
from abipin.audit.values import Cell, Judgement
from abipin.findings import UNKNOWN, Finding, Severity, unknown

TOO_LOOSE = "pin-too-loose"
NOTHING_FITS = "no-release-fits"

_NAMED_SYMBOLS = 3


def explained(judgement: Judgement, needs: Needs, provider: str) -> Judgement:
    judgement = replace(judgement, reason=_reason(judgement, needs, provider))
    findings = (*_pin_findings(judgement, provider), *_unknowns(judgement, provider))
    return replace(judgement, findings=findings)


def listed(versions: Sequence[Version], cells: Sequence[Cell]) -> str:
    """Some of the cells' versions, with a run of neighbours as "1.0 to 1.4"."""
    runs: list[list[Version]] = [[]]
    for cell in cells:
        if cell.version in versions:
            runs[-1].append(cell.version)
        else:
            runs.append([])
    texts = (f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs)
    return ", ".join(filter(None, texts))


def _reason(judgement: Judgement, needs: Needs, provider: str) -> str:
    built, cells = judgement.built_against, judgement.cells
    if judgement.evidence == "binary":
        fitting, breaking = judgement.versions("ok"), judgement.versions("fails", "risky")
        parts = [f"fits {listed(fitting, cells)}"] if fitting else []
        parts += [f"breaks with {listed(breaking, cells)} ({_symbols(cells)})"] if breaking else []
        return f"Its binary {' and '.join(parts)}."
    undecided = "Its binary cannot be read" if needs.unread else "Its binary does not decide"
    if judgement.evidence == "host":
        had = f"{provider} {built}" if built else f"no {provider}"
        return f"{undecided}; its recorded host environment has {had}."
    if judgement.evidence == "date" and (date := judgement.dependent.built):
        return f"{undecided}; a guess from its date, {date:%Y-%m-%d}, is {provider} {built}."
    return f"{undecided}, and nothing tells what it was built against."


def _symbols(cells: Sequence[Cell]) -> str:
    """What goes wrong at each break, and at most so much of it."""
    findings = (each for cell in cells if cell.breaks for each in cell.findings)
    broken = sorted({each.subject for each in findings if each.rule != UNKNOWN})
    symbols = [name for name in broken if not any(other.startswith(f"{name}.") for other in broken)]
    more = f" and {len(symbols) - _NAMED_SYMBOLS} more" if len(symbols) > _NAMED_SYMBOLS else ""
    return ", ".join(symbols[:_NAMED_SYMBOLS]) + more


def _pin_findings(judgement: Judgement, provider: str) -> Iterator[Finding]:
    dependent, limits = judgement.dependent, judgement.limits
    breaks = any(cell.breaks for cell in judgement.cells)
    if limits:
        new = "; ".join(edit.new for edit in judgement.edits) or provider + pep440_spec(limits)
        severity: Severity = "break" if breaks else "warning"
        cause = judgement.reason + ("" if breaks else " Its pin crosses a declared break.")
        fix = "Tighten the pin; `abipin patch derive` writes the patch."
        yield Finding(TOO_LOOSE, severity, dependent.key, None, dependent.pin, new, cause, fix)
    elif breaks:
        cause = f"{judgement.reason} Its pin admits no release that fits."
        fix = "Rebuild it, or mark the file as broken."
        yield Finding(NOTHING_FITS, "break", dependent.key, None, dependent.pin, None, cause, fix)


def _unknowns(judgement: Judgement, provider: str) -> Iterator[Finding]:
    """Only a release that the limits still admit can do harm."""
    key, limits = judgement.dependent.key, judgement.limits
    if not judgement.cells:
        cause = f"Its pin admits no listed release of {provider}."
        yield unknown(key, cause, "Give the releases with --against.")
    cells = [cell for cell in judgement.cells if cell.verdict == "unknown"]
    if cells := [cell for cell in cells if not limits or within(limits, cell.version)]:
        first = next(each for each in cells[0].findings if each.rule == UNKNOWN)
        versions = listed([cell.version for cell in cells], judgement.cells)
        cause = " ".join(filter(None, (first.module, first.cause)))
        yield unknown(key, f"Not known to fit {versions}: {cause}", first.fix)
