"""What is installed in an environment, by pip or by conda."""

import csv
import importlib.metadata
import json
import os
import re
import shutil
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace
from packaging.utils import canonicalize_name

from abipin.errors import AbipinError
from abipin.files import sha256_of
from abipin.manifest import Kind
from abipin.packages.installed import UNKNOWN_VERSION, CondaRecord, InstalledPackage, modules_in
from abipin.packages.metadata import iso_time
from abipin.platforms import host_platform, host_python
from abipin.process import run_foreign

_DESCRIBE = """
import json, sys, sysconfig
free = "t" if sysconfig.get_config_var("Py_GIL_DISABLED") else ""
print(json.dumps(["%d.%d%s" % (*sys.version_info[:2], free), sys.prefix, sys.path]))
"""
_PYTHONS = ("bin/python", "bin/python3", "python.exe", "Scripts/python.exe")
# Those whose RECORD is true. A system's packager moves and drops files afterwards.
_WHEEL_INSTALLERS = ("pip", "uv", "uv-pixi", "pdm", "poetry")
SITE_FOLDERS = ("site-packages", "dist-packages")
NOT_ITS_OWN = ("envs", "pkgs")  # what a base environment holds for others


@dataclass(frozen=True)
class InstalledEnvironment:
    """An environment's Python, and the packages that it would import."""

    executable: Path  # abipin's own, for a conda environment that has no Python
    python: str
    prefix: Path
    packages: tuple[InstalledPackage, ...]
    site: Path  # the site-packages that conda installs in
    search_path: tuple[Path, ...] = ()  # its Python's `sys.path`

    @property
    def channels(self) -> list[str]:
        """The URLs of the channels that its packages came from, the least used first."""
        # A channel that gives a few packages was put before the one that gives the rest.
        counts = Counter(each.channel for each in self.packages if each.channel)
        return sorted(counts, key=counts.__getitem__)

    def lacked_by(self, package: InstalledPackage) -> set[str]:
        """The names of the packages that one requires, and that are not installed."""
        return package.pins().required - self._names

    def requires(self, package: InstalledPackage) -> bool:
        """Whether some installed package requires this one."""
        name = canonicalize_name(package.name)
        return any(name in each.pins().required for each in self.packages)

    @cached_property
    def top_modules(self) -> set[str]:
        """The top-level modules of all its packages."""
        return {name.partition(".")[0] for each in self.packages for name in each.modules}

    @cached_property
    def _names(self) -> set[str]:
        return {canonicalize_name(each.name) for each in self.packages}


@dataclass(frozen=True)
class _Site:
    """One folder of an environment that packages are installed in."""

    folder: Path
    prefix: Path
    executable: Path
    python: str

    def package(self, name: str, version: str, **fields: Any) -> InstalledPackage:
        kind: Kind = "wheel" if fields.get("channel") is None else "conda"
        return InstalledPackage(
            *(kind, name, version),
            platforms=(host_platform(),),
            python=self.python,
            site=self.folder,
            prefix=self.prefix,
            executable=self.executable,
            **fields,
        )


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
        site = _Site(prefix / "site-packages", prefix, Path(sys.executable), host_python())
        packages = tuple(_from_conda(site))
        return InstalledEnvironment(site.executable, site.python, prefix, packages, site.folder)
    return read_installation(find_interpreter(environment))


def read_installation(executable: Path) -> InstalledEnvironment:
    """What is installed for this Python, which is asked where it looks for packages."""
    answer = run_foreign([executable, "-I", "-c", _DESCRIBE], timeout=60)
    try:
        python, prefix, path = json.loads(answer.stdout.strip().rpartition("\n")[2])
    except ValueError:
        raise AbipinError(
            f"{executable}: not a working Python 3 ({answer.last_line})", "check the path"
        ) from None
    sites = [Path(each) for each in path if Path(each).name in SITE_FOLDERS and Path(each).is_dir()]
    # What .pth files add comes after site-packages. Those inside it are searched with it.
    after = map(Path, path[path.index(str(sites[0])) :] if sites else ())
    added = [each for each in after if each.is_dir() and not any(map(each.is_relative_to, sites))]
    packages = _packages(
        [_Site(each, Path(prefix), executable, python) for each in (*sites, *added)]
    )
    own = (each for each in sites if each.is_relative_to(prefix))
    site = next(own, Path(prefix, "site-packages"))
    return InstalledEnvironment(
        executable, python, Path(prefix), packages, site, (*map(Path, path),)
    )


def conda_packages(environment: InstalledEnvironment) -> list[InstalledPackage]:
    """All that conda-meta lists, also where pip has installed over it."""
    site = _Site(environment.site, environment.prefix, environment.executable, environment.python)
    return list(_from_conda(site))


def _packages(sites: list[_Site]) -> tuple[InstalledPackage, ...]:
    """The installed packages. Of two with one name, the one that Python would import."""
    found: dict[str, InstalledPackage] = {}
    for site in sites:
        here: dict[str, InstalledPackage] = {}
        for package in _from_pip(site):
            # An installer that did not know of the other has left a stale .dist-info.
            rival = here.get(package.name)
            here[package.name] = min(rival, package, key=_staleness) if rival else package
        for package in _from_conda(site):
            if site != sites[0] and not package.site_files:
                continue
            twins = (
                each
                for each in here.values()
                if package.site_files and each.modules & package.modules
            )
            twin = next(twins, None)
            if not package.site_files and package.name in here:  # as a library and its bindings
                here[f"{package.name} (conda)"] = package
            elif twin is None or not _has_replaced(twin, package):
                here.pop(twin.name if twin else package.name, None)
                here[package.name] = replace(package, requires=twin.requires if twin else ())
        here |= {each.name: each for each in _unlisted(site, list(here.values()))}
        found = here | found
    return tuple(package for _, package in sorted(found.items()))


def _staleness(package: InstalledPackage) -> tuple[float, bool]:
    """The share of its files that are gone or have another size than RECORD says."""
    sizes = {package.place_of(path): package.recorded(path).size for path in package.site_files}
    known = {place: size for place, size in sizes.items() if size is not None}
    wrong = sum(not place.is_file() or place.stat().st_size != known[place] for place in known)
    return wrong / len(known) if known else 1.0, not package.wheel_record


def _has_replaced(wheel: InstalledPackage, conda: InstalledPackage) -> bool:
    """Whether pip has installed over conda's files, and this is not conda's own .dist-info."""
    if wheel.channel is not None:
        return False
    record = next((each for each in wheel.site_files if each.endswith(".dist-info/RECORD")), None)
    if record and (digests := conda.recorded(record).digests):
        return sha256_of(wheel.place_of(record)) not in digests
    return wheel.version != conda.version


def _from_pip(site: _Site) -> Iterator[InstalledPackage]:
    for distribution in importlib.metadata.distributions(path=[str(site.folder)]):
        try:
            metadata = distribution.metadata  # which each use parses again
            name, version = metadata.get_all("Name"), metadata["Version"]
            # `files` is slow, and since Python 3.12 leaves out those that are gone.
            record = distribution.read_text("RECORD") or ""
            files = [row[0].replace("\\", "/") for row in csv.reader(record.splitlines()) if row]
            files = files or [file.as_posix() for file in distribution.files or ()]
            requires = tuple(metadata.get_all("Requires-Dist") or distribution.requires or ())
            origin = distribution.read_text("direct_url.json")
            installer = (distribution.read_text("INSTALLER") or "").strip()
        except (OSError, ValueError, TypeError, KeyError, csv.Error):
            continue  # its modules are found as unlisted
        if not name:
            continue
        outside = (Path(os.path.normpath(site.folder / p)) for p in files if p.startswith("../"))
        others = (p.relative_to(site.prefix) for p in outside if p.is_relative_to(site.prefix))
        yield site.package(
            canonicalize_name(name[0]),
            version,
            requires=requires,
            channel="" if installer == "conda" else None,
            wheel_record=record if installer.lower().partition(" ")[0] in _WHEEL_INSTALLERS else "",
            is_local=origin is not None,
            is_editable=bool(re.search(r'"editable":\s*true', origin or "")),
            site_files=tuple(path for path in files if not path.startswith("../")),
            other_files=tuple(f"/{path.as_posix()}" for path in others),
        )


def _from_conda(site: _Site) -> Iterator[InstalledPackage]:
    if not site.folder.is_relative_to(site.prefix):
        return
    start = f"{site.folder.relative_to(site.prefix).as_posix()}/"
    for path in sorted(site.prefix.glob("conda-meta/*.json")):
        try:
            record = msgspec.json.decode(path.read_bytes(), type=CondaRecord)
        except (OSError, msgspec.DecodeError):
            continue
        yield site.package(
            record.name,
            record.version,
            uploaded=iso_time(record.timestamp),
            channel=(record.url or "").rsplit("/", 2)[0],
            site_files=tuple(f.removeprefix(start) for f in record.files if f.startswith(start)),
            other_files=tuple(f"/{f}" for f in record.files if "site-packages/" not in f),
            record=record,
            record_name=path.name,
        )


def _unlisted(place: _Site, packages: list[InstalledPackage]) -> Iterator[InstalledPackage]:
    """Extension modules that no installer recorded, by their top-level name."""
    listed = {module for package in packages for module in package.extension_modules}
    site, names = place.folder, {package.name for package in packages}
    files = (
        Path(folder, name).relative_to(site)
        for folder, _, inside in os.walk(site)
        for name in inside
        if name.endswith((".so", ".pyd"))
    )
    # In a source folder, the builds and environments are not in use.
    if site.name not in SITE_FOLDERS:
        files = (file for file in files if all(map(str.isidentifier, file.parts[:-1])))
    by_top: dict[str, list[str]] = {}
    recorded = {path for package in packages for path in package.module_paths}
    others = [path for path in map(Path.as_posix, files) if path not in recorded]
    for path, module in modules_in(site, others).items():
        if module not in listed:
            by_top.setdefault(module.partition(".")[0], []).append(path)
    for top, paths in by_top.items():
        name = f"{top} (unlisted)" if top in names else top
        yield place.package(name, UNKNOWN_VERSION, site_files=tuple(paths), is_local=True)
