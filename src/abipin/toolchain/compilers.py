"""Cython and a C++ compiler: the machine's, or else conda-forge's."""

import functools
import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from abipin.errors import AbipinError
from abipin.files import scratch_folder
from abipin.platforms import host_platform
from abipin.process import Finished, environment_without_secrets, run
from abipin.toolchain.conda import tool_environment

COMPILE_TIMEOUT = 900


@functools.cache
def find_cxx() -> tuple[str, ...]:
    """The command of a GCC-like C++ compiler."""
    if os.environ.get("ABIPIN_TOOLS") != "conda":
        for text in (os.environ.get("CXX"), "g++", "c++", "clang++"):
            command = tuple(shlex.split(text or ""))
            if command and shutil.which(command[0]) and _compiles(command):
                return command
    package = "gxx" if sys.platform == "win32" else f"gxx_impl_{host_platform()}"
    prefix = tool_environment("clangxx" if sys.platform == "darwin" else package)
    for pattern in ("bin/*-g++", "bin/clang++", "Library/bin/*g++.exe"):
        if found := sorted(prefix.glob(pattern)):
            return (str(found[0]),)
    raise AbipinError("no C++ compiler is available", "install g++, or set CXX")


def cythonize(source: Path, include_folders: Sequence[Path]) -> Finished:
    """Translate `source` to a .cpp file beside it."""
    includes = [f"-I{folder}" for folder in include_folders]
    command = [sys.executable, "-m", "cython", "-3", "--cplus", *includes, source.name]
    return run(
        command, cwd=source.parent, env=environment_without_secrets(), timeout=COMPILE_TIMEOUT
    )


def compile_cxx(arguments: Sequence[str | Path], include_folders: Sequence[Path]) -> Finished:
    includes = [f"-I{folder}" for folder in include_folders]
    # Plain ASCII quotes and English, because callers read the messages.
    env = environment_without_secrets() | {"LC_ALL": "C"}
    return run([*find_cxx(), *includes, *arguments], env=env, timeout=COMPILE_TIMEOUT)


def _compiles(command: tuple[str, ...]) -> bool:
    with scratch_folder() as folder:
        source = folder / "probe.cpp"
        source.write_text("#include <cstddef>\n")
        return run([*command, "-fsyntax-only", source], timeout=120).ok


def compiler_variables() -> dict[str, str]:
    """CC and its kin for Linux, where a Python names a compiler that this machine may lack."""
    if sys.platform != "linux":
        return {}
    cxx = shlex.join(find_cxx())
    cc = cxx.replace("clang++", "clang").replace("g++", "gcc").replace("c++", "cc")
    return {"CC": cc, "CXX": cxx, "LDSHARED": f"{cc} -shared", "LDCXXSHARED": f"{cxx} -shared"}
