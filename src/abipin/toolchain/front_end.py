"""The C and C++ front end, and the standard headers that it reads with. Both are fetched on use."""

import re
from dataclasses import dataclass
from pathlib import Path

from abipin.errors import NotFoundError
from abipin.sources.refs import PackageRef, Selection, choose_file, list_files
from abipin.toolchain.conda import TOOL_CHANNEL, python_in, tool_environment
from abipin.toolchain.headers import include_folder

_CLANG = 22
CLANG_SPECS = (f"python-clang {_CLANG}.*", f"clang-{_CLANG}", "python 3.13.*")
# The platforms whose standard headers conda-forge has.
TARGETS = {
    "linux-64": "x86_64-conda-linux-gnu",
    "linux-aarch64": "aarch64-conda-linux-gnu",
    "linux-ppc64le": "powerpc64le-conda-linux-gnu",
    "win-64": "x86_64-pc-windows-msvc",
}
# Microsoft's headers may not be passed on. MinGW's declare the same C library and Windows API.
_MINGW = (
    PackageRef("conda", "libstdcxx-devel_win-64", versions="13.*"),
    PackageRef("conda", "mingw-w64-ucrt-x86_64-winpthreads-git", versions="12.*"),
    PackageRef("conda", "mingw-w64-ucrt-x86_64-headers-git", versions="12.*"),
)
# Layouts and symbols are MSVC's, while the standard headers take the compiler for MinGW's.
_AS_MINGW = (
    *("-fno-ms-compatibility", "-fms-compatibility-version=0", "-fgnuc-version=13"),
    *("-fno-delayed-template-parsing", "-U_MSC_VER", "-D__MINGW32__", "-D__MINGW64__"),
    *("-D__MSVCRT__", "-DWIN32", "-DWIN64", "-DNOMINMAX", "-D_GLIBCXX_USE_CXX11_ABI=0"),
    *("-DAS_MSVC_MSC_VER=1930", "-DAS_MSVC_MSC_FULL_VER=193030705"),
    "-DAS_MSVC_MSVC_LANG=__cplusplus",
)
_OF_THE_COMPILER = re.compile(r"\b(_MSC_(FULL_)?VER|_MSVC_LANG|__(MINGW32|MINGW64|GNUC|clang)__)\b")
_OF_WINDOWS = re.compile(r"(?<=<)(Win|WS2|Base)\w+\.h(?=>)")


@dataclass(frozen=True)
class FrontEnd:
    """A Python that can import libclang, and the options that make that compile for a platform."""

    python: Path
    options: tuple[str, ...]


def front_end(platform: str) -> FrontEnd:
    """The front end for one of the `TARGETS`. Raises if it has to be fetched and cannot be."""
    clang = tool_environment(*CLANG_SPECS)
    (builtin,) = clang.glob(f"**/lib/clang/{_CLANG}")
    options = (
        f"--target={TARGETS[platform]}",
        f"-resource-dir={builtin}",
        *(_windows_options(builtin) if platform == "win-64" else _linux_options(platform)),
        *(f"-idirafter{each.parent}" for each in clang.glob("include/**/Python.h")),
    )
    return FrontEnd(python_in(clang), options)


def as_compiled_on(platform: str, header: str) -> str:
    """The text of a package's header for the front end.

    On Windows it is made to take the compiler for MSVC, and to spell Windows.h as MinGW does.
    """
    if not platform.startswith("win"):
        return header
    header = _OF_THE_COMPILER.sub(r"AS_MSVC\1", header)
    return _OF_WINDOWS.sub(lambda found: found[0].lower(), header)


def _linux_options(platform: str) -> tuple[str, ...]:
    target = TARGETS[platform]
    standard = tool_environment(
        f"sysroot_{platform} 2.28.*",
        f"libstdcxx-devel_{platform} 13.*",
        f"libgcc-devel_{platform} 13.*",
        platform=platform,
    )
    (cxx,) = standard.glob(f"lib/gcc/{target}/*/include/c++")
    return (
        f"--sysroot={standard / target / 'sysroot'}",
        *(f"-stdlib++-isystem{folder}" for folder in (cxx, cxx / target, cxx / "backward")),
    )


def _windows_options(builtin: Path) -> tuple[str, ...]:
    """No solver can install these packages together: each asks for another host."""
    library, *system = map(_mingw_headers, _MINGW)
    cxx = library / "c++"
    return (
        *_AS_MINGW,
        "-nostdinc",
        *(f"-stdlib++-isystem{e}" for e in (cxx, cxx / "x86_64-w64-mingw32", cxx / "backward")),
        *(f"-idirafter{folder}" for folder in (builtin / "include", *system)),
    )


def _mingw_headers(ref: PackageRef) -> Path:
    selection = Selection(platform="win-64", channels=(TOOL_CHANNEL,))
    file = choose_file(list(filter(ref.admits, list_files(ref, selection))), selection)
    if file is None:
        raise NotFoundError(f"{ref} is not in {TOOL_CHANNEL}", "check the channel's mirror")
    return include_folder(file)
