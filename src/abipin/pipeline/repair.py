"""After a break that was found late: patch the dependents, then rebuild with the right pins."""

import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from packaging.version import Version

from abipin.building.bump import set_build_number
from abipin.building.origins import INDEX
from abipin.building.recipes import Builder
from abipin.config.promises import boundaries, require_reasons, run_exports
from abipin.errors import AbipinError, RefusedError
from abipin.files import scratch_folder
from abipin.manifest import Entry
from abipin.pipeline.cell import BuildOptions
from abipin.pipeline.deploy import Deployed, deploy
from abipin.pipeline.prepare import prepare
from abipin.platforms import NOARCH, Cell, host_platform, host_python
from abipin.progress import progress
from abipin.publish.destination import Destination
from abipin.publish.unfinished import CondaRelease, conda_releases, crossing, is_feedstock, outdated
from abipin.publish.upload import Waiver
from abipin.specs import implies, name_of
from abipin.toolchain.runners import can_run
from abipin.versions import same_version


@dataclass(frozen=True)
class Rebuild:
    """A published release whose run_exports are no longer what abipin.toml promises."""

    version: Version
    run_exports: tuple[str, ...]  # the right ones
    build_number: int
    cells: tuple[Cell, ...]  # those that this machine can build, natively or with an emulator
    elsewhere: tuple[Cell, ...]  # those that need a machine of another platform
    builder: Builder = "rattler-build"


@dataclass(frozen=True)
class Repaired:
    patched: Deployed
    rebuilds: tuple[Rebuild, ...]
    published: tuple[Entry, ...]
    left: tuple[str, ...] = ()  # for a feedstock to rebuild

    @property
    def exit_code(self) -> int:
        """0 if the repair is complete, and else 1."""
        return 0 if self.is_complete else 1

    @property
    def is_complete(self) -> bool:
        """Whether every cap is served and every rebuild is published."""
        waiting = self.patched.patch and self.patched.patch.unserved
        return not (waiting or self.left or any(each.elsewhere for each in self.rebuilds))


def repair(
    destination: Destination,
    version: Version,
    *,
    dry_run: bool = False,
    allow: Collection[Waiver] = (),
) -> Repaired:
    """Serve the patch for the break at `version`, and then rebuild what exports the wrong pins."""
    project = destination.project
    require_reasons(project)
    if not any(declared.version == version for declared in project.breaks):
        raise AbipinError(
            f"{project.file}: declares no break at {version}",
            f'add a [[breaks]] entry with version = "{version}", its kind and a reason',
        )
    progress("looking for releases with wrong run_exports")
    if destination.is_embedded and not destination.published().entries:
        raise AbipinError(f"{destination.where} has no release to repair", "check --out and --to")

    def wrong(release: CondaRelease) -> list[Entry]:
        promised = run_exports(project, release.version)
        return release.exporting(destination, partial(_is_wrong, promised, "lifting" in allow))

    rebuilds = _rebuilds(destination, version, wrong)
    patched = deploy(destination, None, dry_run=dry_run, allow=allow)
    try:
        done = [] if dry_run else list(rebuilt(destination, rebuilds, allow))
    except AbipinError as error:
        kind = RefusedError if error.exit_code == 1 else AbipinError
        cause = f"the patch is done, but a release could not be rebuilt: {error.cause}"
        raise kind(cause, error.fix, detail=error.detail) from None
    published = [entry for _, files in done for entry in files]
    left = outdated(destination, version) if is_feedstock(destination) else []
    return Repaired(patched, tuple(rebuilds), tuple(published), tuple(left))


def outdated_by_boundaries(destination: Destination, version: Version) -> list[Rebuild]:
    """The rebuilds of the releases in the line of `version` that export a pin across a boundary."""
    project = destination.project
    if not boundaries(project, project.line_name(version)):
        return []
    return _rebuilds(destination, version, partial(crossing, destination, project))


def rebuilt(
    destination: Destination,
    rebuilds: Iterable[Rebuild],
    allow: Collection[Waiver],
) -> Iterator[tuple[Rebuild, list[Entry]]]:
    """Build and publish what this machine can of each, with its build number in abipin.toml."""
    for rebuild in (each for each in rebuilds if each.cells):
        progress(f"Rebuilding {rebuild.version} with its new run_exports", stage=True)
        project = set_build_number(
            destination.project, rebuild.version, rebuild.build_number
        ).project
        destination = Destination(project, destination.out, destination.name)
        _stage(destination, rebuild)
        waivers: list[Waiver] = [*allow, "incomplete"]
        deployed = deploy(destination, rebuild.version, allow=waivers)
        yield rebuild, deployed.published


def _is_wrong(promised: Sequence[str], may_loosen: bool, exports: Sequence[str]) -> bool:
    """Whether a rebuild is due. Tighter run_exports may come from a newer checkout."""
    loosens = any(
        name_of(old) == name_of(new) and not implies([new], old)
        for old in exports
        for new in promised
    )
    return not set(promised) <= set(exports) and (may_loosen or not loosens)


def _rebuilds(
    destination: Destination, version: Version, wrong_in: Callable[[CondaRelease], list[Entry]]
) -> list[Rebuild]:
    if is_feedstock(destination):
        return []
    project, rebuilds = destination.project, []
    for release in conda_releases(destination, [project.line_name(version)]):
        if wrong := wrong_in(release):
            is_right = [entry for entry in release.offered if entry not in wrong]
            spent = (each.build_number + 1 for each in release.published if each not in is_right)
            number = max(project.record(release.version).build_number, *spent)
            cells = _cells(wrong, release.offered)
            here = tuple(cell for cell in cells if can_run(cell.platform))
            elsewhere = tuple(cell for cell in cells if cell not in here)
            promised = tuple(run_exports(project, release.version))
            rebuilds.append(Rebuild(release.version, promised, number, here, elsewhere))
    return rebuilds


def _cells(wrong: Sequence[Entry], offered: Sequence[Entry]) -> list[Cell]:
    """The cells to rebuild. A metapackage alone takes any one that this machine can build."""
    binaries = [entry for entry in wrong if entry.platform != NOARCH]
    others = [entry for entry in offered if entry.platform != NOARCH and can_run(entry.platform)]
    binaries = sorted(binaries or others, key=lambda entry: entry.platform != host_platform())[
        : len(binaries) or 1
    ]
    cells = (Cell(entry.platform, entry.python or host_python()) for entry in binaries)
    is_pure = all(entry.platform == NOARCH for entry in offered)
    return [Cell(host_platform(), host_python())] if is_pure else list(dict.fromkeys(cells))


def _stage(destination: Destination, rebuild: Rebuild) -> None:
    """Rebuild from the published wheels, so that nothing changes but the pins."""
    wheels = [
        file
        for file in destination.listing(destination.index)
        if same_version(file.version, str(rebuild.version))
        and any(file.fits(cell.platform, cell.python) for cell in rebuild.cells)
    ]
    options = BuildOptions(kinds=("conda",), cells=rebuild.cells, builder=rebuild.builder)
    with scratch_folder() as folder:
        for wheel in wheels:
            shutil.copyfile(wheel.fetch().path, folder / wheel.filename)
        source = folder if wheels else INDEX
        prepared = prepare(destination, rebuild.version, source, (), options)
    if prepared.refusal:
        raise prepared.refusal
