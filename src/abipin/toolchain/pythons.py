"""An interpreter for a given Python: the machine's, or else conda-forge's."""

import functools
import json
import os
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from abipin.errors import AbipinError
from abipin.platforms import host_platform, is_windows
from abipin.process import run
from abipin.toolchain.conda import python_in, python_specs, tool_environment

_DESCRIBE = """
import json, sys, sysconfig as c
free = "t" if c.get_config_var("Py_GIL_DISABLED") else ""
name = "%s %d.%d%s" % (sys.implementation.name, *sys.version_info[:2], free)
paths = [sys.executable, c.get_path("include"), c.get_config_var("EXT_SUFFIX")]
print(json.dumps([name, *paths, c.get_platform()]))
"""


@dataclass(frozen=True)
class Interpreter:
    python: str
    executable: Path
    include: Path  # holds Python.h
    extension_suffix: str


@functools.cache
def find_python(python: str) -> Interpreter:
    """An interpreter of this version, installed from conda-forge if need be."""
    for candidate in _installed(python):
        if found := _describe(candidate, python):
            return found
    prefix = tool_environment(*python_specs(python))
    if found := _describe(python_in(prefix), python):
        return found
    raise AbipinError(
        f"{prefix}: its Python {python} does not start", "run `abipin cache prune --all`"
    )


def foreign_python(python: str, platform: str) -> Path:
    """The conda environment of another platform's Python, with the libraries that wheels assume."""
    assumed = () if is_windows(platform) else ("libstdcxx", "libzlib")
    return tool_environment(*python_specs(python), *assumed, platform=platform)


def _installed(python: str) -> Iterator[Path]:
    if os.environ.get("ABIPIN_TOOLS") == "conda":
        return
    yield Path(sys.executable)
    # pyenv's shims answer only for the active version, so look behind them.
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    yield from sorted(pyenv.glob(f"versions/{python.removesuffix('t')}.*/bin/python"), reverse=True)
    if on_path := shutil.which(f"python{python}"):
        yield Path(on_path)
    if sys.platform == "win32":  # where every version's is called python.exe
        yield from filter(Path.is_file, (Path(each, "python.exe") for each in os.get_exec_path()))


def _describe(executable: Path, python: str) -> Interpreter | None:
    """The interpreter, if it starts, is the wanted one and has its headers."""
    try:
        answer = run([executable, "-I", "-c", _DESCRIBE], timeout=60)
        name, real_executable, include, suffix, built_for = json.loads(answer.stdout)
    except (AbipinError, ValueError):
        return None
    if name != f"cpython {python}" or not Path(include, "Python.h").is_file():
        return None
    # Windows on ARM also runs x64 Pythons, and abipin's own may be one.
    if host_platform() == "win-arm64" and built_for != "win-arm64":
        return None
    return Interpreter(python, Path(real_executable), Path(include), suffix)
