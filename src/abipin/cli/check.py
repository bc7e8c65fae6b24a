"""abipin check"""

from collections.abc import Sequence

import click
from msgspec import UNSET, Struct, UnsetType

from abipin.checking.check import (
    CheckReport,
    ProviderReport,
    check,
    open_newest,
    requirements_for,
)
from abipin.checking.own_pins import check_own_pins
from abipin.cli.findings import all_option, format_option
from abipin.cli.options import common_options, contract_option, selection_options
from abipin.cli.output import fields_of, finish, print_json, say, say_all, showing_progress
from abipin.cli.outputs import FileJson, FitJson, RangeJson, SkippedJson
from abipin.findings import Finding
from abipin.report.check import check_lines, takes_text
from abipin.report.findings import gravest
from abipin.report.own_pins import advice_lines, checks_annotations, checks_markdown, own_pins_lines
from abipin.sources.refs import Selection


class ProviderJson(Struct):
    name: str
    cimports: int | None
    summary: str
    declared: Sequence[str]
    range: RangeJson | None


class CheckedFileJson(Struct):
    consumer: FileJson
    results: Sequence[FitJson]
    range: RangeJson | None
    findings: Sequence[Finding]
    providers: Sequence[ProviderJson]
    skipped: Sequence[SkippedJson]


class RequirementJson(Struct):
    provider: str
    key: str
    old: str | None
    new: str
    files: Sequence[str]


class CheckJson(Struct, kw_only=True):
    """A lone file's fields are at the top too."""

    consumer: FileJson | UnsetType = UNSET
    results: Sequence[FitJson] | UnsetType = UNSET
    range: RangeJson | UnsetType | None = UNSET
    findings: Sequence[Finding] | UnsetType = UNSET
    providers: Sequence[ProviderJson] | UnsetType = UNSET
    skipped: Sequence[SkippedJson] | UnsetType = UNSET
    files: Sequence[CheckedFileJson]
    requirements: Sequence[RequirementJson]


@click.command("check")
@click.argument("consumers", nargs=-1, required=True, metavar="CONSUMER...")
@click.option(
    "--against",
    multiple=True,
    metavar="REF",
    help="A provider release, a range of them, or pypi:NAME for all. Repeatable.",
)
@click.option(
    "--provider",
    "providers",
    multiple=True,
    metavar="NAME",
    help="Judge only the pin on this package, with every release. Repeatable.",
)
@click.option("--confirm", is_flag=True, help="Also import each pair in a throwaway environment.")
@format_option
@all_option
@selection_options
@contract_option
@common_options
def command(
    consumers: tuple[str, ...],
    against: tuple[str, ...],
    providers: tuple[str, ...],
    confirm: bool,
    style: str,
    everything: bool,
    selection: Selection,
    as_json: bool,
) -> None:
    """Say whether a built consumer fits the releases that its pins admit.

    If not, prints the requirement to write. With --against it judges those releases instead, and
    gives the range that fits. Each file is judged for its own Python and platform, and pypi:NAME
    is the newest release. Exits 1 if a release fails or is risky, else 2 if anything is unknown.

    \b
    Example:
      abipin check dist/*.whl
      abipin check pypi:rmm-cu12==24.12.0 --against "pypi:cuda-python>=12,<13"
    """
    if against and providers:
        raise click.UsageError("--provider does not go with --against, which names the provider.")
    refs = list(dict.fromkeys(consumers))
    with showing_progress():
        if against:
            reports = [check(each, against, selection, confirm=confirm) for each in refs]
        else:
            files = [open_newest(each, selection) for each in refs]
            reports = check_own_pins(files, providers, selection, confirm=confirm)
    if as_json or style == "json":
        _print_json(reports)
    elif style == "markdown":
        say(checks_markdown(reports, everything))
    elif style == "github":
        say(checks_annotations(reports, everything))
    elif against:
        _print_ranges(reports, everything)
    else:
        say_all(own_pins_lines(reports, everything))
    finish(gravest(each.exit_code for each in reports))


def _print_ranges(reports: Sequence[CheckReport], everything: bool) -> None:
    if len(reports) == 1:
        say_all(check_lines(reports[0], everything))
        return
    for report in reports:
        say(report.consumer.filename)
        say_all(check_lines(report, everything))
        say()
    for line in advice_lines(reports):
        say(line)


def _print_json(reports: Sequence[CheckReport]) -> None:
    files = [
        fields_of(CheckedFileJson, each, providers=list(map(_provider, each.providers)))
        for each in reports
    ]
    lone = files[0] if len(files) == 1 else {}
    print_json(CheckJson, files=files, requirements=requirements_for(reports), **lone)


def _provider(report: ProviderReport) -> dict[str, object]:
    cimports = None if report.taken is None else len(report.taken.of("cython"))
    summary = takes_text(report, report.name)
    return fields_of(ProviderJson, report, cimports=cimports, summary=summary)
