"""NumPy's C API, on modules that are compiled with its own headers and really imported."""

import sys

import pytest

import abipin
from abipin.packages import archives
from abipin.process import run_foreign
from abipin.sources.refs import Selection, resolve
from support import abipin_json, native
from support.cython import INCLUDE
from support.packages import build_wheel, distribution, empty_environment, write_files

pytestmark = native.only_on_linux

SOURCE = """
#include <numpy/arrayobject.h>
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "user"};
PyMODINIT_FUNC PyInit_user(void) { CHECK; return PyModule_Create(&definition); }
"""
RELEASES = ("1.24.4", "1.26.4", "2.0.2")
# The release that each is built with, its options, and the releases that it imports with.
BUILDS = {
    "1.24": ("1.24.4", ["-O2"], RELEASES[:2]),
    "1.26, for any": ("1.26.4", ["-O0"], RELEASES[:2]),
    "1.26, for itself": (
        "1.26.4",
        ["-O3", "-DNPY_TARGET_VERSION=NPY_1_25_API_VERSION"],
        RELEASES[1:2],
    ),
    "2.0, for any": ("2.0.2", ["-Os"], RELEASES),
    "2.0, for itself": ("2.0.2", ["-O2", "-DNPY_TARGET_VERSION=NPY_2_0_API_VERSION"], RELEASES[2:]),
    "never called": ("1.24.4", ["-O0", "-UCHECK", "-DCHECK=0"], RELEASES),
}


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    if sys.version_info[:2] != (3, 11):
        pytest.skip("these releases of NumPy have wheels for Python 3.11 in common")
    folders = {version: tmp_path_factory.mktemp("numpy") for version in RELEASES}
    for version, folder in folders.items():
        archives.unpack_site(resolve(f"pypi:numpy=={version}", Selection()).path, folder)
    return folders


@pytest.mark.slow
@pytest.mark.parametrize("build", BUILDS)
def test_the_verdict_is_that_of_a_real_import(unpacked, tmp_path, build):
    version, options, expected = BUILDS[build]
    includes = [
        f"-I{INCLUDE}",
        *(f"-I{each}" for each in unpacked[version].glob("numpy/*/include")),
    ]
    module = native.library(None, SOURCE, *includes, "-DCHECK=import_array()", *options)
    wheel = build_wheel(
        write_files(tmp_path, {"user.so": module}), "user", "1", {"user.so": module}
    )
    report = abipin.check(wheel, [f"pypi:numpy=={each}" for each in RELEASES])

    def imports(release):
        code = f"import sys; sys.path[:0] = {[str(tmp_path), str(unpacked[release])]}; import user"
        return run_foreign([sys.executable, "-S", "-c", code], timeout=60).ok

    assert tuple(filter(imports, RELEASES)) == expected
    verdicts = ["ok" if each in expected else "fails" for each in RELEASES]
    assert [each.verdict for each in report.results] == verdicts


@pytest.mark.slow
@pytest.mark.parametrize(("package", "confirmed"), [("", "ok"), ("from . import late", "fails")])
def test_a_module_with_a_later_floor_than_the_rest_may_be_optional(
    unpacked, tmp_path, package, confirmed
):
    options = [f"-I{INCLUDE}", f"-I{unpacked['2.0.2']}/numpy/_core/include", "-O2"]
    files = {"user/__init__.py": package}
    for name in ("one", "two", "late"):
        target = ["-DNPY_TARGET_VERSION=NPY_2_0_API_VERSION"] * (name == "late")
        source = SOURCE.replace("user", name).replace("CHECK", "import_array()")
        files[f"user/{name}.so"] = native.library(None, source, *options, *target)
    wheel = build_wheel(tmp_path, "user", "1", files, ["numpy"])
    old, new = abipin.check(wheel, ["pypi:numpy==1.26.4", "pypi:numpy==2.0.2"]).results
    assert (old.verdict, old.findings[0].module, new.verdict) == ("unknown", "user.late", "ok")
    assert abipin.check(wheel, "pypi:numpy==1.26.4", confirm=True).results[0].verdict == confirmed


@pytest.mark.slow
@pytest.mark.parametrize("platform", ["linux-64", "linux-aarch64", "win-64", "osx-64", "osx-arm64"])
def test_the_numbers_are_read_in_each_format(platform):
    needs = abipin.needs(
        "pypi:pyerfa==2.0.0.3", python="3.10", platform=platform, contracts="numpy"
    )
    assert [(n.kind, n.signature) for n in needs.needs] == [("abi", "0x1000009"), ("api", "0xe")]
    assert not needs.unread


def numpy_files(abi, api):
    header = f"#define NPY_ABI_VERSION {abi:#x}\n#define NPY_API_VERSION {api:#x}\n"
    return {"numpy/__init__.py": "", "numpy/_core/include/numpy/_numpyconfig.h": header}


def module_with(*strings):
    texts = "".join(f'const char text{n}[] = "{each}";' for n, each in enumerate(strings))
    return {"user.so": native.library(None, native.c_module("user") + texts)}


CHECK = "module compiled against ABI version"
FOR_2_1 = (CHECK, "module was compiled against NumPy C-API version 0x%x (NumPy 2.1) but")
PYBIND11 = "pybind11 numpy support requires numpy >= 1.7.0"


@pytest.mark.parametrize(
    ("strings", "verdicts"),
    [
        (FOR_2_1, ["fails", "fails", "ok"]),
        ((PYBIND11,), ["ok", "risky", "risky"]),
        ((PYBIND11, "NumpyVersion"), ["ok", "ok", "ok"]),
        ((CHECK,), ["unknown", "fails", "fails"]),  # the code is not there to give the floor
    ],
)
def test_verdicts_from_what_the_strings_tell(offline, tmp_path, strings, verdicts):
    numbers = {"1.26": (0x1000009, 0x11), "2.0": (0x2000000, 0x12), "2.1": (0x2000000, 0x13)}
    releases = [
        build_wheel(tmp_path, "numpy", v, numpy_files(*each)) for v, each in numbers.items()
    ]
    report = abipin.check(build_wheel(tmp_path, "user", "1", module_with(*strings)), releases)
    assert [each.verdict for each in report.results] == verdicts


@pytest.mark.portable
def test_numpy_in_diff_audit_and_doctor(offline, isolated_env, tmp_path):
    old = build_wheel(isolated_env, "numpy", "1.26", numpy_files(0x1000009, 0x11))
    new = build_wheel(isolated_env, "numpy", "2.1", numpy_files(0x2000000, 0x13))
    assert [each.rule for each in abipin.diff(old, new).findings] == ["numpy-abi"]

    files = module_with(*FOR_2_1)
    user = build_wheel(tmp_path, "user", "1", files, ["numpy"])
    derived = abipin_json("patch", "derive", user, "--provider", "numpy", expect=0)
    assert derived["text"].endswith("numpy>=2.1\n")

    site = empty_environment(tmp_path / "env")
    write_files(site, distribution("numpy", "1.26", numpy_files(0x1000009, 0x11)))
    write_files(site, distribution("user", "1", files, ["numpy"]))
    report = abipin_json("doctor", tmp_path / "env", expect=1)
    assert [each["rule"] for each in report["findings"]] == ["numpy-api"]
    assert report["remedies"][0]["command"].endswith("numpy==2.1")


@pytest.mark.parametrize(
    ("strings", "version", "numbers", "spec"),
    [
        ((CHECK,), "2.1", (0x2000000, 0x13), "numpy<2"),
        ((PYBIND11,), "2.1", (0x2000000, 0x13), "numpy<2"),
        (FOR_2_1, "2.0", (0x2000000, 0x12), "numpy>2.0"),
    ],
)
def test_with_no_releases_at_hand_doctor_follows_the_numbers(
    offline, tmp_path, strings, version, numbers, spec
):
    site = empty_environment(tmp_path / "env")
    write_files(site, distribution("numpy", version, numpy_files(*numbers)))
    write_files(site, distribution("user", "1", module_with(*strings), ["numpy"]))
    report = abipin_json("doctor", tmp_path / "env", expect=1)
    assert report["remedies"] == [] and f"the binaries need {spec}" in report["unmended"][0]


def test_rusts_copy_of_the_message_is_no_import_array(offline, tmp_path):
    strings = ("module compiled against ABI version 0x", "numpy-0.30.0/src/npyffi/array.rs")
    site = empty_environment(tmp_path / "env")
    write_files(site, distribution("numpy", "2.1", numpy_files(0x2000000, 0x13)))
    write_files(site, distribution("user", "1", module_with(*strings), ["numpy"]))
    assert abipin_json("doctor", tmp_path / "env", expect=0)["findings"] == []
