"""abipin's own conda recipe."""

import os
import sys
import tomllib

import pytest
import yaml
from packaging.requirements import Requirement

from abipin import __version__
from abipin.channel.index import index_channel
from abipin.channel.solve import Solver
from abipin.process import run
from abipin.specs import name_of
from abipin.toolchain.conda import create_environment, python_in
from abipin.toolchain.environments import run_uv
from support import ROOT
from support.building import CELL, info, rattler_build
from support.packages import add_package, distribution, record, write_files

RECIPE = yaml.safe_load((ROOT / "conda.recipe/recipe.yaml").read_text())
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
CONDA_NAMES = {"uv": "python-uv"}


def as_conda(requirements):
    return {(CONDA_NAMES.get(r.name, r.name), r.specifier) for r in map(Requirement, requirements)}


def test_the_recipe_says_what_pyproject_toml_says():
    project, requirements = PYPROJECT["project"], RECIPE["requirements"]
    everywhere = [each for each in requirements["run"][1:] if isinstance(each, str)]
    [[_, *on_linux]] = [each["then"] for each in requirements["run"] if "linux" in str(each)]
    for_linux = [each for each in project["dependencies"] if "'linux'" in each]
    assert as_conda(on_linux) == as_conda(for_linux)
    assert as_conda([*everywhere, *on_linux]) == as_conda(project["dependencies"])
    assert as_conda(requirements["host"][2:]) == as_conda(PYPROJECT["build-system"]["requires"])
    assert RECIPE["context"]["version"] == __version__
    assert f">={RECIPE['context']['python_min']}" == project["requires-python"]


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="its paths are those of Linux")
def test_the_package_installs_passes_its_tests_and_doctors_its_environment(toy, tmp_path):
    """A requirement that the channel lacks is an empty package here, and comes from pip."""
    package = rattler_build(ROOT / "conda.recipe", tmp_path / "built", "abipin")
    channel, prefix, python = tmp_path / "channel", tmp_path / "env", f"python {CELL.python}.*"
    write_files(channel / "noarch", {package.name: package.read_bytes()})
    solver = Solver(["conda-forge"])
    lacking = [
        spec
        for spec in info(package, "index")["depends"]
        if not (spec.startswith("__") or solver.solve([spec], CELL.platform).solved)
    ]
    for spec in lacking:
        floor = spec.partition(">=")[2].partition(",")[0]
        add_package(channel, record(name_of(spec), floor, subdir="noarch", noarch="generic"))
    index_channel(channel)
    create_environment(prefix, ["abipin", python], [channel, "conda-forge"], tmp_path / "packages")
    if lacking:
        install = ["pip", "install", "--python", python_in(prefix), *lacking]
        run_uv(install, from_indexes=True).require("installing what the channel lacks")

    env = os.environ | {"PATH": f"{prefix}/bin:{os.environ['PATH']}", "CONDA_PREFIX": str(prefix)}
    env.pop("VIRTUAL_ENV", None)
    [imports, commands] = RECIPE["tests"]
    script = [f"python -c 'import {each}'" for each in imports["python"]["imports"]]
    script += [*commands["script"], "python -c 'import uv; uv.find_uv_bin()'"]
    done = run(["bash", "-ec", "\n".join(script)], cwd=tmp_path, env=env)
    assert done.ok and f"abipin {__version__}" in done.stdout, done.log_tail()

    [site] = prefix.glob(f"lib/python{CELL.python}/site-packages")
    write_files(site, distribution("user", "1.0", toy["user", "1.0"], ["toy"]))
    for version, code in (("1.0", 0), ("2.0", 1)):
        write_files(site, distribution("toy", "1.0", toy["toy", version]))
        command = [prefix / "bin/abipin", "doctor", "--offline", "--package", "user"]
        done = run(command, cwd=tmp_path, env=env)
        assert done.returncode == code, done.log_tail()
