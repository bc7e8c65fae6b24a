"""Cython and a C++ compiler: the machine's, or else conda-forge's."""

import functools
import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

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
        if named := _named_cxx():
            return named
        for name in ("g++", "c++", "clang++"):
            if compiles((name,)):
                return (name,)
    package = "gxx" if sys.platform == "win32" else f"gxx_impl_{host_platform()}"
    prefix = tool_environment("clangxx" if sys.platform == "darwin" else package)
    for pattern in ("bin/*-g++", "bin/clang++", "Library/bin/*g++.exe"):
        if found := sorted(prefix.glob(pattern)):
            return (str(found[0]),)
    raise AbipinError("no C++ compiler is available", "install g++, or set CXX")


def _named_cxx() -> tuple[str, ...]:
    """The command in CXX, unless that is Microsoft's compiler, which takes other options."""
    text = os.environ.get("CXX", "").strip()
    try:
        command = (text,) if shutil.which(text) else command_words(text)
    except ValueError:
        raise AbipinError(f"CXX={text}: a quotation mark is not closed", "close it") from None
    if not command or PureWindowsPath(command[0]).stem.lower() in ("cl", "clang-cl"):
        return ()
    if not compiles(command):
        raise AbipinError(f"CXX={text} does not compile C++", "correct the variable, or unset it")
    return command


def command_words(text: str, *, windows: bool = sys.platform == "win32") -> tuple[str, ...]:
    """Split a command as a shell does. On Windows a backslash is part of a path."""
    return tuple(shlex.split(text.replace("\\", "\\\\") if windows else text))


@functools.cache
def cxx_identity(command: tuple[str, ...]) -> str:
    """The compiler's command and what it calls itself, for the key of a cached result."""
    version = run([*command, "--version"], timeout=120).stdout.partition("\n")[0]
    return f"{shlex.join(command)}: {version.strip()}"


def every_error_options(command: tuple[str, ...]) -> tuple[str, ...]:
    """The options with which the compiler reports all errors, in plain text, and no warnings."""
    is_clang = "clang" in cxx_identity(command).rpartition(": ")[2]
    unlimited = ("-ferror-limit=0", "-fno-spell-checking") if is_clang else ("-fmax-errors=0",)
    return ("-w", "-Wno-fatal-errors", "-fdiagnostics-color=never", *unlimited)


def cythonize(source: Path, include_folders: Sequence[Path]) -> Finished:
    """Translate `source` to a .cpp file beside it."""
    includes = [f"-I{folder}" for folder in include_folders]
    command = [sys.executable, "-m", "cython", "-3", "--cplus", *includes, source.name]
    return run(
        command, cwd=source.parent, env=environment_without_secrets(), timeout=COMPILE_TIMEOUT
    )


def compile_cxx(
    arguments: Sequence[str | Path], include_folders: Sequence[Path], compiler: Sequence[str] = ()
) -> Finished:
    """Run a C++ compiler, by default this machine's, with these include folders."""
    includes = [f"-I{folder}" for folder in include_folders]
    # Plain ASCII quotes and English, because callers read the messages.
    env = environment_without_secrets() | {"LC_ALL": "C"}
    return run([*(compiler or find_cxx()), *includes, *arguments], env=env, timeout=COMPILE_TIMEOUT)


def compiles(command: tuple[str, ...]) -> bool:
    """Whether a command works as a C++ compiler."""
    if not shutil.which(command[0]):
        return False
    with scratch_folder() as folder:
        source = folder / "probe.cpp"
        source.write_text("#include <cstddef>\n")
        return run([*command, "-fsyntax-only", source], timeout=120).ok


def compiler_variables() -> dict[str, str]:
    """CC and its kin for Linux, where a Python names a compiler that this machine may lack."""
    return linking_variables(find_cxx()) if sys.platform == "linux" else {}


def linking_variables(command: Sequence[str]) -> dict[str, str]:
    """The variables that make setuptools compile and link with a C++ compiler and its C one."""
    cxx = shlex.join(command)
    cc = cxx.replace("clang++", "clang").replace("g++", "gcc").replace("c++", "cc")
    return {"CC": cc, "CXX": cxx, "LDSHARED": f"{cc} -shared", "LDCXXSHARED": f"{cxx} -shared"}
