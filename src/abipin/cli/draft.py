"""abipin draft"""

from collections.abc import Sequence

import click
from msgspec import Struct

from abipin.cli import outputs
from abipin.cli.options import common_options
from abipin.cli.output import print_json, say, showing_progress
from abipin.cli.releasing import allow_option, destination_options, from_option
from abipin.pipeline.draft import write_draft
from abipin.publish.destination import Destination
from abipin.publish.upload import Waiver
from abipin.versions import parse_version


class DraftJson(Struct):
    tag: str
    title: str
    prerelease: bool
    notes: outputs.Text
    assets: Sequence[outputs.Text]


@click.command("draft")
@click.argument("version")
@from_option
@destination_options
@allow_option
@common_options
def command(
    version: str, source: str, destination: Destination, allow: tuple[Waiver, ...], as_json: bool
) -> None:
    """Write the notes and the assets of a GitHub Release.

    For a staged release, draft/ in --out gets notes with the breaks and the pins, the source
    archive that build.source_url names, its checksum and the report. A folder in --from is
    archived as it is committed. Nothing is uploaded.

    \b
    Example:
      abipin draft 1.2.0 --from . --to production
    """
    with showing_progress():
        draft = write_draft(destination, parse_version(version), source, allow)
    if as_json:
        print_json(DraftJson, draft)
        return
    say(f"Wrote the draft of {draft.title}:")
    for path in (draft.notes, *draft.assets):
        say(f"  {path}")
