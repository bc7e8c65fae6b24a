"""The smoke test: one real use of the installed package, with its own environment's libraries."""

import json
import os
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from abipin.config.building import SmokeTest
from abipin.files import scratch_folder
from abipin.manifest import Check
from abipin.platforms import is_windows
from abipin.toolchain.runners import from_windows_path
from abipin.trials.installs import Installed, library_files
from abipin.trials.outcomes import failure

NAME = "smoke test"
TIMEOUT = 300

_LOADER_PATHS = {"win": "PATH", "osx": "DYLD_LIBRARY_PATH", "linux": "LD_LIBRARY_PATH"}
# Runs the test, then lists the files that the process has mapped, where the system tells.
_RUNNER = """
import json, os, runpy, sys
runpy.run_path(sys.argv[1], run_name="__main__")
files = None
if sys.platform == "win32":
    import ctypes as c
    modules, size, name = (c.c_void_p * 4096)(), c.c_ulong(), c.create_unicode_buffer(32768)
    c.windll.psapi.EnumProcessModules(c.c_void_p(-1), modules, c.sizeof(modules), c.byref(size))
    name_of = c.windll.kernel32.GetModuleFileNameW
    files = [name.value for m in modules if m and name_of(c.c_void_p(m), name, len(name))]
elif sys.platform == "darwin":
    import ctypes as c
    system = c.CDLL(None)
    system._dyld_get_image_name.restype = c.c_char_p
    names = map(system._dyld_get_image_name, range(system._dyld_image_count()))
    files = [os.path.realpath(os.fsdecode(name)) for name in names if name]
elif os.path.exists("/proc/self/maps"):
    with open("/proc/self/maps", "rb") as maps:
        lines = os.fsdecode(maps.read()).splitlines()
    files = [line[line.index("/") :] for line in lines if "/" in line]
with open(sys.argv[2], "w") as listed:
    json.dump(files, listed)
"""


def run_smoke_test(test: SmokeTest, installed: Installed, *, from_wheels: bool) -> Check:
    """Run the test. A release that does not look in wheels for libraries is shown the way."""
    if not installed.has_libraries:
        return Check(NAME, "warning", "not run, because the libraries could not be installed")
    check = _attempt(test, installed, {})
    if check.status != "failed" or not from_wheels:
        return check
    platform = installed.runner.platform
    libraries = _matching(library_files(installed.prefix, platform), test)
    folders, variable = (
        sorted({path.parent for path in libraries}),
        _LOADER_PATHS[platform.partition("-")[0]],
    )
    if not folders:
        cause, _, log = check.detail.partition("\n")
        hint = "no wheel of the line's library_wheels has one of smoke_test.libraries"
        return Check(NAME, "failed", f"{cause} ({hint})\n{log}") if test.libraries else check
    search_path = os.pathsep.join([*map(str, folders), os.environ.get(variable, "")])
    retried = _attempt(test, installed, {variable: search_path.rstrip(os.pathsep)})
    where = ", ".join(folder.as_posix().rpartition("site-packages/")[2] for folder in folders)
    note = f"With pip, put site-packages/{where} on {variable}: this release does not look there."
    return (
        Check(NAME, "passed", retried.detail, note=note) if retried.status == "passed" else retried
    )


def _attempt(test: SmokeTest, installed: Installed, variables: dict[str, str]) -> Check:
    with scratch_folder() as folder:
        script, maps = folder / "smoke_test.py", folder / "maps"
        script.write_text(test.code, encoding="utf-8")
        command = [str(installed.python), "-I", "-c", _RUNNER, str(script), str(maps)]
        done = installed.runner.run(command, timeout=TIMEOUT, env=installed.variables | variables)
        mapped = _mapped_files(maps, installed.runner.platform) if maps.exists() else None
    if not done.ok:
        return failure(NAME, done)
    said = done.stdout.strip().rpartition("\n")[2] or "it ran"
    if not test.libraries:
        return Check(NAME, "passed", said)
    if mapped is None:
        return Check(NAME, "warning", f"{said}; this system does not tell which libraries it used")
    loaded = _matching(mapped, test)
    if not loaded:
        return Check(NAME, "failed", f"it loaded none of smoke_test.libraries: {test.libraries}")
    # A build machine often has the libraries, which a user's need not.
    for path in loaded:
        if not path.is_relative_to(installed.prefix.resolve()):
            return Check(NAME, "failed", f"it loaded {path}, which its environment does not hold")
    return Check(NAME, "passed", f"{said}, with its own {', '.join(path.name for path in loaded)}")


def _mapped_files(maps: Path, platform: str) -> list[Path] | None:
    if (names := json.loads(maps.read_bytes())) is None:
        return None
    return sorted(
        {from_windows_path(n).resolve() if is_windows(platform) else Path(n) for n in names}
    )


def _matching(paths: Sequence[Path], test: SmokeTest) -> list[Path]:
    return [path for path in paths if any(fnmatchcase(path.name, glob) for glob in test.libraries)]
