"""Where a release's wheels come from: the index, a folder of wheels, or a source."""

import tarfile
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from abipin.building.layout import Layout
from abipin.building.metadata import project_table
from abipin.building.recipes import source_url
from abipin.cache import cache_root, cached_folder, is_offline
from abipin.config.model import Project
from abipin.errors import AbipinError, NetworkError, NotFoundError
from abipin.files import sha256_of
from abipin.net.http import download
from abipin.packages.package import Artifact, Package
from abipin.platforms import NOARCH, Cell, host_platform, host_python, nearest_python, python_order
from abipin.sources.indexes import version_of_file, wheels_on_page
from abipin.sources.refs import PackageRef, Selection, choose_file, release_files
from abipin.sources.release_cells import published_wheels, release_cells
from abipin.toolchain.trees import Tree
from abipin.versions import same_version

INDEX = "index"
UPSTREAM = "upstream"
MAX_SOURCE_BYTES = 8 << 30
MAX_SOURCE_MEMBERS = 200_000


@dataclass(frozen=True)
class ListedWheels:
    """Wheels that exist already, by package, binaries first."""

    where: str
    files: dict[str, Sequence[Package]]
    is_whole: bool  # whether these are all of the release's wheels, which a folder's need not be

    @property
    def binaries(self) -> Sequence[Package]:
        """The wheels of the package that holds the binaries."""
        return next(iter(self.files.values()))

    @property
    def pythons(self) -> list[str]:
        """The Pythons that the binaries have a wheel for on this platform, oldest first."""
        here = {file.python for file in self.binaries if file.fits(host_platform(), None)}
        return sorted(filter(None, here), key=python_order)

    def has(self, cell: Cell) -> bool:
        """Whether each of the release's packages has a wheel for the cell."""
        selection = Selection(cell.python, cell.platform)
        return all(choose_file(files, selection) for files in self.files.values())

    def require(self, cells: Sequence[Cell]) -> None:
        """Raise unless each package has a wheel for each of the cells."""
        for cell in cells:
            for name in self.files:
                self._file(name, cell)

    def fetch(self, name: str, cell: Cell) -> Artifact:
        """One package's wheel for a cell, on disk."""
        file = self._file(name, cell)
        wheel = file.fetch()
        if wheel.name != name or not same_version(wheel.version, file.version):
            raise AbipinError(
                f"{wheel.path}: its metadata says {wheel.name} {wheel.version}", "build it again"
            )
        return wheel

    def _file(self, name: str, cell: Cell) -> Package:
        if file := choose_file(self.files[name], Selection(cell.python, cell.platform)):
            return file
        offered = ", ".join(self.pythons)
        fix = f"choose among {offered} with --python" if offered else "build it from source"
        raise NotFoundError(f"{self.where} has no wheel of {name} for {cell}", fix)


Origin = ListedWheels | Tree


def open_origin(project: Project, version: Version, source: str | Path, out: Path) -> Origin:
    """Open `index`, `upstream`, a folder of wheels, a source folder or its archive."""
    project.line_name(version)
    if source == INDEX:
        return _on_index(project, version)
    path = _path_of(project, version, source)
    if path.is_file() and path.suffix != ".whl":
        path = unpacked(path)
    if not path.is_dir():
        raise NotFoundError(
            f"{path}: not a folder or a source archive",
            f"give {INDEX}, {UPSTREAM}, a folder of wheels, or a source",
        )
    layout, binaries = Layout(project, version, path), project.binaries_package(version)
    if layout.has(binaries):
        # What other runs have staged is gathered in dist/, whatever this run's output folder is.
        not_source = (out.absolute(), "dist/staging", cache_root(), project.file)
        return Tree.of_folder(path, leave_out=not_source)
    if any(path.glob("*.whl")):
        return _in_folder(project, version, path)
    wanted = layout.project_file(binaries)
    raise NotFoundError(f"{source}: holds neither wheels nor {wanted}", layout.fix)


def is_pure(project: Project, origin: Origin) -> bool:
    """Whether the release is one wheel for every platform, which is then tried on this machine."""
    if isinstance(origin, Tree):
        return project.provider.pure
    return all(NOARCH in file.platforms for file in origin.binaries)


def given_sdist(project: Project, version: Version, source: str | Path) -> Path | None:
    """The archive that `source` names, if it is the sdist of a release that has one package."""
    [name, *others] = project.packages(version)
    if source == INDEX or others:
        return None
    path = _path_of(project, version, source)
    is_named_so = same_version(version_of_file(path.name, name) or "", str(version))
    is_sdist = is_named_so and path.name.endswith(".tar.gz") and path.is_file()
    return path if is_sdist and (unpacked(path) / "PKG-INFO").is_file() else None


def _path_of(project: Project, version: Version, source: str | Path) -> Path:
    return upstream_tarball(project, version) if source == UPSTREAM else Path(source).expanduser()


def open_source(project: Project, version: Version, source: str, out: Path) -> Tree:
    """As `open_origin`, where only a source will do."""
    origin = None if source == INDEX else open_origin(project, version, source, out)
    if not isinstance(origin, Tree):
        raise AbipinError(f"{source}: has wheels, and no source", f"give {UPSTREAM} or a source")
    return origin


def matrix_of(project: Project, version: Version, origin: Origin) -> list[Cell]:
    """The cells of the release that `origin` gives."""
    if isinstance(origin, Tree):
        layout = Layout(project, version, origin.root)
        table = project_table(layout.path(project.binaries_package(version)))
        stated = table.get("requires-python", layout.settings.requires_python or "")
        return release_cells(project, version, requires_python=str(stated))
    if origin.is_whole:
        return release_cells(project, version, wheels=origin.binaries)
    stated = origin.binaries[0].fetch().core.requires_python
    return release_cells(project, version, requires_python=stated)


def matrix_on_index(project: Project, version: Version, warn: Callable[[str], None]) -> list[Cell]:
    """The cells of the release's wheels on the index. A release that is not out has its line's."""
    try:
        return release_cells(project, version, wheels=published_wheels(project, version))
    except NetworkError:
        if not is_offline():
            raise
        warn(f"the wheels of {version} are not known offline, so this goes by abipin.toml")
        return release_cells(project, version)


def default_cell(origin: Origin, matrix: Sequence[Cell]) -> Cell:
    """This platform, and the Python nearest to the running one."""
    running = Cell(host_platform(), host_python())
    if isinstance(origin, ListedWheels) and origin.has(running):
        return running
    pythons = [cell.python for cell in matrix] if isinstance(origin, Tree) else origin.pythons
    return Cell(running.platform, nearest_python(pythons) or running.python)


def upstream_tarball(project: Project, version: Version) -> Path:
    """The archive at the project's `source_url`, downloaded."""
    url, sha256 = source_url(project, version), project.record(version).sha256
    if not url or not sha256:
        raise AbipinError(
            f"{project.file}: build.source_url or the sha256 of {version} is missing",
            f"set the first and run `abipin bump {version}`",
        )
    return download(url, url.rpartition("/")[2], sha256)


def unpacked(archive: Path) -> Path:
    """A source archive's top folder, in the cache."""
    try:
        folder = cached_folder("sources", sha256_of(archive), lambda into: _unpack(archive, into))
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, ValueError) as error:
        cause = f"{archive}: not a valid source archive ({str(error).splitlines()[0].rstrip(':')})"
        raise AbipinError(cause, "download it again") from None
    entries = list(folder.iterdir())
    return entries[0] if len(entries) == 1 and entries[0].is_dir() else folder


def _unpack(archive: Path, folder: Path) -> None:
    if archive.suffix == ".zip":
        with zipfile.ZipFile(archive) as opened:
            sizes = [entry.file_size for entry in opened.infolist()]
            _require_within_limits(len(sizes), sum(sizes))
            opened.extractall(folder)
        return
    with tarfile.open(archive) as tar:
        size = 0
        for count, member in enumerate(tar, start=1):
            size += member.size
            _require_within_limits(count, size)
            tar.extract(member, folder, filter="data")


def _require_within_limits(members: int, size: int) -> None:
    if members > MAX_SOURCE_MEMBERS or size > MAX_SOURCE_BYTES:
        raise ValueError(f"over {MAX_SOURCE_MEMBERS:,} members or {MAX_SOURCE_BYTES >> 30} GiB")


def _on_index(project: Project, version: Version) -> ListedWheels:
    binaries, *metapackages = project.packages(version)
    files: dict[str, Sequence[Package]] = {
        binaries: release_files(PackageRef("pypi", binaries, str(version)), Selection())
    }
    for name in metapackages:
        try:
            files[name] = release_files(PackageRef("pypi", name, str(version)), Selection())
        except NotFoundError:  # some binaries are released with no metapackage
            continue
    return ListedWheels(f"version {version} on the index", files, is_whole=True)


def _in_folder(project: Project, version: Version, folder: Path) -> ListedWheels:
    files: dict[str, Sequence[Package]] = {}
    for name in project.packages(version):
        listed = wheels_on_page(folder.resolve().as_uri(), name)
        if matching := [file for file in listed if same_version(file.version, str(version))]:
            files[name] = matching
        elif not files:
            raise NotFoundError(
                f"{folder}: holds no wheel of {name} {version}", "check the version"
            )
    return ListedWheels(str(folder), files, is_whole=False)
