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
@click.option("--line", "lines", multiple=True, metavar="N", help="Repeatable. Default: all.")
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
        progress("looking at the index and the channels")
        found = [
            line_pins(available, text)
            for text in ([version] if version else names or project.lines)
        ]
    if as_json:
        print_json(outputs.PinsJson, pins=found)
    else:
        say("\n\n".join(map(line_pins_text, found)))
