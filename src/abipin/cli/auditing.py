"""What `audit` and `patch derive` share: the options that name what is audited."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import click

from abipin.cli.options import Function, platform_option, python_option
from abipin.cli.output import progress

if TYPE_CHECKING:
    from abipin.audit.targets import Target
    from abipin.audit.values import Audit

_OPTIONS = (
    click.argument("wheels", nargs=-1, metavar="[WHEEL]..."),
    click.option("--provider", metavar="NAME", help="Default: the project's."),
    click.option("--channel", metavar="NAME|PATH|URL", help="A channel, or a folder of wheels."),
    click.option(
        "--against",
        multiple=True,
        metavar="REF",
        help="The provider's releases, in place of the channel's and the index's. Repeatable.",
    ),
    click.option(
        "--package", "packages", multiple=True, metavar="GLOB", help="Only these dependents."
    ),
    python_option,
    platform_option,
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
)


def audit_options(function: Function) -> Function:
    """The fields of a Request."""
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


@dataclass(frozen=True)
class Request:
    wheels: Sequence[str]
    provider: str | None
    channel: str | None
    against: Sequence[str]
    packages: Sequence[str]
    python: str | None
    platform: str | None
    scheduler: str | None

    def run(self, *, unpatched: bool) -> "tuple[Target, Audit]":
        from abipin.artifacts.refs import Selection
        from abipin.audit import targets

        if bool(self.wheels) == bool(self.channel):
            raise click.UsageError("Give either --channel or wheels.")
        project = targets.project_for(self.provider)
        selection = Selection.parse(self.python, self.platform)
        with progress() as show:
            show("listing the dependents")
            if self.channel:
                subdirs = [selection.platform] if selection.platform else []
                target = targets.channel_target(project, self.channel, subdirs, unpatched=unpatched)
            else:
                target = targets.wheels_target(project, targets.wheel_paths(self.wheels, selection))
            audit = targets.audit_target(
                target,
                against=self.against,
                packages=self.packages,
                python=selection.python if self.channel else None,
                scheduler=self.scheduler,
                progress=show,
            )
        return target, audit
