"""abipin pins"""

import click

from abipin.building.cells import require_line
from abipin.checking.consumer_pins import consumer_pins
from abipin.cli import outputs
from abipin.cli.options import common_options, current_project, selection_options
from abipin.cli.output import finish, print_json, say, showing_progress
from abipin.cli.releasing import out_option
from abipin.manifest import read_manifest
from abipin.pins.available_releases import AvailableReleases
from abipin.pins.line_pins import line_pins
from abipin.progress import progress
from abipin.publish.outdir import OutputDir
from abipin.report.pins import consumer_pins_text, line_pins_text
from abipin.sources.refs import Selection


@click.command("pins")
@click.argument("version", required=False)
@click.option("--line", "lines", multiple=True, metavar="N", help="Only this line. Repeatable.")
@click.option("--for", "consumer", metavar="REF", help="A built consumer, to read the pins off.")
@click.option(
    "--against", multiple=True, metavar="REF", help="With --for: the releases. Default: the line's."
)
@selection_options
@out_option
@common_options
def command(
    version: str | None,
    lines: tuple[str, ...],
    consumer: str | None,
    against: tuple[str, ...],
    selection: Selection,
    out: OutputDir,
    as_json: bool,
) -> None:
    """Print the pins that a downstream package needs.

    For a line or a VERSION to build against, or with --for, exactly those of a built consumer.
    --for exits 1 if the consumer's own pin admits a release that breaks it.
    A line stands for its newest release, on the index or in --out. The builds in the provider's
    channels, or in --channel, are read to tell whether they export the run pin.

    \b
    Example:
      abipin pins --line 12
      abipin pins --for pypi:rmm-cu12==24.12.0
    \f
    With no argument it prints every line. A line's newest release is not a pre-release, yanked or
    listed as broken.

    | Case | Result |
    |---|---|
    | No index, channel or output folder has the version | Exit 2, with the nearest versions |
    | The version is listed as broken, or withdrawn from `--out` | Exit 1, with the reason |
    | It is yanked | The pins, with a note |
    | It was not found, and a source could not be reached | The pins, with a note |
    | A line has no releases, or they could not be listed | The pins of `recipe.version`, noted |

    From each channel, `pins` downloads that version's build, or else the line's newest there.
    `--python` and `--platform` choose the build. A comment says so if its `run_exports` are
    missing, differ from the promise, or could not be read.

    ### The pins of a built consumer

    `--for` prints the range of releases that offer what a built wheel or conda package takes. It
    pins the project's provider. For another provider, use [`check`](#abipin-check).

    It exits 1 if the declared pin admits a release that breaks the consumer, or if no release fits.
    It exits 2 if a release or the consumer could not be read, or the pin spans a declared break
    that the binaries do not show.

    - It tries every release of the lines that the consumer's requirements admit. `--line` chooses
      the lines, and `--against` the releases, which may be local files.
    - The releases come from your indexes. For a conda package they also come from `--channel`, and
      from the channel in `--out`. A line that is on no index is looked for in the provider's
      channels.
    - A release that was not tried makes no hole, and a later one may still break the consumer.
      Narrow breaks after the last release that was tried are named.
    - A release that is listed as broken is never the floor, and is excluded with `!=`.
    - The range is wider than the declared pin only by releases that were tried, with their types.
    - Yanked releases in the range are named. So are those with which types were not compared.
    - The range covers the binaries. The consumer's Python code may need a higher floor.
    - If the range starts after the split, or the consumer declares only the package of binaries,
      only that package is named.
    - If the range starts before the split, it requires the provider's own name. The package of
      binaries is then under `run_constraints`, and for pip in a constraints file.
    """
    if version and (consumer or lines):
        raise click.UsageError("VERSION goes with neither --for nor --line.")
    if against and not consumer:
        raise click.UsageError("--against needs --for.")
    project = current_project()
    names = [require_line(project, name) for name in lines]
    withdrawals = read_manifest(out.manifest).withdrawals
    available = AvailableReleases(project, selection, out.simple, out.channel, withdrawals)
    if consumer:
        with showing_progress():
            exact = consumer_pins(consumer, names, against, available)
        if as_json:
            print_json(outputs.ConsumerPinsJson, exact)
            finish(exact.exit_code)
        say(consumer_pins_text(exact, project.provider.name))
        if against and exact.run:
            say("\n# Only the releases in --against were tried. Others in this range may break it.")
        finish(exact.exit_code)
    with showing_progress():
        progress("Looking at the index and the channels")
        found = [
            line_pins(available, text)
            for text in ([version] if version else names or project.lines)
        ]
    if as_json:
        print_json(outputs.PinsJson, pins=found)
    else:
        say("\n\n".join(map(line_pins_text, found)))
