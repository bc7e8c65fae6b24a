"""The built-in project builds a stand-in for each shape of cuda-python's source."""

import dataclasses
import platform
import sys

import pytest
from packaging.version import Version

from abipin.building.conda import plan_conda_build
from abipin.building.preflight import check_conda_builds, check_wheel_builds
from abipin.building.wheels import WheelBuild
from abipin.channel.index import index_channel
from abipin.config.load import load_project
from abipin.platforms import Cell
from abipin.process import run
from abipin.toolchain.compilers import compiler_variables
from abipin.toolchain.environments import install_into, throwaway_environment
from abipin.toolchain.trees import Tree
from support import engine, upstream
from support.building import CELL, contents, info

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(sys.platform != "linux", reason="the stand-ins are written for GCC"),
]

PROJECT = load_project()
OLD_CELL = Cell(CELL.platform, "3.11")
OF_12 = {"cuda-bindings": ["cuda-pathfinder~=1.1"], "cuda-python": ["cuda-bindings~=12.9.11"]}
OF_13 = {
    "cuda-bindings": ["cuda-pathfinder>=1.4.2"],
    "cuda-python": ["cuda-bindings~=13.5.1", "cuda-core~=1.3.0", "cuda-pathfinder~=1.1"],
}


def build_wheels(version, folder, project=PROJECT, cell=CELL, native=True):
    release, tree = Version(version), Tree.of_folder(folder)
    check_wheel_builds(project, release, tree, [cell], native=native)
    wheels = [
        WheelBuild(project, release, name, cell, tree, native).run(folder.parent / "log")
        for name in project.packages(release)
    ]
    assert {wheel.version for wheel in wheels} == {version}
    assert "manylinux" in wheels[0].filename
    return wheels


def requirements(wheels):
    return {wheel.name: list(wheel.core.requires) for wheel in wheels}


@pytest.mark.parametrize("version", ["11.7.1", "12.1.0"])
def test_a_setup_py_alone(version, tmp_path):
    install_into(tmp_path / "tool", CELL, ["versioneer==0.29"])
    versioneer = (tmp_path / "tool/versioneer.py").read_text()
    source = upstream.write_with_setup_py(tmp_path / "source", version, versioneer)
    assert requirements(build_wheels(version, source, cell=OLD_CELL)) == {"cuda-python": ["cython"]}


@pytest.mark.parametrize(
    ("version", "place"), [("11.8.3", "."), ("12.6.1", "cuda"), ("12.6.2.post1", "cuda_bindings")]
)
def test_one_package_with_a_pyproject(version, place, tmp_path):
    source = upstream.write_with_versioneer(tmp_path / "source", version, place)
    assert requirements(build_wheels(version, source, cell=OLD_CELL)) == {"cuda-python": []}


def test_the_binaries_and_a_metapackage(tmp_path):
    wheels = build_wheels("11.8.7", upstream.write_split(tmp_path / "source", "11.8.7"))
    assert requirements(wheels) == {"cuda-bindings": [], "cuda-python": ["cuda-bindings~=11.8.7"]}


@pytest.fixture(scope="module")
def two_lines(tmp_path_factory):
    return upstream.write_two_lines(tmp_path_factory.mktemp("two-lines") / "source")


BOTH_LINES = pytest.mark.parametrize(
    ("version", "expected"), [("12.9.11", OF_12), ("13.5.1", OF_13)], ids=["12", "13"]
)


@BOTH_LINES
def test_two_lines_natively(version, expected, two_lines):
    assert requirements(build_wheels(version, two_lines)) == expected


def test_a_checkout_keeps_the_data_files_that_only_git_lists(tmp_path):
    source = upstream.write_two_lines(tmp_path / "source")
    for command in (["init"], ["add", "."]):
        run(["git", *command], cwd=source).require("git")
    binaries, _ = build_wheels("12.9.11", source)
    assert "cuda/probe.pxd" in binaries.site_files


@BOTH_LINES
def test_two_lines_through_cibuildwheel(version, expected, two_lines, tmp_path, monkeypatch):
    # The consumers need the real bindings.
    project = dataclasses.replace(PROJECT, file=tmp_path / "abipin.toml")
    variables = compiler_variables() | {"AUDITWHEEL_PLAT": f"manylinux_2_28_{platform.machine()}"}
    with throwaway_environment(CELL.python) as image:
        image.install(["pip", "build"])
        for name, value in engine.install(tmp_path / "engine", image.prefix, variables).items():
            monkeypatch.setenv(name, value)
        wheels = build_wheels(version, two_lines, project, native=False)
    assert requirements(wheels) == expected and "manylinux_2_28" in wheels[0].filename


@pytest.fixture(scope="module")
def with_a_local_channel(tmp_path_factory):
    """The built-in project, with empty packages for what a copy of conda-forge may lack."""
    import rattler_build

    channel = tmp_path_factory.mktemp("channel")
    (channel / "noarch").mkdir()
    files = tmp_path_factory.mktemp("pathfinder")
    install_into(files / "site-packages", CELL, ["cuda-pathfinder==1.5.5"])
    empty = tmp_path_factory.mktemp("empty")
    for name, version, folder in (
        ("pyclibrary", "0.3.0", empty),
        ("cuda-pathfinder", "1.5.5", files),
    ):
        place = ("noarch", "0", str(channel / "noarch"))
        rattler_build.assemble_package(
            name, version, *place, files_dir=str(folder), noarch="python"
        )
    index_channel(channel)
    provider = dataclasses.replace(PROJECT.provider, channels=(str(channel), "conda-forge"))
    return dataclasses.replace(PROJECT, provider=provider)


@BOTH_LINES
def test_two_lines_through_the_source_recipe(version, expected, two_lines, with_a_local_channel):
    project, line = with_a_local_channel, version[:2]
    if line == "13":  # conda-forge's toolkit lags behind the bindings
        recipe = project.lines[line].recipe.filled(13, 0)
        lines = {**project.lines, line: dataclasses.replace(project.lines[line], recipe=recipe)}
        project = dataclasses.replace(project, lines=lines)
    tree, wheels = Tree.of_folder(two_lines), build_wheels(version, two_lines)
    check_conda_builds(project, Version(version), tree, [CELL], "rattler-build")
    build = plan_conda_build(project, CELL, wheels, "rattler-build", tree)
    binaries, metapackage = (each.path for each in build.run(two_lines.parent / "log"))
    files = contents(binaries)
    licences = {data for name, data in files.items() if name.endswith("licenses/LICENSE")}
    assert licences == {f"Of line {line}.\n".encode()}
    assert any("/cuda/probe.cpython" in name for name in files)
    [metadata] = (data for name, data in contents(metapackage).items() if name.endswith("METADATA"))
    assert (b"cuda-core" in metadata) == (line == "13")
    required = {spec.split()[0] for spec in info(metapackage, "index")["depends"]}
    assert ("cuda-core" in required) == (line == "13")
