"""What `verify` and `propose` share."""

import click

from abipin.cli.options import joined_options

ONLY_INSTALLABLE = (
    "No release is known to break these files, so this shows only that they stay installable. "
    "To name such releases, add --breaks."
)


def _pair(value: str) -> tuple[str, str]:
    specs = [spec.strip() for spec in value.split(":")]
    if len(specs) != 2 or not all(specs):
        raise click.BadParameter(f"write '{value}' like 'app <2:lib >=1.5'.")
    return specs[0], specs[1]


proof_options = joined_options(
    click.option(
        "--with-channel",
        "extra_channels",
        multiple=True,
        metavar="NAME|PATH|URL",
        help="Where other dependencies come from, such as conda-forge. Repeatable.",
    ),
    click.option(
        "--breaks",
        multiple=True,
        metavar="CONSUMER:PROVIDER",
        callback=lambda context, parameter, values: [_pair(value) for value in values],
        help="Two conda specs: packages, and the releases that break them. Repeatable.",
    ),
    click.option(
        "--provider",
        metavar="NAME",
        help="Whose releases to keep from what they break. Default: the project's provider.",
    ),
    click.option(
        "--package",
        "packages",
        multiple=True,
        metavar="GLOB",
        help="Read only these dependents. Default with --provider: those that the patch changes.",
    ),
    click.option(
        "--exhaustive",
        is_flag=True,
        help="Solve for every file that could be installed with a patched one, however many.",
    ),
    click.option(
        "--no-audit",
        is_flag=True,
        help="Go by the rules and --breaks alone, without reading the channel's dependents.",
    ),
)
