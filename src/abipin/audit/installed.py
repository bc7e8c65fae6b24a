"""What is installed in an environment, by pip or by conda."""

import importlib.metadata
import json
import os
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from abipin.artifacts.artifact import extension_modules, python_modules
from abipin.errors import AbipinError
from abipin.process import run_foreign

_DESCRIBE = """
import json, sys, sysconfig
free = "t" if sysconfig.get_config_var("Py_GIL_DISABLED") else ""
print(json.dumps(["%d.%d%s" % (*sys.version_info[:2], free), sys.prefix, sys.path]))
"""
_PYTHONS = ("bin/python", "bin/python3", "python.exe", "Scripts/python.exe")
_SITE_FOLDERS = ("site-packages", "dist-packages")


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    extensions: dict[str, Path]  # by module name
    modules: frozenset[str]  # the Python ones too
    requirements: tuple[Requirement, ...] = ()  # pip's, which hold in this environment
    channel: str | None = None  # the one that conda took it from; None if it is not conda's
    is_local: bool = False  # installed from a path or URL, so an index may hold only a namesake

    @property
    def label(self) -> str:
        return f"{self.name} {self.version}"


@dataclass(frozen=True)
class Installation:
    executable: Path
    python: str
    prefix: Path
    packages: tuple[Package, ...]


class _CondaRecord(msgspec.Struct):
    name: str
    version: str
    files: list[str] = []
    url: str | None = None


def find_interpreter(environment: Path | None) -> Path:
    """`environment` is a folder or its Python. Links are kept: they make a venv what it is."""
    if environment is None:
        active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
        on_path = shutil.which("python") or shutil.which("python3")
        environment = Path(active or on_path or sys.executable)
    for candidate in (environment, *(environment / name for name in _PYTHONS)):
        if candidate.is_file():
            return candidate.absolute()
    raise AbipinError(f"{environment}: has no Python; name an environment's folder, or its python")


def read_installation(executable: Path) -> Installation:
    answer = run_foreign([executable, "-I", "-c", _DESCRIBE], timeout=60)
    try:
        python, prefix, path = json.loads(answer.stdout.strip().rpartition("\n")[2])
    except ValueError:
        raise AbipinError(
            f"{executable}: not a working Python 3 ({answer.last_line}); check the path"
        ) from None
    sites = [
        Path(each) for each in path if Path(each).name in _SITE_FOLDERS and Path(each).is_dir()
    ]
    packages = _packages(Path(prefix), sites, python)
    return Installation(executable, python, Path(prefix), packages)


def _packages(prefix: Path, sites: list[Path], python: str) -> tuple[Package, ...]:
    """Where two claim a name, the one that Python would import is kept."""
    found: dict[str, Package] = {}
    for site in sites:
        here = {each.name: each for each in _from_pip(site, python)}
        for package in _from_conda(prefix, site):
            twin = next((each for each in here.values() if each.modules & package.modules), None)
            # With another version, pip has installed over conda's files.
            if twin is None or twin.channel is not None or twin.version == package.version:
                here.pop(twin.name if twin else package.name, None)
                here[package.name] = replace(
                    package, requirements=twin.requirements if twin else ()
                )
        here |= {each.name: each for each in _unlisted(site, list(here.values()))}
        found = here | found
    return tuple(package for _, package in sorted(found.items()))


def _from_pip(site: Path, python: str) -> Iterator[Package]:
    for distribution in importlib.metadata.distributions(path=[str(site)]):
        try:
            name, version = distribution.metadata.get_all("Name"), distribution.version
            files = [file.as_posix() for file in distribution.files or ()]
            requirements = tuple(_in_force(distribution.requires or [], python))
            installer = (distribution.read_text("INSTALLER") or "").strip()
        except (OSError, ValueError, TypeError, KeyError):  # its modules are found as unlisted
            continue
        if name:
            yield replace(
                _package(canonicalize_name(name[0]), version, site, files),
                requirements=requirements,
                channel="" if installer == "conda" else None,
                is_local=distribution.read_text("direct_url.json") is not None,
            )


def _from_conda(prefix: Path, site: Path) -> Iterator[Package]:
    if not site.is_relative_to(prefix):
        return
    start = f"{site.relative_to(prefix).as_posix()}/"
    for path in sorted(prefix.glob("conda-meta/*.json")):
        try:
            record = msgspec.json.decode(path.read_bytes(), type=_CondaRecord)
        except (OSError, msgspec.DecodeError):
            continue
        if files := [name.removeprefix(start) for name in record.files if name.startswith(start)]:
            channel = (record.url or "").rsplit("/", 2)[0]
            yield replace(_package(record.name, record.version, site, files), channel=channel)


def _unlisted(site: Path, packages: list[Package]) -> Iterator[Package]:
    """Extension modules that no installer recorded, by their top-level name."""
    listed = {module for package in packages for module in package.extensions}
    names = {package.name for package in packages}
    files = (path for ending in ("*.so", "*.pyd") for path in site.rglob(ending))
    by_top: dict[str, list[str]] = {}
    for module, path in extension_modules(
        file.relative_to(site).as_posix() for file in files
    ).items():
        if module not in listed:
            by_top.setdefault(module.partition(".")[0], []).append(path)
    for top, paths in by_top.items():
        name = f"{top} (unlisted)" if top in names else top
        yield replace(_package(name, "of unknown version", site, paths), is_local=True)


def _package(name: str, version: str, site: Path, files: list[str]) -> Package:
    compiled = {module: site / path for module, path in extension_modules(files).items()}
    present = {module: path for module, path in compiled.items() if path.is_file()}
    return Package(name, version, present, frozenset((*compiled, *python_modules(files))))


def _in_force(texts: list[str], python: str) -> Iterator[Requirement]:
    version = python.removesuffix("t")
    settings = {"python_version": version, "python_full_version": f"{version}.0", "extra": ""}
    for text in texts:
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            continue
        if not requirement.marker or requirement.marker.evaluate(settings):
            yield requirement
