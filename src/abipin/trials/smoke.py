"""The smoke test: one real use of the installed package, with its own environment's libraries."""

import os
import sys
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from abipin.config.building import SmokeTest
from abipin.files import scratch_folder
from abipin.manifest import Check
from abipin.process import run_foreign
from abipin.trials.installs import Installed, library_files
from abipin.trials.outcomes import failure

NAME = "smoke test"
TIMEOUT = 300

_LOADER_PATH = {"win32": "PATH", "darwin": "DYLD_LIBRARY_PATH"}.get(sys.platform, "LD_LIBRARY_PATH")
# Runs the test, then lists the files that the process has mapped, where the system tells.
_RUNNER = """
import os, runpy, shutil, sys
runpy.run_path(sys.argv[1], run_name="__main__")
if os.path.exists("/proc/self/maps"):
    with open("/proc/self/maps", "rb") as maps, open(sys.argv[2], "wb") as copy:
        shutil.copyfileobj(maps, copy)
"""


def run_smoke_test(test: SmokeTest, installed: Installed, *, from_wheels: bool) -> Check:
    """Run the test. A release that does not look in wheels for libraries is shown the way."""
    if not installed.has_libraries:
        return Check(NAME, "warning", "not run, because the libraries could not be installed")
    check = _attempt(test, installed, {})
    if check.status == "passed" or not from_wheels:
        return check
    folders = sorted({path.parent for path in _matching(library_files(installed.prefix), test)})
    if not folders:
        cause, _, log = check.detail.partition("\n")
        hint = "no wheel of the line's library_wheels has one of smoke_test.libraries"
        return Check(NAME, "failed", f"{cause} ({hint})\n{log}") if test.libraries else check
    search_path = os.pathsep.join([*map(str, folders), os.environ.get(_LOADER_PATH, "")])
    retried = _attempt(test, installed, {_LOADER_PATH: search_path.rstrip(os.pathsep)})
    where = ", ".join(folder.as_posix().rpartition("site-packages/")[2] for folder in folders)
    note = (
        f"With pip, put site-packages/{where} on {_LOADER_PATH}: this release does not look there."
    )
    return (
        Check(NAME, "passed", retried.detail, note=note) if retried.status == "passed" else retried
    )


def _attempt(test: SmokeTest, installed: Installed, variables: dict[str, str]) -> Check:
    with scratch_folder() as folder:
        script, maps = folder / "smoke_test.py", folder / "maps"
        script.write_text(test.code, encoding="utf-8")
        command = [str(installed.python), "-I", "-c", _RUNNER, str(script), str(maps)]
        done = run_foreign(command, timeout=TIMEOUT, env=installed.variables | variables)
        mapped = _mapped_files(maps) if maps.exists() else None
    if not done.ok:
        return failure(NAME, done)
    said = done.stdout.strip().rpartition("\n")[2] or "it ran"
    if not test.libraries:
        return Check(NAME, "passed", said)
    if mapped is None:
        return Check(NAME, "passed", f"{said}; this system does not tell which libraries it used")
    loaded = _matching(mapped, test)
    if not loaded:
        return Check(NAME, "failed", f"it loaded none of smoke_test.libraries: {test.libraries}")
    # A build machine often has the libraries, which a user's need not.
    for path in loaded:
        if not path.is_relative_to(installed.prefix.resolve()):
            return Check(NAME, "failed", f"it loaded {path}, which its environment does not hold")
    return Check(NAME, "passed", f"{said}, with its own {', '.join(path.name for path in loaded)}")


def _mapped_files(maps: Path) -> list[Path]:
    lines = os.fsdecode(maps.read_bytes()).splitlines()
    return sorted({Path(line[line.index("/") :]) for line in lines if "/" in line})


def _matching(paths: Sequence[Path], test: SmokeTest) -> list[Path]:
    return [path for path in paths if any(fnmatchcase(path.name, glob) for glob in test.libraries)]
