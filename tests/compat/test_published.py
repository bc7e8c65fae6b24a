"""Published packages: other platforms' binaries, and pairs whose real import is on record.

benchmarks/bench_check.py runs every recorded pair.
"""

import dataclasses
import json
import re

import pytest
from msgspec.structs import replace

from abipin.checking.check import check
from abipin.compat.needs import open_consumer, read_needs
from abipin.config.load import load_project
from abipin.contracts.cython.reader import read_module
from abipin.sources.refs import Selection
from support import abipin, abipin_json, shared

pytestmark = pytest.mark.long

RMM_2022 = "conda:rmm=22.08.00=py39hbcfe0b2_1"
# Those with small providers, or ones that other tests download too.
SUBSET = {
    "pypi:gevent==21.12.0": "pypi:greenlet",
    "pypi:gevent==22.10.2": "pypi:greenlet",
    "pypi:primecountpy==0.2.1": "pypi:cysignals",
    "pypi:h5py==3.10.0": ("pypi:numpy==1.26.4", "pypi:numpy==2.0.0"),
    "pypi:thinc==8.1.7": ("pypi:blis==0.7.7", "pypi:blis==0.7.8"),
    "pypi:rmm-cu12==24.12.0": ("pypi:cuda-python==12.6.1", "pypi:cuda-bindings==12.9.10"),
    "pypi:rmm-cu12==26.10.0": ("pypi:cuda-python==12.6.0", "pypi:cuda-python==12.6.1"),
}


def needs_of(ref, python, platform):
    return read_needs(open_consumer(ref, Selection(python, platform, project=load_project())))


@pytest.mark.parametrize("consumer", SUBSET)
def test_recorded_pairs(consumer):
    files = (shared(f"truth/{name}-pairs.json") for name in ("rmm", "ecosystem"))
    pairs = [pair for file in files for pair in json.loads(file.read_text())]
    chosen = [
        p for p in pairs if p["consumer"] == consumer and p["provider"].startswith(SUBSET[consumer])
    ]
    assert chosen
    for pair in chosen:
        (result,) = check(
            consumer, [pair["provider"]], Selection(pair["python"], project=load_project())
        ).results
        if {each.rule for each in result.findings if each.blocks} == {"listed-broken"}:
            # It imports, and abipin.toml rules it out.
            assert (pair["verdict"], result.verdict) == ("ok", "fails"), pair
            continue
        assert result.verdict == pair["verdict"], pair
        assert "rule" not in pair or pair["rule"] in {each.rule for each in result.findings}, pair


@pytest.mark.parametrize("confirm", [False, True])
def test_cuda_core_is_judged_by_the_build_for_each_line(confirm):
    # 13.4.4 passes Cython's checks, and cuda.core refuses it for its version.
    expected = {"12.9.4": "fails", "12.9.11": "ok", "13.4.4": "unknown", "13.5.1": "ok"}
    if confirm:  # which imports the package, and so meets the refusal
        expected["13.4.4"] = "fails"
    against = [f"pypi:cuda-bindings=={version}" for version in expected]
    results = check(
        "pypi:cuda-core==1.3.1", against, Selection("3.11", project=load_project()), confirm=confirm
    ).results
    assert {each.version: each.verdict for each in results} == expected
    assert not any(each.rule == "signature-changed" for each in results[0].findings)
    noted = [each.module for each in results[-1].findings]
    assert noted == ["cuda.core._tensor_bridge"] * confirm


def test_the_text_names_the_provider_as_it_was_given():
    words = ("check", "pypi:cuda-core==1.3.1", "--against", "pypi:cuda-bindings==13.5.1")
    text = abipin(*words, "--python", "3.11", expect=0).stdout
    assert "PEP 440   cuda-bindings>=13.5.1" in text and "cuda-python" not in text
    assert abipin_json(*words, "--python", "3.11")["providers"][0]["name"] == "cuda-python"


def test_subpackages_with_the_same_module_names_are_no_variants():
    assert needs_of("pypi:cherab==1.5.0", "3.9", "linux-64").variants == ()


def test_the_range_of_an_old_conda_build():
    answer = abipin_json("check", RMM_2022, "--against", "pypi:cuda-python>=11.6.1,<11.8")
    assert answer["range"] == {"conda": ">=11.6.1,<11.7.1a0", "pep440": ">=11.6.1,<11.7.1"}
    assert answer["providers"][0]["declared"] == ["cuda-python >=11.0,<11.7.1"]


@pytest.mark.parametrize(
    ("ref", "python", "platforms"),
    [
        ("pypi:rmm-cu12==24.12.0", "3.10", ["linux-aarch64"]),  # Cython 3.0
        ("pypi:rmm-cu12==26.10.0", "3.11", ["linux-aarch64"]),  # 3.3, abi3
        (
            "pypi:primecountpy==0.2.1",
            "3.12",
            ["linux-aarch64", "win-64", "osx-arm64"],
        ),  # 3.2, MinGW
        ("pypi:thinc==8.1.7", "3.10", ["linux-aarch64", "win-64", "osx-arm64"]),  # 0.29, MSVC
        ("pypi:dwave-preprocessing==0.4.0", "3.10", ["osx-64", "osx-arm64"]),  # universal
    ],
)
def test_other_platforms_have_the_same_needs(ref, python, platforms):
    reference = needs_of(ref, python, "linux-64")
    assert reference.needs and not reference.unread
    for platform in platforms:
        needs = needs_of(ref, python, platform)
        # The size of a struct, unlike the rest, is the platform's to choose.
        assert [replace(need, size=None) for need in needs.of("cython")] == [
            replace(need, size=None) for need in reference.of("cython")
        ], platform


def test_the_providers_own_code_is_not_decoded():
    text = abipin("needs", "pypi:cuda-python==11.7.0", "--python", "3.9", expect=2).stdout
    assert text.startswith("Could not tell all that cuda-python 11.7.0") and "never decoded" in text


@pytest.mark.parametrize(
    ("name", "consumer"),
    [
        ("conda", "conda:(snzip|lcms2|libmamba|ccache|spdlog)="),
        ("wheel", "pypi:(rmm-cu12==25.6|robust-laplacian==1|preshed)"),
    ],
)
def test_recorded_pairs_of_the_other_contracts(name, consumer):
    pairs = json.loads(shared(f"truth/{name}-pairs.json").read_text())
    chosen = [pair for pair in pairs if re.match(consumer, pair["consumer"])]
    assert len(chosen) > 5
    project = load_project()
    for pair in chosen:
        selection = Selection(pair.get("python"), project=project)
        (result,) = check(pair["consumer"], [pair["provider"]], selection).results
        assert result.verdict == pair["verdict"], pair


@pytest.mark.parametrize("platform", ["win-64", "osx-arm64"])
def test_a_changed_library_name_is_read_on_other_platforms(platform):
    against = ["pypi:pyarrow==18.0.0", "pypi:pyarrow==18.1.0"]
    project = dataclasses.replace(load_project(), contracts=("native",))
    same, other = check(
        "pypi:pymongoarrow==1.6.4", against, Selection("3.10", platform, project=project)
    ).results
    assert same.verdict == "ok" and same.checked["native"] > 20
    # The names of pyarrow's DLLs have no version.
    assert other.verdict == ("ok" if platform == "win-64" else "fails")


def test_a_table_in_the_segment_of_the_code_is_not_taken_for_a_call():
    wheel = open_consumer("pypi:cherab==1.5.0", Selection("3.9"))
    module = "cherab.tools.equilibrium.efit"
    [(_, data)] = wheel.read_files(wheel.extension_modules[module].__eq__)
    assert not read_module(data, module).unread
