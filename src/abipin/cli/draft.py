"""abipin draft"""

import shlex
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
    tag: str  # the release's git tag
    title: str  # the title of the GitHub Release
    prerelease: bool  # whether it is a pre-release
    notes: outputs.Text  # the path of the notes
    assets: Sequence[outputs.Text]  # the paths of the assets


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

    They go to draft/ in --out, and nothing is uploaded. The release has to be staged. Its assets
    are the source archive, its checksum and the report. A folder in --from is archived as it is
    committed.

    \b
    Example:
      abipin draft 1.2.0 --from . --to production
    \f
    - The notes have the declared breaks, the changes that the gates found, the pins, the
      dependents that are patched for this release, and the install commands.
    - The source archive is the checkout's commit with its submodules, or the tarball that the
      release was built from. It has the name that `build.source_url` ends in, or else
      `NAME-VERSION.tar.gz`.
    - `ARCHIVE.sha256sum` is for `sha256sum --check`.
    - `report.html` has every cell's checks, and the patch.
    - A release from wheels has an archive only if `abipin.toml` records its sha256.

    The Release workflow makes a draft GitHub Release of these files, and a dry run shows the notes
    in its summary. A rerun replaces the assets and abipin's part of the notes, and keeps what you
    wrote around it. A GitHub Release that is published already is left as it is. Once you have
    published the draft, `abipin bump VERSION` records the new archive.
    """
    with showing_progress():
        draft = write_draft(destination, parse_version(version), source, allow)
    if as_json:
        print_json(DraftJson, draft)
        return
    say(f"Wrote the draft of {draft.title} to {draft.notes.parent}/, and uploaded nothing.")
    for path in (draft.notes, *draft.assets):
        say(f"  {path}")
    words = ["gh", "release", "create", draft.tag, *map(str, draft.assets), "--draft"]
    words += ["--title", draft.title, "--notes-file", str(draft.notes)]
    words += ["--prerelease"] if draft.prerelease else []
    say(f"The Release workflow puts these on GitHub. To do that by hand, run: {shlex.join(words)}")
