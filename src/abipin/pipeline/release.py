"""The pipeline: get, gate, build, try, stage; patch, verify, publish."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from abipin.building.recipes import Builder
from abipin.config.model import Project
from abipin.config.promises import require_reasons
from abipin.errors import AbipinError
from abipin.findings import Finding
from abipin.manifest import GATES, Check
from abipin.pipeline.cell import BuildOptions
from abipin.pipeline.deploy import Deployed, deploy
from abipin.pipeline.patch_step import Patch, PatchRefused
from abipin.pipeline.prepare import prepare
from abipin.pipeline.prepared import Prepared
from abipin.pipeline.readiness import Publishing, withdrawn_error
from abipin.pipeline.repair import Rebuild, outdated_by_boundaries, rebuilt
from abipin.publish.destination import Destination
from abipin.publish.unfinished import reminders
from abipin.publish.upload import Waiver


@dataclass(frozen=True)
class Released:
    """What became of a release."""

    project: Project
    version: Version
    prepared: Prepared
    patch: Patch | None
    deployed: Deployed | None
    refusal: AbipinError | None
    report: Path
    where: str  # the destination, as messages call it
    rebuilds: tuple[Rebuild, ...] = ()  # of earlier releases: done, or due after a dry run
    left: tuple[str, ...] = ()  # what is still wrong with the destination's other releases
    is_partial: bool = False  # whether the refusal came after the first write

    @property
    def title(self) -> str:
        """The provider's name and the version."""
        return f"{self.project.provider.name} {self.version}"

    @property
    def findings(self) -> list[Finding]:
        """Every finding once, though every cell finds it."""
        found = [finding for gate in self.prepared.gates for finding in gate.findings]
        found += [finding for each in self.trials for finding in each.findings]
        if self.patch:
            found += [*self.patch.plan.findings, *self.patch.findings]
        return list(dict.fromkeys(found))

    @property
    def notes(self) -> tuple[str, ...]:
        """What is worth knowing, from building and from publishing."""
        return (*self.prepared.notes, *(self.deployed.notes if self.deployed else ()))

    @property
    def commands(self) -> Mapping[str, str]:
        """By installer, how to install the release; empty if nothing was published."""
        return self.deployed.commands if self.deployed and not self.deployed.dry_run else {}

    @property
    def trials(self) -> list[Check]:
        """The checks other than the gates."""
        return [each.check for each in self.prepared.outcomes if each.check.name != GATES]


def release(
    destination: Destination,
    version: Version,
    source: str,
    pythons: Sequence[str],
    options: BuildOptions,
    publishing: Publishing,
) -> Released:
    """Prepare and deploy. Raises if it cannot start; a later error is the `refusal`."""
    require_reasons(destination.project)
    options = replace(options, rehearse=True, publishing=publishing)
    allow, dry_run = publishing.allow, publishing.dry_run
    prepared = prepare(destination, version, source, pythons, options)
    deployed, patch, refusal = None, None, prepared.refusal
    is_partial = False
    if refusal is None:
        try:
            deployed = deploy(destination, version, dry_run=dry_run, allow=allow)
            patch = deployed.patch
            if deployed.is_withdrawn:
                deployed, refusal = None, withdrawn_error(destination, version)
        except AbipinError as error:
            patch, refusal = error.patch if isinstance(error, PatchRefused) else None, error
            is_partial = destination.is_touched
    places = destination.out.report, destination.where
    released = Released(destination.project, version, prepared, patch, deployed, refusal, *places)
    if deployed:
        released = _with_earlier_releases(released, destination, options.builder, allow)
    return replace(released, is_partial=is_partial)


def _with_earlier_releases(
    released: Released,
    destination: Destination,
    builder: Builder,
    allow: Collection[Waiver],
) -> Released:
    """Rebuild the releases whose run_exports cross a boundary, and say what is left of that."""
    assert released.deployed is not None
    done, left = [], []
    try:
        due = outdated_by_boundaries(destination, released.version)
        due = [replace(each, builder=builder) for each in due if each.cells]
        if released.deployed.dry_run:
            return replace(released, rebuilds=tuple(due))
        for rebuild, _ in rebuilt(destination, due, allow):
            done.append(rebuild)
    except AbipinError as error:
        left.append(f"An earlier release could not be rebuilt: {error}")
    left += reminders(destination, released.version)
    return replace(released, rebuilds=tuple(done), left=tuple(left))
