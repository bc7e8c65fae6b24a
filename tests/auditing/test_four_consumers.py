"""Four consumers of the real cuda-python, with one loose pin and misleading dates."""

import json

import pytest
from packaging.version import Version

from abipin.channel.index import index_channel
from abipin.channel.solve import Solver
from abipin.config.load import load_project
from abipin.packages import archives
from abipin.process import run_foreign
from abipin.sources.refs import Selection, resolve
from abipin.toolchain.headers import headers_for
from abipin.toolchain.pythons import find_python
from support import ROOT, abipin
from support.cython import extension_module
from support.fake_channel import milliseconds
from support.packages import HOST, add_conda, write_files

PYTHON = "3.10"
LOOSE = "cuda-python >=11.5,<12"
RELEASES = ("11.7.0", "11.7.1", "11.8.0", "11.8.4")
SYNCHRONIZE = (
    "from cuda.ccudart cimport cudaStreamSynchronize\nf = <size_t>&cudaStreamSynchronize\n"
)
ATTRIBUTE = (
    "from cuda.ccudart cimport cudaStreamGetAttribute\ng = <size_t>&cudaStreamGetAttribute\n"
)
# Name: what it is built against, its source, and the year that it claims.
CONSUMERS = {
    "old": ("11.7.0", SYNCHRONIZE, 2024),
    "attribute": ("11.7.1", SYNCHRONIZE + ATTRIBUTE, 2021),
    "plain": ("11.7.1", SYNCHRONIZE, 2021),
    "pure": ("11.7.0", None, 2022),
}


def build_channel(folder):
    """Each package's files are also left in a folder of its name."""
    for version in RELEASES:
        wheel = resolve(
            f"pypi:cuda-python=={version}", Selection(PYTHON, project=load_project())
        ).path
        members = (each for each in archives.members(wheel) if "/tests/" not in each.name)
        files = {member.name: member.read() for member in members}
        add_conda(folder / "channel", "cuda-python", version, files=files, python=PYTHON)
        write_files(folder / version, files)
    headers = headers_for(load_project(ROOT), Version("11.7.1")).include_folders
    for name, (version, source, year) in CONSUMERS.items():
        files = {f"{name}.py": b"import cuda"}
        if source:
            files = extension_module(
                folder / "build", name, source, PYTHON, [folder / version, *headers]
            )
        write_files(folder / name, files)
        fields = {"python": PYTHON, "timestamp": milliseconds(year)}
        add_conda(folder / "channel", name, "1.0", [LOOSE], files, **fields)
    index_channel(folder / "channel")
    return folder / "channel"


def imports(folder, name, version):
    path = {"PYTHONPATH": f"{folder / name}:{folder / version}"}
    return run_foreign(
        [find_python(PYTHON).executable, "-c", f"import {name}"], timeout=60, env=path
    ).ok


@pytest.mark.slow
def test_each_gets_its_own_answer_and_every_solve_imports(tmp_path):
    channel, rules = build_channel(tmp_path), tmp_path / "rules"
    abipin("patch", "derive", "--channel", channel, "--output", rules, cwd=ROOT, expect=0)
    abipin(
        "patch", "generate", "--rules", rules, "--channel", channel, "--output", channel, expect=0
    )
    index_channel(channel)

    served = json.loads((channel / HOST / "repodata.json").read_text())["packages.conda"].values()
    assert {each["name"]: each["depends"] for each in served if each["name"] in CONSUMERS} == {
        "old": ["cuda-python >=11.5,<11.7.1a0"],
        "attribute": ["cuda-python >=11.7.1,<11.8.0a0"],
        "plain": ["cuda-python >=11.7.1,!=11.8.3,!=11.8.4,<12"],
        "pure": ["cuda-python >=11.5,!=11.8.3,!=11.8.4,<12"],  # the two are listed as broken
    }
    solver = Solver([channel])
    for name in CONSUMERS:
        assert imports(tmp_path, name, solver.solve([name], HOST).versions["cuda-python"])
        for version in RELEASES:
            solution = solver.solve([name, f"cuda-python =={version}"], HOST)
            works = version != "11.8.4" and imports(tmp_path, name, version)
            assert solution.solved == works, (name, version)
