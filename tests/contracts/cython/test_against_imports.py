"""The property that matters: the verdict on paper is the one that a real import gives."""

import dataclasses
import random

import pytest

from abipin.compat.snapshots import snapshot_of
from abipin.contracts.cython.reader import read_module
from abipin.sources.refs import Selection
from support.cython import (
    BASE,
    SUFFIX,
    build_provider,
    compiled,
    consumer_source,
    install_cython,
    judged,
    real_import,
    translate,
)
from support.packages import build_wheel, write_files

pytestmark = pytest.mark.slow

SEED = 4
CYTHONS = ("0.29.37", "3.0.12", "3.1.6", "3.2.4", None)  # None is the one that abipin runs with
LEVELS = ("-O0", "-O1", "-O2", "-O3", "-Os")


def variants(chance):
    """BASE with one thing changed at a time."""
    functions, classes = BASE.functions, BASE.classes
    retyped, removed = chance.sample(sorted(functions), 2)
    changes = [
        {},
        {"functions": functions | {retyped: "float", "added": "int"}},
        {"functions": {name: kind for name, kind in functions.items() if name != removed}},
        {"variables": {"precision": "long"}},
        {"functions": {}, "variables": {}},
        {"undeclared": {"Strict": 2, "Loose": 1}},
        {"undeclared": {"Strict": 1, "Loose": 3}},
        {"classes": classes | {"Point": (chance.choice([3, 4]), False)}},
        {"classes": classes | {"Point": (1, False)}},
        {"classes": classes | {"Circle": (3, False)}},  # the same size, without a vtable
        {"classes": {"Circle": classes["Circle"]}},
        {"module": "shapes.moved"},
    ]
    return [dataclasses.replace(BASE, **change) for change in changes]


@pytest.fixture(scope="module")
def cythons(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cythons")
    return {version: version and install_cython(folder, version) for version in CYTHONS}


def test_the_verdict_is_that_of_a_real_import(cythons, tmp_path):
    chance = random.Random(SEED)
    providers = []
    for index, interface in enumerate(variants(chance)):
        cython = cythons[chance.choice(CYTHONS)]
        files = build_provider(tmp_path / f"source{index}", interface, cython)
        taken = snapshot_of(build_wheel(tmp_path, "shapes", f"1.{index}", files), Selection())
        providers.append((write_files(tmp_path / f"site{index}", files), taken))
    verdicts = set()
    for index, version in enumerate(CYTHONS):
        used = chance.sample(sorted(BASE.functions), chance.randint(1, 3))
        text = consumer_source(used, subclassed=chance.choice([None, "Circle", "Point"]))
        source = translate(
            tmp_path / f"user{index}", "user", text, BASE.declarations(), cythons[version]
        )
        for level in (LEVELS[index], LEVELS[index - 2]):
            binary = compiled(source, level)
            needs = read_module(binary, "user")
            for site, snapshot in providers:
                verdict, message = real_import(site, {f"user{SUFFIX}": binary}, "user")
                found = judged(needs, snapshot)
                case = f"Cython {version} {level} with {snapshot.label}: {message}"
                assert found.verdict == verdict, case
                assert not message or message in [each.cause for each in found.findings], case
                verdicts.add(verdict)
    assert verdicts == {"ok", "risky", "fails"}


def test_fused_functions_that_changed_places(tmp_path):
    """Cython 3.3 finds them by their types, and older versions by their number."""
    sites = []
    for order in ("int, double", "double, int"):
        fused = "ctypedef fused number:\n" + "".join(f"    {kind}\n" for kind in order.split(", "))
        files = {"shapes/__init__.py": "", "shapes/core.pxd": fused + "cdef int f(number x)\n"}
        source = translate(tmp_path / order, "shapes.core", "cdef int f(number x): return 1", files)
        sites.append(files | {f"shapes/core{SUFFIX}": compiled(source, "-O0")})
    text = "from shapes.core cimport f\ndef use(int x): return f(x)\n"
    binary = compiled(translate(tmp_path / "user", "user", text, sites[0]), "-O2")
    for index, files in enumerate(sites):
        snapshot = snapshot_of(build_wheel(tmp_path, "shapes", f"1.{index}", files), Selection())
        real, _ = real_import(tmp_path / f"site{index}", files | {f"user{SUFFIX}": binary}, "user")
        assert judged(read_module(binary, "user"), snapshot).verdict == real
