"""abipin doctor"""

from collections.abc import Sequence
from pathlib import Path

import click
from msgspec import Struct

from abipin.cli.options import common_options, contract_option, current_project
from abipin.cli.output import fields_of, finish, print_json, say_all, showing_progress
from abipin.doctor.diagnose import diagnose
from abipin.doctor.environment import read_environment
from abipin.doctor.pairs import Pair
from abipin.doctor.remedy import advise
from abipin.findings import Finding, Verdict
from abipin.report.doctor import doctor_lines


class PairJson(Struct):
    consumer: str
    consumer_version: str
    provider: str | None
    version: str | None
    verdict: Verdict
    findings: Sequence[Finding]
    checked: dict[str, int]
    types_compared: bool | None
    confirmed: Verdict | None


class RemedyJson(Struct):
    provider: str | None
    command: str
    checked: bool
    note: str


class DoctorJson(Struct):
    environment: str
    pairs: Sequence[PairJson]
    findings: Sequence[Finding]
    remedies: Sequence[RemedyJson]
    unmended: Sequence[str]
    skipped: Sequence[str]
    notes: Sequence[Finding]
    types: str


@click.command("doctor")
@click.argument("env", required=False, type=click.Path(path_type=Path))
@click.option("--package", "names", multiple=True, metavar="GLOB", help="Only these consumers.")
@click.option("--confirm", is_flag=True, help="Also really import each package's binaries.")
@contract_option
@common_options
def command(env: Path | None, names: tuple[str, ...], confirm: bool, as_json: bool) -> None:
    """Find the installed packages whose binaries do not fit, and the command that fixes them.

    ENV is an environment's folder or its Python; by default, the active one. Finding why an
    import fails needs no network. The command needs one, since its result is judged first.

    \b
    Example:
      abipin doctor .venv
    """
    project = current_project(announce=False)
    with showing_progress():
        environment = read_environment(env)
        diagnosis = diagnose(project, environment, names, confirm=confirm)
        advice = advise(project, diagnosis, names, confirm=confirm)
    pairs, skipped = diagnosis.pairs, [each.label for each in diagnosis.skipped]
    faulty = [pair for pair in pairs if pair.fit.verdict != "ok"]
    if as_json:
        print_json(
            DoctorJson,
            environment=str(environment.prefix),
            pairs=list(map(_fields, pairs)),
            findings=[
                *(each.finding for each in diagnosis.damage),
                *(finding for pair in faulty for finding in pair.fit.findings),
            ],
            notes=diagnosis.notes,
            remedies=[advice.remedy] if advice.remedy else [],
            unmended=advice.unmended,
            skipped=skipped,
            types=diagnosis.types,
        )
    else:
        say_all(doctor_lines(environment.prefix, diagnosis, advice))
    finish(diagnosis.exit_code)


def _fields(pair: Pair) -> dict[str, object]:
    return fields_of(
        PairJson,
        pair.fit,
        consumer=pair.package.name,
        consumer_version=pair.package.version,
        provider=pair.provider and pair.provider.name,
        version=pair.provider and pair.provider.version,
    )
