"""What lint and a proof found about a patch, as text."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from abipin.findings import BY_EXIT_CODE, NOT_SOLVED, Finding, exit_code
from abipin.report.lines import TextLine
from abipin.text import counted, one_line, with_fix

if TYPE_CHECKING:
    from abipin.patches.lint.problems import Problem

_MILDEST_FIRST = ("info", "warning", "break")


def lint_lines(
    problems: "Sequence[Problem]", rules: object, repodata: str | None, strict: bool
) -> Iterator[TextLine]:
    """The verdict on `rules`, each problem, and what to do. `repodata` is what they were run on."""
    errors = sum(problem.severity == "error" for problem in problems)
    counts = {"error": errors, "warning": len(problems) - errors}
    totals = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
    verdict = f"have {totals}" if problems else "are clean"
    where = f", as run on {repodata}" if repodata else ""
    state = "error" if errors else "warning" if problems else "ok"
    yield TextLine(f"The rules in {rules} {verdict}{where}.", state)
    for problem in problems:
        yield TextLine(one_line(str(problem)), problem.severity)
    if errors:
        yield TextLine("Mend each error, and run this again.")
    elif strict and problems:
        yield TextLine("Mend each warning, as --strict lets none pass, and run this again.")
    elif not repodata:
        yield TextLine("What they match was not checked. For that, add --repodata or --channel.")
    elif problems:
        yield TextLine("Mend each warning that is not what you meant.")


def proof_verdict(findings: Sequence[Finding], where: str) -> TextLine:
    """Whether the patch is proved in `where`, and for how many files."""
    if not findings:
        nothing = f"the patch changes no file in {where}, and no release is known to break one"
        return TextLine(f"Nothing to prove: {nothing}.")
    failed = {each.module for each in findings if each.blocks}
    unproved = {each.module for each in findings if each.severity == "warning"} - failed
    proved = {each.module for each in findings if each.severity == "info"} - {None}
    code = exit_code(findings)
    verdict = "fails" if failed else "is proved"
    if unproved and not failed:
        verdict = "is only partly proved" if proved else "could not be proved"
    counts = f"{len(proved):,}; failed: {len(failed):,}; not proved: {len(unproved):,}"
    state = "warning" if unproved and not code else BY_EXIT_CODE[code]
    is_sampled = any(each.rule == NOT_SOLVED for each in findings)
    reach = " for the files that it changes, and for only a sample of their dependents"
    reach *= is_sampled and not (failed or unproved)
    return TextLine(f"The patch {verdict} in {where}{reach}. Files proved: {counts}.", state)


def proof_lines(findings: Sequence[Finding]) -> Iterator[TextLine]:
    """Each finding with its fix. The gravest come last, where a terminal still shows them."""
    for each in sorted(findings, key=lambda each: _MILDEST_FIRST.index(each.severity)):
        line = f"{each.rule}: {each.module or ''} {with_fix(each.cause, each.fix)}"
        yield TextLine(" ".join(line.split()), each.severity)
