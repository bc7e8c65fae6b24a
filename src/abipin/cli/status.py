"""abipin status"""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING

import click

from abipin.cli.options import common_options, out_option
from abipin.cli.output import finish, print_json, print_table, progress, say
from abipin.cli.publish import to_option

if TYPE_CHECKING:
    from abipin.publish.status import Row

HEADER = ("version", "package", "platform", "python", "tag", "index", "channel")


@click.command("status")
@click.argument("version", required=False)
@out_option
@to_option
@common_options
def command(version: str | None, out: Path, to: str | None, as_json: bool) -> None:
    """Compare the git tag, the index and the channel for each cell.

    Without VERSION, for the latest release of each line. Exits 1 where one lags or differs.

    \b
    Example:
      abipin status 12.9.10 --to production
    """
    from abipin.config.load import load_project
    from abipin.publish.status import release_status
    from abipin.versions import parse_version

    project = load_project()
    with progress() as show:
        rows = release_status(project, parse_version(version) if version else None, out, to, show)
    behind = sum(not row.ok for row in rows)
    if as_json:
        cells = [{**dataclasses.asdict(row), "ok": row.ok} for row in rows]
        print_json({"ok": not behind, "cells": cells})
    else:
        table = [
            [
                *(str(getattr(row, name) or "-") for name in HEADER),
                _build(row),
                "" if row.ok else "<-",
            ]
            for row in rows
        ]
        print_table((*HEADER, "build", ""), table)
        if behind:
            say(f"Lagging or different: {behind} of {len(rows)}.", "red")
        else:
            say("All agree.", "green")
    finish(1 if behind else 0)


def _build(row: "Row") -> str:
    if row.build is None:
        return "-"
    is_behind = row.build < (row.expected_build or 0)
    return f"{row.build}, not {row.expected_build}" if is_behind else str(row.build)
