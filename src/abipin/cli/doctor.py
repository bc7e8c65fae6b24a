"""abipin doctor"""

from collections.abc import Sequence
from pathlib import Path

import click
from msgspec import Struct

from abipin.cli.options import common_options, contract_option, current_project
from abipin.cli.output import fields_of, finish, print_json, say_all, showing_progress
from abipin.doctor.environment import read_environment
from abipin.doctor.pairs import Pair
from abipin.doctor.remedy import advise
from abipin.doctor.remembered import diagnose_or_recall
from abipin.findings import Finding, Verdict
from abipin.report.doctor import doctor_lines
from abipin.report.lines import of_contracts


class PairJson(Struct):
    consumer: str  # the installed package that takes something
    consumer_version: str  # its version
    provider: str | None  # the package that it takes it from; null if none provides it
    version: str | None  # the provider's version
    verdict: Verdict  # what becomes of the pair
    findings: Sequence[Finding]  # the reasons
    checked: dict[str, int]  # by contract, how many needs were compared
    types_compared: bool | None  # whether types were compared; null if the question did not arise
    confirmed: Verdict | None  # the verdict of the real import, or null if none was tried


class RemedyJson(Struct):
    provider: str | None  # the provider of the first fault that it mends
    command: str  # the command to run
    checked: bool  # always true: its result was judged in a copy of the environment
    note: str  # what the command changes


class DoctorJson(Struct):
    environment: str  # the environment's folder
    pairs: Sequence[PairJson]  # each consumer with each of its providers
    # First the damaged files, whose `module` is the package that lost them. Then the findings of
    # each pair that is not `ok`.
    findings: Sequence[Finding]
    remedies: Sequence[RemedyJson]  # at most one command, for all the faults
    unmended: Sequence[str]  # for each fault with no command, a sentence that says why
    skipped: Sequence[str]  # the packages that were not read as consumers
    notes: Sequence[Finding]  # the findings that leave the exit code as it is
    # Where types were compared: `everywhere` with `--confirm`, or else `where-suspect`, which is
    # across a declared break and where a pin is not met.
    types: str


@click.command("doctor")
@click.argument("env", required=False, type=click.Path(path_type=Path))
@click.option(
    "--package", "names", multiple=True, metavar="GLOB", help="Only these packages. Repeatable."
)
@click.option(
    "--confirm",
    is_flag=True,
    help="Also really import each package, and its binaries.",
)
@contract_option
@common_options
def command(env: Path | None, names: tuple[str, ...], confirm: bool, as_json: bool) -> None:
    """Find the installed packages that do not fit each other, and the command that fixes them.

    ENV is an environment's folder or its Python; by default, the active one. Finding why an
    import fails needs no network. Finding the fix does, since each is tried on a copy first.

    \b
    Example:
      abipin doctor .venv
    \f
    It exits 1 if files are damaged, or a pair fails or is risky. Else it exits 2 if a pair could
    not be checked. A note leaves the exit code as it is.

    - `doctor` reads the binaries and the Python source of the pip and conda packages, and of the
      folders that `.pth` files add. A conda environment need not have Python.
    - It imports the modules that they cimport, and changes nothing.
    - `--package` reads only the named packages. Naming a provider checks its consumers.
    - `--confirm` loads each package [as `check` does](#confirming-by-a-real-import), but has no
      other release to compare with.

    ### The command that doctor prints

    There is one command for all the faults. It names every package that changes.

    | The environment | The command |
    |---|---|
    | A virtual environment | `python -m pip install`, or `uv pip install` if uv made it |
    | That of a uv project | `uv add`, so that the next sync keeps the fix |
    | A conda environment | `install` of conda, mamba or micromamba, whichever last changed it |
    | That of a pixi workspace | `pixi add`, to the default feature |

    A conda command names the channels that the packages came from. For a pair, `doctor` tries in
    this order:

    1. Other conda builds of the provider, then up to 12 of its releases, nearest first. It passes
       over yanked and broken ones.
    2. A newer consumer, an older one, and the consumer's other builds.
    3. A provider that another package's pin rules out, with that package moved too.

    Each try is resolved, made in a linked copy of the environment under the cache, and examined. A
    command is printed only if its copy has lost the fault and gained none. The command itself is
    not run. Without one, `doctor` says why: whose pin is in the way, or that the releases are out
    of reach.

    Wheels come from pip's indexes, also for a uv or pixi project. A package from a path or a URL is
    never replaced, unless it is the project's provider. No sdist is built.

    ### What doctor counts as a fault

    - [Missing and overwritten files](rules.md#rules-on-an-environment) are faults.
    - A pair is `risky` if the consumer's own requirement excludes the provider.
    - A package `fails` if importing it imports a module that nothing has, or takes a name that this
      Python's standard library lacks. Unless that is a requirement's module, `doctor` really
      imports the package to be sure. A plug-in gets only a note: that is a package which another
      requires, and none always imports.
    - With `--confirm`, a package `fails` if its import raises an ImportError, AttributeError,
      NameError, SyntaxError, TypeError or ValueError. Any other error gets a note, since the
      package may only want its settings. With `--package` every error counts.
    - A package that imports, and has a module that does not, gets a note. With `--package` it is
      `risky`.
    - A package with [a module for a later NumPy](rules.md#the-numpy-contract) is imported, to see
      that it does without that module.
    - Of a package's [variants](rules.md#variants), only the one that would be loaded counts.
    - Declared breaks and broken releases count. For a provider other than the built-in one, run
      `doctor` in its project, or give `--project`.
    - [Types are compared](rules.md#changed-types) across a declared break and where a pin is not
      met, and with `--confirm` everywhere. That downloads the release that the package was built
      against. The summary counts those pairs.
    - A conda package's record of its build comes from the installer's cache, or else from its
      channel.

    A library that no installed package provides is reported too. The system's folders are not
    searched for it.

    - If only a part of the package needs it, such as a plug-in, that is a note.
    - If a module, a program or a library in `lib/` needs it, the package `fails`. That holds for a
      conda package, for one that lacks a requirement, and for one whose search path leads to
      another package.
    - Any other wheel is `unknown`, since the system may have the library. If `--confirm` finds that
      it does, the pair is `ok`, with the note `from-system`.

    ### What doctor does not look at

    - Compiled test modules, the user site folder, `PYTHONPATH`, and editable consumers that an
      import hook finds.
    - A module that cimports from an absent package. It is taken to be optional, unless its package
      lacks a requirement.
    - A package whose project says `decode = false`, as a consumer. It is named as skipped.
    """
    project = current_project(announce=False)
    with showing_progress():
        environment = read_environment(env)
        diagnosis = diagnose_or_recall(project, environment, names, confirm=confirm)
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
        scope = of_contracts(project.contracts is not None)
        say_all(doctor_lines(environment.prefix, diagnosis, advice, scope))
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
