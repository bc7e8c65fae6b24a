"""Releasing three platforms from one Linux machine, on the small provider."""

import json
import shutil

import pytest

from abipin.building.cells import chosen_cells, chosen_platforms, default_cells
from abipin.channel.index import index_channel
from abipin.errors import AbipinError
from abipin.files import scratch_folder
from abipin.manifest import read_manifest
from abipin.pipeline.cells import side_by_side
from abipin.platforms import Cell, host_platform, host_python
from abipin.toolchain.conda import create_environment
from support import abipin, abipin_json, error_line, provider
from support.building import BuildProject, contents
from support.emulators import EMULATED, build_wheels, emulator
from support.packages import add_package, record, write_files

HOST = host_platform()
PLATFORMS = ("linux-64", *EMULATED)
CELLS = [Cell(platform, host_python()) for platform in PLATFORMS]
LINE = f"platforms = {[*PLATFORMS, 'win-arm64']}\n"
SCRIPT = '\n[project.scripts]\nTiny-Tool = "platform:machine"\n'

pytestmark = pytest.mark.skipif(HOST != "linux-64", reason="the emulators need linux-64")


def wheels_of(project, version, cells=CELLS, code="", **changes):
    source, folder = project.source(version, settings=SCRIPT, **changes), project.folder / version
    write_files(source, {"tiny_bindings/tiny/bindings/__init__.py": code})
    build_wheels(source / "tiny_bindings", cells, folder)
    return build_wheels(source / "tiny_python", CELLS[:1], folder)


@pytest.fixture(scope="module")
def everywhere(tmp_path_factory):
    """A project that has released 1.0.0 with --platform all, and what that printed."""
    for platform in EMULATED:
        emulator(platform)
    project = BuildProject(tmp_path_factory.mktemp("everywhere")).configure(LINE)
    wheels = wheels_of(project, "1.0.0")
    return project, project.run("release", "1.0.0", "--from", wheels, "--platform", "all").stdout


@pytest.fixture
def project(everywhere, tmp_path):
    return BuildProject(shutil.copytree(everywhere[0].folder, tmp_path / "copy"))


@pytest.mark.long
def test_one_channel_and_one_index_have_every_platform_and_say_what_was_emulated(everywhere):
    project, printed = everywhere
    assert "4 conda packages and 4 wheels" in printed
    assert "win-arm64 is left out" in printed
    entries = read_manifest(project.dist / "manifest.json").entries
    for platform in PLATFORMS:
        checks = {c.name: c for e in entries if e.platform == platform for c in e.checks}
        tried = (
            "gates",
            "installs",
            "recipe tests",
            f"tiny_user ({provider.MODULE}) built against 1.0.0",
        )
        expected = emulator(platform).emulator
        assert {(checks[name].status, checks[name].emulator) for name in tried} == {
            ("passed", expected)
        }
        assert (
            expected is None or f"{platform}, Python {host_python()}, under {expected}" in printed
        )


@pytest.mark.long
@pytest.mark.parametrize(
    ("platform", "site", "script"),
    [
        ("linux-aarch64", f"lib/python{host_python()}/site-packages", "bin/Tiny-Tool"),
        ("win-64", "Lib/site-packages", "Scripts/Tiny-Tool.exe"),
    ],
)
def test_the_conda_package_has_its_platforms_paths_and_imports(everywhere, platform, site, script):
    channel, runner = everywhere[0].dist / "channel", emulator(platform)
    [package] = channel.glob(f"{platform}/*.conda")
    files = {name for name in contents(package) if not name.startswith("info/")}
    assert script in files and f"{site}/tiny/bindings/cyruntime.pxd" in files
    assert all(name.startswith((f"{site}/tiny/", f"{site}/abipin_", script[:-4])) for name in files)
    with scratch_folder() as folder:
        channels = [channel, "conda-forge"]
        create_environment(folder / "env", [provider.NAME], channels, folder / "pkgs", platform)
        code = f"import {provider.MODULE} as module; print(*sorted(module.__pyx_capi__))"
        done = runner.run([runner.python_of(folder / "env"), "-c", code], timeout=60)
    assert done.stdout == "tiny_copy tiny_unused\n"


@pytest.mark.long
def test_a_break_on_one_platform_is_refused_and_a_crash_there_is_unknown(project):
    arm, windows = CELLS[1:]
    wheels = wheels_of(project, "1.0.1", [windows], copy_type="long")
    refused = project.run("build", "1.0.1", "--from", wheels, "--platform", "win-64", expect=1)
    assert "signature-changed" in refused.stderr and "under Wine" in refused.stderr
    crash = "import faulthandler; faulthandler._read_null()"
    wheels = wheels_of(project, "1.0.2", [arm, windows], crash)
    platforms = ("--platform", "win-64", "--platform", "linux-aarch64")
    result = json.loads(
        project.run("build", "1.0.2", "--from", wheels, *platforms, "--json", expect=2).stdout
    )
    assert {each["rule"] for each in result["findings"] if each["severity"] != "info"} == {
        "unknown"
    }
    assert "under Wine" in result["error"] and "under qemu-user" in result["notes"][0]
    assert result["staged"] == []


@pytest.mark.long
def test_a_conda_package_that_the_channels_cannot_install_is_not_published(build_project, tmp_path):
    emulator("linux-aarch64")
    mirror = tmp_path / "mirror"
    add_package(mirror, record("only-here", subdir=HOST))
    index_channel(mirror)
    project = build_project.configure(LINE + '[lines.1.recipe]\nrun = ["only-here"]\n')
    config, channels = project.project.file, [mirror.as_uri(), "conda-forge"]
    config.write_text(
        config.read_text().replace("[provider]", f"[provider]\nchannels = {channels}")
    )
    wheels = wheels_of(project, "1.0.0", CELLS[1:2])
    done = project.run("release", "1.0.0", "--from", wheels, "--platform", "linux-aarch64")
    assert "without only-here and is left out" in done.stdout and "micromamba" not in done.stdout
    assert list(project.dist.glob("index/simple/*/*aarch64.whl"))
    assert not list(project.dist.rglob("*.conda"))


@pytest.mark.long
def test_repair_rebuilds_every_platform(project):
    project.configure(LINE + provider.declared("1.1.0"))
    result = json.loads(project.run("repair", "1.1.0", "--json").stdout)
    assert result["complete"]
    assert {key.partition("/")[0] for key in result["published"]} == {*PLATFORMS, "noarch"}


@pytest.mark.long
@pytest.mark.parametrize("pattern", ["index/simple/*/*win_amd64.whl", "channel/win-64/*.conda"])
def test_with_its_published_snapshot_a_release_needs_no_emulator(everywhere, tmp_path, pattern):
    dist = everywhere[0].dist
    [file] = dist.glob(pattern)
    env = {"ABIPIN_EMULATE": "0", "ABIPIN_CACHE_DIR": tmp_path / "cache"}
    beside = abipin_json("inspect", file, env=env, expect=0)
    assert (beside["filename"], beside["emulator"]) == (file.name, emulator("win-64").emulator)
    assert "tiny_copy" in beside["modules"][provider.MODULE]["capsules"]
    env["ABIPIN_CACHE_DIR"], moved = tmp_path / "other", shutil.copy(file, tmp_path)
    assert "ABIPIN_EMULATE=0" in abipin("inspect", moved, env=env, expect=2).stdout
    abipin("inspect", moved, env=env | {"ABIPIN_SNAPSHOTS": dist / "channel/snapshots"}, expect=0)


def test_all_is_the_releases_platforms_with_this_one_first():
    matrix = [Cell("win-arm64", "3.12"), Cell("win-64", "3.12"), Cell("linux-64", "3.11")]
    assert chosen_platforms([], matrix) == (["linux-64"], [])
    platforms, left_out = chosen_platforms(["all", "win-64"], matrix)
    assert (platforms, left_out) == (["linux-64", "win-64"], ["win-arm64"])
    assert chosen_cells(["all"], matrix, platforms) == [matrix[2], matrix[1]]
    assert default_cells(matrix[2], matrix, platforms) == [matrix[2], matrix[1]]
    for bad in ("noarch", "windows"):
        with pytest.raises(AbipinError, match=bad):
            chosen_platforms([bad], matrix)


@pytest.mark.portable
def test_what_cannot_be_built_here_is_said_before_any_work(offline, site):
    wheels = site.wheels("1.0.0")
    build = ("build", "1.0.0", "--from", wheels, "--platform", "win-64")
    assert "unset that" in error_line(*build, cwd=site.root, env={"ABIPIN_EMULATE": "0"})
    assert "conda-build for win-64" in error_line(*build, "--builder", "conda-build", cwd=site.root)
    assert not (site.root / "dist/staging").exists()


def test_a_failure_stops_only_its_own_platform():
    cells = [Cell(platform, python) for platform in EMULATED for python in ("3.11", "3.12")]
    started = []
    side_by_side(cells, lambda cell: started.append(cell) or cell != cells[0], at_once=False)
    assert started == [cells[0], *cells[2:]]
