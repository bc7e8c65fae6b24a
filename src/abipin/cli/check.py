"""abipin check"""

import click

from abipin.artifacts.refs import Selection
from abipin.cli import outputs
from abipin.cli.findings import all_option
from abipin.cli.options import common_options, contract_option, selection_options
from abipin.cli.output import fields_of, finish, print_json, progress, say
from abipin.compat.check import CheckReport, ProviderReport, check
from abipin.compat.hazards import is_hazard
from abipin.compat.pair import Fit
from abipin.findings import Finding
from abipin.text import and_more, counted

_FINDINGS_SHOWN = 3
_OF_BUILDS = (
    "          Other builds may differ: only the builds above were read. `abipin audit` reads\n"
    "          every build of a native library."
)
_OF_A_CHANNEL = (
    "          That is the file's own pin; `abipin audit` judges the one that is served."
)
_OF_HAZARDS = (
    "A release whose types have changed is left out of the range. It is ok because it imports,\n"
    "and risky only where the provider's abipin.toml (see --project) declares that break.\n"
)


@click.command("check")
@click.argument("consumer")
@click.option(
    "--against",
    multiple=True,
    required=True,
    metavar="REF",
    help="A provider release, a range of them, or pypi:NAME for all. Repeatable.",
)
@click.option("--confirm", is_flag=True, help="Also import each pair in a throwaway environment.")
@all_option
@selection_options
@contract_option
@common_options
def command(
    consumer: str,
    against: tuple[str, ...],
    confirm: bool,
    everything: bool,
    selection: Selection,
    as_json: bool,
) -> None:
    """Say which provider releases a built consumer fits.

    Gives each a verdict (ok, risky, fails or unknown), then the range that fits, and compares it
    with the consumer's own pin. The Python and platform are the consumer's. Exits 1 if a release
    fails or is risky, else 2 if one is unknown.

    \b
    Example:
      abipin check pypi:rmm-cu12==24.12.0 --against "pypi:cuda-python>=12,<13"
    """
    with progress() as show:
        report = check(consumer, against, selection, confirm=confirm, progress=show)
    if as_json:
        providers = [
            fields_of(
                outputs.ProviderJson,
                each,
                cimports=_cimports(each),
                summary=_summary(each, each.name),
            )
            for each in report.providers
        ]
        print_json(outputs.CheckJson, report, providers=providers)
    else:
        _print(report, everything)
    finish(report.exit_code)


def _cimports(provider: ProviderReport) -> int | None:
    return None if provider.taken is None else len(provider.taken.of("cython"))


def _summary(provider: ProviderReport, name: str) -> str:
    """What the consumer takes from the provider, under each contract."""
    taken = provider.taken
    if taken is None or taken.unread:
        return f"may cimport from {name}"
    if taken.doubtful and not taken.needs:
        return f"may link to {name}"
    counts = {
        contract: len({(need.module, need.symbol) for need in taken.of(contract) if need.symbol})
        for contract in sorted(taken.contracts)
    }
    libraries = len({need.module for need in taken.needs if not need.symbol})
    phrases = {
        "cython": "cimports {} from",
        "native": f"links to {libraries} librar{'y' if libraries == 1 else 'ies'}, with {{}}, of",
        "numpy": "uses the C API of",
    }
    parts = [
        phrases.get(contract, "takes {} from").format(counted(count, "symbol"))
        for contract, count in counts.items()
    ]
    return f"{' and '.join(parts) or 'cimports nothing from'} {name}"


def _print(report: CheckReport, everything: bool) -> None:
    consumer = report.consumer
    for index, provider in enumerate(report.providers):
        gap = "\n" if index else ""
        given = {result.provider for result in provider.results}
        name = given.pop() if len(given) == 1 else provider.name
        summary, is_conda = _summary(provider, name), any(each.build for each in provider.results)
        say(f"{gap}{consumer.name} {consumer.version} ({consumer.platform}) {summary}\n")
        for earlier, result in zip([None, *provider.results], provider.results, strict=False):
            _print_result(result, earlier, everything)
        say()
        if any(is_hazard(each) for result in provider.results for each in result.findings):
            say(_OF_HAZARDS)
        is_blind = all(each.verdict == "ok" and not each.has_compared for each in provider.results)
        if is_blind and not provider.range:
            say("No range: nothing was compared, so this says nothing of its pin.")
        elif provider.range:
            for package in provider.packages:
                say(f"conda     {package} {provider.range.conda}")
                if not (is_conda and provider.taken and provider.taken.contracts == {"native"}):
                    say(f"PEP 440   {package}{provider.range.pep440}")
            if len(provider.packages) > 1:
                say(f"          Require {provider.packages[0]}, and only constrain the other.")
            last = provider.results[-1]
            if last.verdict == "ok" and not any(map(is_hazard, last.findings)):
                say(f"          No release after {last.version} was checked.")
            if is_conda:
                say(_OF_BUILDS)
        else:
            line = " in the declared major line" if provider.declared else ""
            say(f"No range: no release that was checked{line} is known to fit.")
        say(f"Declared  {', '.join(provider.declared) or 'no pin'}")
        if is_conda and consumer.kind == "conda":
            say(_OF_A_CHANNEL)
        for finding in provider.findings:
            text = f"{finding.severity}: {finding.rule}: {finding.cause}; {finding.fix}"
            say(text, finding.severity)
    for reason in dict.fromkeys(each.reason for each in report.skipped):
        skipped = (f"{e.provider} {e.version}" for e in report.skipped if e.reason == reason)
        say(f"Skipped ({reason}): {', '.join(skipped)}")


def _print_result(result: Fit, earlier: Fit | None, everything: bool) -> None:
    notes = f" {result.build}" if result.build else ""
    notes += " (yanked)" if result.yanked else ""
    notes += " (nothing was compared)" if result.verdict == "ok" and not result.has_compared else ""
    notes += f" (a real import: {result.confirmed})" if result.confirmed else ""
    say(f"{result.verdict:<8}{result.provider} {result.version}{notes}", result.verdict)
    if earlier and result.findings and result.findings == earlier.findings and not everything:
        say("          as above")
        return
    lines = list(dict.fromkeys(map(_line, result.findings)))
    limit = len(lines) if everything else _FINDINGS_SHOWN
    for line in (*lines[:limit], *and_more(lines, limit, "(--all lists them)")):
        say(f"          {line}")


def _line(finding: Finding) -> str:
    """A finding in one line. An error names its own subject, and has the range for a fix."""
    if finding.rule != "unknown":
        return finding.cause
    return f"{finding.subject}: {finding.cause}; {finding.fix}".removeprefix(": ")
