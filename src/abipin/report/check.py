"""What `check` found, as text."""

from collections.abc import Iterable, Iterator, Sequence

from abipin.checking.check import CheckReport, ProviderReport
from abipin.compat.judge import Fit
from abipin.compat.type_changes import is_noted_change
from abipin.findings import BY_EXIT_CODE, UNKNOWN, Finding, Verdict
from abipin.pins.comparison import how_to_adapt
from abipin.report.findings import gravest
from abipin.report.lines import TextLine, of_contracts
from abipin.text import and_more, counted, floor_first, some_of

_FINDINGS_SHOWN = 3
_OF_BUILDS = (
    "          Other builds may differ: only the builds above were read. `abipin audit` reads\n"
    "          every build of a native library."
)
_OF_A_CHANNEL = (
    "          That is the file's own pin; `abipin audit` judges the one that is served."
)
_OF_CHANGED_TYPES = (
    "A release whose types have changed is left out of the range. It is ok, since every\n"
    "need is met and nothing shows that the change reaches this build.\n"
)
REAL_IMPORTS: dict[Verdict, str] = {
    "ok": "works",
    "risky": "warns",
    "fails": "fails",
    "unknown": "could not tell",
}


def outcome_line(reports: Sequence[CheckReport]) -> TextLine:
    """The verdict on all the files, with which `check` starts."""
    code = gravest(each.exit_code for each in reports)
    concerned = [each for each in reports if each.exit_code == code]
    labels = list(dict.fromkeys(each.consumer.label for each in concerned))
    who, ending = some_of(labels), "s" * (len(labels) == 1)
    fits = [fit for each in concerned for fit in each.results if not is_idle(fit)]
    judged = f"{counted(len(_releases(fits)), 'release')} judged"
    scope = of_contracts(reports[0].is_partial)
    if code == 1:
        verb = f"break{ending}" if any(fit.verdict == "fails" for fit in fits) else "may break"
        breaking = _releases(fit for fit in fits if fit.breaks)
        text = f"Fails: {who} {verb} with {len(breaking):,} of {judged}."
    elif undecided := _releases(fit for fit in fits if fit.verdict == "unknown"):
        verb = "is" if ending else "are"
        text = f"Could not tell: {who} {verb} not known to fit {len(undecided):,} of {judged}."
    elif code == 2:
        doubt = next(each for each in concerned[0].remarks if each.rule == UNKNOWN)
        text = f"Could not tell: {_with_subject(doubt).rstrip('.')}."
    elif fits:
        compared = (e.consumer.label for e in concerned if not all(map(is_idle, e.results)))
        text = f"Clean: no break of {some_of([*dict.fromkeys(compared)])} in {judged}{scope}."
    else:
        named = dict.fromkeys(each.package for report in reports for each in report.providers)
        whom = " or ".join(named) or "a required package"
        text = f"Nothing to compare{scope}: {who} take{ending} nothing from {whom} while loading."
        return TextLine(text, "warning")
    return TextLine(text, BY_EXIT_CODE[code])


def _releases(fits: Iterable[Fit]) -> set[tuple[str, str]]:
    return {(fit.provider, fit.version) for fit in fits}


def is_idle(fit: Fit) -> bool:
    """Whether it is `ok` only because nothing was compared or imported."""
    return fit.verdict == "ok" and not (fit.has_compared or fit.confirmed)


def check_lines(report: CheckReport, everything: bool) -> Iterator[TextLine]:
    """For each provider: the verdicts, the range and the pin. `everything` cuts no list short."""
    consumer = report.consumer
    for provider in report.providers:
        yield TextLine(f"\n{consumer.label} ({consumer.platform}) {takes_text(provider)}\n")
        for earlier, result in zip([None, *provider.results], provider.results, strict=False):
            yield from _result_lines(result, earlier, everything)
        yield TextLine()
        yield from map(TextLine, _range_lines(provider, consumer.name))
        yield TextLine(f"Declared  {floor_first(', '.join(provider.declared)) or 'no pin'}")
        if consumer.kind == "conda" and any(each.build for each in provider.results):
            yield TextLine(_OF_A_CHANNEL)
        for each in provider.findings:
            yield TextLine(f"{each.severity}: {each.rule}: {each.cause}; {each.fix}", each.severity)
    for reason in dict.fromkeys(each.reason for each in report.skipped):
        skipped = (f"{e.provider} {e.version}" for e in report.skipped if e.reason == reason)
        yield TextLine(f"Skipped ({reason}): {', '.join(skipped)}")
    for each in report.remarks:
        yield TextLine(f"{each.standing}: {finding_line(each)}", each.standing)


def _range_lines(provider: ProviderReport, consumer: str) -> Iterator[str]:
    results, is_conda = provider.results, any(each.build for each in provider.results)
    yield from _caveats(results, consumer)
    yield from (f"{each}\n" for each in on_its_origin(provider))
    if provider.range is None:
        if all(each.verdict == "ok" and not each.has_compared for each in results):
            yield "No range, since nothing was compared."
        else:
            line = " in the declared major line" if provider.declared else ""
            yield f"No range: no release that was checked{line} is known to fit."
            if all(each.breaks for each in results) and not provider.findings:
                yield f"          Check other releases, or {how_to_adapt(provider.taken)}."
        return
    for package in provider.packages:
        yield f"conda     {package} {provider.range.conda}"
        is_library = is_conda and provider.taken and provider.taken.contracts == {"native"}
        if provider.range.has_pep440 and not is_library:
            yield f"PEP 440   {package}{provider.range.pep440}"
    if len(provider.packages) > 1:
        yield f"          Require {provider.packages[0]}, and only constrain the other."
    if results[0].release == provider.range.floor and _admits_earlier(provider):
        yield f"          No release before {results[0].version} was checked."
    if results[-1].verdict == "ok" and not results[-1].is_doubted:
        yield f"          No release after {results[-1].version} was checked."
    if is_conda:
        yield _OF_BUILDS


def _admits_earlier(provider: ProviderReport) -> bool:
    """Whether its own floor is below the oldest release that was checked."""
    package, oldest = provider.evidence.package, provider.results[0].release
    pins = provider.evidence.pins(package.requires, package.constrains)
    return any(each < oldest for each in pins.samples([oldest]))


def _caveats(results: Sequence[Fit], consumer: str) -> Iterator[str]:
    """What an `ok` leaves open, where no finding says so."""
    if any(is_noted_change(each) for result in results for each in result.findings):
        yield _OF_CHANGED_TYPES
    unexplained = [each for each in results if each.verdict == "ok" and not each.findings]
    if unseen := [each.version for each in unexplained if each.types_compared is False]:
        yield f"{consumer}'s types were not compared with {some_of(unseen)}: no header has them.\n"
    if doubted := [each.version for each in unexplained if each.is_doubted and each.has_compared]:
        yield f"The pin shuts out {some_of(doubted)}, and too little was compared to widen it.\n"


def on_its_origin(provider: ProviderReport) -> Iterator[str]:
    """That an `ok` holds only if the pin tells the truth about the consumer's build."""
    if provider.rests_on_pin and any(fit.verdict == "ok" for fit in provider.results):
        yield "An ok assumes that it was built against a release that its pin admits."


def takes_text(provider: ProviderReport) -> str:
    """What the consumer takes from the provider, under each contract."""
    taken, name = provider.taken, provider.package
    if taken is None or taken.unread:
        return f"may take something from {name}"
    if taken.doubtful and not taken.needs:
        return f"may {'link to' if taken.compiled.doubtful else 'import from'} {name}"
    if taken.needs and not taken.compiled.needs:
        return f"imports {counted(len({need.dotted for need in taken.needs}), 'name')} from {name}"
    counts = {
        contract: len({(need.module, need.symbol) for need in taken.of(contract) if need.symbol})
        for contract in sorted(taken.compiled.contracts)
    }
    libraries = len({need.module for need in taken.compiled.needs if not need.symbol})
    phrases = {
        "cython": "cimports {} from",
        "native": f"links to {libraries} librar{'y' if libraries == 1 else 'ies'}, with {{}}, of",
        "numpy": "uses the C API of",
    }
    parts = [
        phrases.get(contract, "takes {} from").format(counted(count, "symbol"))
        for contract, count in counts.items()
    ]
    return f"{' and '.join(parts) or 'was not seen to take anything from'} {name}"


def _result_lines(result: Fit, earlier: Fit | None, everything: bool) -> Iterator[TextLine]:
    notes = f" {result.build}" if result.build else ""
    notes += " (yanked)" if result.yanked else ""
    notes += " (nothing was compared)" if is_idle(result) else ""
    if result.confirmed:
        is_blind = result.confirmed == "ok" != result.verdict
        caveat = ", but would not show this" if is_blind else ""
        notes += f" (a real import {REAL_IMPORTS[result.confirmed]}{caveat})"
    label = "skipped" if is_idle(result) else result.verdict
    yield TextLine(f"{label:<8}{result.provider} {result.version}{notes}", label)
    if earlier and result.findings and result.findings == earlier.findings and not everything:
        yield TextLine("          as above")
        return
    lines = list(dict.fromkeys(map(finding_line, result.findings)))
    limit = len(lines) if everything else _FINDINGS_SHOWN
    for line in (*lines[:limit], *and_more(lines, limit, "(--all lists them)")):
        yield TextLine(f"          {line}")


def finding_line(finding: Finding) -> str:
    """A finding in one line. An error names its own subject, and has the range for a fix."""
    if finding.rule != UNKNOWN:
        return finding.cause
    return "; ".join(filter(None, (_with_subject(finding), finding.fix)))


def _with_subject(finding: Finding) -> str:
    return f"{finding.subject}: {finding.cause}".removeprefix(": ")
