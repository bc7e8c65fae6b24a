"""Whose a symbol or a library is, and what follows where that cannot be told."""

import shutil

import pytest

import abipin
from support.native import (
    c_module,
    calling,
    conda_package,
    defining,
    library,
    only_on_linux,
    program,
)
from support.packages import build_wheel

pytestmark = only_on_linux


def outcome(consumer, provider):
    [fit] = abipin.check(consumer, provider).results
    return fit.verdict, [(each.rule, each.symbol or each.module) for each in fit.findings]


def alone(package, folder):
    """A copy with no other release beside it."""
    folder.mkdir(exist_ok=True)
    return shutil.copy(package, folder)


def test_one_release_is_enough_where_the_recorded_one_can_be_fetched(kiln, tmp_path):
    lacking = alone(kiln.packages["1.4", "0"], tmp_path / "alone")
    [fit] = abipin.check(kiln.package, lacking, channels=kiln.channel).results
    assert [(each.rule, each.symbol) for each in fit.findings] == [("symbol-missing", "kiln_cool")]
    assert {name: count for name, count in fit.checked.items() if count} == {"native": 3}


def test_with_no_witness_a_symbol_that_may_be_the_providers_is_unknown(kiln, tmp_path):
    lacking = alone(kiln.packages["1.4", "0"], tmp_path / "alone")
    [fit] = abipin.check(kiln.package, lacking).results
    assert fit.verdict == "unknown" and "kiln_cool" in fit.findings[0].cause


def test_with_no_other_library_a_symbol_is_the_providers_without_a_witness(kiln, tmp_path):
    libraries = {"libkiln.so.1": kiln.files["1.0", "0"]["lib/libkiln.so.1.0"]}
    files = {"bin/solo": program(calling("kiln_cool"), libraries=libraries)}
    lacking = alone(kiln.packages["1.4", "0"], tmp_path / "alone")
    consumer = conda_package(tmp_path, "solo", "1", files)
    assert outcome(consumer, lacking) == ("fails", [("symbol-missing", "kiln_cool")])


def test_a_floor_that_is_too_low_is_found_by_a_later_release(kiln):
    consumer = kiln.add("glazer", kiln.consumer("kiln_glaze", version="1.1"), "kiln >=1.0,<1.2")
    expected = ("fails", [("symbol-missing", "kiln_glaze")])
    assert outcome(consumer, kiln.packages["1.0", "0"]) == expected


def test_a_missing_library_stands_for_its_symbols(kiln):
    expected = ("fails", [("library-missing", "libkiln.so.1")])
    assert outcome(kiln.package, kiln.packages["2.0", "0"]) == expected


def test_a_library_that_is_gone_altogether_is_attributed_by_the_witness(kiln):
    other = {"lib/libash.so.1": library("libash.so.1", defining("sweep"))}
    conda_package(kiln.channel, "oven", "1.0", kiln.files["1.0", "0"])
    emptied = conda_package(kiln.channel, "oven", "3.0", other)
    consumer = kiln.add("baker", kiln.potter, "oven", host={"oven": "1.0"})
    assert outcome(consumer, emptied) == ("fails", [("library-missing", "libkiln.so.1")])


@pytest.mark.parametrize(("required", "verdict"), [("libkiln", "unknown"), ("clay", "fails")])
def test_a_library_may_have_moved_to_a_requirement_of_its_name(kiln, required, verdict):
    moved = conda_package(kiln.channel, "kiln", "1.9", {"share/x": b""}, [f"{required} >=7"])
    assert outcome(kiln.package, moved)[0] == verdict
    assert abipin.diff(moved, moved).exit_code == 2  # it has nothing to compare


def test_a_package_that_was_split_is_judged_with_its_part(kiln, tmp_path):
    split = conda_package(
        kiln.channel, "kiln", "1.5", {"lib/libkiln.so": "libkiln.so.1"}, ["libkiln 1.5 0"]
    )
    verdict, findings = outcome(kiln.package, split)
    assert (verdict, findings) == ("unknown", [("unknown", "libkiln.so.1")])
    assert abipin.diff(kiln.packages["1.0", "0"], split).exit_code == 2
    conda_package(kiln.channel, "libkiln", "1.5", kiln.files["1.0", "0"])
    assert outcome(kiln.package, split) == ("ok", [])
    assert abipin.diff(kiln.packages["1.0", "0"], split).exit_code == 0


def test_a_part_that_is_out_of_reach_stops_no_diff_in_which_nothing_is_lost(kiln):
    newer = conda_package(kiln.channel, "kiln", "1.5", kiln.files["1.1", "0"], ["kiln-data 1.5"])
    assert abipin.diff(kiln.packages["1.0", "0"], newer).findings == ()


def test_a_link_into_a_required_package_is_unknown_and_not_missing(kiln):
    files = {"lib/libkiln.so.1": "libfurnace-r3.so"}
    shim = conda_package(kiln.channel, "kiln", "1.6", files, ["libfurnace >=3"])
    assert outcome(kiln.package, shim)[0] == "unknown"


def test_a_damaged_library_is_unknown_on_either_side(kiln):
    files = {path: data[:300] for path, data in kiln.files["1.0", "0"].items()}
    assert outcome(kiln.package, conda_package(kiln.channel, "kiln", "1.7", files))[0] == "unknown"
    cut = kiln.add("cut", {"bin/potter": kiln.potter["bin/potter"][:300]}, "kiln")
    assert outcome(cut, kiln.packages["1.0", "0"])[0] == "unknown"


def test_cxx_names_are_demangled(offline, tmp_path):
    source = "namespace kiln { int fire(%s) { return 0; } }"
    old, new = (library("libkiln.so", source % each, compiler="g++") for each in ("int", "long"))
    user = "namespace kiln { int fire(int); } int main() { return kiln::fire(1); }"
    files = {"bin/user": program(user, libraries={"libkiln.so": old}, compiler="g++")}
    provider = conda_package(tmp_path, "kiln", "2", {"lib/libkiln.so": new})
    [fit] = abipin.check(conda_package(tmp_path, "user", "1", files), provider).results
    [finding] = fit.findings
    assert finding.symbol == "_ZN4kiln4fireEi" and "kiln::fire(int)" in finding.cause


@pytest.mark.parametrize(
    ("filename", "rpath", "verdict"),
    [
        ("libkiln.so.1", "$ORIGIN/../kiln", "ok"),
        ("libkiln.so.1.0", "$ORIGIN/../kiln", "fails"),  # the path leads there, to no such file
        ("libkiln.so.1.0", "$ORIGIN", "ok"),  # so Python loads it first, and its soname matches
    ],
)
def test_in_wheels_a_soname_counts_where_no_path_leads(offline, tmp_path, filename, rpath, verdict):
    binary = library("libkiln.so.1", defining("kiln_fire"))
    module = library(
        None, c_module("ext", "kiln_fire"), rpath=rpath, libraries={"libkiln.so.1": binary}
    )
    consumer = build_wheel(tmp_path, "potter", "1", {"potter/ext.so": module}, ["kiln"])
    provider = build_wheel(tmp_path, "kiln", "1", {f"kiln/{filename}": binary})
    assert outcome(consumer, provider)[0] == verdict


def test_a_bundled_library_is_no_need_and_its_own_needs_count(offline, tmp_path):
    binary = library("libkiln.so.1", defining("kiln_fire"))
    name = "libwheel-0a1b2c3d.so"
    bundled = library(name, calling("kiln_fire", entry="spin"), libraries={"libkiln.so.1": binary})
    module = library(None, c_module("ext", "spin"), libraries={name: bundled})
    files = {"potter/ext.so": module, f"potter.libs/{name}": bundled}
    needs = abipin.needs(build_wheel(tmp_path, "potter", "1", files)).needs
    assert [(n.module, n.symbol, n.used_by) for n in needs] == [
        ("", "kiln_fire", (f"potter.libs/{name}",)),
        ("libkiln.so.1", "", (f"potter.libs/{name}",)),
    ]


def test_an_exact_pin_does_not_vouch_for_another_file_of_that_version(kiln, tmp_path):
    libraries = {"libkiln.so.1": kiln.files["1.0", "0"]["lib/libkiln.so.1.0"]}
    files = {"bin/solo": program(calling("kiln_cool"), libraries=libraries)}
    consumer = conda_package(tmp_path, "solo", "1", files, ["kiln ==1.2"])
    lacking = alone(kiln.packages["1.2", "0"], tmp_path / "alone")
    assert outcome(consumer, lacking) == ("fails", [("symbol-missing", "kiln_cool")])


def test_with_no_floor_and_no_record_the_release_before_is_the_witness(kiln):
    consumer = kiln.add("bare", kiln.potter, "kiln <2")
    assert outcome(consumer, kiln.packages["1.4", "0"]) == (
        "fails",
        [("symbol-missing", "kiln_cool")],
    )


def test_a_library_with_the_providers_own_name_needs_no_witness(kiln, tmp_path):
    other = {"lib/libash.so.1": library("libash.so.1", defining("sweep"))}
    emptied = conda_package(tmp_path / "alone", "kiln", "3.0", other)
    assert outcome(kiln.package, emptied) == ("fails", [("library-missing", "libkiln.so.1")])
