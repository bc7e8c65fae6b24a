from typing import TYPE_CHECKING

import click

from abipin.cli.needs import identity
from abipin.cli.options import common_options, selection_options
from abipin.cli.output import finish, print_json, progress, say

if TYPE_CHECKING:
    from abipin.abi.check import ProviderReport, Report, Result
    from abipin.abi.range import Range
    from abipin.findings import Finding

_COLOURS = {"ok": "green", "risky": "yellow", "unknown": "yellow", "fails": "red"}
_FINDINGS_SHOWN = 3


@click.command("check")
@click.argument("consumer")
@click.option(
    "--against",
    multiple=True,
    required=True,
    metavar="REF",
    help="A provider release, a range of them, or a bare name for all. Repeatable.",
)
@click.option("--confirm", is_flag=True, help="Also import each pair in a throwaway environment.")
@click.option("--all", "everything", is_flag=True, help="List every finding in the text.")
@selection_options
@common_options
def command(
    consumer: str,
    against: tuple[str, ...],
    confirm: bool,
    everything: bool,
    python: str | None,
    platform: str | None,
    channels: tuple[str, ...],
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
    from abipin.abi.check import check
    from abipin.artifacts.refs import Selection

    selection = Selection.parse(python, platform, channels)
    with progress() as show:
        report = check(consumer, against, selection, confirm=confirm, progress=show)
    if as_json:
        print_json(_as_fields(report))
    else:
        _print(report, everything)
    finish(report.exit_code)


def _as_fields(report: "Report") -> dict[str, object]:
    providers = [
        {
            "name": each.name,
            "cimports": None if each.taken is None else len(each.taken.needs),
            "summary": _summary(each, each.name),
            "declared": each.declared,
            "range": _range_fields(each.range),
        }
        for each in report.providers
    ]
    return {
        "consumer": identity(report.consumer),
        "results": report.results,
        "range": providers[0]["range"] if len(providers) == 1 else None,
        "findings": [finding for each in report.providers for finding in each.findings],
        "providers": providers,
        "skipped": report.skipped,
    }


def _range_fields(fitting: "Range | None") -> dict[str, str] | None:
    return {"conda": fitting.conda, "pep440": fitting.pep440} if fitting else None


def _summary(provider: "ProviderReport", name: str) -> str:
    if provider.taken is None or provider.taken.unread:
        return f"may cimport from {name}"
    count = len({(need.module, need.symbol) for need in provider.taken.needs})
    amount = f"{count} symbol{'s' if count > 1 else ''}" if count else "nothing"
    return f"cimports {amount} from {name}"


def _print(report: "Report", everything: bool) -> None:
    consumer = report.consumer
    for index, provider in enumerate(report.providers):
        gap = "\n" if index else ""
        given = {result.provider for result in provider.results}
        name = given.pop() if len(given) == 1 else provider.name
        summary = _summary(provider, name)
        say(f"{gap}{consumer.name} {consumer.version} ({consumer.platform}) {summary}\n")
        for earlier, result in zip([None, *provider.results], provider.results, strict=False):
            _print_result(result, earlier, everything)
        say()
        if provider.range:
            say(f"conda     {name} {provider.range.conda}")
            say(f"PEP 440   {name}{provider.range.pep440}")
        else:
            line = " in the declared major line" if provider.declared else ""
            say(f"No range: no release that was checked{line} is known to fit.")
        say(f"Declared  {', '.join(provider.declared) or 'no pin'}")
        for finding in provider.findings:
            text = f"{finding.severity}: {finding.rule}: {finding.cause}; {finding.fix}"
            say(text, "red" if finding.blocks else None)
    for reason in dict.fromkeys(each.reason for each in report.skipped):
        skipped = (f"{e.provider} {e.version}" for e in report.skipped if e.reason == reason)
        say(f"Skipped ({reason}): {', '.join(skipped)}")


def _print_result(result: "Result", earlier: "Result | None", everything: bool) -> None:
    notes = " (yanked)" if result.yanked else ""
    notes += f" (a real import: {result.confirmed})" if result.confirmed else ""
    say(f"{result.verdict:<8}{result.provider} {result.version}{notes}", _COLOURS[result.verdict])
    if earlier and result.findings and result.findings == earlier.findings and not everything:
        say("          as above")
        return
    lines = list(dict.fromkeys(map(_line, result.findings)))
    shown = lines if everything else lines[:_FINDINGS_SHOWN]
    for line in shown:
        say(f"          {line}")
    if len(lines) > len(shown):
        say(f"          and {len(lines) - len(shown)} more (--all lists them)")


def _line(finding: "Finding") -> str:
    """An error names its own subject, and has the range for a fix."""
    if finding.rule != "unknown":
        return finding.cause
    return f"{finding.subject}: {finding.cause}; {finding.fix}".removeprefix(": ")
