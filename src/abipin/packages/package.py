"""The one type for a package: as it is listed, as a file on disk, or as it is installed."""

import re
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import asdict, replace
from packaging.requirements import InvalidRequirement, Requirement

from abipin.errors import AbipinError, NotFoundError
from abipin.files import sha256_of
from abipin.manifest import Kind
from abipin.net.http import download
from abipin.packages import archives
from abipin.packages.binaries import BinaryFile, binaries_in
from abipin.packages.metadata import CoreMetadata, read_metadata
from abipin.packages.modules import by_name, main_modules, module_paths, python_modules
from abipin.packages.requirements import Pins, wheel_pins
from abipin.platforms import (
    NOARCH,
    file_key,
    host_platform,
    host_python,
    musl_cpus,
    python_admitted,
    python_fits,
)

T = TypeVar("T")

_LICENSE_FILE = re.compile(
    r"[\w.+!-]+\.dist-info/(licenses/[\w./-]+|(LICEN[CS]E|COPYING|NOTICE)[\w.-]*)", re.I
)


class Package(msgspec.Struct, frozen=True, cache_hash=True):
    """One build of one release, as an index, a channel or the file itself describes it."""

    kind: Kind
    name: str  # normalised for a wheel
    version: str
    filename: str = ""
    url: str = ""
    sha256: str | None = None
    platforms: tuple[str, ...] = (NOARCH,)  # conda subdirs, or a tag that conda has no name for
    python: str | None = None  # None where any will do
    or_later: bool = False  # whether later Pythons fit too, as with abi3
    build: str = ""
    build_number: int = 0
    yanked: bool = False
    uploaded: str | None = None  # by when it was built, in ISO 8601
    requires_python: str = ""
    size: int = 0  # of the file; 0 where that is not listed
    # PEP 508 for a wheel, and match specs for conda. An index does not list them.
    requires: tuple[str, ...] = ()
    constrains: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()  # what a conda package requires only on request

    @property
    def label(self) -> str:
        """Its name and version."""
        return f"{self.name} {self.version}"

    @property
    def platform(self) -> str:
        """Of its platforms, this machine's or else the first."""
        if not self.platforms:  # it is listed with a tag that conda has no name for
            return min(self.filename.removesuffix(".whl").rpartition("-")[2].split("."))
        return host_platform() if host_platform() in self.platforms else self.platforms[0]

    @property
    def key(self) -> str:
        """What names the file at a destination: conda file names repeat between subdirs."""
        return file_key(self.platform, self.filename) if self.kind == "conda" else self.filename

    @property
    def location(self) -> str:
        """The URL to fetch it from."""
        return self.url

    def fits(self, platform: str, python: str | None) -> bool:
        """Whether an installer takes the file on `platform`, for `python` or else for any."""
        on_platform = platform in self.platforms or NOARCH in self.platforms
        if not on_platform and "musllinux" in platform:
            on_platform = bool(musl_cpus(platform) & musl_cpus(self.filename))
        if python is None or not on_platform:
            return on_platform
        if "-abi3t-" in self.filename and not python.endswith("t"):
            return False  # it would load, but installers want the tag abi3 as well (PEP 803)
        return self.admits_python(python) and python_fits(python, self.python, self.or_later)

    def admits_python(self, python: str) -> bool:
        """Whether the range of Pythons that it states holds some release of `python`."""
        if self.kind == "conda" and NOARCH in self.platforms:  # it is among its requirements
            pins = self.pins().on("python")
            return any(pins.admits(f"{python.removesuffix('t')}.{patch}") for patch in (999, 0))
        return python_admitted(python, self.requires_python)

    def fetch(self) -> "Artifact":
        """The file on disk, downloaded if need be."""
        found = open_artifact(download(self.location, self.filename, self.sha256))
        return replace(found, uploaded=self.uploaded or found.uploaded)

    def requirements(self) -> list[Requirement]:
        """A wheel's requirements, markers and extras included."""
        try:
            return [Requirement(text) for text in self.requires]
        except InvalidRequirement as error:
            cause = f"{self.filename}: a bad Requires-Dist ({str(error).splitlines()[0]})"
            raise AbipinError(cause, "rebuild it") from None

    def pins(self, python: str | None = None) -> Pins:
        """What it requires when it is installed for `python`, by default ours if it fits."""
        if self.kind == "conda":
            return Pins("conda", self.requires, self.constrains, self.extras)
        fits_ours = python_fits(host_python(), self.python, self.or_later)
        python = python or (None if fits_ours else self.python)
        return wheel_pins(self.requirements(), self.platform, python)


class LocalPackage(Package, frozen=True, kw_only=True, dict=True):
    """A package whose files can be read. A path starts with a slash outside site-packages."""

    site_files: tuple[str, ...] = ()

    @cached_property
    def module_paths(self) -> dict[str, str]:
        """Each extension module's name, by its path."""
        raise NotImplementedError

    @cached_property
    def extension_modules(self) -> dict[str, str]:
        """Each extension module's path, by its name."""
        return by_name(self.module_paths)

    @cached_property
    def python_modules(self) -> tuple[str, ...]:
        """The names of its modules that are Python source."""
        return python_modules(self.site_files)

    @cached_property
    def main_modules(self) -> list[str]:
        """The modules that a user imports to use it."""
        return main_modules(self.name, (*self.python_modules, *self.extension_modules))

    def binaries(self) -> Iterator[BinaryFile]:
        """Its programs, libraries and extension modules, and the links that may lead to them."""
        raise NotImplementedError

    def read_files(self, wanted: Callable[[str], object]) -> Iterator[tuple[str, bytes]]:
        """The wanted files below site-packages, and modules elsewhere, each with its path."""
        raise NotImplementedError

    def once(self, read: Callable[..., T], *arguments: Hashable) -> T:
        """`read(self, *arguments)`. A package that has no hash to cache that by keeps it."""
        return read(self, *arguments)


class Artifact(LocalPackage, frozen=True, kw_only=True):
    """A wheel or conda package on disk."""

    path: Path
    sha256: str
    core: CoreMetadata
    odd_modules: tuple[str, ...]  # those that only their contents show

    @cached_property
    def module_paths(self) -> dict[str, str]:
        return module_paths(self.site_files, self.odd_modules)

    def fetch(self) -> "Artifact":
        return self

    @property
    def license_files(self) -> list[str]:
        """The paths of the licence texts in its .dist-info."""
        return sorted(filter(_LICENSE_FILE.fullmatch, self.site_files))

    def binaries(self) -> Iterator[BinaryFile]:
        return binaries_in(self.path, self.module_paths)

    def read_files(self, wanted: Callable[[str], object]) -> Iterator[tuple[str, bytes]]:
        for member in self.members(wanted):
            yield member.path, member.read()

    def digests(self, wanted: Callable[[str], object]) -> dict[str, str]:
        """The SHA-256 of each wanted file by its path, with none of them held in memory."""
        return {member.path: member.sha256() for member in self.members(wanted)}

    @cached_property
    def all_digests(self) -> dict[str, str]:
        """As `digests`, of every file, for a package that several checks read whole."""
        return self.digests(bool)

    def members(self, wanted: Callable[[str], object]) -> Iterator[archives.Member]:
        """As `read_files`, but not yet read."""
        for member in archives.members(self.path):
            if (member.site_path or member.path in self.odd_modules) and wanted(member.path):
                yield member

    def run_exports(self, *, constraints: bool = True) -> tuple[str, ...]:
        """The specs that a conda package exports, with or without those that only constrain."""
        text = archives.read_info(self.path, "info/run_exports.json") or b"{}"
        try:
            kinds = msgspec.json.decode(text, type=dict[str, list[str]])
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise AbipinError(f"{self.path}: bad run_exports ({error})", "build it again") from None
        wanted = [kinds[kind] for kind in kinds if constraints or not kind.endswith("constrains")]
        return tuple(sorted({" ".join(spec.split()) for specs in wanted for spec in specs}))


def open_artifact(path: Path) -> Artifact:
    """Read the metadata of the wheel or conda package at `path`."""
    if not path.is_file():
        cause = f"{path}: {'is a folder' if path.is_dir() else 'no such file'}"
        raise NotFoundError(cause, "give a path, pypi:NAME==V or conda:NAME=V")
    if not path.name.endswith((".whl", *archives.CONDA_SUFFIXES)):
        raise AbipinError(f"{path}: not a package", "give a .whl, .conda or .tar.bz2 file")
    path, sha256 = path.absolute(), sha256_of(path)
    metadata = read_metadata(path, sha256)
    return Artifact(
        kind="wheel" if path.name.endswith(".whl") else "conda",
        filename=path.name,
        url=path.as_uri(),
        path=path,
        sha256=sha256,
        size=path.stat().st_size,
        requires_python=metadata.core.requires_python,
        **asdict(metadata),
    )
