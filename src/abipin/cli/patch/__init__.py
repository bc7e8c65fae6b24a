"""abipin patch: one module a subcommand."""

import click

from abipin.cli.patch import derive, diff, generate, lint, propose, verify


@click.group("patch")
def command() -> None:
    """Write, check and prove repodata patches, in conda-forge's rule language.

    \b
    Example:
      abipin patch diff --rules patches --channel dist/channel
    """


for _module in (generate, lint, diff, derive, verify, propose):
    command.add_command(_module.command)
