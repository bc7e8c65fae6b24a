"""abipin doctor"""

from pathlib import Path

import click

from abipin.cli import outputs
from abipin.cli.options import common_options, contract_option, current_project
from abipin.cli.output import BY_EXIT_CODE, fields_of, finish, print_json, progress, say
from abipin.contracts.native.fit import LIBRARY_MISSING
from abipin.doctor.diagnose import diagnose
from abipin.doctor.environment import read_environment
from abipin.doctor.pairs import Pair
from abipin.doctor.remedy import remedies
from abipin.findings import LISTED_BROKEN, TRY_CONFIRM
from abipin.text import and_more

_ERRORS_SHOWN = 3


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
    with progress() as show:
        environment = read_environment(env)
        diagnosis = diagnose(project, environment, names, show, confirm=confirm)
        fixes = remedies(project, environment, diagnosis.pairs, show)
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
        )
        finish(diagnosis.exit_code)
    for pair in faulty:
        _show(pair)
    for remedy in fixes:
        say(f"To fix it:\n  {remedy.command}\n  {remedy.note}\n")
    notes = [f"Note: {each.cause}." for each in diagnosis.notes]
    for line in (*notes[:_ERRORS_SHOWN], *and_more(notes, _ERRORS_SHOWN, "(--json lists them)")):
        say(line)
    if skipped:
        say(f"Not checked as a consumer (decode = false in its abipin.toml): {', '.join(skipped)}.")
    fitting = f"{len(pairs) - len(faulty)} of {len(pairs)} consumer and provider pairs fit"
    if undecided := sum(pair.fit.verdict == "unknown" for pair in faulty):
        fitting += f", and {undecided} could not be checked"
    summary = (
        fitting
        if pairs
        else "no package's binaries take anything from another, so nothing was compared"
    )
    say(f"{environment.prefix}: {summary}.", BY_EXIT_CODE[diagnosis.exit_code])
    finish(diagnosis.exit_code)


def _show(pair: Pair) -> None:
    fit = pair.fit
    fails = "does not import" if pair.package.module_paths else "does not load"
    verb = {"fails": fails, "risky": "may crash"}.get(fit.verdict, "cannot be checked")
    beside = f" with {pair.provider.label}" if pair.provider else ""
    if {each.rule for each in fit.findings if each.blocks} == {LISTED_BROKEN}:
        verb = "is not to be used"
    say(
        f"{pair.package.label} {verb}{'' if pair.provider is pair.package else beside}", fit.verdict
    )
    gravest_first = sorted(fit.findings, key=lambda each: not each.blocks)
    lines = [
        each.cause if fit.breaks else ": ".join(filter(None, (each.module, each.cause)))
        for each in gravest_first
    ]
    for line in (*lines[:_ERRORS_SHOWN], *and_more(lines, _ERRORS_SHOWN, "(--json lists them)")):
        say(f"  {line}")
    blocking = {each.rule for each in fit.findings if each.blocks}
    if blocking == {LIBRARY_MISSING} and not fit.confirmed:
        say("  A copy in the system's folders would hide this. They were not searched.")
    if not (fit.breaks or fit.confirmed) and any(each.fix == TRY_CONFIRM for each in fit.findings):
        say("  --confirm tries a real import.")
    say()


def _fields(pair: Pair) -> dict[str, object]:
    return fields_of(
        outputs.PairJson,
        pair.fit,
        consumer=pair.package.name,
        consumer_version=pair.package.version,
        provider=pair.provider and pair.provider.name,
        version=pair.provider and pair.provider.version,
    )
