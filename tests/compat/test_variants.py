"""Consumers that hold several builds of their modules, and modules that `--confirm` passes over."""

import shutil
import venv

import pytest
from msgspec.structs import replace

from abipin.checking.check import check
from abipin.confirm.blame import Inquiry
from abipin.confirm.loading import Load, LoadPlan
from abipin.contracts.cython.model import Module
from abipin.contracts.cython.reader import read_module
from abipin.contracts.needs import Need, Needs, Unread, merge
from abipin.findings import verdict_of
from abipin.packages.package import open_artifact
from abipin.platforms import host_python
from abipin.sources.refs import Selection
from support import abipin, native
from support.cython import (
    SUFFIX,
    Interface,
    build_provider,
    compiled,
    judged,
    saved_snapshot,
    snapshot,
    translate,
)
from support.packages import build_wheel

OLD, NEW = "int (double)", "int (float)"


def area(signature, *users):
    return Need("shapes.core", "area", "function", signature, used_by=users)


def two_builds(first="user.v1", second="user.v2", **fields):
    needs = (area(OLD, f"{first}.a"), area(NEW, f"{second}.a"))
    return Needs(needs, **{"variants": (first, second), **fields})


def against(needs, version, signature):
    return judged(needs, snapshot({"shapes.core": Module(True, {"area": signature})}, version))


@pytest.mark.parametrize(
    ("version", "signature", "verdict"),
    [
        ("1.5", OLD, "ok"),
        ("2.0rc1", NEW, "ok"),
        ("2.0", OLD, "fails"),
        ("3.0", NEW, "unknown"),
        ("3.0", "void ()", "fails"),
        ("nightly", NEW, "unknown"),
    ],
)
def test_the_variant_named_for_the_major_is_judged(version, signature, verdict):
    assert against(two_builds(), version, signature).verdict == verdict


def test_only_that_variants_errors_are_reported():
    (finding,) = against(two_builds(), "2.0", "void ()").findings
    assert finding.old == NEW


@pytest.mark.parametrize("names", [("user.v11", "user.v12"), ("user.sse4", "user.avx2")])
def test_a_name_that_only_ends_like_the_major_is_not_chosen(names):
    assert against(two_builds(*names), "2.0", NEW).verdict == "unknown"


def test_a_variant_that_takes_nothing_from_the_provider_is_not_chosen():
    needs = replace(two_builds(), needs=(area(OLD, "user.v1.a"),))
    assert against(needs, "2.0", NEW).verdict == "unknown"


def test_modules_outside_the_variants_always_count():
    needs = replace(two_builds(), needs=(area(OLD, "user.b", "user.v1.a"), area(NEW, "user.v2.a")))
    assert against(needs, "2.0", NEW).verdict == "fails"
    assert against(two_builds(variants=()), "2.0", NEW).verdict == "fails"


@pytest.mark.parametrize(("module", "verdict"), [("user.v1.b", "ok"), ("user.v2.b", "unknown")])
def test_an_unread_module_counts_only_if_it_would_be_loaded(module, verdict):
    assert against(two_builds(unread=(Unread(module, "damaged"),)), "2.0", NEW).verdict == verdict


@pytest.mark.parametrize(("version", "verdict"), [("2.3", "unknown"), ("2.4", "ok")])
def test_a_release_that_no_extra_admits_may_be_refused(version, verdict):
    ranges = ("shapes==1.*; extra == 'one'", "Shapes>=2.4; extra == 'two'", "shapes; extra == 'x'")
    assert against(two_builds(requires=ranges), version, NEW).verdict == verdict


@pytest.mark.parametrize(("compiled_as", "variants"), [("user.a", ("user.v1",)), ("user.v1.a", ())])
def test_a_variant_is_known_by_the_name_it_was_compiled_under(compiled_as, variants):
    assert read_module(f"\0init {compiled_as}\0".encode(), "user.v1.a").variants == variants


def test_a_variants_needs_on_its_siblings_are_its_own():
    part = Needs((Need("user.b", "f", "function", used_by=("user.v1.a",)),), variants=("user.v1",))
    assert merge([part], ["user.v1.a", "user.v1.b"]).needs == ()


LACKS = "ImportError: /env/site-packages/user/b.so: undefined symbol: "
BOTH = (area(OLD, "user.a", "user.b"),)


@native.only_on_linux
@pytest.mark.parametrize(
    ("needs", "error", "links", "verdict"),
    [
        (BOTH, "ModuleNotFoundError: No module named 'torch'", "", "ok"),
        (BOTH, LACKS + "torch_get", "libc.so.6", "ok"),
        (BOTH, LACKS + "torch_get", "libforms.so", "unknown"),
        (BOTH, LACKS + "_ZN6shapes3getEv", "libc.so.6", "unknown"),
        (BOTH, "ModuleNotFoundError: No module named 'shapes.extra'", "", "unknown"),
        (BOTH, "AttributeError: 'Circle' object has no attribute 'radius'", "", "unknown"),
        ((area(OLD, "user.a"), area(NEW, "user.b")), LACKS + "torch_get", "", "unknown"),
        ((), LACKS + "torch_get", "", "unknown"),
    ],
)
def test_a_module_that_does_not_import_is_passed_over_only_if_it_hides_nothing(
    tmp_path, needs, error, links, verdict
):
    libraries = {links: native.library(links, "int x;")} if links == "libforms.so" else {}
    module = native.library(None, "int x;", libraries=libraries)
    consumer = open_artifact(build_wheel(tmp_path, "user", "1", {"user/b.so": module}))
    provider = open_artifact(build_wheel(tmp_path, "shapes", "1", {"shapes/__init__.py": ""}))
    plan = LoadPlan.of(Needs(needs), ["user.a", "user.b"], ())
    loads = [Load("user.a"), Load("user.b", (error,), is_binary=error.startswith(LACKS))]
    found = Inquiry(consumer, provider, Needs(needs), plan).findings(loads)
    assert verdict_of(found) == verdict
    assert [each.severity for each in found] == ["info" if verdict == "ok" else "warning"]


CHOOSE = """
import os, shapes
__path__.insert(0, os.path.join(__path__[0], "v" + shapes.MAJOR))
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The files of two major releases, and of a consumer with a build for each."""
    releases, files = {}, {"user/__init__.py": CHOOSE}
    for major, kind in (("1", "double"), ("2", "float")):
        folder, interface = tmp_path_factory.mktemp("variant"), Interface({"area": kind})
        releases[major] = build_provider(folder, interface)
        releases[major]["shapes/__init__.py"] = f"MAJOR = '{major}'"
        source = "from shapes.core cimport area\narea(1)\n"
        code = translate(folder, "user.a", source, {"user/__init__.py": ""})
        files[f"user/v{major}/a{SUFFIX}"] = compiled(code, "-O0")
    releases["stale"] = releases["1"] | {"shapes/__init__.py": "MAJOR = '2'"}
    return releases, files


@pytest.mark.slow
def test_compiled_variants_are_judged_as_they_import(built, tmp_path):
    releases, files = built
    versions = {"1": "1.0", "stale": "2.0", "2": "2.1"}
    paths = [str(build_wheel(tmp_path, "shapes", versions[key], releases[key])) for key in versions]
    consumer = str(build_wheel(tmp_path, "user", "1", files))
    for confirm in (False, True):
        results = check(consumer, paths, Selection(), confirm=confirm).results
        assert [each.verdict for each in results] == ["ok", "fails", "ok"]
    assert [each.confirmed for each in results] == ["ok", "fails", "ok"]


@pytest.mark.slow
@pytest.mark.parametrize(("damaged", "code"), [("v1", 0), ("v2", 2)])
def test_doctor_counts_a_damaged_module_only_in_the_loaded_variant(built, tmp_path, damaged, code):
    releases, files = built
    venv.create(tmp_path / "env", symlinks=True)
    site = tmp_path / f"env/lib/python{host_python()}/site-packages"
    files = files | {f"user/{damaged}/b{SUFFIX}": b"damaged"}
    for path in (
        build_wheel(tmp_path, "user", "1", files),
        build_wheel(tmp_path, "shapes", "2.1", releases["2"]),
    ):
        shutil.unpack_archive(path, site, "zip")
    abipin("doctor", tmp_path / "env", expect=code)


def test_confirm_is_not_advised_once_it_was_given(tmp_path):
    consumer = build_wheel(tmp_path, "user", "1", {f"user{SUFFIX}": b"damaged"})
    words = ("check", consumer, "--against", saved_snapshot(tmp_path, "1.0"))
    assert "`abipin check --confirm`" in abipin(*words, expect=2).stdout
    assert "check --confirm" not in abipin(*words, "--confirm", expect=2).stdout
