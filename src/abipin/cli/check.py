"""abipin check"""

import click

from abipin.checking.check import ProviderReport, check
from abipin.cli import outputs
from abipin.cli.findings import all_option
from abipin.cli.options import common_options, contract_option, selection_options
from abipin.cli.output import fields_of, finish, print_json, say_all, showing_progress
from abipin.report.check import check_lines, takes_text
from abipin.sources.refs import Selection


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
    with showing_progress():
        report = check(consumer, against, selection, confirm=confirm)
    if as_json:
        providers = [
            fields_of(
                outputs.ProviderJson,
                each,
                cimports=_cimports(each),
                summary=takes_text(each, each.name),
            )
            for each in report.providers
        ]
        print_json(outputs.CheckJson, report, providers=providers)
    else:
        say_all(check_lines(report, everything))
    finish(report.exit_code)


def _cimports(provider: ProviderReport) -> int | None:
    return None if provider.taken is None else len(provider.taken.of("cython"))
