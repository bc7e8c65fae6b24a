"""abipin patch. Each of its commands is a module here that defines `command`."""

import importlib

import click

_COMMANDS = ("derive", "diff", "generate", "lint", "propose", "verify")


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        # For a misspelt name Click suggests one of those that are loaded.
        for name in [cmd_name] if cmd_name in _COMMANDS else _COMMANDS:
            self.add_command(importlib.import_module(f"{__name__}.{name}").command)
        return super().get_command(ctx, cmd_name)


@click.group("patch", cls=_LazyGroup)
def command() -> None:
    """Write, check and prove repodata patches, in conda-forge's rule language.

    \b
    Example:
      abipin patch diff --rules patches --channel dist/channel
    \f
    [The patch language](patch-language.md) describes the rule files. All these commands but
    `derive` take the same inputs:

    - With `--rules` or `--repodata`, the patch is the rules alone.
    - With `--channel` alone, `generate`, `diff`, `verify` and `propose` work on the project's whole
      patch, as `release` makes it. That downloads the provider's dependents, once.
    - Of a channel, `repodata_from_packages.json` is read if it has one, and else `repodata.json`.
    - `verify` and `propose` read a channel's noarch too, whatever `--subdir` names.

    The whole patch is the reviewed rules in `patches/`, and then what [the evidence](#evidence)
    still asks for.

    - A file is exempted from a rule that leaves it no release that fits, or that shuts out the
      release that it was built against.
    - Exemptions and files that could not be read are warnings on stderr. A release's report lists
      each exemption.
    - A rule that is only tighter than the binary needs stands, as it may know of a change in the
      Python API.
    - Neither a date, nor the loader's checks, nor the names that a file imports exempt it from a
      rule. The last two may tighten its pin further.
    """
