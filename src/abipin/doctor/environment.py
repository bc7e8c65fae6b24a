"""What is installed in an environment, by pip or by conda."""

import contextlib
import importlib.metadata
import json
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import msgspec
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from abipin.artifacts.modules import extension_modules, is_module, may_be_a_module, python_modules
from abipin.errors import AbipinError
from abipin.platforms import Cell, host_platform
from abipin.process import run_foreign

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

    @property
    def label(self) -> str:
        return f"{self.name} {self.version}"

    @cached_property
    def extension_modules(self) -> dict[str, str]:
        return _modules_in(self.site, self.site_files)

    @cached_property
    def python_modules(self) -> tuple[str, ...]:
        return python_modules(self.site_files)

    @cached_property
    def modules(self) -> set[str]:
        return {*self.extension_modules, *self.python_modules}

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


@dataclass(frozen=True)
class InstalledEnvironment:
    executable: Path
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


def find_interpreter(environment: Path | None) -> Path:
    """The Python of an environment's folder, or the given one, with its links unresolved."""
    if environment is None:
        active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
        on_path = shutil.which("python") or shutil.which("python3")
        environment = Path(active or on_path or sys.executable)
    for candidate in (environment, *(environment / name for name in _PYTHONS)):
        if candidate.is_file():
            return candidate.absolute()
    raise AbipinError(
        f"{environment}: has no Python", "name an environment's folder, or its python"
    )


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
        here = {each.name: each for each in _from_pip(site)}
        for package in _from_conda(prefix, site):
            twin = next((each for each in here.values() if each.modules & package.modules), None)
            # With another version, pip has installed over conda's files.
            if twin is None or twin.channel is not None or twin.version == package.version:
                here.pop(twin.name if twin else package.name, None)
                here[package.name] = replace(package, requires=twin.requires if twin else ())
        here |= {each.name: each for each in _unlisted(site, list(here.values()))}
        found = here | found
    return tuple(package for _, package in sorted(found.items()))


def _from_pip(site: Path) -> Iterator[InstalledPackage]:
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
            yield InstalledPackage(own, version, site, tuple(files), requires, channel, is_local)


def _from_conda(prefix: Path, site: Path) -> Iterator[InstalledPackage]:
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
            yield InstalledPackage(record.name, record.version, site, (*files,), channel=channel)


def _unlisted(site: Path, packages: list[InstalledPackage]) -> Iterator[InstalledPackage]:
    """Extension modules that no installer recorded, by their top-level name."""
    listed = {module for package in packages for module in package.extension_modules}
    names = {package.name for package in packages}
    files = (path.relative_to(site) for ending in ("*.so", "*.pyd") for path in site.rglob(ending))
    if (
        site.name not in _SITE_FOLDERS
    ):  # a source folder, whose builds and environments are not in use
        files = (file for file in files if all(map(str.isidentifier, file.parts[:-1])))
    by_top: dict[str, list[str]] = {}
    for module, path in _modules_in(site, [file.as_posix() for file in files]).items():
        if module not in listed:
            by_top.setdefault(module.partition(".")[0], []).append(path)
    for top, paths in by_top.items():
        name = f"{top} (unlisted)" if top in names else top
        yield InstalledPackage(name, "of unknown version", site, tuple(paths), is_local=True)


def _modules_in(site: Path, files: Sequence[str]) -> dict[str, str]:
    """The extension modules among those of `files` that are there."""
    present = [path for path in files if path.endswith((".so", ".pyd")) and (site / path).is_file()]
    doubtful = filter(may_be_a_module, present)
    return extension_modules(present, [p for p in doubtful if is_module(p, _chunks(site / p))])


def _chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as stream:
        yield from iter(lambda: stream.read(1 << 20), b"")
