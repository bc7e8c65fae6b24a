"""What `abipin cibuildwheel` prints, as cibuildwheel itself reads it."""

import dataclasses
import json
import re
import sys
from pathlib import Path

import pytest
from cibuildwheel.options import CommandLineArguments, Options
from packaging.version import Version

from abipin.building.cibuildwheel_config import configure
from abipin.building.wheels import WheelBuild
from abipin.platforms import Cell
from abipin.toolchain.trees import Tree
from support import ROOT, abipin, abipin_json, error_line, provider
from support.building import CELL
from support.packages import PURE, build_wheel, write_files

pytestmark = [pytest.mark.usefixtures("offline"), pytest.mark.portable]
SYSTEMS = {"linux-64": "linux", "win-64": "windows"}


def as_read(text, platform, folder):
    file = write_files(folder, {"settings.toml": text.encode()}) / "settings.toml"
    identifier = Cell(platform, "3.14t").identifier
    arguments = dataclasses.replace(
        CommandLineArguments.defaults(), config_file=str(file), only=identifier
    )
    return Options(SYSTEMS[platform], arguments, env={}).build_options(identifier)


def printed(build_project, settings, *arguments, command=abipin_json, **options):
    source = build_project.source("1.0.0", settings=settings)
    arguments = ("cibuildwheel", "1.0.0", "--from", source, *arguments)
    return command(*arguments, cwd=build_project.root, **options)


@pytest.mark.parametrize("platform", SYSTEMS)
def test_the_toolkit_the_repair_and_the_test(platform, tmp_path):
    text = abipin("cibuildwheel", "12.9.11", "--platform", platform, cwd=ROOT, expect=0).stdout
    command = f"# cibuildwheel --only {Cell(platform, CELL.python).identifier} "
    assert text.splitlines()[-1].startswith(command)
    read = as_read(text, platform, tmp_path)
    variables = read.environment.as_dictionary({"INCLUDE": "C:/msvc"})
    assert 'consumers/consumer_test.py" ' in read.test_command
    assert read.test_requires == ["cython>=3.0", "pip", "setuptools>=70"]
    if platform == "win-64":
        assert variables["INCLUDE"] == "SOURCE/.abipin/toolkit/include;C:/msvc"
        assert read.repair_command.startswith("delvewheel repair --namespace-pkg cuda")
    else:
        assert variables["CUDA_HOME"] == "/project/.abipin/toolkit"
        assert read.repair_command.startswith("auditwheel")


def test_retired_options_are_left_out(build_project, tmp_path):
    settings = """
        [tool.cibuildwheel]
        enable = "cpython-freethreading"
        free-threaded-support = true
        test-skip = "*"
        musllinux-x86_64-image = "musllinux_1_1"
        manylinux-x86_64-image = "example.invalid/own"
        an-option-of-the-past = 1
        [tool.cibuildwheel.linux]
        before-build = ["{pip} install cython", "{python} generate.py"]
    """
    result = printed(build_project, settings, "--platform", "linux-64")
    read = as_read(result["config"], "linux-64", tmp_path)
    assert read.before_build == "pip install cython && python generate.py"
    assert read.manylinux_images["x86_64"] == "example.invalid/own"
    assert read.test_selector("cp314t-manylinux_x86_64")
    image, option = result["notes"]
    assert "musllinux_1_1" in image and "an-option-of-the-past" in option


def test_the_sources_windows_steps_are_kept(build_project, tmp_path):
    settings = "[tool.cibuildwheel.windows]\nbefore-build = 'make'\nrepair-wheel-command = 'mend'"
    config = printed(build_project, settings, "--platform", "win-64")["config"]
    read = as_read(config, "win-64", tmp_path)
    assert (read.before_build, read.repair_command) == ("make", "mend")


def test_the_environments_of_the_source_the_user_and_abipin_add_up(tmp_path):
    own = "[tool.cibuildwheel]\nenvironment = { CPATH = '/own', KIT = '/own', A = 'source' }"
    package = write_files(tmp_path / "package", {"cibuildwheel.toml": own})
    environ = {"CIBW_ENVIRONMENT_LINUX": "B=user", "CIBW_TEST_COMMAND_LINUX": "true"}
    variables = {"CPATH": "/kit/include", "LIBRARY_PATH": "/kit/lib", "KIT": "/a $kit"}
    config = configure(package, Cell("linux-64", "3.12"), variables, {"test-command": "t"}, environ)
    assert as_read(config.text, "linux-64", tmp_path).environment.as_dictionary({}) == {
        **variables,
        "CPATH": "/kit/include:/own",
        "A": "source",
        "B": "user",
    }
    assert set(config.superseded) == set(environ)
    assert config.notes == ("CIBW_TEST_COMMAND_LINUX is ignored, since abipin sets that option.",)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("[tool.cibuildwheel]\nbefore-bulid = 'make'", "has no 'before-bulid'; write before-build"),
        ("[tool.cibuildwheel]\noverrides = 3", "[tool.cibuildwheel] is not valid"),
        ("[tool.cibuildwheel]\nbefore-build = [1]", "[tool.cibuildwheel] is not valid"),
        ("[tool.cibuildwheel", "[tool.cibuildwheel] is not valid"),
    ],
)
def test_a_mistake_in_the_source_is_named(build_project, settings, message):
    line = printed(build_project, settings, command=error_line)
    assert "pyproject.toml" in line and message in line


def test_the_copy_has_all_that_the_command_names(build_project, tmp_path):
    late = provider.write_consumer(build_project.root / "consumers/late") / "pyproject.toml"
    late.write_text(late.read_text() + 'since = "1.1"\n')
    copy = tmp_path / "a cøpy"
    result = printed(build_project, "", "--copy-to", copy)
    *_, file, package = result["command"]
    assert (copy / file).read_text("utf-8") == result["config"]
    assert (copy / package / "setup.py").is_file()
    plan = json.loads((copy / ".abipin/consumers/plan.json").read_text())
    assert list(plan["consumers"]) == ["tiny_user"]
    assert "exists already" in printed(build_project, "", "--copy-to", copy, command=error_line)


def test_another_image_is_another_build(build_project, monkeypatch):
    source = Tree.of_folder(build_project.source("1.0.0"))
    project, version = build_project.project, Version("1.0.0")
    build = WheelBuild(project, version, provider.BINARIES, CELL, source, native=False)
    before = build.key
    monkeypatch.setenv("CIBW_BUILD_VERBOSITY", "1")
    assert build.key == before
    monkeypatch.setenv("CIBW_MANYLINUX_X86_64_IMAGE", "manylinux2014")
    assert build.key != before


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux wheels are built in a container")
@pytest.mark.parametrize(
    ("settings", "engine", "message"),
    [
        ("", None, "needs docker, which is not installed; install it"),
        ("container-engine = 'podman'", "docker", "needs podman"),
        ("", "docker", "could not start a container .*; build with --native"),
        ("build-frontend = 'hammer'", None, "refuses .*: Failed to parse build frontend"),
    ],
)
def test_why_cibuildwheel_did_not_build(
    settings, engine, message, build_project, tmp_path, isolated_env
):
    build_wheel(isolated_env, "setuptools", "80.0", tag=PURE)  # for the metapackage
    programs = tmp_path / "bin"
    programs.mkdir()
    if engine:
        Path(programs, engine).write_text("#!/bin/sh\nexit 1\n")
        Path(programs, engine).chmod(0o755)
    source = build_project.source("1.0.0", settings=f"[tool.cibuildwheel]\n{settings}")
    command = ("build", "1.0.0", "--from", source, "--kind", "wheel")
    failed = build_project.run(*command, env={"PATH": programs}, expect=2)
    assert re.search(message, failed.stderr.partition("abipin: ")[2].splitlines()[0])
