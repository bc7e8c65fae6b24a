"""Compiling extension modules for another platform, with this machine's Python and tools."""

import functools
import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from abipin.errors import AbipinError
from abipin.platforms import host_platform, is_windows
from abipin.toolchain.compilers import compiles, linking_variables
from abipin.toolchain.conda import tool_environment
from abipin.toolchain.pythons import foreign_python


@dataclass(frozen=True)
class _CrossTarget:
    programs: tuple[str, ...]  # its C++ compiler on a Debian machine, the preferred name first
    debian_package: str
    wheel_platform: str
    suffix: str  # of an extension module, with {} for the Python


# MinGW's posix flavour is the one that has std::mutex.
_TARGETS = {
    "linux-aarch64": _CrossTarget(
        ("aarch64-linux-gnu-g++",),
        "g++-aarch64-linux-gnu",
        "linux-aarch64",
        ".cpython-{}-aarch64-linux-gnu.so",
    ),
    "win-64": _CrossTarget(
        ("x86_64-w64-mingw32-g++-posix", "x86_64-w64-mingw32-g++"),
        "g++-mingw-w64-x86-64-posix",
        "win-amd64",
        ".cp{}-win_amd64.pyd",
    ),
}


def is_cross(platform: str) -> bool:
    """Whether it is another platform, and one that this machine can compile for."""
    return host_platform() == "linux-64" and platform in _TARGETS


@functools.cache
def find_cross_cxx(platform: str) -> tuple[str, ...]:
    """The command of a C++ compiler for the platform: the machine's, or else conda-forge's."""
    target = _TARGETS[platform]
    if os.environ.get("ABIPIN_TOOLS") != "conda":
        for name in target.programs:
            if compiles((name,)):
                return (name,)
    try:
        return (str(min(tool_environment(f"gxx_impl_{platform}").glob("bin/*-g++"))),)
    except AbipinError as error:
        cause = f"no C++ compiler for {platform} is installed or to be had ({error.cause})"
        raise AbipinError(cause, f"run `sudo apt-get install {target.debian_package}`") from None


def python_options(python: str, platform: str) -> list[str]:
    """The options with which the platform's Python.h is found and read."""
    options = [f"-I{_include(foreign_python(python, platform))}"]
    if is_windows(platform):  # its pyconfig.h sets these only for Microsoft's compiler, or never
        options += ["-DMS_WIN64", *(["-DPy_GIL_DISABLED=1"] if python.endswith("t") else [])]
    return options


def cross_variables(python: str, platform: str) -> dict[str, str]:
    """What makes setuptools, run by this machine's Python, build a wheel for the platform."""
    target, digits = _TARGETS[platform], python.replace(".", "")
    variables = linking_variables(find_cross_cxx(platform)) | {
        "_PYTHON_HOST_PLATFORM": target.wheel_platform,
        "SETUPTOOLS_EXT_SUFFIX": target.suffix.format(
            digits + "m" * (python == "3.7" and not is_windows(platform))
        ),
        "CPPFLAGS": shlex.join(python_options(python, platform)),
    }
    if is_windows(platform):  # static, because Windows has none of MinGW's runtime libraries
        library = foreign_python(python, platform) / f"python{digits}.dll"
        variables["LDFLAGS"] = shlex.join(["-static", f"-Wl,-Bdynamic,{library},-Bstatic"])
    return variables


def _include(prefix: Path) -> Path:
    return min(prefix.glob("include/**/Python.h")).parent
