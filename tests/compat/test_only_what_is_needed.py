"""A check reads only the modules that it needs, and sees in them what a whole snapshot has."""

import pytest

from abipin.cache import cache_root
from abipin.compat.release_reader import SnapshotRequest, read_release, whole_snapshot
from abipin.config.model import Provider
from abipin.contracts.cython import modules_of
from abipin.contracts.cython.sources import read_pxds
from abipin.packages.package import open_artifact
from abipin.platforms import host_python
from abipin.sources.catalog import Candidate
from support import native, not_on_windows
from support.cython import SUFFIX
from support.packages import PURE, build_wheel

pytestmark = [pytest.mark.usefixtures("offline"), pytest.mark.portable]

OPTIONAL = b"""
try:
    from helper import Thing
except ImportError:
    class Thing: __slots__ = ()
"""


def both_ways(folder, files, wanted, *, required=(), **settings):
    """The snapshot of the wanted modules, and the whole one, whose wanted modules are the same."""
    file = open_artifact(build_wheel(folder, "toy", "1.0", files, required))
    candidate = Candidate("toy", "1.0", (file,), host_python(), Provider("toy", **settings))
    request = SnapshotRequest(candidate, frozenset(["cython"]), "wanted", frozenset(wanted))
    quick = modules_of(read_release(request))
    unpacked = list(cache_root().glob("uv/archive*/*/toy"))
    whole = modules_of(whole_snapshot(file, request))
    for name in wanted:
        assert quick.has_module(name) == whole.has_module(name)
        ours, theirs = quick.modules.get(name), whole.modules.get(name)
        assert ours is theirs is None or (ours.capsules, ours.types, ours.error) == (
            theirs.capsules,
            theirs.types,
            theirs.error,
        )
    return quick, unpacked


def test_other_modules_are_neither_imported_nor_kept(toy, tmp_path):
    files = toy["toy", "1.0"] | {f"toy/other{SUFFIX}": b"not a binary"}
    quick, unpacked = both_ways(tmp_path, files, ["toy.api", "toy.absent"])
    assert quick.modules["toy.api"].capsules == {"twice": "int (int)"}
    assert "toy.other" in quick.other_modules and not unpacked


def test_a_module_that_fails_is_tried_in_every_way(toy, tmp_path):
    files = toy["toy", "1.0"] | {"toy/__init__.py": b"raise ValueError('no')"}
    quick, unpacked = both_ways(tmp_path, files, ["toy.api"])
    assert quick.modules["toy.api"].error == "ValueError: no" and unpacked


@pytest.mark.parametrize("way", ["required", "import_requirements"])
def test_an_optional_import_finds_what_would_be_installed(isolated_env, toy, tmp_path, way):
    helper = {"helper.py": b"class Thing: __slots__ = ('a', 'b')"}
    build_wheel(isolated_env, "helper", "1", helper, tag=PURE)
    files = toy["toy", "1.0"] | {"toy/things.py": OPTIONAL}
    quick, unpacked = both_ways(tmp_path, files, ["toy.things"], **{way: ("helper",)})
    assert quick.modules["toy.things"].types["Thing"].size > object.__basicsize__ and not unpacked


@not_on_windows("it links with GCC's options for ELF")
def test_a_module_may_be_linked_to_another(tmp_path):
    name = f"base{SUFFIX}"
    base = native.library(name, native.c_module("base") + native.defining("shared"))
    user = native.library(None, native.c_module("user", "shared"), libraries={name: base})
    files = {"toy/__init__.py": b"", f"toy/{name}": base, f"toy/user{SUFFIX}": user}
    quick, unpacked = both_ways(tmp_path, files, ["toy.user"])
    assert quick.modules["toy.user"].error is None and not unpacked


def test_only_the_declarations_within_reach_are_parsed(tmp_path):
    reached = {
        "p/__init__.pxd": "",
        "p/api.pxd": "from . cimport (near,  # why\n  also)\ncimport p.sub.far as f\n",
        "p/near.pxd": 'include "parts.pxi"\n',
        "p/also.pxd": "from p.sub \\\n  cimport last\n",
        "p/sub/far.pxd": "from ..up cimport T\n",
        "p/sub/last.pxd": "cdef struct S:\n    int a\n",
        "p/up.pxd": "ctypedef int T\n",
        "p/included.pxd": "ctypedef int U\n",
    }
    rest = {"p/parts.pxi": "from p.included cimport *\n", "p/sub/near.pxd": "", "p/bare.py": ""}
    wheel = open_artifact(build_wheel(tmp_path, "p", "1", reached | rest))
    some, whole = read_pxds(wheel, ["p.api"]), read_pxds(wheel)
    assert some == {name: pxd for name, pxd in whole.items() if name != "p.sub.near"}
    assert read_pxds(wheel, ["p.bare"]) == whole and not any(p.error for p in whole.values())

    changed = rest | {"p/parts.pxi": "ctypedef long V\n"}
    later = open_artifact(build_wheel(tmp_path, "p", "2", reached | changed))
    assert list(read_pxds(later)["p.near"].declarations) == ["V"]
