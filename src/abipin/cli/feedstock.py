"""abipin feedstock"""

from collections.abc import Sequence
from pathlib import Path

import click
from msgspec import Struct

from abipin.building.feedstock.compare import FeedstockCheck
from abipin.building.feedstock.consumer import ConsumerCheck, OutputPin
from abipin.building.feedstock.recipe import Recipe
from abipin.building.feedstock.request import Output, feedstock_request, output_line, promise_of
from abipin.cli import outputs
from abipin.cli.options import FILE, FOLDER, common_options, current_project
from abipin.cli.output import finish, print_json, say, showing_progress
from abipin.config.model import Project
from abipin.errors import FileError
from abipin.files import write_atomic
from abipin.progress import progress
from abipin.text import some_of


class OutputPinJson(Struct):
    name: str  # the output's name
    version: str  # its version
    build_number: int  # its build number
    built_against: str  # the provider's release in its `host`
    run: Sequence[str]  # its own pins on the provider, with its constraints
    inherited: Sequence[str]  # the provider's `run_exports`, where its own pins do not suffice
    promised: str  # the promise of the release in `host`
    ok: bool  # whether it keeps to that promise
    jobs: Sequence[str]  # the CI jobs that give this result


class OutputExportsJson(Struct):
    name: str  # the output's name
    version: str  # its version
    build_number: int  # its build number
    run_exports: Sequence[str]  # what it exports
    promised: Sequence[str]  # what it has to export
    ok: bool  # whether it does
    jobs: Sequence[str]  # the CI jobs that give this result


class FeedstockJson(Struct):
    recipe: outputs.Text  # the recipe's path
    builder: str  # `rattler-build` or `conda-build`
    ok: bool  # whether the recipe met the promise before any edit
    # The provider's outputs before any edit; empty for a consumer.
    outputs: Sequence[OutputExportsJson]
    diff: str | None  # the edit, or null if none is needed or found
    request: str | None  # the pull request's text, likewise
    written: bool  # whether the recipe was changed
    pins: Sequence[OutputPinJson]  # a consumer's outputs before any edit; empty for the provider


@click.command("feedstock")
@click.argument("folder", metavar="DIR", type=FOLDER)
@click.option("--write", is_flag=True, help="Edit the recipe, and print a pull request's text.")
@click.option(
    "--keep-build-number",
    is_flag=True,
    help="Do not raise it, as for a build that is not published yet.",
)
@click.option(
    "--request",
    "request_file",
    type=FILE,
    metavar="FILE",
    help="Save the pull request's text here.",
)
@click.option(
    "--channel",
    "channels",
    multiple=True,
    metavar="NAME|PATH|URL",
    help="Where a consumer's build gets the provider. Default: the project's. Repeatable.",
)
@common_options
def command(
    folder: Path,
    write: bool,
    keep_build_number: bool,
    request_file: Path | None,
    channels: tuple[str, ...],
    as_json: bool,
) -> None:
    """Compare a feedstock with the provider's promise.

    The provider's own has to export it, and a consumer's run pin has to keep to it. Exits 1 if
    not, and shows the edit that --write would make. DIR is a checkout with recipe/meta.yaml or
    recipe/recipe.yaml. Nothing is built or sent.

    \b
    Example:
      abipin feedstock cuda-python-feedstock --write
    \f
    It renders the recipe with its own builder, once for each file in `.ci_support/`. Without those,
    it renders once for each of the project's platforms. Nothing is solved. A feedstock holds no
    `abipin.toml`, so name the provider's with `--project`.

    A `meta.yaml` needs conda-build, which is installed from conda-forge on first use. It runs
    without your tokens and without a network, so a recipe that reads its version from a download
    cannot be rendered.

    ### The provider's feedstock

    Each output that is one of the provider's packages has to export the promise of its version,
    weakly or strongly. That includes a metapackage, since only what a recipe names in `host` gives
    it a pin.

    - The edit replaces the entries that name the provider, or adds one. It raises the build number
      where that is defined.
    - Other exports, comments, selectors and line ends stay. A strong export stays strong.
    - The entry is a `pin_subpackage` where that says the same, so it follows later versions. Below
      a declared boundary it has a fixed cap, so run the command again with each new version.
    - abipin renders the edited recipe too. Every job has to export the promise, under a higher
      build number, with nothing else changed.
    - If one does not, `--write` exits 2 and names the pin to write by hand. That happens with a
      section written as `{key: value}`, and with a build number from another file.
    - After an edit, `--write` exits 0. Give `--request` a file outside the checkout.

    ### A consumer's feedstock

    An output that has the provider in `host` may run only with the releases that the one in `host`
    promises.

    - The release in `host` is the newest that `host` and the job's variant admit.
    - Its `run_exports` count, unless the recipe ignores them.
    - The edit is a `pin_compatible` where that says the same, and else the recipe's own entry with
      tighter bounds. It keeps your caps and holes, and is rendered before it is written.
    - A recipe does not show whom a narrow break hits, so also run [`check`](#abipin-check) on the
      built package.
    """
    with showing_progress():
        progress("Rendering the recipe", stage=True)
        project = current_project()
        recipe = Recipe(project, folder)
        found, edit, request = _compared(project, recipe, channels), None, None
        if not (ok := all(each.ok for each in found.outputs)):
            progress("Rendering the edited recipe", stage=True)
            edit = found.edit(raise_number=not keep_build_number)
        if edit:
            after = found.judged(edit.rendered)
            request = feedstock_request(recipe.feedstock, found.outputs, after)
    by_hand = _by_hand(found.outputs, raise_number=not keep_build_number)
    if write and not (ok or edit):
        problem = "no edit was found that meets the promise and changes nothing else"
        raise FileError(recipe.path, None, problem, f"by hand, {by_hand}")
    if request and request_file:
        write_atomic(request_file, request)
    if edit and write:
        recipe.write(edit)
    if as_json:
        print_json(
            FeedstockJson,
            recipe=recipe.path,
            builder=recipe.feedstock.builder,
            ok=ok,
            outputs=found.outputs if isinstance(found, FeedstockCheck) else [],
            pins=found.outputs if isinstance(found, ConsumerCheck) else [],
            diff=edit and edit.diff,
            request=request,
            written=bool(edit and write),
        )
    elif edit and write:
        say(f"Edited {recipe.path} to {_duty(project, after)}.", "ok")
        _print(after, edit.diff)
        where = f" in {request_file}." if request_file else f":\n\n{request}"
        say(f"Commit the edit, and open a pull request with the text{where}")
    elif ok:
        say(f"Clean: the outputs of {recipe.path} {_duty(project, found.outputs)}.", "ok")
        _print(found.outputs, None)
    else:
        say(f"Fails: {recipe.path} does not {_duty(project, found.outputs)}.", "fails")
        _print(found.outputs, edit.diff if edit else None)
        writing = "To make this edit, run the command again with --write."
        say(writing if edit else f"abipin found no safe edit. By hand, {by_hand}.")
    finish(0 if ok or write else 1)


def _compared(
    project: Project, recipe: Recipe, channels: Sequence[str]
) -> FeedstockCheck | ConsumerCheck:
    if (own := FeedstockCheck(project, recipe)).outputs:
        return own
    if (consumer := ConsumerCheck(project, recipe, channels)).outputs:
        return consumer
    built = some_of(sorted({each.name for each in recipe.rendered})) or "nothing"
    problem = f"builds {built}, and has {project.provider.name} neither as an output nor in host"
    raise FileError(recipe.path, None, problem, "name the provider's abipin.toml with --project")


def _duty(project: Project, found: Sequence[Output]) -> str:
    verb = "keep to" if isinstance(found[0], OutputPin) else "export"
    return f"{verb} the promise of {project.provider.name}"


def _print(found: Sequence[Output], diff: str | None) -> None:
    for each in found:
        wanted = "as promised" if each.ok else f"but the promise is {promise_of(each)}"
        say(f"  {output_line(each)}, {wanted}")
    if diff:
        say(f"\n{diff}\n")


def _by_hand(found: Sequence[Output], *, raise_number: bool) -> str:
    verb = "run with" if isinstance(found[0], OutputPin) else "export"
    steps = [f"make {each.name} {verb} {promise_of(each)}" for each in found if not each.ok]
    return ", and ".join(dict.fromkeys([*steps, *["raise the build number"] * raise_number]))
