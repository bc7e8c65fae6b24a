"""What a function with no exception clause is depends on the Cython that compiled it."""

import sys

import pytest

from abipin.process import run_foreign
from support import abipin
from support.cython import SUFFIX, compiled, install_cython, translate
from support.packages import build_wheel, write_files

pytestmark = pytest.mark.slow

USER = """
from toy.api cimport f
try: print(f())
except ValueError: print("raised")
"""


def provider(folder, clause, cython):
    files = {"toy/__init__.py": "", "toy/api.pxd": f"cdef int f(){clause}\n"}
    source = translate(
        folder, "toy.api", f"cdef int f(){clause}: raise ValueError\n", files, cython
    )
    return files | {f"toy/api{SUFFIX}": compiled(source, "-O0")}


def printed(folder, files):
    command = [sys.executable, "-S", "-c", "import user"]
    return run_foreign(
        command, timeout=60, env={"PYTHONPATH": str(write_files(folder, files))}
    ).stdout


@pytest.mark.long
@pytest.mark.skipif(sys.version_info >= (3, 13), reason="Cython 0.29 is older than this Python")
@pytest.mark.parametrize(("version", "is_harmless"), [("0.29.37", True), ("3.0.0", False)])
def test_noexcept_is_judged_as_the_run_turns_out(version, is_harmless, tmp_path):
    cython = install_cython(tmp_path, version)
    old, new = provider(tmp_path / "old", "", cython), provider(tmp_path / "new", " noexcept", None)
    user = {
        f"user{SUFFIX}": compiled(translate(tmp_path / "user", "user", USER, old, cython), "-O0")
    }
    before, after = (
        printed(tmp_path / "with old", old | user),
        printed(tmp_path / "with new", new | user),
    )
    assert before and (before == after) == is_harmless
    wheels = build_wheel(tmp_path, "toy", "1.0", old), build_wheel(tmp_path, "toy", "1.1", new)
    abipin("diff", *wheels, expect=0 if is_harmless else 1)
