"""The gates on cuda-python's real releases."""

import json

import pytest

from support import abipin, abipin_json, shared

pytestmark = pytest.mark.long


def breaks(result):
    return [each for each in result["findings"] if each["severity"] == "break"]


def gated(version, *arguments):
    return abipin_json("gate", f"pypi:cuda-python=={version}", "--python", "3.10", *arguments)


def test_diff_gives_the_breaks_that_real_imports_showed():
    for step in json.loads(shared("truth/release-steps.json").read_text()):
        result = abipin_json("diff", step["old"], step["new"], "--python", step["python"])
        at_import = [each for each in breaks(result) if "no import checks" not in each["cause"]]
        at_import = [each for each in at_import if each["rule"] != "name-missing"]  # not cimported
        found = [[each["rule"], each["module"], each["symbol"]] for each in at_import]
        listed = [each for each in found if each[1] in step["modules"]]
        assert sorted(listed, key=str) == sorted(step["breaks"], key=str), step["new"]
        same = abipin_json("diff", step["new"], step["new"], "--python", "3.10", expect=0)
        assert same["findings"] == []


@pytest.mark.parametrize(
    ("rule", "bad", "good"),
    [
        ("signature-changed", "11.7.1", "11.8.2"),
        ("capi-missing", "11.8.4", "11.8.3"),
        ("wrong-soname", "11.8.3", "11.8.2"),
        ("native-interop", "11.7.0", "11.7.1"),
        ("import-cycle", "12.9.2", "12.9.4"),
    ],
)
def test_each_incident_gives_its_rule(rule, bad, good):
    assert rule in {each["rule"] for each in breaks(gated(bad, "--no-accept"))}
    assert not {rule, "unknown"} & {each["rule"] for each in gated(good, "--no-accept")["findings"]}


def test_a_lost_module_is_refused_until_it_is_declared():
    def lost(result):
        found = (each for each in breaks(result) if each["rule"] == "module-missing")
        return [(each["module"], each["accepted"]) for each in found]

    assert lost(gated("12.9.2", "--no-accept")) == [("cuda.bindings.path_finder", False)]
    declared = gated("12.9.2")
    assert lost(declared) == [("cuda.bindings.path_finder", True)]
    assert all(each["accepted"] for each in breaks(declared))


def test_the_names_and_members_of_a_compiled_module_are_compared():
    refs = ("pypi:cuda-python==11.7.1", "pypi:cuda-python==11.8.2", "--python", "3.10")
    found = breaks(abipin_json("diff", *refs, expect=1))
    lost = {each["symbol"] for each in found if each["rule"] == "name-missing"}
    assert len(lost) == 8
    assert lost >= {
        "CUstreamAttrValue_union",
        "cudaTextureDesc.seamlessCubemap",
        "CUkernelNodeAttrID.CU_KERNEL_NODE_ATTRIBUTE_PRIORITY",
    }


@pytest.mark.parametrize("version", ["11.8.3", "11.8.4", "12.6.1"])
def test_a_bad_release_is_not_published(version, tmp_path):
    abipin("release", version, "--python", "3.10", cwd=tmp_path, expect=1)
    assert {path.name for path in (tmp_path / "dist").iterdir()} <= {
        "logs",
        "report.html",
        "staging",
    }
    assert "Refused" in (tmp_path / "dist/report.html").read_text()


def test_another_provider_needs_no_configuration(tmp_path):
    refs = ("pypi:scikit-learn==1.2.2", "pypi:scikit-learn==1.3.0", "--python", "3.10")
    assert {f["rule"] for f in breaks(abipin_json("diff", *refs, cwd=tmp_path))} == {"name-missing"}
    result = abipin_json("diff", *refs, "--private", cwd=tmp_path, expect=1)
    assert ("vtable-changed", "Criterion") in {(f["rule"], f["symbol"]) for f in breaks(result)}
