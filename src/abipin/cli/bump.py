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
from abipin.versions import parse_version


class ChangeJson(Struct):
    package: str
    old: str | None
    new: str | None


class BumpJson(Struct):
    files: Sequence[outputs.Text]
    changes: Sequence[ChangeJson]
    notes: Sequence[str]


class StaleJson(Struct):
    stale: Sequence[outputs.Text]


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
        _report_stale(list(stale_recipes(project)), as_json)
    if version is None:
        bumped = regenerate(project)
    elif build_number is not None:
        bumped = set_build_number(project, parse_version(version), build_number)
    else:
        bumped = bump(project, parse_version(version), source, sha256 and sha256.lower())
    if as_json:
        print_json(BumpJson, bumped)
    else:
        _print_bumped(bumped)


def _report_stale(stale: list[Path], as_json: bool) -> NoReturn:
    if as_json:
        print_json(StaleJson, stale=stale)
    else:
        lines = [f"{file}: out of date; run abipin bump" for file in stale]
        say("\n".join(lines) or "recipe/ is up to date.")
    finish(1 if stale else 0)


def _print_bumped(bumped: Bumped) -> None:
    for change in bumped.changes:
        say(f"{change.package}: {change.old or '(none)'} -> {change.new or '(none)'}")
    for note in bumped.notes:
        say(note, "warning")
    here = Path.cwd()  # the project may be elsewhere, as the built-in one is
    for file in bumped.files:
        say(f"Wrote {file.relative_to(here) if file.is_relative_to(here) else file}")
    if not bumped.files:
        say("Nothing changed.")
