"""The command, run as it stands, ends the matter."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from abipin.doctor.changes import Change
from abipin.doctor.commands import command_for
from abipin.doctor.environment import InstalledEnvironment
from abipin.packages.installed import InstalledPackage
from support import abipin, abipin_json
from support.packages import HOST, build_wheel, distribution, empty_environment, write_files

OLD, NEW = b"shine = 1", b"glow = 1"


@pytest.fixture
def site(offline, tmp_path):
    return empty_environment(tmp_path / "my env")


@pytest.fixture
def release(site, isolated_env):
    """Puts a package of one module on the index, and on request into the environment."""

    def add(name, version, source, requires=(), *, installed=False):
        files = {f"{name}/__init__.py": source}
        build_wheel(isolated_env, name, version, files, requires)
        if installed:
            write_files(site, distribution(name, version, files, requires))

    return add


def shell(command, cwd=None):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(command, shell=True, check=True, cwd=cwd, env=os.environ | {"PATH": path})


@pytest.mark.slow
def test_one_command_mends_two_pairs_and_a_lost_file(site, release, tmp_path):
    for name in ("lamp", "torch"):
        release(name, "1", OLD)
        release(name, "2", NEW, installed=True)
    source = b"from lamp import shine\nfrom torch import shine"
    release("room", "1", source, ["lamp", "torch"], installed=True)
    release("rug", "1", b"soft = 1", installed=True)
    (site / "rug/__init__.py").unlink()
    report = abipin_json("doctor", tmp_path / "my env", expect=1)
    assert report["findings"][0]["rule"] == "file-missing"
    [remedy] = report["remedies"]
    shell(remedy["command"])
    shell("'my env/bin/python' -c 'import room; from rug import soft'", tmp_path)
    abipin("doctor", tmp_path / "my env", expect=0)


@pytest.mark.slow
def test_it_also_mends_a_fault_that_the_first_one_hid(release, tmp_path):
    release("oil", "1", OLD)
    release("oil", "2", NEW, installed=True)
    release("lamp", "1", b"wick = 1")
    release("lamp", "2", b"from oil import shine\nglobals()['bulb'] = 1", ["oil"], installed=True)
    release("room", "1", b"from lamp import wick", ["lamp"], installed=True)
    report = abipin_json("doctor", tmp_path / "my env", expect=1)
    assert [each["verdict"] for each in report["pairs"]] == ["fails", "unknown"]
    shell(report["remedies"][0]["command"])
    shell("'my env/bin/python' -c 'import room'", tmp_path)


@pytest.mark.slow
def test_it_names_the_pin_in_the_way_and_else_moves_the_consumer(release, tmp_path):
    release("lamp", "1", OLD)
    release("lamp", "2", NEW, installed=True)
    release("room", "1", b"from lamp import shine", ["lamp"], installed=True)
    release("hall", "1", b"", ["lamp>=2"], installed=True)
    report = abipin_json("doctor", tmp_path / "my env", expect=1)
    assert report["remedies"] == []
    assert "lamp 1 would fit, but hall 1 requires lamp>=2" in report["unmended"][0]
    release("room", "2", b"from lamp import gleam", ["lamp"])
    assert abipin_json("doctor", tmp_path / "my env", expect=1)["remedies"] == []
    release("room", "3", b"from lamp import glow", ["lamp"])
    [remedy] = abipin_json("doctor", tmp_path / "my env", expect=1)["remedies"]
    assert remedy["command"].endswith(" install room==3")


@pytest.mark.slow
def test_a_uv_project_keeps_the_fix_at_its_next_sync(release, isolated_env, tmp_path):
    release("lamp", "1", OLD)
    release("lamp", "2", NEW)
    release("room", "1", b"from lamp import shine", ["lamp"])
    manifest = f"""[project]
    name = "x"
    version = "0"
    dependencies = ["room"]
    [tool.uv]
    no-index = true
    find-links = ["{isolated_env}"]
    cache-dir = "{tmp_path / "uv"}"
    """
    write_files(tmp_path, {"x/pyproject.toml": manifest.encode()})
    shell(f"uv sync --python {sys.executable}", tmp_path / "x")
    [remedy] = abipin_json("doctor", tmp_path / "x/.venv", expect=1)["remedies"]
    shell(remedy["command"])
    shell("uv run python -c 'import room'", tmp_path / "x")


@pytest.mark.slow
def test_a_requirement_that_is_gone_counts_if_it_is_always_imported(release, tmp_path):
    release("lamp", "1", OLD)
    guarded = b"try:\n    import lamp\nexcept ImportError:\n    pass"
    release("hall", "1", guarded, ["lamp"], installed=True)
    release("room", "1", b"import lamp", ["lamp"], installed=True)
    report = abipin_json("doctor", tmp_path / "my env", expect=1)
    assert [each["consumer"] for each in report["pairs"]] == ["room"]
    assert report["remedies"][0]["command"].endswith(" install lamp==1")


def test_a_pixi_workspace_gets_a_pixi_command(tmp_path):
    prefix = tmp_path / ".pixi/envs/default"
    environment = InstalledEnvironment(Path(sys.executable), "3.12", prefix, (), prefix)
    old, new = (InstalledPackage("conda", "lamp", version, site=prefix) for version in "21")
    assert command_for(environment, [Change(old, new, "lamp==1")]) == (
        f"pixi add --manifest-path {tmp_path} --platform {HOST} lamp==1"
    )
