"""Platforms by their conda names and Pythons as `3.12` or `3.14t`, to and from wheel tags."""

import functools
import os
import platform
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import Tag

from abipin.errors import AbipinError

NOARCH = "noarch"
SOURCE = "source"  # what an sdist has in place of a platform


@dataclass(frozen=True)
class Platform:
    """A conda subdir, by the names that other tools have for it."""

    wheel_tags: str  # a pattern
    identifier: str  # as in cibuildwheel's identifiers
    runner: str  # GitHub's
    selector: str  # in a recipe
    machine: str  # as environment markers have it


def _linux(cpu: str, runner: str) -> Platform:
    return Platform(f"(many)?linux.*_{cpu}", f"manylinux_{cpu}", runner, f"linux and {cpu}", cpu)


def _macos(cpu: str, also: str, runner: str) -> Platform:
    return Platform(f"macosx_.*_({cpu}|{also})", f"macosx_{cpu}", runner, f"osx and {cpu}", cpu)


PLATFORMS = {
    "linux-64": _linux("x86_64", "ubuntu-24.04"),
    "linux-aarch64": _linux("aarch64", "ubuntu-24.04-arm"),
    "linux-ppc64le": _linux("ppc64le", "self-hosted"),
    "win-64": Platform(r"win_amd64", "win_amd64", "windows-2022", "win and x86_64", "AMD64"),
    "win-arm64": Platform(r"win_arm64", "win_arm64", "windows-11-arm", "win and arm64", "ARM64"),
    "osx-arm64": _macos("arm64", "universal2", "macos-15"),
    "osx-64": _macos("x86_64", "universal2|intel", "macos-15-intel"),
}
_OLD_MANYLINUX = {"1": "manylinux_2_5_", "2010": "manylinux_2_12_", "2014": "manylinux_2_17_"}
SUBDIRS = (*PLATFORMS, NOARCH)
# What environment markers see, by the first half of a subdir.
_SYSTEMS = {
    "linux": {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix"},
    "osx": {"sys_platform": "darwin", "platform_system": "Darwin", "os_name": "posix"},
    "win": {"sys_platform": "win32", "platform_system": "Windows", "os_name": "nt"},
}


@dataclass(frozen=True)
class Cell:
    """One platform and one Python of a build matrix."""

    platform: str
    python: str

    def __str__(self) -> str:
        return f"{self.platform}, Python {self.python}"

    @property
    def identifier(self) -> str:
        """cibuildwheel's name for the cell."""
        return f"cp{self.python.replace('.', '')}-{PLATFORMS[self.platform].identifier}"

    def requires(self, requirement: Requirement) -> bool:
        """Whether a requirement's marker holds here, with no extra asked for."""
        version = self.python.removesuffix("t")
        environment = {
            "extra": "",
            "python_version": version,
            "python_full_version": f"{version}.0",
            "implementation_name": "cpython",
            "platform_python_implementation": "CPython",
        }
        if self.platform in PLATFORMS:
            environment |= _SYSTEMS[self.platform.partition("-")[0]]
            environment["platform_machine"] = PLATFORMS[self.platform].machine
        try:
            return requirement.marker is None or requirement.marker.evaluate(environment)
        except (UndefinedComparison, UndefinedEnvironmentName):
            return False


@functools.cache
def host_platform() -> str:
    """This machine's conda subdir, such as linux-64."""
    system = {"linux": "linux", "darwin": "osx", "win32": "win"}.get(sys.platform, sys.platform)
    machine = platform.machine().lower()
    # An x64 Python on Windows on ARM may call the machine AMD64. The processor's name stays true.
    if system == "win" and os.environ.get("PROCESSOR_IDENTIFIER", "").startswith("ARM"):
        machine = "arm64"
    return f"{system}-{'64' if machine in ('x86_64', 'amd64') else machine}"


def is_windows(platform: str) -> bool:
    """Whether a conda subdir is one of Windows."""
    return platform.startswith("win-")


def host_python() -> str:
    """The running Python's version, such as 3.12."""
    return f"{sys.version_info.major}.{sys.version_info.minor}"


def parse_platform(text: str) -> str:
    """A platform that the user typed, once it is known to be a conda subdir."""
    if text not in SUBDIRS:
        raise AbipinError(f"'{text}' is not a platform", f"use one of {', '.join(SUBDIRS)}")
    return text


def parse_python(text: str) -> str:
    """A Python that the user typed, as 3.12 or 3.14t. It takes cp312 and 3.12.1 too."""
    match = re.fullmatch(r"(?:cp|py)?3\.?(\d{1,2})(?:\.\d+)?(t?)", text.strip())
    if not match:
        raise AbipinError(f"'{text}' is not a Python", "write it like 3.12 or 3.14t")
    return f"3.{int(match[1])}{match[2]}"


def python_order(python: str) -> tuple[int, bool]:
    """A key that sorts Pythons, with a free-threaded one after its namesake."""
    major, minor = map(int, python.removesuffix("t").split("."))
    return minor + 100 * (major - 3), python.endswith("t")


def nearest_python(pythons: Iterable[str], wanted: str | None = None) -> str | None:
    """The wanted (or running) Python, else the next older, else the next newer one."""
    minor, free_threaded = python_order(wanted or host_python())

    def distance(python: str) -> tuple[bool, bool, int]:
        other, other_free_threaded = python_order(python)
        return other_free_threaded != free_threaded, other > minor, abs(other - minor)

    return min(pythons, key=distance, default=None)


def wheel_platforms(tags: Iterable[Tag]) -> tuple[str, ...]:
    """The conda subdirs that a wheel with these tags can be installed on."""
    return _platforms_of(frozenset(tag.platform for tag in tags))


@functools.lru_cache(maxsize=1024)
def _platforms_of(names: frozenset[str]) -> tuple[str, ...]:
    patterns = {subdir: each.wheel_tags for subdir, each in PLATFORMS.items()} | {NOARCH: "any"}
    return tuple(
        subdir
        for subdir, pattern in patterns.items()
        if any(re.fullmatch(pattern, name) for name in names)
    )


def musl_cpus(text: str) -> set[str]:
    """The processors of the musllinux tags in a wheel's name or platform. conda has no musl."""
    return set(re.findall(r"musllinux_\d+_\d+_(\w+)", text))


def is_same_platform(one: str, other: str) -> bool:
    """Whether two files' platforms are one. musllinux tags may differ in musl's version."""
    return one == other or bool(musl_cpus(one) & musl_cpus(other))


def wheel_rank(filename: str, subdir: str) -> tuple[int, int]:
    """A sort key by which the wheel that pip would choose is the greatest.

    That is the one for the newest glibc, musl or macOS, but for a glibc newer than this machine's.
    """
    tags = filename.removesuffix(".whl").rpartition("-")[2] if filename.endswith(".whl") else ""
    tags = re.sub(r"manylinux(1|2010|2014)_", lambda old: _OLD_MANYLINUX[old[1]], tags)
    family = "musllinux" if musl_cpus(subdir) else "manylinux|macosx"
    systems = [(int(a), int(b)) for a, b in re.findall(rf"(?:{family})_(\d+)_(\d+)", tags)]
    if not systems:
        return (0, 0 if tags == "any" else 1)
    newest = _host_glibc() if subdir == host_platform() else None
    return max((each for each in systems if newest is None or each <= newest), default=(-1, 0))


@functools.cache
def _host_glibc() -> tuple[int, ...] | None:
    name, version = platform.libc_ver()
    return tuple(map(int, version.split(".")[:2])) if name == "glibc" else None


def wheel_python(tags: Iterable[Tag]) -> tuple[str | None, bool] | None:
    """The CPython that a wheel is for (None for any) and whether later ones fit too."""
    # Of abi3.abi3t, the second says more: see `python_fits`.
    for tag in sorted(tags, key=lambda tag: (len(tag.interpreter), tag.abi != "abi3t", str(tag))):
        if match := re.fullmatch(r"cp3(\d{1,2})", tag.interpreter):
            return f"3.{match[1]}{'t' if tag.abi.endswith('t') else ''}", tag.abi.startswith("abi3")
        if tag.interpreter.startswith("py3"):
            return None, True
    return None


def conda_python(depends: Iterable[str], build: str) -> tuple[str | None, bool]:
    """As `wheel_python`, from a conda record."""
    text = "\n".join(depends)
    if abi := re.search(r"^python_abi .*_cp3(\d+)(t?)", text, re.M):
        return f"3.{abi[1]}{abi[2]}", False
    if "_python_abi3_support" in text and (floor := re.search(r"^cpython >=3\.(\d+)", text, re.M)):
        return f"3.{floor[1]}", True
    exact = re.search(r"^python (?:>=3\.(\d+)[^,]*,<3\.(\d+)|3\.(\d+))", text, re.M)
    if exact and (exact[3] or int(exact[2]) == int(exact[1]) + 1):
        return f"3.{exact[1] or exact[3]}", False
    if re.search(r"^python (>=2\.7[^,]*,<(2\.8|3(\.0|a|$))|2\.7)", text, re.M) or "py27" in build:
        return "2.7", False
    tagged = re.search(r"py3(\d{1,2})(?!\d)", build)
    return (f"3.{tagged[1]}", False) if tagged else (None, True)


def python_fits(wanted: str, built_for: str | None, or_later: bool) -> bool:
    """Whether the `wanted` Python can load a file.

    The stable ABI, abi3, needs the GIL. The free-threaded one, abi3t, does with or without it.
    """
    if built_for is None or wanted == built_for:
        return True
    if wanted.endswith("t") and not built_for.endswith("t"):
        return False
    return or_later and python_order(wanted)[0] >= python_order(built_for)[0]


@functools.lru_cache(maxsize=1024)
def python_admitted(python: str, requires_python: str) -> bool:
    """Whether a Requires-Python admits some release of `python`. pip ignores an invalid one."""
    try:
        admitted = SpecifierSet(requires_python)
    except InvalidSpecifier:
        return True
    # A bound may lie inside a series, as in >=3.10.2.
    return any(f"{python.removesuffix('t')}.{patch}" in admitted for patch in (0, 999))


def file_key(subdir: str, filename: str) -> str:
    """What names a conda package in a channel, where file names repeat between subdirs."""
    return f"{subdir}/{filename}"


def python_variant(python: str) -> str:
    """The Python in conda-forge's spelling, which tells a free-threaded one from the other."""
    number = python.removesuffix("t")
    build = (
        f"cp{python.replace('.', '')}"
        if python_order(number) >= python_order("3.13")
        else "cpython"
    )
    return f"{number}.* *_{build}"
