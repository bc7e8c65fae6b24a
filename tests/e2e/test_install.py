"""abipin outside its checkout."""

import contextlib
import html
import json

import pytest

from abipin.process import run
from abipin.toolchain.environments import run_uv, throwaway_environment
from support import ROOT, STAGE_LINE

pytestmark = [pytest.mark.slow]


def built_wheel(folder):
    """By way of the sdist, which therefore has to be whole too."""
    run_uv(["build", "--out-dir", folder, ROOT], from_indexes=True).require("building abipin")
    return next(folder.glob("*.whl"))


@contextlib.contextmanager
def installed(source, python):
    with throwaway_environment(python) as environment:
        install = ["pip", "install", "--python", environment.python, source]
        run_uv(install, from_indexes=True).require("installing abipin")
        yield environment.python.with_name("abipin")


def test_from_its_wheel_it_releases_in_an_empty_folder_and_publishes_no_rehearsal(tmp_path):
    empty = tmp_path / "empty"
    empty.mkdir()
    with installed(built_wheel(tmp_path / "built"), "3.13") as program:
        done = run([program, "release", "11.7.1"], cwd=empty)
        assert done.ok, done.log_tail()
        again = run([program, "release", "11.7.1", "--json"], cwd=empty)
    before, after = "cuda-python >=11.5,<12", "cuda-python >=11.5,<11.7.1a0"
    assert f"{before} becomes {after}" in done.stdout
    assert "picks 11.7.1, which fails to import (TypeError); patched, 11.7.0, which" in done.stdout
    assert len(done.stdout.splitlines()) <= 14
    assert ": its build was promised only the releases >=11.7.0,<11.7.1, not 11.7.1" in done.stdout
    *stage_lines, note = done.stderr.splitlines()
    assert all(map(STAGE_LINE.match, stage_lines)) and "the built-in cuda-python" in note
    report = (empty / "dist/report.html").read_text()
    assert html.escape(after) in report and "minimm" in report
    [package] = empty.glob("dist/**/channel/*/*.conda")
    assert package.name.startswith("cuda-python-11.7.1-")
    assert (empty / "dist/index/simple/cuda-python/index.html").is_file()
    stages = {stage["name"]: stage for stage in json.loads(again.stdout)["stages"]}
    rehearsal = stages["patch rehearsal"]
    assert rehearsal["status"] == "passed"
    assert before in rehearsal["detail"] and after in rehearsal["detail"]


def test_from_git_it_has_the_whole_built_in_project(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    with installed(f"git+{ROOT.as_uri()}", "3.12") as program:
        for command in (["init"], ["bump", "--check"], ["patch", "lint"]):
            done = run([program, *command], cwd=tmp_path)
            assert done.ok, done.log_tail()
    assert (tmp_path / "consumers/minimm/setup.py").is_file()
