"""What `check` found, by runs of releases: as text, as Markdown and as GitHub's annotations."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from abipin.checking.check import CheckReport, ProviderReport, requirements_for
from abipin.compat.assessment import GRAVEST_FIRST
from abipin.compat.judge import Fit
from abipin.findings import UNKNOWN
from abipin.pins.advice import Advice
from abipin.pins.comparison import how_to_adapt
from abipin.report.check import (
    REAL_IMPORTS,
    finding_line,
    is_idle,
    on_its_origin,
    outcome_line,
    takes_text,
)
from abipin.report.findings import annotation, escaped, gravest
from abipin.report.lines import TextLine, of_contracts
from abipin.text import and_more, fenced, floor_first, one_line, some_of

_CAUSES_SHOWN = 2
_RUNS_SHOWN = 8
_INDENT = " " * 8


def own_pins_lines(reports: Sequence[CheckReport], everything: bool) -> Iterator[TextLine]:
    """The outcome, each file's providers, and the requirements to write."""
    yield outcome_line(reports)
    for report in reports:
        yield TextLine(f"\n{_title(report)}")
        yield from _file_lines(report, everything)
    if advice := "\n".join(advice_lines(reports)).rstrip():
        yield TextLine(f"\n{advice}")


def advice_lines(reports: Sequence[CheckReport]) -> Iterator[str]:
    """The requirements to write, each on a line of its own, and the pins that none can mend."""
    advice = requirements_for(reports)
    for each in advice:
        yield from (_lead(each), "", f"    {each.new}", "")
    mended = {each.provider for each in advice}
    for report in reports:
        for provider in report.providers:
            fits = provider.evidence.fits
            is_hopeless = any(fit.breaks and fit.release in fits for fit in provider.results)
            if is_hopeless and not (provider.name in mended and any(fits.values())):
                python = provider.other_python
                others = f"Try the skipped ones with --python {python}, " if python else ""
                yield (
                    f"{report.consumer.filename} is not known to fit any release of "
                    f"{provider.package} that it admits. {others}{'pin' if python else 'Pin'} "
                    f"another release, or {how_to_adapt(provider.taken)}."
                )


def checks_markdown(reports: Sequence[CheckReport], everything: bool) -> str:
    """For a pull request or a job's summary. What to write comes first."""
    blocks = ["## abipin check", f"**{escaped(outcome_line(reports).text)}**"]
    for line in filter(None, advice_lines(reports)):
        blocks.append(fenced([line.strip()]) if line.startswith(" ") else escaped(line))
    for report in reports:
        lines = (each.text for each in _file_lines(report, everything))
        blocks += [f"### {escaped(_title(report))}", fenced(lines)]
    return "\n\n".join(blocks)


def checks_annotations(reports: Sequence[CheckReport], everything: bool) -> str:
    """One workflow command for what to write and one a file, as GitHub shows only ten errors."""
    commands = []
    if advice := list(filter(None, advice_lines(reports))):
        level = "error" if gravest(each.exit_code for each in reports) else "notice"
        commands.append(annotation(level, "The requirement to write", advice))
    for report in reports:
        lines = [one_line(each.text) for each in _file_lines(report, everything)]
        commands.append(
            annotation("error" if report.exit_code else "notice", _title(report), lines)
        )
    return "\n".join([*commands, outcome_line(reports).text])


def _lead(advice: Advice) -> str:
    where = " to its run constraints" if advice.key == "constrains" else ""
    files = f", for {some_of(advice.files)} only" if advice.files else ""
    if advice.old:
        return f"In place of {floor_first(advice.old)}{files}, write:"
    return f"Add{where}{files}:"


def _title(report: CheckReport) -> str:
    file = report.consumer
    python = report.python or file.python
    return f"{file.filename} ({file.platform}{f', Python {python}' if python else ''})"


def _file_lines(report: CheckReport, everything: bool) -> Iterator[TextLine]:
    for provider in report.providers:
        yield from _provider_lines(report, provider, everything)
    told = {finding for fit in report.results for finding in fit.findings}
    for each in (each for each in report.remarks if each not in told):
        fix = "" if each.rule == UNKNOWN else f"; {each.fix}"
        yield TextLine(f"{each.standing:<8}{finding_line(each)}{fix}", each.standing)
    name, scope = report.consumer.name, of_contracts(report.is_partial)
    if names := report.passed_over:
        listed = some_of(names, len(names) if everything else 6)
        yield TextLine(f"Not judged, since {name} was not seen to take from them{scope}: {listed}")
    elif not (report.providers or report.remarks):
        yield TextLine(f"No requirement was judged{scope}, so this says nothing of {name}'s pins.")


def _provider_lines(
    report: CheckReport, provider: ProviderReport, everything: bool
) -> Iterator[TextLine]:
    results, names = provider.results, provider.evidence.catalog.names
    verdict = min((fit.verdict for fit in results), key=GRAVEST_FIRST.index)
    pin = (
        "; ".join(text for _, text in provider.evidence.entries()) or f"{provider.package}, no pin"
    )
    takes = f"{report.consumer.name} {takes_text(provider)}"
    label, judged = str(verdict), f"judged with {_versions(results)}"
    if all(map(is_idle, results)):
        label, judged = "skipped", "nothing was compared"
    yield TextLine(f"{label:<8}{floor_first(pin)}: {takes}; {judged}", label)
    if verdict != "ok" or everything:
        yield from _run_lines(provider, everything)
    if unseen := [fit.version for fit in results if fit.types_compared is False]:
        yield TextLine(f"{_INDENT}Types were not compared with {some_of(unseen)}.")
    yield from (TextLine(_INDENT + each) for each in on_its_origin(provider))
    for outcome, verb in REAL_IMPORTS.items():
        if tried := [fit.version for fit in reversed(results) if fit.confirmed == outcome]:
            listed = some_of(tried, len(tried) if everything else 3)
            yield TextLine(f"{_INDENT}With {listed}, a real import {verb}.")
    skipped = [each for each in report.skipped if each.provider in names]
    for reason in dict.fromkeys(each.reason for each in skipped):
        versions = [each.version for each in reversed(skipped) if each.reason == reason]
        limit = len(versions) if everything else 3
        yield TextLine(f"{_INDENT}Skipped ({reason}): {some_of(versions, limit)}")


def _run_lines(provider: ProviderReport, everything: bool) -> Iterator[TextLine]:
    """Neighbouring releases with one verdict, and what goes wrong with them, the newest first."""
    by_verdict = groupby(provider.results, lambda fit: fit if everything else fit.verdict)
    runs = [list(fits) for _, fits in by_verdict]
    limit = len(runs) if everything else _RUNS_SHOWN
    for run in runs[:limit]:
        last = run[-1]
        yield TextLine(f"{_INDENT}{last.verdict:<8}{_versions(run)}", last.verdict)
        causes = list(_causes(run))
        shown = len(causes) if everything else _CAUSES_SHOWN
        if last.verdict != "ok" or everything:
            for line in (*causes[:shown], *and_more(causes, shown, "(--all lists them)")):
                yield TextLine(f"{_INDENT * 2}{line}")
    yield from (TextLine(_INDENT + each) for each in and_more(runs, limit, "(--all lists them)"))


def _causes(run: Sequence[Fit]) -> Iterator[str]:
    """Each cause, with the releases that it is true of unless those are all."""
    having = defaultdict(list)
    for fit in reversed(run):
        for cause in dict.fromkeys(map(finding_line, fit.findings)):
            having[cause].append(fit.version)
    for cause, versions in having.items():
        yield cause if len(versions) == len(run) else f"with {some_of(versions, 3)}: {cause}"


def _versions(fits: Sequence[Fit]) -> str:
    versions = [fit.version for fit in fits]
    if len(versions) <= 2:
        return ", ".join(versions)
    return f"{len(versions)} releases, {versions[0]} to {versions[-1]}"
