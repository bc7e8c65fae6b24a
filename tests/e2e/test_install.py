"""abipin outside its checkout."""

import pytest

from abipin.process import run
from abipin.toolchain.environments import run_uv, throwaway_environment
from support import ROOT

pytestmark = [pytest.mark.slow]


def built_wheel(folder):
    """By way of the sdist, which therefore has to be whole too."""
    run_uv(["build", "--out-dir", folder, ROOT], from_indexes=True).require("building abipin")
    return next(folder.glob("*.whl"))


def git_url(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize(("source", "python"), [(built_wheel, "3.13"), (git_url, "3.12")])
def test_it_releases_from_an_empty_folder(source, python, tmp_path):
    empty = tmp_path / "empty"
    empty.mkdir()
    with throwaway_environment(python) as environment:
        install = ["pip", "install", "--python", environment.python, source(tmp_path / "built")]
        run_uv(install, from_indexes=True).require("installing abipin")
        done = run([environment.python.with_name("abipin"), "release", "11.7.1"], cwd=empty)
    assert done.ok, done.log_tail()
    assert len(list(empty.glob("dist/channel/*/cuda-python-11.7.1-*.conda"))) == 1
    assert (empty / "dist/index/simple/cuda-python/index.html").is_file()
    assert "minimm" in (empty / "dist/report.html").read_text()
