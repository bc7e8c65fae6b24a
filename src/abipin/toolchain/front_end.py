"""The C and C++ front end, and the standard headers that it reads with. Both are fetched on use."""

from dataclasses import dataclass
from pathlib import Path

from abipin.toolchain.conda import python_in, tool_environment

_CLANG = 22
CLANG_SPECS = (f"python-clang {_CLANG}.*", f"clang-{_CLANG}", "python 3.13.*")
# The platforms whose standard headers conda-forge has.
TARGETS = {
    "linux-64": "x86_64-conda-linux-gnu",
    "linux-aarch64": "aarch64-conda-linux-gnu",
    "linux-ppc64le": "powerpc64le-conda-linux-gnu",
}


@dataclass(frozen=True)
class FrontEnd:
    """A Python that can import libclang, and the options that make that compile for a platform."""

    python: Path
    options: tuple[str, ...]


def front_end(platform: str) -> FrontEnd:
    """The front end for one of the `TARGETS`. Raises if it has to be fetched and cannot be."""
    clang, target = tool_environment(*CLANG_SPECS), TARGETS[platform]
    standard = tool_environment(
        f"sysroot_{platform} 2.28.*",
        f"libstdcxx-devel_{platform} 13.*",
        f"libgcc-devel_{platform} 13.*",
        platform=platform,
    )
    (cxx,) = standard.glob(f"lib/gcc/{target}/*/include/c++")
    (builtin,) = clang.glob(f"**/lib/clang/{_CLANG}")
    options = (
        f"--target={target}",
        f"--sysroot={standard / target / 'sysroot'}",
        f"-resource-dir={builtin}",
        *(f"-stdlib++-isystem{folder}" for folder in (cxx, cxx / target, cxx / "backward")),
        *(f"-idirafter{each.parent}" for each in clang.glob("include/**/Python.h")),
    )
    return FrontEnd(python_in(clang), options)
