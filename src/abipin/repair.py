"""After a break that was found late: patch the dependents, then rebuild with the right pins."""

import shutil
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from abipin.artifacts.artifact import open_artifact
from abipin.artifacts.download import download
from abipin.artifacts.platforms import NOARCH, Cell, host_platform, host_python
from abipin.artifacts.settings import as_url
from abipin.build.bump import set_build_number
from abipin.build.origins import INDEX
from abipin.config.load import load_project
from abipin.config.model import Project
from abipin.config.promises import run_exports
from abipin.deploy import Deployed, deploy
from abipin.errors import AbipinError
from abipin.files import scratch_folder
from abipin.manifest import Entry, Manifest
from abipin.prepare import Options, prepare
from abipin.progress import Progress, silent
from abipin.publish.holdings import Holdings, holdings_of
from abipin.publish.parcel import Waiver, latest_builds
from abipin.publish.site import Site, at_site, open_site
from abipin.versions import same_version, version_or_none


@dataclass(frozen=True)
class Rebuild:
    """A published release whose run_exports are no longer what abipin.toml promises."""

    version: Version
    run_exports: tuple[str, ...]  # the right ones
    build_number: int
    cells: tuple[Cell, ...]  # those that this machine can build
    elsewhere: tuple[Cell, ...]  # those that need a machine of another platform


@dataclass(frozen=True)
class Repaired:
    patched: Deployed
    rebuilds: tuple[Rebuild, ...]
    published: tuple[Entry, ...]

    @property
    def is_complete(self) -> bool:
        waiting = self.patched.patch and self.patched.patch.unserved
        return not waiting and not any(rebuild.elsewhere for rebuild in self.rebuilds)


def repair(
    project: Project,
    version: Version,
    out: Path,
    to: str | None = None,
    *,
    dry_run: bool = False,
    allow: Collection[Waiver] = (),
    progress: Progress = silent,
) -> Repaired:
    """`version` is the release that broke. The patch is served first: it is what users need."""
    if not any(declared.version == version for declared in project.breaks):
        raise AbipinError(
            f"{project.file}: declares no break at {version}; add a [[breaks]] entry with "
            f'version = "{version}", its kind and a reason'
        )

    def survey(site: Site) -> tuple[Holdings, list[Rebuild]]:
        progress("looking for releases with wrong run_exports")
        there = holdings_of(project, site)
        if site.is_embedded and not there.manifest.entries:
            raise AbipinError(f"{out}: has no release to repair; check --out and --to")
        return there, list(_rebuilds(project, project.line_name(version), site, there.manifest))

    there, rebuilds = at_site(project, out, to, survey, writes=False)
    patched = deploy(project, None, out, to, dry_run=dry_run, allow=allow, progress=progress)
    published = []
    for rebuild in (each for each in rebuilds if each.cells and not dry_run):
        set_build_number(project, rebuild.version, rebuild.build_number)
        project = load_project(project.file)
        _stage(project, rebuild, there, out, to, progress)
        waivers: list[Waiver] = [*allow, "incomplete"]
        deployed = deploy(project, rebuild.version, out, to, allow=waivers, progress=progress)
        published += deployed.published
    return Repaired(patched, tuple(rebuilds), tuple(published))


def _rebuilds(
    project: Project, line_name: str, site: Site, manifest: Manifest
) -> Iterator[Rebuild]:
    packages = [entry for entry in manifest.entries if entry.kind == "conda"]
    for version in sorted({*filter(None, (version_or_none(each.version) for each in packages))}):
        in_line = project.line_name_or_none(version) == line_name
        if not in_line or version in project.line(version).broken:
            continue
        own = [entry for entry in packages if same_version(entry.version, str(version))]
        offered = latest_builds(entry for entry in own if not manifest.withdrawal_of(entry))
        promised = run_exports(project, version)
        if wrong := [entry for entry in offered if not _exports(site, entry, promised)]:
            is_right = [entry for entry in offered if entry not in wrong]
            spent = (entry.build_number + 1 for entry in own if entry not in is_right)
            number = max(project.record(version).build_number, *spent)
            cells = _cells(wrong, offered)
            here = tuple(cell for cell in cells if cell.platform == host_platform())
            elsewhere = tuple(cell for cell in cells if cell not in here)
            yield Rebuild(version, tuple(promised), number, here, elsewhere)


def _exports(site: Site, entry: Entry, promised: Sequence[str]) -> bool:
    """By the manifest where it says, else by the package itself."""
    if entry.run_exports is not None:
        return not entry.lacks_exports(promised)
    channel = site.channel_for(entry.version)
    assert channel is not None
    url = as_url(str(channel.locate(entry.platform, entry.filename)))
    package = open_artifact(download(url, entry.filename, entry.sha256))
    return set(promised) <= set(package.run_exports())


def _cells(wrong: Sequence[Entry], offered: Sequence[Entry]) -> list[Cell]:
    """A metapackage is built with any cell, so alone it takes one that this machine can build."""
    binaries = [entry for entry in wrong if entry.platform != NOARCH]
    binaries = binaries or [entry for entry in offered if entry.platform == host_platform()][:1]
    cells = (Cell(entry.platform, entry.python or host_python()) for entry in binaries)
    return list(dict.fromkeys(cells))


def _stage(
    project: Project,
    rebuild: Rebuild,
    there: Holdings,
    out: Path,
    to: str | None,
    progress: Progress,
) -> None:
    """From the published wheels, so that nothing changes but the pins."""
    index, version = open_site(project, out, to).index, rebuild.version
    listed = index.listing(project.packages(version), ()) if index else []
    wheels = [
        file
        for file in listed
        if same_version(file.version, str(version))
        and any(file.fits(cell.platform, cell.python) for cell in rebuild.cells)
    ]
    with scratch_folder() as folder:
        for wheel in wheels:
            shutil.copyfile(wheel.fetch().path, folder / wheel.filename)
        prepared = prepare(
            project,
            version,
            folder if wheels else INDEX,
            out,
            [cell.python for cell in rebuild.cells],
            options=Options(kinds=("conda",)),
            destination=there,
            progress=progress,
        )
    if prepared.refusal:
        raise prepared.refusal
