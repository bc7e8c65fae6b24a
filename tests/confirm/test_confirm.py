"""What a real import settles under contracts that abipin cannot read, and whom it blames."""

import pytest

import abipin
from support import abipin_json, native
from support.cython import INCLUDE
from support.packages import build_wheel, distribution, empty_environment, write_files

pytestmark = [pytest.mark.slow, native.only_on_linux]

SOURCE = """
#include <Python.h>
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "user"};
PyMODINIT_FUNC PyInit_user(void) {
    PyObject *glue = PyImport_ImportModule("toyglue");
    if (!glue) return NULL;
    if (PyLong_AsLong(PyObject_GetAttrString(glue, "API")) < 2) { REFUSE; }
    return PyModule_Create(&definition);
}
"""


def user_files(refusal, **options):
    return {
        "user.so": native.library(None, SOURCE, f"-I{INCLUDE}", f"-DREFUSE={refusal}", **options)
    }


def raising(message):
    return f'return PyErr_Format(PyExc_RuntimeError, "{message}")'


def glue_files(version):
    return {
        "toyglue/__init__.py": f"API = {version}; LIBRARY = __path__[0] + '/libglue.so'",
        "toyglue/libglue.so": native.library("libglue.so", "int x;"),
    }


def confirmed(folder, files, versions=("1",)):
    wheels = [build_wheel(folder, "toyglue", each, glue_files(each)) for each in versions]
    consumer = build_wheel(folder, "user", "1", files, ["toyglue"])
    [fit] = abipin.check(consumer, wheels[0], confirm=True).results
    return fit.verdict, fit.findings


def test_an_error_of_a_binary_that_names_the_provider_fails(tmp_path):
    files = user_files(raising("the toyglue module is too old"))
    verdict, [finding] = confirmed(tmp_path, files)
    assert (verdict, finding.rule) == ("fails", "import-fails")
    assert confirmed(tmp_path, files, ["2"]) == ("ok", ())


@pytest.mark.parametrize("refusal", [raising("unknown base type"), "abort()"])
def test_one_that_names_nobody_fails_only_if_another_release_loads(tmp_path, refusal):
    files = user_files(refusal)
    assert confirmed(tmp_path, files)[0] == "unknown"
    verdict, [finding] = confirmed(tmp_path, files, ["1", "2"])
    assert verdict == "fails" and "which loads with toyglue 2" in finding.cause


def test_a_library_under_a_modules_name_only_has_to_load(tmp_path):
    files = user_files(raising("no")) | {"_allocator.so": native.library(None, "int x;")}
    assert confirmed(tmp_path, files, ["2"]) == ("ok", ())


def test_an_error_of_python_code_is_not_at_binary_level(tmp_path):
    files = {"user/__init__.py": "import toyglue; raise RuntimeError('toyglue is too old')"}
    assert confirmed(tmp_path, files)[0] == "unknown"


def test_a_third_packages_library_is_named(tmp_path):
    files = user_files("", libraries={"libthird.so.7": native.library("libthird.so.7", "int x;")})
    verdict, findings = confirmed(tmp_path, files, ["2"])
    assert verdict == "unknown"
    assert (findings[-1].rule, findings[-1].module) == ("third-package", "libthird.so.7")


@pytest.mark.parametrize(
    ("module", "error", "verdict"),
    [
        ("_api_tests", "cannot load", "ok"),
        ("_part", "cannot import name 'x' from partially initialized module 'pkg._part'", "ok"),
        ("_part", "cannot load", "unknown"),
    ],
)
def test_a_test_or_a_circular_import_is_passed_over(tmp_path, module, error, verdict):
    glue = {"libglue.so": native.library("libglue.so", "int x;")}
    files = {"pkg/__init__.py": "import toyglue, ctypes; ctypes.CDLL(toyglue.LIBRARY)"}
    for name, refusal in (("core", ""), (module, raising(error).replace("Runtime", "Import"))):
        source = SOURCE.replace("user", name).replace("REFUSE", refusal)
        files[f"pkg/{name}.so"] = native.library(None, source, f"-I{INCLUDE}", libraries=glue)
    assert confirmed(tmp_path, files)[0] == verdict


def test_doctor_finds_such_a_pair_only_by_importing(offline, tmp_path):
    site = empty_environment(tmp_path / "env")
    write_files(site, distribution("toyglue", "1", glue_files(1)))
    write_files(
        site, distribution("user", "1", user_files(raising("toyglue is too old")), ["toyglue>=2"])
    )
    assert abipin_json("doctor", tmp_path / "env", expect=0)["pairs"] == []
    report = abipin_json("doctor", tmp_path / "env", "--confirm", expect=1)
    assert [(each["consumer"], each["provider"]) for each in report["pairs"]] == [
        ("user", "toyglue")
    ]
    assert report["findings"][0]["rule"] == "import-fails"


def test_a_crash_that_names_nobody_is_put_down_to_an_unmet_pin(offline, tmp_path):
    site = empty_environment(tmp_path / "env")
    write_files(site, distribution("toyglue", "1", glue_files(1)))
    write_files(site, distribution("user", "1", user_files("abort()"), ["toyglue>=2"]))
    report = abipin_json("doctor", tmp_path / "env", "--confirm", expect=1)
    assert report["remedies"] == [] and "toyglue>=2" in report["unmended"][0]
