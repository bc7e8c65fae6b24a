import json
import tomllib

import pytest
import yaml
from packaging.version import Version

import provider_support as provider
from abipin.artifacts.artifact import open_artifact
from abipin.artifacts.history import History
from abipin.build.pins import line_pins
from abipin.config.load import load_project
from abipin.trials.run import planned_builds
from build_support import CELL
from support import ROOT, abipin, abipin_json


def test_a_lines_pins_can_be_pasted():
    sections = abipin("pins", "--line", "12", cwd=ROOT, expect=0).stdout.split("\n\n")
    version = load_project(ROOT).lines["12"].recipe.version
    assert yaml.safe_load(sections[1])["requirements"] == {
        "host": [f"cuda-bindings =={version}", f"cuda-python =={version}"],
        "run": [f"cuda-bindings >={version},<13.0a0", f"cuda-python >={version},<13.0a0"],
    }
    assert yaml.safe_load(sections[2])["cuda_bindings"] == [str(version)]
    assert tomllib.loads(sections[3])["project"]["dependencies"][0].endswith(f">={version},<13")


def test_a_version_before_a_boundary_is_capped_at_it():
    pins = line_pins(load_project(ROOT), Version("11.7.0"))
    assert pins.run == ["cuda-python >=11.7.0,<11.7.1a0"]
    assert pins.dependencies == ["cuda-python>=11.7.0,<11.7.1"]


@pytest.mark.slow
def test_a_built_consumer_gets_the_range_that_its_binary_fits(released):
    old = released.published("abipin_tiny_bindings-*.whl")[0]
    released.configure(provider.declared("1.0.1"))
    source = released.source("1.0.1", copy_type="long")
    new = released.build("1.0.1", source, "--kind", "wheel")["staged"][0]
    (build,) = planned_builds(open_artifact(old), CELL.python, History(released.project, {}))
    against = ("--against", old, "--against", new)
    pins = json.loads(released.run("pins", "--for", build.wheel().path, *against, "--json").stdout)
    names = (provider.BINARIES, provider.NAME)
    assert pins["run"] == [f"{name} >=1.0.0,<1.0.1a0" for name in names]
    assert pins["dependencies"] == [f"{name}>=1.0.0,<1.0.1" for name in names]


@pytest.mark.slow
def test_rmm_of_2022_is_capped_below_the_boundary():
    consumer = "conda:rmm=22.08.00=py39hbcfe0b2_1"
    against = "pypi:cuda-python>=11.7.0,<=11.7.1"
    pins = abipin_json("pins", "--for", consumer, "--against", against, cwd=ROOT, expect=0)
    assert (pins["run"], pins["run_constraints"]) == (["cuda-python >=11.7.0,<11.7.1a0"], [])
