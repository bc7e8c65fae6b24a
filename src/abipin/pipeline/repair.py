"""After a break that was found late: patch the dependents, then rebuild with the right pins."""

import shutil
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from packaging.version import Version

from abipin.artifacts.artifact import open_artifact
from abipin.artifacts.http import download
from abipin.artifacts.settings import as_url
from abipin.building.bump import set_build_number
from abipin.building.origins import INDEX
from abipin.config.model import Project
from abipin.config.promises import run_exports
from abipin.errors import AbipinError
from abipin.files import scratch_folder
from abipin.manifest import Entry, Manifest
from abipin.pipeline.deploy import Deployed, deploy
from abipin.pipeline.prepare import BuildOptions, prepare
from abipin.platforms import NOARCH, Cell, host_platform, host_python
from abipin.progress import Progress, silent
from abipin.publish.destination import Destination
from abipin.publish.upload import Waiver, latest_builds
from abipin.toolchain.runners import can_run
from abipin.versions import same_version, version_or_none


@dataclass(frozen=True)
class Rebuild:
    """A published release whose run_exports are no longer what abipin.toml promises."""

    version: Version
    run_exports: tuple[str, ...]  # the right ones
    build_number: int
    cells: tuple[Cell, ...]  # those that this machine can build, natively or with an emulator
    elsewhere: tuple[Cell, ...]  # those that need a machine of another platform


@dataclass(frozen=True)
class Repaired:
    patched: Deployed
    rebuilds: tuple[Rebuild, ...]
    published: tuple[Entry, ...]

    @property
    def exit_code(self) -> int:
        return 0 if self.is_complete else 1

    @property
    def is_complete(self) -> bool:
        waiting = self.patched.patch and self.patched.patch.unserved
        return not waiting and not any(rebuild.elsewhere for rebuild in self.rebuilds)


def repair(
    destination: Destination,
    version: Version,
    *,
    dry_run: bool = False,
    allow: Collection[Waiver] = (),
    progress: Progress = silent,
) -> Repaired:
    """Serve the patch for the break at `version`, and then rebuild what exports the wrong pins."""
    project = destination.project
    if not any(declared.version == version for declared in project.breaks):
        raise AbipinError(
            f"{project.file}: declares no break at {version}",
            f'add a [[breaks]] entry with version = "{version}", its kind and a reason',
        )
    progress("looking for releases with wrong run_exports")
    manifest = destination.published()
    if destination.is_embedded and not manifest.entries:
        raise AbipinError(
            f"{destination.out.path}: has no release to repair", "check --out and --to"
        )
    rebuilds = list(_rebuilds(project, project.line_name(version), destination, manifest))
    patched = deploy(destination, None, dry_run=dry_run, allow=allow, progress=progress)
    published = []
    for rebuild in (each for each in rebuilds if each.cells and not dry_run):
        project = set_build_number(project, rebuild.version, rebuild.build_number).project
        destination = Destination(project, destination.out, destination.name)
        _stage(destination, rebuild, progress)
        waivers: list[Waiver] = [*allow, "incomplete"]
        deployed = deploy(destination, rebuild.version, allow=waivers, progress=progress)
        published += deployed.published
    return Repaired(patched, tuple(rebuilds), tuple(published))


def _rebuilds(
    project: Project, line_name: str, destination: Destination, manifest: Manifest
) -> Iterator[Rebuild]:
    packages = [entry for entry in manifest.entries if entry.kind == "conda"]
    for version in sorted({*filter(None, (version_or_none(each.version) for each in packages))}):
        in_line = project.line_name_or_none(version) == line_name
        if not in_line or version in project.line(version).broken:
            continue
        own = [entry for entry in packages if same_version(entry.version, str(version))]
        offered = latest_builds(entry for entry in own if not manifest.withdrawal_of(entry))
        promised = run_exports(project, version)
        if wrong := [entry for entry in offered if not _exports(destination, entry, promised)]:
            is_right = [entry for entry in offered if entry not in wrong]
            spent = (entry.build_number + 1 for entry in own if entry not in is_right)
            number = max(project.record(version).build_number, *spent)
            cells = _cells(wrong, offered)
            here = tuple(cell for cell in cells if can_run(cell.platform))
            elsewhere = tuple(cell for cell in cells if cell not in here)
            yield Rebuild(version, tuple(promised), number, here, elsewhere)


def _exports(destination: Destination, entry: Entry, promised: Sequence[str]) -> bool:
    """Whether a package exports the promise: by the manifest, or else by the package itself."""
    if entry.run_exports is not None:
        return not entry.lacks_exports(promised)
    channel = destination.channel_for(entry.version)
    assert channel is not None
    url = as_url(str(channel.locate(entry.platform, entry.filename)))
    package = open_artifact(download(url, entry.filename, entry.sha256))
    return set(promised) <= set(package.run_exports())


def _cells(wrong: Sequence[Entry], offered: Sequence[Entry]) -> list[Cell]:
    """The cells to rebuild. A metapackage alone takes any one that this machine can build."""
    binaries = [entry for entry in wrong if entry.platform != NOARCH]
    others = [entry for entry in offered if entry.platform != NOARCH and can_run(entry.platform)]
    binaries = sorted(binaries or others, key=lambda entry: entry.platform != host_platform())[
        : len(binaries) or 1
    ]
    cells = (Cell(entry.platform, entry.python or host_python()) for entry in binaries)
    return list(dict.fromkeys(cells))


def _stage(destination: Destination, rebuild: Rebuild, progress: Progress) -> None:
    """Rebuild from the published wheels, so that nothing changes but the pins."""
    wheels = [
        file
        for file in destination.listing(destination.index)
        if same_version(file.version, str(rebuild.version))
        and any(file.fits(cell.platform, cell.python) for cell in rebuild.cells)
    ]
    options = BuildOptions(kinds=("conda",), cells=rebuild.cells)
    with scratch_folder() as folder:
        for wheel in wheels:
            shutil.copyfile(wheel.fetch().path, folder / wheel.filename)
        source = folder if wheels else INDEX
        prepared = prepare(destination, rebuild.version, source, (), options, progress)
    if prepared.refusal:
        raise prepared.refusal
