"""abipin doctor"""

from pathlib import Path

import click

from abipin.cli import outputs
from abipin.cli.options import common_options, contract_option, current_project
from abipin.cli.output import fields_of, finish, print_json, say_all, showing_progress
from abipin.doctor.diagnose import diagnose
from abipin.doctor.environment import read_environment
from abipin.doctor.pairs import Pair
from abipin.doctor.remedy import remedies
from abipin.report.doctor import doctor_lines


@click.command("doctor")
@click.argument("env", required=False, type=click.Path(path_type=Path))
@click.option("--package", "names", multiple=True, metavar="GLOB", help="Only these consumers.")
@click.option("--confirm", is_flag=True, help="Also really import each package's binaries.")
@contract_option
@common_options
def command(env: Path | None, names: tuple[str, ...], confirm: bool, as_json: bool) -> None:
    """Find the installed packages whose binaries do not fit, and the command that fixes them.

    ENV is an environment's folder or its Python; by default, the active one. Finding why an
    import fails needs no network. With one, the release in the command has been checked to fit.

    \b
    Example:
      abipin doctor .venv
    """
    project = current_project(announce=False)
    with showing_progress():
        environment = read_environment(env)
        diagnosis = diagnose(project, environment, names, confirm=confirm)
        fixes = remedies(project, environment, diagnosis.pairs)
    pairs, skipped = diagnosis.pairs, [each.label for each in diagnosis.skipped]
    faulty = [pair for pair in pairs if pair.fit.verdict != "ok"]
    if as_json:
        print_json(
            outputs.DoctorJson,
            environment=environment.prefix,
            pairs=list(map(_fields, pairs)),
            findings=[finding for pair in faulty for finding in pair.fit.findings],
            notes=diagnosis.notes,
            remedies=fixes,
            skipped=skipped,
            types=diagnosis.types,
        )
    else:
        say_all(doctor_lines(environment.prefix, diagnosis, fixes))
    finish(diagnosis.exit_code)


def _fields(pair: Pair) -> dict[str, object]:
    return fields_of(
        outputs.PairJson,
        pair.fit,
        consumer=pair.package.name,
        consumer_version=pair.package.version,
        provider=pair.provider and pair.provider.name,
        version=pair.provider and pair.provider.version,
    )
