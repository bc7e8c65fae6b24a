"""Where the patch commands meet the audit, which needs a channel to take the files from."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from abipin.cli.output import printable, progress

if TYPE_CHECKING:
    from abipin.audit.values import Locate, PatchPlan
    from abipin.config.model import Project
    from abipin.findings import Finding
    from abipin.patches.repodata import Repodata

Breaks = Mapping[str, Sequence[tuple[str, str]]]


def wants_plan(rules: Path | None, repodata: Path | None, channel: str | None) -> bool:
    return channel is not None and rules is None and repodata is None


def project_plan(channel: str, unpatched: "Mapping[str, Repodata]") -> "PatchPlan":
    """The patch that a release would give the channel."""
    from abipin.audit.targets import channel_locator
    from abipin.config.load import load_project

    return noted_plan(load_project(), unpatched, channel_locator(channel))


def noted_plan(
    project: "Project",
    unpatched: "Mapping[str, Repodata]",
    locate: "Locate",
    names: Collection[str] | None = None,
) -> "PatchPlan":
    """Plan the patch, or that of the packages with these `names`, and print its warnings."""
    from abipin.audit.plan import plan_packages

    with progress() as show:
        plan = plan_packages(project, unpatched, locate, names, show)
    for each in plan.exemptions:
        _note(f"{each.file} is exempt from {each.rule}. {each.reason}")
    _warn(plan.findings)
    return plan


def audited_breaks(
    channel: str, unpatched: "Mapping[str, Repodata]", names: set[str] | None = None
) -> Breaks:
    """What the binaries of the provider's dependents show, or of those with these `names`."""
    from abipin.audit.dependents import channel_dependents
    from abipin.audit.plan import breaks_of, warnings_of
    from abipin.audit.targets import Target, audit_target, channel_locator
    from abipin.config.load import load_project
    from abipin.errors import NetworkError

    project = load_project()
    dependents = channel_dependents(unpatched, project.provider.names)
    dependents = [each for each in dependents if names is None or each.name in names]
    target = Target(project, dependents, channel_locator(channel), unpatched)
    with progress() as show:
        audit = audit_target(target, progress=show)
    if audit.out_of_reach:
        raise NetworkError(f"{audit.out_of_reach[0]}, or pass --no-audit")
    _warn(warnings_of(audit))
    return breaks_of(audit)


def _warn(findings: "Iterable[Finding]") -> None:
    for each in findings:
        _note(f"{each.module}: {each.cause}")


def _note(text: str) -> None:
    click.echo(printable(f"abipin: warning: {text}"), err=True)
