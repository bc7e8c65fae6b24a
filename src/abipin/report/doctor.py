"""What `doctor` found, as text."""

from collections.abc import Iterator
from pathlib import Path

from abipin.doctor.diagnose import Diagnosis
from abipin.doctor.pairs import Pair
from abipin.doctor.remedy import Advice
from abipin.findings import BY_EXIT_CODE, LIBRARY_MISSING, LISTED_BROKEN, TRY_CONFIRM, verdict_of
from abipin.report.lines import TextLine
from abipin.text import and_more, counted

_ERRORS_SHOWN = 3


def doctor_lines(prefix: Path, diagnosis: Diagnosis, advice: Advice) -> Iterator[TextLine]:
    """What is damaged or does not fit, the command that mends it, the notes, and a summary."""
    pairs, skipped = diagnosis.pairs, [each.label for each in diagnosis.skipped]
    faulty = [pair for pair in pairs if pair.fit.verdict != "ok"]
    for damage in diagnosis.damage:
        yield TextLine(f"{damage.finding.cause}\n", verdict_of([damage.finding]))
    for pair in faulty:
        yield from _pair_lines(pair)
    if remedy := advice.remedy:
        heading = "To fix a part of it" if advice.unmended else "To fix it"
        yield TextLine(f"{heading}:\n  {remedy.command}\n  {remedy.note}\n")
    for reason in advice.unmended:
        yield TextLine(f"No fix was found for {reason}.\n")
    notes = [f"Note: {each.cause}." for each in diagnosis.notes]
    for line in (*notes[:_ERRORS_SHOWN], *and_more(notes, _ERRORS_SHOWN, "(--json lists them)")):
        yield TextLine(line)
    if skipped:
        yield TextLine(
            f"Not checked as a consumer (decode = false in its abipin.toml): {', '.join(skipped)}."
        )
    yield from map(TextLine, _types_lines(diagnosis))
    fitting = f"{len(pairs) - len(faulty)} of {len(pairs)} consumer and provider pairs fit"
    if undecided := sum(pair.fit.verdict == "unknown" for pair in faulty):
        fitting += f", and {undecided} could not be checked"
    summary = (
        fitting
        if pairs
        else "no package's binaries take anything from another, so nothing was compared"
    )
    if damaged := {each.package for each in diagnosis.damage}:
        summary = f"the files of {counted(len(damaged), 'package')} are damaged; {summary}"
    yield TextLine(f"{prefix}: {summary}.", BY_EXIT_CODE[diagnosis.exit_code])


def _types_lines(diagnosis: Diagnosis) -> Iterator[str]:
    """Where types were compared, and for how many pairs."""
    answers = [pair.fit.types_compared for pair in diagnosis.pairs]
    done, left = answers.count(True), answers.count(False)
    if not (done or left):
        return
    counts = f"Types were compared for {done} of {counted(done + left, 'pair')} that share any"
    if diagnosis.types == "everywhere":
        yield f"{counts}: wherever they could be read."
    else:
        yield f"{counts}: only across a declared break, or where a pin is not met."
        if left:
            yield "--confirm compares them everywhere."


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
        yield TextLine(f"  {line}")
    blocking = {each.rule for each in fit.findings if each.blocks}
    if blocking == {LIBRARY_MISSING} and not fit.confirmed:
        yield TextLine("  A copy in the system's folders would hide this. They were not searched.")
    if not (fit.breaks or fit.confirmed) and any(each.fix == TRY_CONFIRM for each in fit.findings):
        yield TextLine("  --confirm tries a real import.")
    yield TextLine()
