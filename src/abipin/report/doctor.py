"""What `doctor` found, as text."""

from collections.abc import Iterator
from pathlib import Path

from abipin.doctor.diagnose import Diagnosis
from abipin.doctor.pairs import Pair
from abipin.doctor.remedy import Advice
from abipin.findings import BY_EXIT_CODE, LIBRARY_MISSING, LISTED_BROKEN, TRY_CONFIRM, verdict_of
from abipin.report.findings import HEADLINES
from abipin.report.lines import TextLine
from abipin.text import and_more, counted, floor_first, some_of

_ERRORS_SHOWN = 3


def doctor_lines(
    prefix: Path, diagnosis: Diagnosis, advice: Advice, scope: str
) -> Iterator[TextLine]:
    """The verdict, what is damaged or does not fit, the notes, and the command that mends it."""
    yield _summary(prefix, diagnosis, scope)
    for damage in diagnosis.damage:
        yield TextLine(f"\n{damage.finding.cause}", verdict_of([damage.finding]))
    for pair in diagnosis.pairs:
        if pair.fit.verdict != "ok":
            yield TextLine()
            yield from _pair_lines(pair)
    if remarks := [*_notes(diagnosis), *(() if advice.remedy else _types_lines(diagnosis))]:
        yield from map(TextLine, ["", *remarks])
    for reason in advice.unmended:
        yield TextLine(f"\nNo fix was found for {reason}.")
    if remedy := advice.remedy:
        heading = "To fix a part of it" if advice.unmended else "To fix it"
        yield TextLine(f"\n{heading}:\n  {remedy.command}\n  {remedy.note}")
    if not diagnosis.exit_code and diagnosis.types == "where-suspect":  # so without --confirm
        yield TextLine("If an import fails all the same, add --confirm, which tries each one.")


def _summary(prefix: Path, diagnosis: Diagnosis, scope: str) -> TextLine:
    verdicts, code = [pair.fit.verdict for pair in diagnosis.pairs], diagnosis.exit_code
    pairs, fitting = counted(len(verdicts), "consumer and provider pair"), verdicts.count("ok")
    summary = f"{fitting} of {pairs} {'fits' if fitting == 1 else 'fit'}"
    if breaking := sum(pair.fit.breaks for pair in diagnosis.pairs):
        summary = f"{breaking} of {pairs} {'does' if breaking == 1 else 'do'} not fit"
    if (undecided := verdicts.count("unknown")) and breaking:
        summary += f", and {undecided} could not be checked"
    elif undecided:
        summary = f"{undecided} of {pairs} could not be checked"
    if not verdicts:
        summary = "no package that was read takes anything from another"
    if damaged := {each.package for each in diagnosis.damage}:
        parts = (f"the files of {counted(len(damaged), 'package')} are damaged", summary)
        summary = "; ".join(parts if verdicts else parts[:1])
    if not (verdicts or damaged):
        return TextLine(f"Nothing to compare{scope}: in {prefix}, {summary}.", "warning")
    headline = HEADLINES[code]
    if not code and any(pair.fit.types_compared is False for pair in diagnosis.pairs):
        headline = "No break found"
        summary = f"{pairs} {'passes' if fitting == 1 else 'pass'} the checks of an import"
    return TextLine(f"{headline}: in {prefix}, {summary}{scope}.", BY_EXIT_CODE[code])


def _notes(diagnosis: Diagnosis) -> Iterator[str]:
    notes = [f"Note: {floor_first(each.cause)}." for each in diagnosis.notes]
    yield from (*notes[:_ERRORS_SHOWN], *and_more(notes, _ERRORS_SHOWN, "(--json lists them)"))
    if diagnosis.imported and not diagnosis.exit_code:
        yield f"Really imported: {some_of(diagnosis.imported)}, but not each Python module within."
    if skipped := ", ".join(each.label for each in diagnosis.skipped):
        yield f"Not checked as a consumer (abipin may not decode its machine code): {skipped}."


def _types_lines(diagnosis: Diagnosis) -> Iterator[str]:
    """For how many pairs types were compared, and for which they were not."""
    sharing = [pair for pair in diagnosis.pairs if pair.fit.types_compared is not None]
    left = [_names(pair) for pair in sharing if not pair.fit.types_compared]
    if done := len(sharing) - len(left):
        yield f"Types were compared for {counted(done, 'pair')}."
    if left:
        yield f"Types were not compared for {counted(len(left), 'pair')}: {some_of(left)}."
        if diagnosis.types == "everywhere":
            yield "They could not be read, so run those packages' tests."
        else:
            yield "A changed type can crash a call after a good import. --confirm compares them."


def _names(pair: Pair) -> str:
    return " with ".join(each.name for each in (pair.package, pair.provider) if each)


def _pair_lines(pair: Pair) -> Iterator[TextLine]:
    fit = pair.fit
    fails = "does not import" if pair.package.modules else "does not load"
    verb = {"fails": fails, "risky": "may crash"}.get(fit.verdict, "cannot be checked")
    if fit.verdict == "risky" and not pair.taken.compiled.takes_any and not fit.binding:
        verb = "has a module that does not import"
    if fit.verdict == "risky" and pair.unmet_pins:
        verb = "may fail"
    beside = f" with {pair.provider.label}" if pair.provider else ""
    if {each.rule for each in fit.findings if each.blocks} == {LISTED_BROKEN}:
        verb = "is not to be used"
    yield TextLine(
        f"{pair.package.label} {verb}{'' if pair.provider is pair.package else beside}", fit.verdict
    )
    gravest_first = sorted(fit.findings, key=lambda each: not each.blocks)
    lines = [
        each.cause if fit.breaks else ": ".join(filter(None, (each.module, each.cause)))
        for each in gravest_first
    ]
    for line in (*lines[:_ERRORS_SHOWN], *and_more(lines, _ERRORS_SHOWN, "(--json lists them)")):
        yield TextLine(f"  {floor_first(line)}")
    blocking = {each.rule for each in fit.findings if each.blocks}
    if blocking == {LIBRARY_MISSING} and not fit.confirmed:
        yield TextLine("  If this machine has that library itself, it loads. --confirm tries that.")
    if not (fit.breaks or fit.confirmed) and any(each.fix == TRY_CONFIRM for each in fit.findings):
        yield TextLine("  --confirm tries a real import.")
    elif fit.verdict == "unknown":
        yield TextLine(f"  To settle it, run the tests of {pair.package.name}.")
