"""cuda-python's real releases, used as the summary says."""

import json
import shlex

import pytest

from abipin.channel.solve import Solver
from abipin.process import run_foreign
from abipin.toolchain.micromamba import Micromamba
from support import ROOT, abipin
from support.building import CELL, info
from support.packages import HOST

pytestmark = [pytest.mark.long]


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

    # The metapackage of line 13 has waited for these two.
    for name, version in (("cuda-pathfinder", "1.10.2"), ("cuda-core", "1.3.1")):
        abipin("release", version, "--project", ROOT / "projects" / name, cwd=tmp_path, expect=0)
    abipin("release", "13.5.1", cwd=tmp_path, expect=0)
    Micromamba(tmp_path / "whole", HOST).run([*command, "cuda-python=13.5.1"])
    code = "import cuda.core, cuda.bindings as b; print(cuda.core.__version__, b.__version__)"
    done = run_foreign([tmp_path / "whole/envs/cuda-python/bin/python", "-c", code], timeout=120)
    assert done.stdout == "1.3.1 13.5.1\n", done.log_tail()
