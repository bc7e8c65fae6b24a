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
from abipin.report.check import check_lines, outcome_line, takes_text
from abipin.report.findings import gravest
from abipin.report.own_pins import advice_lines, checks_annotations, checks_markdown, own_pins_lines
from abipin.sources.refs import Selection


class ProviderJson(Struct):
    name: str  # the provider's name; that in abipin.toml, if one describes it
    cimports: int | None  # how many symbols are cimported from it; null if no release was read
    summary: str  # what the consumer takes from it, in words
    declared: Sequence[str]  # the consumer's own requirements on it
    range: RangeJson | None  # the releases that fit


class CheckedFileJson(Struct):
    consumer: FileJson  # the file that was checked
    results: Sequence[FitJson]  # the verdict on each release, of every provider
    # The releases that fit. Null if none fits, nothing was compared, an admitted release has only
    # an sdist, or there are several providers.
    range: RangeJson | None
    # What is wrong with the declared pins, and what could not be judged.
    findings: Sequence[Finding]
    providers: Sequence[ProviderJson]  # each provider that was judged
    skipped: Sequence[SkippedJson]  # the releases that were not judged, such as those with no file


class RequirementJson(Struct):
    provider: str  # the package that it is on
    key: str  # `depends` or `constrains`
    old: str | None  # the requirement to replace, or null for one to add
    new: str  # the requirement to write
    files: Sequence[str]  # the files that it is for; empty if it serves all


class CheckJson(Struct, kw_only=True):
    """If one file was checked, its fields are at the top too."""

    consumer: FileJson | UnsetType = UNSET  # as in `files`
    results: Sequence[FitJson] | UnsetType = UNSET  # as in `files`
    range: RangeJson | UnsetType | None = UNSET  # as in `files`
    findings: Sequence[Finding] | UnsetType = UNSET  # as in `files`
    providers: Sequence[ProviderJson] | UnsetType = UNSET  # as in `files`
    skipped: Sequence[SkippedJson] | UnsetType = UNSET  # as in `files`
    files: Sequence[CheckedFileJson]  # the result for each file
    requirements: Sequence[RequirementJson]  # the requirements to write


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
    help="Judge only the pin on this package. Repeatable.",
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
    \f
    ### Verdicts

    | Verdict | Meaning | Exit code |
    |---|---|---|
    | `ok` | Every need on the provider is met, or there is none | 0 |
    | `risky` | Its needs are met, but calls may crash | 1 |
    | `fails` | The import or the loader fails, or the release is listed as broken | 1 |
    | `unknown` | abipin could not tell | 2, unless another release gives 1 |

    - `ok` [does not say that the pair imports](../explanation/verdicts.md#what-ok-does-not-cover):
      what either side takes from the standard library is judged only by `--confirm`.
    - A pair is `risky` if a type has grown or [changed](rules.md#changed-types), if a
      [declared break](rules.md#declared-break) hits the consumer, or if an old pybind11 meets NumPy
      2.
    - A pair is `unknown` if a binary could not be read, or the provider could not be imported. It
      is also `unknown` where a [variant](rules.md#variants), a
      [symbol's owner](rules.md#whose-symbol-it-is) or the release that a wheel
      [was built against](rules.md#changed-types) is in doubt.
    - Every binary of the consumer counts, also one that its package loads only on demand.

    ### When nothing is compared

    A release with which no need was compared is `skipped` in the text, and `ok` in JSON, where
    `checked` counts the needs. It gives no range and no advice.

    | Nothing was compared, because | Exit code |
    |---|---|
    | The consumer takes nothing from what it requires, as it loads | 0: "Nothing to compare" |
    | It takes nothing under the contracts that `--contract` chose | 0, and the first line says so |
    | It neither requires the provider that you named nor takes anything from it | 2 |
    | A saved snapshot is older than a contract under which it has needs | 2 |
    | A requirement could not be read, and may have what it takes | 2 |
    | All that it takes is names of a package that it does not require | 2 |

    ### A file's own pins

    Without `--against`, the providers are the requirements that the file takes something from on
    import. The other requirements are named. Each provider is judged by itself, with no solve.

    | The file takes | What is judged |
    |---|---|
    | Anything from a requirement | Every admitted release |
    | Something that it cannot load without, from an extra | Every release that the extras admit |
    | Something compiled, from an indirect requirement | Every release, with `not-required` |
    | Something compiled, from the project's provider | The same, if it does not require it |
    | Only names, from an indirect requirement | Nothing, with `not-required`; see above |
    | A module that none of these has | Nothing, and it exits 2: require the package |
    | A library that none of these has | Nothing, with `not-required`: it is the system's |

    - A yanked release is skipped, unless the pin is `==` that release.
    - A pre-release is skipped for a wheel, unless the pin names one or admits nothing else.
    - A release with no file for the Python and platform is skipped. If it has an sdist and is newer
      than every wheel, pip would build it, so it is `unknown`.
    - If the file takes only Python names, a release that pip would build is judged by its wheel for
      another Python, with `built-by-pip`. That is done for one that is newer than every wheel, and
      for older ones if no release with a wheel is `ok`.
    - A release that is among the checked files is judged in place of the published one.
    - Of several conda builds, the newest that the pin admits is judged. They come from `--channel`,
      or else from the project's channels.
    - A pure or abi3 wheel is judged for abipin's own Python, or for `--python`.

    The requirement to write is the declared one, with the bounds that it lacks. It keeps its
    extras, its marker and its other bounds, and is never wider. One requirement serves all the
    files. Where none can, each is named with its files. A metapackage admits later binaries than
    its own, so a second requirement caps those.

    ### Against given releases

    `--against` takes a release, a range, a file or a saved snapshot.

    - Releases with no file for the consumer's Python and platform are skipped, and listed.
    - abipin imports only the modules that the consumer cimports from, once, in a throwaway
      environment. If one fails, the release is installed whole and tried again.
    - A release that imports setuptools, packaging, typing-extensions or NumPy without requiring it
      is given that too.
    - A provider of [another platform](#other-platforms) needs an emulator or a snapshot, and is
      else `unknown`. Save one there with `abipin inspect REF --output FILE`.
    - A snapshot of another platform than the consumer's can show a changed or missing function,
      which is `fails`. Otherwise it gives `unknown`.
    - A snapshot of another Python settles functions. It does not settle types, whose sizes vary
      with the Python.

    ### The range

    If 2.11.3 fits and 2.13.2 does not, the range ends at `<2.12.0a0`.

    - The range starts at the oldest `ok` release. It ends right after the newest, at the place
      where the next checked release differs.
    - It ends no later than its line, or the next declared break that may hit the consumer. It stays
      within the major lines that the pin admits.
    - It is wider than the consumer's pin only by releases that were judged under every contract,
      with their types or headers compared. Python names alone widen nothing, and nor does a run
      with `--contract`.
    - Beyond the newest checked release, it admits only what the pin does.
    - A checked release that is not `ok` becomes a hole, such as `!=12.6.1`. So does one that is
      listed as broken.
    - A release that was not checked makes no hole. Give a whole line for a range that you mean to
      publish.
    - The consumer's requirement, without extras, is compared with the verdicts. That gives
      `pin-too-loose` or `pin-too-tight`.

    ### Confirming by a real import

    `--confirm` runs the consumer's code. It installs each pair with its other dependencies,
    whatever the pin says, and loads it without network access.

    - Modules are imported, with those that a conda package's tests import. A wheel's libraries are
      opened.
    - A conda package's programs and libraries are bound by `ldd -r`, and not started.
    - NumPy, SciPy, PyYAML, six or typing-extensions is added if a package imports it without
      requiring it.

    | The load | `confirmed` | The verdict |
    |---|---|---|
    | Succeeds | `ok`, or `risky` if Cython warns | The same, but an earlier `risky` stays |
    | Gives an error of Cython, NumPy or the loader about the provider | `fails` | `fails` |
    | Fails in a binary, as in sip or pybind11, because of the provider | `fails` | `fails` |
    | Fails in a package that imports with another admitted release | `fails` | `fails` |
    | Fails over a third package | `unknown` | `fails` if the binaries show that, else `unknown` |
    | Finds one of the provider's libraries on this machine instead | `unknown` | Likewise |
    | Fails in another way, or cannot be installed | `unknown` | Likewise, with the error |

    The provider is taken for the cause if the error has its name, or a C++ type that it defines. It
    is also the cause if the same binary loads with another release that the pin admits. A module
    that fails for an unrelated reason is [passed over](rules.md#module-not-imported).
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
    say(*outcome_line(reports))
    if len(reports) == 1:
        say_all(check_lines(reports[0], everything))
        return
    for report in reports:
        say(f"\n{report.consumer.filename}")
        say_all(check_lines(report, everything))
    if advice := "\n".join(advice_lines(reports)).rstrip():
        say(f"\n{advice}")


def _print_json(reports: Sequence[CheckReport]) -> None:
    files = [
        fields_of(CheckedFileJson, each, providers=list(map(_provider, each.providers)))
        for each in reports
    ]
    lone = files[0] if len(files) == 1 else {}
    print_json(CheckJson, files=files, requirements=requirements_for(reports), **lone)


def _provider(report: ProviderReport) -> dict[str, object]:
    cimports = None if report.taken is None else len(report.taken.of("cython"))
    summary = takes_text(report)
    return fields_of(ProviderJson, report, cimports=cimports, summary=summary)
