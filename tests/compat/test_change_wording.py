"""A risky pair's finding says who may crash, what changed, and how that is reached."""

import pytest

from abipin.contracts.headers.diff import _excerpts
from support import abipin
from support.cython import extension_module
from support.packages import build_wheel

PXD = "cdef struct Point:\n    {} x\n\ncdef int first()\ncdef int norm(Point* p)\n"
PYX = "cdef int first():\n    return 0\ncdef int norm(Point* p):\n    return <int>p.x\n"
USER = "from toy.api cimport Point, first, norm\ncdef Point p\nn = first() + norm(&p)\n"


@pytest.mark.long
def test_a_changed_struct_is_named_with_its_change_and_its_function(isolated_env, tmp_path):
    for version, kind in (("1.1", "long"), ("1.0", "int")):
        (folder := tmp_path / version).mkdir()
        files = extension_module(folder, "toy.api", PYX, declarations=PXD.format(kind))
        build_wheel(isolated_env, "toy", version, files)
    files = extension_module(folder, "user", USER)
    user = build_wheel(tmp_path / "user", "user", "1", files, ["toy==1.0"])
    printed = abipin("check", user, "--against", "pypi:toy", expect=1).stdout
    assert printed.startswith("Fails: user 1 may break with 1 of 2 releases judged.\n")
    assert "user may crash on a change since toy 1.0: " in printed
    assert "toy.api.Point, reached through norm: x: int at 0 became x: long int at 0" in printed


def test_a_macro_is_shown_in_whole_tokens_with_its_arguments():
    old, new = (f"( ( $1 ) * {factor} + f ( $2 , 0 ) )".split() for factor in (2, 3))
    assert [*_excerpts(old, new)] == [f"((arg1) * {n} + f (arg2, 0))" for n in (2, 3)]
