"""abipin bump"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import click
from msgspec import Struct

from abipin.building.bump import Bumped, bump, regenerate, set_build_number
from abipin.building.recipes import stale_recipes
from abipin.cli import outputs
from abipin.cli.options import common_options, current_project
from abipin.cli.output import finish, print_json, say
from abipin.config.model import Project
from abipin.text import counted
from abipin.versions import parse_version


class ChangeJson(Struct):
    package: str  # the package whose requirements or cells changed
    old: str | None  # what it had, or null if this is new
    new: str | None  # what it has now, or null if that is gone


class BumpJson(Struct):
    files: Sequence[outputs.Text]  # the files that were written
    changes: Sequence[ChangeJson]  # what differs from the previous record
    notes: Sequence[str]  # the warnings


class StaleJson(Struct):
    """With `--check`:"""

    stale: Sequence[outputs.Text]  # the files of recipe/ that are out of date


@click.command("bump")
@click.argument("version", required=False)
@click.option(
    "--source",
    metavar="FILE|URL|index",
    help="The tarball, or `index` to go by the published wheels alone. Default: build.source_url.",
)
@click.option("--sha256", metavar="HEX", help="The tarball's hash, which saves downloading it.")
@click.option(
    "--build-number", type=click.IntRange(min=0), metavar="N", help="Set only VERSION's number."
)
@click.option("--check", is_flag=True, help="Write nothing; exit 1 if recipe/ is out of date.")
@common_options
def command(
    version: str | None,
    source: str | None,
    sha256: str | None,
    build_number: int | None,
    check: bool,
    as_json: bool,
) -> None:
    """Record a version's source, and regenerate recipe/.

    Shows the requirements and cells that changed. Without VERSION, only regenerates.

    \b
    Example:
      abipin bump 12.9.10
    \f
    It records the tarball's sha256, the licence, the requirements and the cells of the published
    wheels. The version becomes the line's `recipe.version`. Run plain `abipin bump` after you
    declare a boundary.

    - With `--sha256`, the licence and the requirements come from the published wheels. With
      `--source index` they do too, and no sha256 is recorded.
    - Requirements that `pyproject.toml` does not state are read from the published wheel. Before
      there is one, `bump` builds the metapackage to learn them. The binaries keep the previous
      version's, with a warning.

    ### The recipes

    | In `recipe/N/` | Builds |
    |---|---|
    | `source/` | With rattler-build, from the pinned tarball or `$SOURCE_DIR` |
    | `wheels/` | With rattler-build, from the wheels in `$WHEEL_DIR` |
    | `source-conda-build/`, `wheels-conda-build/` | The same, with conda-build |
    | `cibuildwheel/` | With cibuildwheel alone: the line's matrix, variables and repair command |

    They are plain files: `rattler-build build -r recipe/12/source` needs no abipin.

    - Text between `# abipin: begin` and `# abipin: end` is generated. abipin writes it anew for the
      version that it builds, so a new version needs no edit.
    - Text outside those regions is yours. It is kept, and it is built. A project with no `recipe/`
      gets generated recipes.
    - From a line's `split_at`, a recipe has two outputs. Both export the pin on the package of
      binaries alone.
    - A source recipe builds the newest version whose sha256 is recorded. Run `bump` before you give
      it a later checkout in `SOURCE_DIR`.
    - Where the source limits a package that `host` lists, as with `cython>=3.2,<3.3`, the recipe
      has that limit too.
    - `cibuildwheel/` uses the machine's own toolkit, so set each of `build.toolkit_variables`. It
      does not add a version's `requires`.

    The source recipes follow conda-forge's conventions:

    - The version stands once. The URL, the pins and each `{major}` and `{minor}` follow it.
    - A cross-build gets its own Python and `cross-python`, and Cython, NumPy or pybind11 if `host`
      has them.
    - `python_min` is the oldest Python of the line that the release admits. Older ones are skipped,
      as are platforms that the line lacks.
    - The metapackage is built once, on the line's first platform, with `python_min`.
    - The tests compile and import a module that cimports the provider, with the headers of `build`
      and `host`.
    - conda-smithy's linter gives no hint. Its two rules that ask GitHub have not been run: whether
      each maintainer exists, and its hints on single packages.
    """
    if check and version:
        raise click.UsageError("--check takes no VERSION.")
    if not version and (source or sha256 or build_number is not None):
        raise click.UsageError("--source, --sha256 and --build-number need a VERSION.")
    if build_number is not None and (source or sha256):
        raise click.UsageError("--build-number goes with neither --source nor --sha256.")
    if sha256 and not re.fullmatch(r"[0-9a-fA-F]{64}", sha256):
        raise click.UsageError("--sha256 takes 64 hexadecimal digits.")
    project = current_project()
    if check:
        _report_stale(project, as_json)
    release = parse_version(version) if version else None
    title = f"{project.provider.name} {release}"
    if release is None:
        bumped = regenerate(project)
        done, same = "Regenerated recipe/.", _current(project)
    elif build_number is not None:
        bumped = set_build_number(project, release, build_number)
        done = f"Set the build number of {title} to {build_number}."
        same = f"Nothing changed: {title} has the build number {build_number} already."
    else:
        bumped = bump(project, release, source, sha256 and sha256.lower())
        done = f"Recorded {title} in {project.file.name}."
        same = f"Nothing changed: {project.file.name} has the same record of {title} already."
    if as_json:
        print_json(BumpJson, bumped)
        return
    say(done if bumped.files else same)
    _print_bumped(bumped)
    if bumped.files:
        again = f" Then release {release} again." if build_number is not None else ""
        say(f"Review and commit what was written.{again}")


def _current(project: Project) -> str:
    if (project.root / "recipe").is_dir():
        return "recipe/ is up to date."
    return "Nothing is out of date: the project has no recipe/. `abipin bump VERSION` writes one."


def _report_stale(project: Project, as_json: bool) -> NoReturn:
    stale = list(stale_recipes(project))
    if as_json:
        print_json(StaleJson, stale=stale)
    elif stale:
        say(f"Out of date: {counted(len(stale), 'file')} of recipe/.", "fails")
        for file in stale:
            say(f"  {_from_here(file)}")
        say("Run `abipin bump`, and commit what it writes.")
    else:
        say(_current(project))
    finish(1 if stale else 0)


def _print_bumped(bumped: Bumped) -> None:
    for change in bumped.changes:
        say(f"{change.package}: {change.old or '(none)'} -> {change.new or '(none)'}")
    for file in bumped.files:
        say(f"Wrote {_from_here(file)}")
    for note in bumped.notes:
        say(note, "warning")


def _from_here(file: Path) -> Path:
    here = Path.cwd()  # the project may be elsewhere, as the built-in one is
    return file.relative_to(here) if file.is_relative_to(here) else file
