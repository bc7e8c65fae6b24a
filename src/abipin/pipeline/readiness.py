"""The reasons not to publish a release that are known before any of it is built."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from packaging.version import Version

from abipin.config.model import Project
from abipin.errors import RefusedError
from abipin.manifest import Entry, Kind, Manifest
from abipin.patches.lint import lint
from abipin.patching.plan import RULES_FOLDER
from abipin.platforms import SOURCE, Cell
from abipin.publish.backends.base import OwnedChannel
from abipin.publish.destination import Destination
from abipin.publish.outdir import as_recorded
from abipin.publish.upload import (
    ExpectedFile,
    Waiver,
    closed_to,
    expected_by_matrix,
    missing_files,
    require_nothing_missing,
)
from abipin.versions import same_version


@dataclass(frozen=True)
class Publishing:
    """How a release is going to be published once it is built."""

    allow: Collection[Waiver] = ()
    dry_run: bool = False


@dataclass(frozen=True)
class Planned:
    """What a run is about to stage. The metapackage and the sdists count as a cell each."""

    version: Version
    cells: Sequence[Cell]
    matrix: Sequence[Cell]
    is_pure: bool = False  # whether one file serves every cell

    def makes(self, file: ExpectedFile) -> bool:
        """Whether one of the cells gives the file."""
        if self.is_pure and file.platform != SOURCE:
            return True
        here = [cell.python for cell in self.cells if cell.platform == file.platform]
        return bool(here) if file.python is None else file.python in here


def require_ready(
    destination: Destination, planned: Planned, published: Manifest, publishing: Publishing
) -> None:
    """Raise what publishing would raise, however the build went. `published` is what is there."""
    project, version, out = destination.project, planned.version, destination.out
    _require_not_withdrawn(destination, version)
    if isinstance(destination.channel, OwnedChannel):
        require_sound_rules(project, publishing.allow)
    if destination.is_embedded:
        return
    at_hand = [each.entry for each in (*out.published(version), *out.staged(version))]
    recorded = {cell for entry in at_hand for cell in entry.matrix}
    recorded |= set(as_recorded(planned.matrix))
    expected = expected_by_matrix(project, version, recorded)
    there = published.of_version(version)
    new = [
        (file, kind)
        for file in filter(planned.makes, expected)
        for kind in file.kinds
        if _is_new(destination, version, file, kind, there)
    ]
    if new:
        _require_releasable(destination, version)
    if "incomplete" not in publishing.allow:
        others = [file for file in expected if not planned.makes(file)]
        missing = missing_files(destination, version, others, at_hand)
        require_nothing_missing(project, version, missing)
    for name, kind in dict.fromkeys((file.name, kind) for file, kind in new):
        _require_open(destination, (name, version), kind, publishing)


def require_sound_rules(project: Project, allow: Collection[Waiver]) -> None:
    """Refuse a project whose patch rules have an error."""
    folder = project.root / RULES_FOLDER
    if not folder.is_dir() or "lint" in allow:
        return
    for problem in lint(folder):
        if problem.severity == "error" and problem.code != "unreadable":  # which planning says
            cause = f"{problem.file}:{problem.line}: {problem.message}"
            raise RefusedError(cause, "see `abipin patch lint`, or pass --allow lint")


def _is_new(
    destination: Destination,
    version: Version,
    file: ExpectedFile,
    kind: Kind,
    there: Sequence[Entry],
) -> bool:
    target = destination.target_for(kind, version)
    if target is None or not target.takes_uploads:
        return False
    number = destination.project.record(version).build_number if kind == "conda" else 0
    current = (each for each in there if each.kind == kind and each.build_number >= number)
    return not any(map(file.matches, current))


def _require_not_withdrawn(destination: Destination, version: Version) -> None:
    whole = (each for each in destination.manifest().withdrawals if each.build is None)
    if any(same_version(each.version, str(version)) for each in whole):
        raise withdrawn_error(destination, version)


def withdrawn_error(destination: Destination, version: Version) -> RefusedError:
    """The refusal to release what is withdrawn."""
    return RefusedError(
        f"{destination.project.provider.name} {version} is withdrawn from {destination.where}",
        f"release a new version, or run `abipin withdraw {version} --undo{destination.option}`",
    )


def _require_releasable(destination: Destination, version: Version) -> None:
    project, out = destination.project, destination.out
    _require_not_withdrawn(Destination(project, out), version)
    if project.is_broken(version):
        raise RefusedError(
            f"{project.file}: lists {version} as broken ({project.line(version).broken[version]})",
            "release the repair under a new version, or take this one off the list",
        )


def _require_open(
    destination: Destination, release: tuple[str, Version], kind: Kind, publishing: Publishing
) -> None:
    """Raise if the target for `kind` is closed to a package's release, or lacks a login."""
    name, version = release
    target = destination.target_for(kind, version)
    assert target is not None
    if why := target.why_closed(name, str(version)):
        if "closed" not in publishing.allow:
            raise closed_to(target, f"{name} {version}", why)
    elif not publishing.dry_run:
        target.require_login()
