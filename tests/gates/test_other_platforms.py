"""Published packages of other platforms, imported under their emulators."""

import json

import pytest

from abipin.checking.check import check
from abipin.config.load import load_project
from abipin.gates.run import gate
from abipin.sources.refs import Selection, parse_ref
from support import shared
from support.emulators import EMULATED, emulator

pytestmark = [pytest.mark.long]


@pytest.mark.parametrize("platform", EMULATED)
def test_recorded_pairs_get_their_verdict_by_reading_and_by_import(platform):
    """The pairs with a small provider. benchmarks/bench_platforms.py runs them all."""
    emulator(platform)
    pairs = json.loads(shared("truth/platform-pairs.json").read_text())
    chosen = [p for p in pairs if p["platform"] == platform and "greenlet" in p["provider"]]
    assert chosen
    for pair in chosen:
        selection = Selection(pair["python"], platform, project=load_project())
        confirm = pair["verdict"] == "fails"
        [result] = check(pair["consumer"], [pair["provider"]], selection, confirm=confirm).results
        assert (result.verdict, result.confirmed) == (pair["verdict"], "fails" if confirm else None)


def test_a_release_without_its_c_functions_is_refused_under_wine():
    wine = emulator("win-64").emulator
    selection = Selection("3.10", "win-64", project=load_project())
    result = gate(parse_ref("pypi:cuda-python==11.8.4"), selection)
    assert (result.exit_code, result.emulator) == (1, wine)
    without_functions = {each.module for each in result.findings if each.rule == "capi-missing"}
    assert without_functions == {"cuda.ccuda", "cuda.ccudart", "cuda.cnvrtc"}
