"""What only some modules of several consumers take from one provider."""

import shutil

import pytest

from abipin.config.load import load_project
from abipin.doctor.diagnose import diagnose
from abipin.doctor.environment import read_environment
from abipin.packages.installed import InstalledPackage
from support.native import calling, defining, install, library, only_on_linux, program
from support.packages import distribution, empty_environment, write_files


def test_only_the_consumer_that_lacks_a_name_gets_a_note(tmp_path):
    site = empty_environment(tmp_path)
    write_files(site, distribution("wick", "1", {"wick/__init__.py": b"flame = 1"}))
    for name, taken in (("lamp", b"flame"), ("torch", b"smoke")):
        files = {f"{name}/__init__.py": b"", f"{name}/part.py": b"from wick import " + taken}
        write_files(site, distribution(name, "1", files, ["wick"]))
    found = diagnose(load_project(), read_environment(tmp_path))
    notes = [(each.symbol, each.cause.split()[0]) for each in found.notes]
    assert (found.exit_code, notes) == (0, [("smoke", "torch")])


def diagnosed(tmp_path, files, *names, requires=(), confirm=False):
    site = empty_environment(tmp_path)
    write_files(site, distribution("lamp", "1", files, list(requires)))
    write_files(site, distribution("setuptools", "90", {"setuptools/__init__.py": b""}))
    found = diagnose(load_project(), read_environment(tmp_path), names, confirm=confirm)
    findings = [*(each for pair in found.pairs for each in pair.fit.findings), *found.notes]
    return found.exit_code, [(each.rule, each.module) for each in findings]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (b"import oil", (1, [("module-missing", "oil")])),
        (b"import sys\nsys.modules['o' + 'il'] = sys\nimport oil", (0, [])),
        (b"try: import oil\nexcept ImportError: pass", (0, [])),
    ],
)
def test_a_module_that_nothing_has_is_a_fault_if_it_stops_the_import(source, expected, tmp_path):
    assert diagnosed(tmp_path, {"lamp/__init__.py": source}) == expected


@pytest.mark.parametrize(("names", "code"), [((), 0), (("lamp",), 1)])
def test_a_part_that_needs_what_a_requirement_has_lost(names, code, tmp_path):
    files = {"lamp/__init__.py": b"", "lamp/config.py": b"import pkg_resources"}
    found = diagnosed(tmp_path, files, *names, requires=["setuptools"])
    assert found == (code, [("module-missing", "pkg_resources")])


@pytest.mark.parametrize("confirm", [False, True])
def test_confirm_imports_the_package_that_is_named(confirm, tmp_path):
    found = diagnosed(tmp_path, {"lamp/__init__.py": b"1 / 0"}, "lamp", confirm=confirm)
    assert found == ((1, [("import-fails", "lamp")]) if confirm else (0, []))


@pytest.mark.parametrize(("error", "code"), [("ImportError", 1), ("KeyError", 0)])
def test_confirm_imports_every_package_and_notes_one_that_may_want_settings(error, code, tmp_path):
    found = diagnosed(tmp_path, {"lamp/__init__.py": f"raise {error}('x')".encode()}, confirm=True)
    assert found == (code, [("import-fails", "lamp")])


def test_confirm_does_not_blame_a_package_for_importing_a_failing_one(tmp_path):
    site = empty_environment(tmp_path)
    write_files(site, distribution("oil", "1", {"oil/__init__.py": b""}))
    write_files(site, distribution("lamp", "1", {"lamp.py": b"from oil import smoke"}, ["oil"]))
    write_files(site, distribution("room", "1", {"room.py": b"import lamp"}, ["lamp"]))
    found = diagnose(load_project(), read_environment(tmp_path), confirm=True)
    assert [each.package.name for each in found.pairs if each.fit.breaks] == ["lamp"]


def test_a_package_with_a_broken_part_is_imported_to_see_if_it_needs_that(tmp_path):
    site = empty_environment(tmp_path)
    write_files(site, distribution("oil", "1", {"oil/__init__.py": b""}))
    start, part = b"for each in ['lamp.wick']: __import__(each)", b"from oil import smoke"
    files = {"lamp/__init__.py": start, "lamp/wick.py": part}
    write_files(site, distribution("lamp", "1", files, ["oil"]))
    assert diagnose(load_project(), read_environment(tmp_path)).exit_code == 1


@pytest.mark.parametrize(
    ("absent", "use", "names", "code"),
    [
        ("oil", b"def light(): import lamp", (), 0),
        ("oil", b"def light(): import lamp", ("lamp",), 1),
        ("oil", b"import lamp", (), 1),
        ("pkg_resources", b"def light(): import lamp", (), 1),
    ],
)
def test_a_plugin_that_came_as_a_requirement_may_lack_its_host(absent, use, names, code, tmp_path):
    site = empty_environment(tmp_path)
    write_files(site, distribution("lamp", "1", {"lamp.py": f"import {absent}".encode()}))
    write_files(site, distribution("room", "1", {"room.py": use}, ["lamp"]))
    found = diagnose(load_project(), read_environment(tmp_path), names)
    assert (found.exit_code, len(found.notes)) == (code, 1 - code)


@pytest.mark.parametrize(
    ("source", "rule"),
    [
        (b"from collections import Mapping", "import-fails"),
        (b"import asyncio\nclass Lamp:\n  @asyncio.coroutine\n  def light(): ...", "import-fails"),
        (b"import winreg", "module-missing"),
        (b"from os import path", None),
        (b"import os\nos.oil = 1\nfrom os import oil", None),
        (b"try: from collections import Mapping\nexcept ImportError: pass", None),
        (b"def light(): from collections import Mapping", None),
    ],
)
def test_a_name_that_this_python_lacks_is_a_fault_if_it_stops_the_import(source, rule, tmp_path):
    files = {"lamp/__init__.py": b"from . import wick", "lamp/wick.py": source}
    code, findings = diagnosed(tmp_path, files)
    assert (code, [each for each, _ in findings]) == ((1, [rule]) if rule else (0, []))


def test_a_link_to_the_program_of_another_package_is_not_its_own(tmp_path):
    for name in ("own", "other"):
        shutil.copy(shutil.which("true"), tmp_path / name)
    links = {"to-own": "own", "to-other": "other", "libother.so.1": "other"}
    for name, target in links.items():
        (tmp_path / name).symlink_to(target)
    files = tuple(f"/{name}" for name in ("own", *links))
    package = InstalledPackage(
        "conda", "lamp", "1", site=tmp_path / "site", prefix=tmp_path, other_files=files
    )
    assert package.binary_paths == ["/own", "/to-own", "/libother.so.1"]


@only_on_linux
@pytest.mark.slow
@pytest.mark.parametrize(("supplied", "code"), [("of_host", 0), ("of_another", 1)])
def test_confirm_loads_a_plug_in_as_its_program_would(supplied, code, tmp_path):
    wick = {"libwick.so.1": library("libwick.so.1", defining("wick_light"))}
    install(tmp_path, "wick", "1", {f"lib/{name}": data for name, data in wick.items()})
    source = calling("wick_light", "of_host", entry="start")
    files = {
        "bin/lamp": program(defining(supplied, "main"), "-rdynamic"),
        "lib/lamp/plug.so": library(None, source, rpath="$ORIGIN/..", libraries=wick),
    }
    install(tmp_path, "lamp", "1", files, ["wick"])
    found = diagnose(load_project(), read_environment(tmp_path), confirm=True)
    assert min(found.exit_code, 1) == code
