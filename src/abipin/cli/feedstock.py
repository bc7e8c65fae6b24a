"""abipin feedstock"""

from pathlib import Path

import click

from abipin.building.feedstock.compare import FeedstockCheck
from abipin.building.feedstock.request import exports_lines, feedstock_request
from abipin.cli import outputs
from abipin.cli.options import FILE, FOLDER, common_options, current_project
from abipin.cli.output import finish, print_json, say, showing_progress
from abipin.errors import FileError
from abipin.files import write_atomic
from abipin.progress import progress


@click.command("feedstock")
@click.argument("folder", metavar="DIR", type=FOLDER)
@click.option("--write", is_flag=True, help="Edit the recipe, and print a pull request's text.")
@click.option("--keep-build-number", is_flag=True, help="For a build that is not published yet.")
@click.option("--request", "request_file", type=FILE, metavar="FILE", help="Save that text here.")
@common_options
def command(
    folder: Path, write: bool, keep_build_number: bool, request_file: Path | None, as_json: bool
) -> None:
    """Compare a feedstock's run_exports with the promise.

    Exits 1 if they differ, and shows the edit that --write would make. DIR is a checkout with
    recipe/meta.yaml or recipe/recipe.yaml. Nothing is built or sent.

    \b
    Example:
      abipin feedstock cuda-python-feedstock --write
    """
    with showing_progress():
        progress("rendering the recipe", stage=True)
        found = FeedstockCheck(current_project(), folder)
        edit = None
        if not found.ok:
            progress("rendering the edited recipe", stage=True)
            edit = found.edit(raise_number=not keep_build_number)
    recipe = found.feedstock.recipe
    by_hand = "; ".join(
        {f"make {o.name} export {o.promised[0]}": None for o in found.outputs if not o.ok}
    )
    if write and not (found.ok or edit):
        problem = "no edit was found that exports the promise and changes nothing else"
        raise FileError(recipe, None, problem, f"raise the build number, and {by_hand}")
    request = edit and feedstock_request(found, edit)
    if request and request_file:
        write_atomic(request_file, request)
    if edit and write:
        found.write(edit)
    if as_json:
        print_json(
            outputs.FeedstockJson,
            found,
            recipe=recipe,
            builder=found.feedstock.builder,
            diff=edit and edit.diff,
            request=request,
            written=bool(edit and write),
        )
    else:
        for output, line in zip(found.outputs, exports_lines(found.outputs), strict=True):
            wanted = "as promised" if output.ok else f"but promises {output.promised[0]}"
            say(f"{line}, {wanted}", "ok" if output.ok else "fails")
        if edit:
            say(f"\n{edit.diff}\n")
            say(f"Wrote {recipe}." if write else "--write makes this edit.")
        elif not found.ok:
            say(f"abipin cannot edit this recipe. By hand, {by_hand}.")
        if request and write and not request_file:
            say(f"The pull request:\n\n{request}")
    finish(0 if found.ok or write else 1)
