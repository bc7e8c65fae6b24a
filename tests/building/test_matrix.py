import json
import os
import subprocess
import sys

import pytest
from packaging.version import Version

from abipin.building.cells import chosen_cells, require_host
from abipin.config.load import load_project
from abipin.errors import AbipinError
from abipin.platforms import Cell
from abipin.sources.release_cells import line_cells, release_cells
from support import ROOT, abipin_json, error_line, provider
from support.packages import build_wheel

PROJECT = load_project(ROOT)
ARCHITECTURES = {
    "linux-64": ("linux", "x86_64"),
    "linux-aarch64": ("linux", "aarch64"),
    "win-64": ("windows", "AMD64"),
    "win-arm64": ("windows", "ARM64"),
}


@pytest.fixture
def package(tmp_path):
    (tmp_path / "pyproject.toml").write_text('[project]\nname = "any"\nversion = "1"\n')
    return tmp_path


@pytest.mark.portable
@pytest.mark.parametrize("platform", ARCHITECTURES)
def test_the_matrix_equals_cibuildwheels_identifiers(platform, package):
    cells = [
        c for line in PROJECT.lines.values() for c in line_cells(line) if c.platform == platform
    ]
    pythons = {cell.python for cell in cells}
    system, architecture = ARCHITECTURES[platform]
    selection = {
        "CIBW_BUILD": " ".join(f"cp{python.replace('.', '')}-*" for python in pythons),
        "CIBW_SKIP": "*musllinux*",
        "CIBW_ENABLE": "cpython-prerelease",
    }
    options = ["--print-build-identifiers", "--platform", system, "--archs", architecture]
    printed = subprocess.check_output(
        [sys.executable, "-m", "cibuildwheel", *options], cwd=package, env=os.environ | selection
    )
    assert {cell.identifier for cell in cells} == set(printed.decode().split())


@pytest.mark.portable
def test_every_cell_is_listed_once_in_each_kind():
    jobs = abipin_json("matrix", cwd=ROOT)["include"]
    listed = [(job["line"], job["platform"], job["python"], job["kind"]) for job in jobs]
    cells = sum(len(line.pythons) * len(line.platforms) for line in PROJECT.lines.values())
    without_conda = sum(
        len(line.pythons) * len(line.wheels_only) for line in PROJECT.lines.values()
    )
    assert len(set(listed)) == len(listed) == 2 * cells - without_conda
    assert ("13", "win-64", "3.14t", "conda") in listed


def cells_in(build_project, *arguments):
    jobs = json.loads(build_project.run("matrix", *arguments, "--kind", "wheel", "--json").stdout)
    return [job["python"] for job in jobs["include"]]


@pytest.mark.portable
def test_a_releases_matrix_is_its_published_wheels_within_its_line(build_project, isolated_env):
    for python in ("cp312", "cp313", "cp314"):
        build_wheel(isolated_env, provider.BINARIES, "1.0.0", tag=f"{python}-{python}-linux_x86_64")
    assert cells_in(build_project, "1.0.0") == ["3.12", "3.13"]
    assert cells_in(build_project, "1.0.1") == ["3.11", "3.12", "3.13"]


@pytest.mark.portable
def test_a_sources_matrix_is_its_requires_python_within_its_line(build_project, isolated_env):
    file = build_project.source("1.0.0") / "tiny_bindings/pyproject.toml"
    file.write_text(
        file.read_text().replace("[project]", '[project]\nrequires-python = ">=3.12.4"')
    )
    assert cells_in(build_project, "1.0.0", "--from", file.parent.parent) == ["3.12", "3.13"]


@pytest.mark.portable
def test_a_folder_of_some_wheels_does_not_narrow_the_matrix(build_project, isolated_env, tmp_path):
    tag, headers = "cp313-cp313-linux_x86_64", ["Requires-Python: >=3.12"]
    build_wheel(tmp_path / "one", provider.BINARIES, "1.0.0", tag=tag, headers=headers)
    assert cells_in(build_project, "1.0.0", "--from", tmp_path / "one") == ["3.12", "3.13"]


@pytest.mark.slow
@pytest.mark.parametrize("version", ["12.9.11", "13.5.1"])
def test_the_newest_releases_have_their_own_cells(version):
    jobs = abipin_json("matrix", version, "--kind", "wheel", cwd=ROOT)["include"]
    cells = [Cell(job["platform"], job["python"]) for job in jobs]
    assert cells == release_cells(PROJECT, Version(version))  # as bump recorded them
    assert {cell.python for cell in cells} & {"3.10", "3.15", "3.15t"} == {"3.15", "3.15t"}
    assert (Cell("win-arm64", "3.12") in cells) == (version == "13.5.1")


@pytest.mark.portable
def test_an_unknown_line_is_named():
    assert "has no line '14'; use one of 11, 12, 13" in error_line(
        "matrix", "--line", "14", cwd=ROOT
    )


@pytest.mark.portable
def test_a_cell_of_another_platform_is_refused():
    with pytest.raises(AbipinError, match="on a osx-64 machine"):
        require_host("osx-64", "building from source")


@pytest.mark.portable
def test_all_pythons_are_the_releases():
    cells = chosen_cells(["cp312", "all"], release_cells(PROJECT, Version("12.9.11")))
    assert [each.python for each in cells] == [
        "3.12",
        "3.11",
        "3.13",
        "3.14",
        "3.14t",
        "3.15",
        "3.15t",
    ]
