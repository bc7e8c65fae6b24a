"""cuda-python's real releases, used as the summary says."""

import json
import re
import shlex

import pytest

from abipin.channel.solve import Solver
from abipin.process import run_foreign
from abipin.toolchain.micromamba import Micromamba
from support import STAGE_LINE, abipin
from support.building import CELL, info
from support.packages import HOST

pytestmark = [pytest.mark.slow]


def test_cuda_version_chooses_the_line_and_nvrtc_runs(tmp_path):
    for version in ("12.9.9", "13.5.1"):
        result = json.loads(abipin("release", version, "--json", cwd=tmp_path, expect=0).stdout)
        stages = {stage["name"]: stage for stage in result["stages"]}
        assert stages["pypi:cuda-core==1.3.1"]["status"] == "passed"
        assert stages["smoke test"]["status"] == "passed"
        assert f"NVRTC {version[:2]}." in stages["smoke test"]["detail"]
    channels = [tmp_path / "dist/channel", "conda-forge"]
    for package in channels[0].glob("*/*.conda"):
        solution = Solver(channels).solve(info(package, "run_exports")["weak"], CELL.platform)
        assert solution.solved and "cuda-core" not in solution.versions

    command = shlex.split(result["commands"]["conda"])[1:8]
    Micromamba(tmp_path / "root", HOST).run([*command, "cuda-bindings", "cuda-version=12.9"])
    code = "from cuda.bindings import nvrtc, __version__ as v; print(v, nvrtc.nvrtcVersion()[1:])"
    prefix = tmp_path / "root/envs/cuda-python"
    done = run_foreign(
        [prefix / "bin/python", "-c", code], timeout=120, env={"CONDA_PREFIX": str(prefix)}
    )
    assert done.stdout == "12.9.9 (12, 9)\n", done.log_tail()


def test_without_its_cuda_requirements_a_package_is_refused(tmp_path):
    abipin("init", cwd=tmp_path, expect=0)
    config = tmp_path / "abipin.toml"
    config.write_text(config.read_text().replace('<12.0a0", "cudatoolkit"]', '<12.0a0"]'))
    refused = abipin("release", "11.7.1", cwd=tmp_path, expect=1)
    assert re.search(r"\.conda failed 'smoke test': .*libnvrtc", refused.stderr)
    assert not (tmp_path / "dist/channel").exists()


def test_the_first_command_shows_the_patch_and_publishes_none_of_it(tmp_path):
    done = abipin("release", "11.7.1", cwd=tmp_path, expect=0)
    before, after = "cuda-python >=11.5,<12", "cuda-python >=11.5,<11.7.1a0"
    assert f"{before} becomes {after}" in done.stdout
    assert "picks 11.7.1, which fails to import (TypeError); patched, 11.7.0, which" in done.stdout
    assert len(done.stdout.splitlines()) <= 14
    assert " skipped (it is promised >=11.7.0,<11.7.1, which excludes 11.7.1" in done.stdout
    *stage_lines, note = done.stderr.splitlines()
    assert all(map(STAGE_LINE.match, stage_lines)) and "the built-in cuda-python" in note
    assert (
        after.replace("<", "&lt;").replace(">", "&gt;")
        in (tmp_path / "dist/report.html").read_text()
    )
    assert [path.name.split("-")[:3] for path in tmp_path.glob("dist/**/channel/*/*.conda")] == [
        ["cuda", "python", "11.7.1"]
    ]
    stages = json.loads(abipin("release", "11.7.1", "--json", cwd=tmp_path).stdout)["stages"]
    [rehearsal] = [stage for stage in stages if stage["name"] == "patch rehearsal"]
    assert rehearsal["status"] == "passed"
    assert before in rehearsal["detail"] and after in rehearsal["detail"]


def test_a_loose_pin_that_excludes_the_release_is_not_rehearsed(tmp_path):
    abipin("init", cwd=tmp_path, expect=0)
    config = tmp_path / "abipin.toml"
    config.write_text(config.read_text().replace('">=11.5,<12"', '">=11.5,<11.7.1"'))
    printed = abipin("release", "11.7.1", "--dry-run", cwd=tmp_path, expect=0).stdout
    assert "Not rehearsed: the line's loose_pin" in printed and "excludes 11.7.1" in printed
    assert "becomes" not in printed
