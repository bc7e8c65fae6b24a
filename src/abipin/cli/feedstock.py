"""abipin feedstock"""

from collections.abc import Sequence
from pathlib import Path

import click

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


class FeedstockJson(outputs.FeedstockJson):
    pins: Sequence[OutputPin]


@click.command("feedstock")
@click.argument("folder", metavar="DIR", type=FOLDER)
@click.option("--write", is_flag=True, help="Edit the recipe, and print a pull request's text.")
@click.option("--keep-build-number", is_flag=True, help="For a build that is not published yet.")
@click.option("--request", "request_file", type=FILE, metavar="FILE", help="Save that text here.")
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
    """
    with showing_progress():
        progress("rendering the recipe", stage=True)
        project = current_project()
        recipe = Recipe(project, folder)
        found, edit, request = _compared(project, recipe, channels), None, None
        if not (ok := all(each.ok for each in found.outputs)):
            progress("rendering the edited recipe", stage=True)
            edit = found.edit(raise_number=not keep_build_number)
        if edit:
            after = found.judged(edit.rendered)
            request = feedstock_request(recipe.feedstock, found.outputs, after)
    if write and not (ok or edit):
        problem = "no edit was found that meets the promise and changes nothing else"
        fix = f"raise the build number, and {_by_hand(found.outputs)}"
        raise FileError(recipe.path, None, problem, fix)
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
    else:
        _print(found.outputs, edit.diff if edit else None, recipe.path if write else None)
        if request and write and not request_file:
            say(f"The pull request:\n\n{request}")
    finish(0 if ok or write else 1)


def _compared(
    project: Project, recipe: Recipe, channels: Sequence[str]
) -> FeedstockCheck | ConsumerCheck:
    if (own := FeedstockCheck(project, recipe)).outputs:
        return own
    if (consumer := ConsumerCheck(project, recipe, channels)).outputs:
        return consumer
    built = some_of(sorted({each.name for each in recipe.rendered})) or "nothing"
    problem = f"builds {built}, and not {project.provider.name}, nor has that in host"
    raise FileError(recipe.path, None, problem, "name the provider's abipin.toml with --project")


def _print(found: Sequence[Output], diff: str | None, written: Path | None) -> None:
    for each in found:
        lead = "but the promise is" if isinstance(each, OutputPin) else "but promises"
        wanted = "as promised" if each.ok else f"{lead} {promise_of(each)}"
        say(f"{output_line(each)}, {wanted}", "ok" if each.ok else "fails")
    if diff:
        say(f"\n{diff}\n")
        say(f"Wrote {written}." if written else "--write makes this edit.")
    elif not all(each.ok for each in found):
        say(f"abipin cannot edit this recipe. By hand, {_by_hand(found)}.")


def _by_hand(found: Sequence[Output]) -> str:
    verb = "run with" if isinstance(found[0], OutputPin) else "export"
    steps = (f"make {each.name} {verb} {promise_of(each)}" for each in found if not each.ok)
    return "; ".join(dict.fromkeys(steps))
