"""What is installed in an environment, by pip or by conda."""

import contextlib
import importlib.metadata
import json
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import msgspec
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from abipin.artifacts.binaries import BinaryFile, is_binary, may_be_binary
from abipin.artifacts.hosts import Host, recorded_host
from abipin.artifacts.http import download
from abipin.artifacts.modules import (
    by_name,
    is_module,
    may_be_a_module,
    module_paths,
    python_modules,
)
from abipin.compat.declared import DeclaredPin
from abipin.errors import AbipinError
from abipin.files import mapped
from abipin.manifest import Kind
from abipin.platforms import Cell, host_platform, host_python
from abipin.process import run_foreign
from abipin.specs import name_of, why_invalid
from abipin.versions import version_or_none

_DESCRIBE = """
import json, sys, sysconfig
free = "t" if sysconfig.get_config_var("Py_GIL_DISABLED") else ""
print(json.dumps(["%d.%d%s" % (*sys.version_info[:2], free), sys.prefix, sys.path]))
"""
_PYTHONS = ("bin/python", "bin/python3", "python.exe", "Scripts/python.exe")
_SITE_FOLDERS = ("site-packages", "dist-packages")


@dataclass(frozen=True, eq=False)
class InstalledPackage:
    """A distribution that pip or conda has installed."""

    name: str
    version: str
    site: Path
    site_files: tuple[str, ...]
    requires: tuple[str, ...] = ()  # pip's, with markers and extras
    channel: str | None = None  # the one that conda took it from; None if it is not conda's
    is_local: bool = False  # from a path or URL, so an index's package of this name may be another
    platform: str = field(default_factory=host_platform)
    prefix: Path = Path()
    other_files: tuple[str, ...] = ()  # outside site-packages, from the prefix and with a slash
    record: "_CondaRecord | None" = None

    @property
    def depends(self) -> Sequence[str] | None:
        """conda's requirements, if conda installed it."""
        return self.record.depends if self.record else None

    @property
    def label(self) -> str:
        return f"{self.name} {self.version}"

    @property
    def kind(self) -> Kind:
        return "wheel" if self.channel is None else "conda"

    @cached_property
    def module_paths(self) -> dict[str, str]:
        return _modules_in(self.site, self.site_files)

    @cached_property
    def extension_modules(self) -> dict[str, str]:
        return by_name(self.module_paths)

    @cached_property
    def python_modules(self) -> tuple[str, ...]:
        return python_modules(self.site_files)

    @cached_property
    def modules(self) -> set[str]:
        return {*self.extension_modules, *self.python_modules}

    def place_of(self, path: str) -> Path:
        return self.prefix / path[1:] if path.startswith("/") else self.site / path

    def binaries(self) -> Iterator[BinaryFile]:
        """Its binaries that are still there. A link into another package counts as its file."""
        first_paths: dict[Path, str] = {}
        places = {path: self.place_of(path) for path in self.binary_paths}
        for path in sorted(places, key=lambda each: places[each].is_symlink()):
            if (first := first_paths.setdefault(places[path].resolve(), path)) != path:
                yield BinaryFile(path, link=first)
            else:
                with places[path].open("rb") as stream:
                    yield BinaryFile(path, mapped(stream))

    @cached_property
    def binary_paths(self) -> list[str]:
        found = []
        for path in filter(may_be_binary, (*self.site_files, *self.other_files)):
            with contextlib.suppress(OSError), self.place_of(path).open("rb") as stream:
                found += [path] if is_binary(stream.read(4)) or path in self.module_paths else []
        return found

    def read_files(self, wanted: Callable[[str], object]) -> Iterator[tuple[str, bytes]]:
        """The wanted files that are still there, each with its path below site-packages."""
        for path in filter(wanted, self.site_files):
            if (self.site / path).is_file():
                yield path, (self.site / path).read_bytes()

    def requirements(self, python: str) -> Iterator[Requirement]:
        """Those that hold in this environment."""
        for text in self.requires:
            with contextlib.suppress(InvalidRequirement):
                if Cell(self.platform, python).requires(requirement := Requirement(text)):
                    yield requirement

    def required_names(self, python: str) -> tuple[str, ...]:
        """The packages that it requires: conda's if conda installed it, and else pip's."""
        if self.depends is None:
            return tuple(each.name for each in self.requirements(python))
        return tuple(name for name in map(name_of, self.depends) if not name.startswith("__"))

    def pins(self, python: str) -> list[DeclaredPin]:
        """Its requirements: conda's if conda installed it, and else pip's."""
        if self.depends is None:
            return [
                DeclaredPin("wheel", f"{e.name}{e.specifier}") for e in self.requirements(python)
            ]
        return [DeclaredPin("conda", text) for text in self.depends if not why_invalid(text)]

    def unmet_pins(self, provider: "InstalledPackage", python: str) -> list[str]:
        """Its requirements on `provider` that exclude the installed version."""
        if version_or_none(provider.version) is None:
            return []
        own = (pin for pin in self.pins(python) if pin.name == canonicalize_name(provider.name))
        return [pin.text for pin in own if not pin.admits(provider.version)]

    @cached_property
    def host(self) -> Host | None:
        """What a conda package records that it was built with.

        It is downloaded again only if the installer's cache no longer has it.
        """
        if self.record is None or not (url := self.record.url):
            return None
        package = Path(self.record.extracted_package_dir or os.devnull)
        if not (package / "info/index.json").is_file():
            package = download(url, url.rpartition("/")[2], self.record.sha256)
        return recorded_host(package)


@dataclass(frozen=True)
class InstalledEnvironment:
    executable: Path  # abipin's own, for a conda environment that has no Python
    python: str
    prefix: Path
    packages: tuple[InstalledPackage, ...]

    def as_it_is(self) -> contextlib.AbstractContextManager[Path]:
        """An installer that has nothing to install."""
        return contextlib.nullcontext(self.executable)


class _CondaRecord(msgspec.Struct):
    name: str
    version: str
    files: list[str] = []
    url: str | None = None
    depends: list[str] | None = None
    sha256: str | None = None
    extracted_package_dir: str | None = None


def find_interpreter(environment: Path | None) -> Path:
    """The Python of an environment's folder, or the given one, with its links unresolved."""
    if environment is None:
        active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
        on_path = shutil.which("python") or shutil.which("python3")
        environment = Path(active or on_path or sys.executable)
    for candidate in (environment, *(environment / name for name in _PYTHONS)):
        if candidate.is_file():
            return candidate.absolute()
    cause = "has no Python and no conda-meta" if environment.exists() else "no such folder"
    raise AbipinError(f"{environment}: {cause}", "name an environment's folder, or its python")


def read_environment(environment: Path | None) -> InstalledEnvironment:
    """What is installed in a folder, or for a Python; by default in the active environment."""
    folder = environment or Path(
        os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX") or os.devnull
    )
    if (folder / "conda-meta").is_dir() and not any((folder / name).is_file() for name in _PYTHONS):
        prefix = folder.absolute()
        packages = tuple(_from_conda(prefix, prefix / "site-packages"))
        return InstalledEnvironment(Path(sys.executable), host_python(), prefix, packages)
    return read_installation(find_interpreter(environment))


def read_installation(executable: Path) -> InstalledEnvironment:
    answer = run_foreign([executable, "-I", "-c", _DESCRIBE], timeout=60)
    try:
        python, prefix, path = json.loads(answer.stdout.strip().rpartition("\n")[2])
    except ValueError:
        raise AbipinError(
            f"{executable}: not a working Python 3 ({answer.last_line})", "check the path"
        ) from None
    sites = [
        Path(each) for each in path if Path(each).name in _SITE_FOLDERS and Path(each).is_dir()
    ]
    # What .pth files add comes after site-packages. Those inside it are searched with it.
    after = map(Path, path[path.index(str(sites[0])) :] if sites else ())
    added = [each for each in after if each.is_dir() and not any(map(each.is_relative_to, sites))]
    packages = _packages(Path(prefix), [*sites, *added])
    return InstalledEnvironment(executable, python, Path(prefix), packages)


def _packages(prefix: Path, sites: list[Path]) -> tuple[InstalledPackage, ...]:
    """The installed packages. Of two with one name, the one that Python would import."""
    found: dict[str, InstalledPackage] = {}
    for site in sites:
        here = {each.name: each for each in _from_pip(prefix, site)}
        for package in _from_conda(prefix, site):
            if site != sites[0] and not package.site_files:
                continue
            twins = (
                each
                for each in here.values()
                if package.site_files and each.modules & package.modules
            )
            twin = next(twins, None)
            # With another version, pip has installed over conda's files.
            if not package.site_files and package.name in here:  # as a library and its bindings
                here[f"{package.name} (conda)"] = package
            elif twin is None or twin.channel is not None or twin.version == package.version:
                here.pop(twin.name if twin else package.name, None)
                here[package.name] = replace(package, requires=twin.requires if twin else ())
        here |= {each.name: each for each in _unlisted(site, list(here.values()))}
        found = here | found
    return tuple(package for _, package in sorted(found.items()))


def _from_pip(prefix: Path, site: Path) -> Iterator[InstalledPackage]:
    for distribution in importlib.metadata.distributions(path=[str(site)]):
        try:
            name, version = distribution.metadata.get_all("Name"), distribution.version
            files = [file.as_posix() for file in distribution.files or ()]
            requires = tuple(distribution.requires or ())
            installer = (distribution.read_text("INSTALLER") or "").strip()
        except (OSError, ValueError, TypeError, KeyError):  # its modules are found as unlisted
            continue
        if name:
            channel = "" if installer == "conda" else None
            is_local = distribution.read_text("direct_url.json") is not None
            own = canonicalize_name(name[0])
            outside = (
                Path(os.path.normpath(site / path)) for path in files if path.startswith("../")
            )
            others = (
                f"/{p.relative_to(prefix).as_posix()}" for p in outside if p.is_relative_to(prefix)
            )
            inside = tuple(path for path in files if not path.startswith("../"))
            yield InstalledPackage(
                own,
                version,
                site,
                inside,
                requires,
                channel,
                is_local,
                prefix=prefix,
                other_files=tuple(others),
            )


def _from_conda(prefix: Path, site: Path) -> Iterator[InstalledPackage]:
    if not site.is_relative_to(prefix):
        return
    start = f"{site.relative_to(prefix).as_posix()}/"
    for path in sorted(prefix.glob("conda-meta/*.json")):
        try:
            record = msgspec.json.decode(path.read_bytes(), type=_CondaRecord)
        except (OSError, msgspec.DecodeError):
            continue
        yield InstalledPackage(
            record.name,
            record.version,
            site,
            tuple(name.removeprefix(start) for name in record.files if name.startswith(start)),
            channel=(record.url or "").rsplit("/", 2)[0],
            prefix=prefix,
            other_files=tuple(f"/{name}" for name in record.files if "site-packages/" not in name),
            record=record,
        )


def _unlisted(site: Path, packages: list[InstalledPackage]) -> Iterator[InstalledPackage]:
    """Extension modules that no installer recorded, by their top-level name."""
    listed = {module for package in packages for module in package.extension_modules}
    names = {package.name for package in packages}
    files = (path.relative_to(site) for ending in ("*.so", "*.pyd") for path in site.rglob(ending))
    # In a source folder, the builds and environments are not in use.
    if site.name not in _SITE_FOLDERS:
        files = (file for file in files if all(map(str.isidentifier, file.parts[:-1])))
    by_top: dict[str, list[str]] = {}
    for path, module in _modules_in(site, [file.as_posix() for file in files]).items():
        if module not in listed:
            by_top.setdefault(module.partition(".")[0], []).append(path)
    for top, paths in by_top.items():
        name = f"{top} (unlisted)" if top in names else top
        yield InstalledPackage(name, "of unknown version", site, tuple(paths), is_local=True)


def _modules_in(site: Path, files: Sequence[str]) -> dict[str, str]:
    """By path, the extension modules among those of `files` that are there."""
    present = [path for path in files if path.endswith((".so", ".pyd")) and (site / path).is_file()]
    doubtful = filter(may_be_a_module, present)
    return module_paths(present, [path for path in doubtful if _has_entry_point(site, path)])


def _has_entry_point(site: Path, path: str) -> bool:
    with (site / path).open("rb") as stream:
        return is_module(path, iter(partial(stream.read, 1 << 20), b""))
