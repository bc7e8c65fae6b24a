"""abipin build"""

from pathlib import Path

import click

from abipin.building.recipes import Builder
from abipin.cli.findings import all_option
from abipin.cli.options import FILE, common_options
from abipin.cli.output import say, showing_progress
from abipin.cli.releasing import (
    cell_options,
    destination_options,
    finish_with,
    print_checks,
    print_gates,
    print_notes,
    print_prepared,
)
from abipin.manifest import KINDS, Kind
from abipin.pipeline.cell import BuildOptions
from abipin.pipeline.prepare import prepare
from abipin.pipeline.prepared import Prepared
from abipin.publish.destination import Destination
from abipin.report.published import files_text
from abipin.report.release import build_markdown
from abipin.text import counted
from abipin.versions import parse_version


@click.command("build")
@click.argument("version")
@cell_options
@click.option("--kind", type=click.Choice(("wheel", "conda")), help="Stage only this kind.")
@click.option("--native", is_flag=True, help="Build wheels on this machine, without cibuildwheel.")
@click.option(
    "--compile-conda",
    is_flag=True,
    help="Compile the conda package by the source recipe, and gate it too.",
)
@click.option("--no-sdist", is_flag=True, help="Leave the sdist to another run.")
@destination_options
@click.option("--summary", type=FILE, metavar="FILE", help="Append the results as Markdown.")
@all_option
@common_options
def command(
    version: str,
    source: str,
    pythons: tuple[str, ...],
    platforms: tuple[str, ...],
    kind: Kind | None,
    builder: Builder,
    native: bool,
    compile_conda: bool,
    no_sdist: bool,
    destination: Destination,
    summary: Path | None,
    everything: bool,
    as_json: bool,
) -> None:
    """Build, gate, try and stage cells of a release.

    Publishes nothing. A rerun builds only the cells that are not finished. With --to, it also
    passes over what that destination has.

    \b
    Example:
      abipin build 12.9.10 --python 3.12 --python 3.13
      abipin build 12.9.10 --platform all
    \f
    A **cell** is one platform and one Python of a line. For each cell, abipin does this:

    1. It gets the wheels, or builds them from source.
    2. It gates the wheel that holds the binaries, and checks the line's published dependents
       against it.
    3. It installs and uses each wheel, and tries the consumers on it.
    4. It repackages the wheels for conda, with the binaries byte for byte the same.
    5. It tries each conda package likewise, solves for its `run_exports`, and runs the recipe's
       tests.
    6. It stages the files in `OUT/staging/`, each with the record of its checks.

    A platform stops at its first failure. The exit code is 1 if something breaks, and 2 if a step
    could not run. A failed build shows its command and the end of its log. The whole log is in
    `OUT/logs/`. So is the reason that a cell was stopped, which `publish` and `status` repeat.

    | `--from` | The wheels are |
    |---|---|
    | `index` | The published ones, wherever your pip would look |
    | A folder of wheels | Those in it |
    | A source folder, or its tar or zip archive | Built from it |
    | `upstream` | Built from `build.source_url`, checked against the recorded sha256 |

    A pure-Python provider has one wheel and one `noarch` package. Both are tried on this machine,
    and fill every cell.

    ### Trials

    A check is `passed`, `failed`, `skipped` or `warning`. A `warning` stops a publish with `--to`.

    - **`installs`** runs the pip or micromamba command that the summary prints, on a scratch index
      or channel. It is a `warning` if the command takes the package from another source. Where pip
      has no index, as with `--offline`, uv installs the files, and the check says so.
    - **`smoke test`** runs `smoke_test.code` in that environment, without a network. On Linux, a
      library of `smoke_test.libraries` has to load from the environment itself. So the machine's
      own copy cannot make it pass.
    - **`exports solve`** solves for a consumer that requires only the package's `run_exports`.
    - **`every cell solves`** is for a `noarch` package with a requirement that only some Pythons or
      platforms need. One file serves them all, so it requires that everywhere, as on conda-forge.
      It fails if a cell of the line could then not install it. `build.noarch_specs` mends that.
    - **`recipe tests`** runs the tests that the conda package carries, without tokens or network.
      It uses a private cache, since rattler-build's own run can pass a broken package when a
      namesake is cached. Import tests, `pip_check` and script commands are supported. Any other
      kind exits 2.

    A package keeps its true requirements. One that cannot be installed stops the build with exit 2.
    The destination's own channel and index count, so release a requirement there first.

    - A conda metapackage is only left out, with a `warning`, if the channels lack something that
      its wheel requires.
    - Old releases do not look for libraries in wheels. Their smoke test is run again with the
      wheel's folder on the loader's path, and the summary tells pip's users to do the same.
    - Without `--to`, a line's `large_requirements` are solved for and not installed. The summary
      and the check's `note` say so.

    ### Trying the consumers

    Each [consumer](configuration.md#consumers) is built in each layout that the candidate ships,
    against three releases. Each build has to import with the candidate.

    1. The oldest release that has the layout, and whose promise covers the candidate.
    2. The baseline. Across a boundary, its pins have to exclude the candidate instead.
    3. The candidate.

    - What a consumer needs at run time is read from its built wheel.
    - A consumer that cannot be set up is exit 2, and no break.
    - A build that fails on a symbol of a declared narrow break is `skipped`, since such consumers
      are patched.
    - Without a consumer, the trial is `skipped`.
    - With a GPU, each build also runs its `device_test`.

    ### Reruns and build numbers

    Builds and trials are cached under a digest of their source, wheel bytes, recipe, pins and
    consumers. A rerun repeats only what changed or failed. No two builds give the same bytes, so a
    published cell is never rebuilt. Adding a Python builds only its cell.

    | Changed since publishing | What happens | Fix |
    |---|---|---|
    | The pins, as after a new boundary | Exit 1 | `abipin bump VERSION --build-number N` |
    | The recipe | A note, on the machine that built it | The same |
    | The source | A note, on the machine that built it | A new version |
    | A wheel's bytes | Exit 1 | A new version |

    A new build number rebuilds the conda packages, and leaves the wheels alone. A wheel that an
    earlier run staged for another cell stays staged. If the source has changed since, a note names
    it.

    An abi3 wheel is built once, for the oldest Python of the run. It fills a later cell only once
    that cell has gated and tried it. Where several machines have each built a copy, `publish`
    keeps the oldest Python's, and first tries it in the other cells.

    ### Builds from source

    A line's [`sources`](configuration.md#sources) give each version's folders, variables and build
    requirements. Before anything is compiled, abipin exits 2 in these cases:

    - A package's folder is missing, or its files state another name or version. A version that only
      the build can tell is checked in the wheel.
    - The indexes lack the toolkit, a build requirement, or a dependency of the binaries.
    - The channels lack what the conda package requires. The solver's reason is shown.
    - With `--compile-conda`, the recipe's `build` or `host` does not solve, or its licence file is
      missing.

    The build works on a copy, without environments and earlier build output.

    - Only setuptools-scm gets `.git`, to list data files. Its version is in
      `SETUPTOOLS_SCM_PRETEND_VERSION`.
    - versioneer gets the version in its version file, unless an archive's tag or an sdist states
      one.
    - Each of `build.toolkit_variables` names a small toolkit: the headers and static libraries of
      the line's `headers` and `recipe.toolkit_wheels`. Each wheel is the newest of the release's
      minor version, or the one that `build.toolkit_metapackage` pins.
    - [cibuildwheel](#abipin-cibuildwheel) builds the cell, repairs the wheel, and runs the
      consumers as its test. On Windows it repairs with delvewheel.
    - `--native` uses `build` and the machine's compiler, or else conda-forge's. auditwheel then
      gives the wheel the oldest manylinux tag that its symbols allow. That tag may be as new as the
      machine.

    ### Sdists

    A build from source also stages an sdist of each package, unless `build.sdist` is `false`. The
    backend makes it from a copy that has the checkout's `.git`. If `--from` names the sdist itself,
    that file is published unchanged.

    - The check `sdist builds` builds a wheel from it, by the same route. That wheel must have the
      modules, headers and `.pxd` files of the release's.
    - That costs one more compile, which `--no-sdist` leaves to another run. Of several runs'
      sdists, one is published.
    - setuptools packs no `.pyx` unless it is told to. If an sdist fails the check, abipin adds the
      Cython sources and headers that it lacks, says so, and checks again. In a checkout it adds
      only tracked files.
    """
    options = BuildOptions(
        (kind,) if kind else KINDS,
        builder,
        native,
        compile_conda,
        platforms=platforms,
        sdist=not no_sdist,
    )
    wanted = parse_version(version)
    with showing_progress():
        prepared = prepare(destination, wanted, source, pythons, options)
    if summary:
        with summary.open("a", encoding="utf-8") as stream:
            stream.write(build_markdown(prepared) + "\n")
    if as_json:
        print_prepared(prepared, "json")
    title = f"{destination.project.provider.name} {wanted}"
    say(_headline(title, prepared, destination), "failed" if prepared.refusal else "")
    print_gates([gate for gate in prepared.gates if not gate.exit_code], everything)
    print_checks(prepared)
    print_notes(prepared)
    if prepared.staged:
        say("".join(f"\nStaged {each.path}" for each in prepared.staged))
    print_gates([gate for gate in prepared.gates if gate.exit_code], everything)
    if prepared.staged and not prepared.refusal:
        say(f"To publish them, run: abipin publish {wanted}{destination.option}")
    finish_with(prepared.refusal)


def _headline(title: str, prepared: Prepared, destination: Destination) -> str:
    files = files_text(each.entry for each in prepared.staged)
    if prepared.refusal:
        verb = "Refused" if prepared.refusal.exit_code == 1 else "Could not finish"
        return f"{verb} {title}, and staged {f'only {files}' if prepared.staged else 'nothing'}."
    count = len(prepared.warnings)
    doubts = f", with {counted(count, 'warning')}" if count else ""
    if prepared.staged:
        return f"Built {title} into {destination.out.staging}/{doubts}: {files}."
    return f"Nothing new to stage of {title} for {destination.where}{doubts}."
