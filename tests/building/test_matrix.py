import json
import os
import subprocess
import sys

import pytest
from cibuildwheel.options import CommandLineArguments, Options
from packaging.version import Version

from abipin.build import cibuildwheel
from abipin.build.cells import Cell, chosen_cells, matrix
from abipin.config.consumers import load_consumers
from abipin.config.load import load_project
from abipin.errors import AbipinError
from build_support import CELL
from support import ROOT, abipin_json, error_line

PROJECT = load_project(ROOT)
ARCHITECTURES = {
    "linux-64": ("linux", "x86_64"),
    "linux-aarch64": ("linux", "aarch64"),
    "win-64": ("windows", "AMD64"),
}


@pytest.fixture
def package(tmp_path):
    (tmp_path / "pyproject.toml").write_text('[project]\nname = "any"\nversion = "1"\n')
    return tmp_path


@pytest.mark.parametrize("platform", ARCHITECTURES)
def test_the_matrix_equals_cibuildwheels_identifiers(platform, package):
    pythons = {python for line in PROJECT.lines.values() for python in line.pythons}
    system, architecture = ARCHITECTURES[platform]
    selection = {
        "CIBW_BUILD": " ".join(f"cp{python.replace('.', '')}-*" for python in pythons),
        "CIBW_SKIP": "*musllinux*",
    }
    options = ["--print-build-identifiers", "--platform", system, "--archs", architecture]
    printed = subprocess.check_output(
        [sys.executable, "-m", "cibuildwheel", *options], cwd=package, env=os.environ | selection
    )
    ours = {job["identifier"] for job in matrix(PROJECT) if job["platform"] == platform}
    assert ours == set(printed.decode().split())


def test_every_cell_is_listed_once_in_each_kind():
    jobs = abipin_json("matrix", cwd=ROOT)["include"]
    listed = [(job["line"], job["platform"], job["python"], job["kind"]) for job in jobs]
    assert len(set(listed)) == len(listed) == 3 * (5 + 6 + 6) * 2
    assert ("13", "win-64", "3.14t", "conda") in listed


def test_an_unknown_line_is_named():
    assert "has no line '14'; use one of 11, 12, 13" in error_line(
        "matrix", "--line", "14", cwd=ROOT
    )


def test_a_cell_of_another_platform_is_refused():
    with pytest.raises(AbipinError, match="on a osx-64 machine"):
        chosen_cells(PROJECT, Version("12.9.7"), [], "osx-64")


def test_all_pythons_are_the_lines():
    cells = chosen_cells(PROJECT, Version("11.8.7"), ["cp310", "all"])
    assert [cell.python for cell in cells] == ["3.10", "3.9", "3.11", "3.12", "3.13"]


@pytest.mark.parametrize("platform", ["linux-64", "win-64"])
def test_cibuildwheel_reads_the_toolkit_the_repair_and_the_test(platform, package, monkeypatch):
    monkeypatch.chdir(package)
    env = cibuildwheel.settings(PROJECT, {"CUDA_HOME": "/a kit"}, load_consumers(PROJECT))
    options = Options(ARCHITECTURES[platform][0], CommandLineArguments.defaults(), env=env)
    read = options.build_options(Cell(platform, "3.14t").identifier)
    assert read.environment.as_dictionary({})["CUDA_HOME"] == "/a kit"
    assert read.test_command.endswith("consumers/consumer_test.py")
    assert read.test_requires == ["cython>=3.0", "setuptools>=70"]
    repair = "delvewheel repair --namespace-pkg cuda" if platform == "win-64" else "auditwheel"
    assert read.repair_command.startswith(repair)


def test_without_an_engine_the_error_names_native(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(AbipinError, match="--native"):
        cibuildwheel.require_engine(Cell("linux-64", CELL.python))


def test_the_test_command_gets_the_consumers(tmp_path):
    cibuildwheel.add_consumers(tmp_path, load_consumers(PROJECT))
    folder = tmp_path / ".abipin/consumers"
    plan = json.loads((folder / "plan.json").read_text())
    assert plan["consumers"]["minimm"]["layouts"] == ["cuda.ccudart", "cuda.bindings.cyruntime"]
    assert (folder / "minimm/setup.py").is_file()
