"""Baselines, and what abipin.toml accepts."""

from pathlib import Path

import pytest
from packaging.version import Version

from abipin.config.load import parse_project
from abipin.findings import Finding, exit_code
from abipin.gates.acceptance import accept
from abipin.gates.advice import advise
from abipin.gates.cycles import cycles
from abipin.platforms import host_platform
from abipin.sources.baseline import line_history
from abipin.sources.indexes import wheels_on_page
from abipin.sources.refs import Selection
from support import abipin, abipin_json
from support.cython import saved_snapshot
from support.packages import build_wheel

BASE = '[provider]\nname = "shapes"\n[lines.1]\nbroken = { "1.3" = "It is." }\n[lines.2]\n'


def project(extra=""):
    return parse_project(BASE + extra, Path("abipin.toml"))


def declared(version, *symbols):
    kind = f'kind = "narrow"\nsymbols = {list(symbols)}' if symbols else 'kind = "boundary"'
    return f'[[breaks]]\nversion = "{version}"\nreason = "Meant."\n{kind}\n'


def changed(symbol, baseline="1.1", rule="signature-changed"):
    return Finding(rule, "break", "m", symbol, baseline=baseline)


@pytest.fixture
def history(isolated_env, tmp_path, monkeypatch):
    versions = ("1.0", "1.1", "1.1.post1", "1.2rc1", "1.3", "1.4", "1.6", "2.0")
    files = {
        version: build_wheel(tmp_path / "index/shapes", "shapes", version, {})
        for version in versions
    }
    links = (
        f'<a href="{file.name}"{" data-yanked" * (version == "1.4")}>x</a>'
        for version, file in files.items()
    )
    (tmp_path / "index/shapes/index.html").write_text("".join(links))
    listed = wheels_on_page((tmp_path / "index/shapes").as_uri(), "shapes")
    return lambda version: line_history(project(), Version(version), host_platform(), listed)


@pytest.mark.parametrize(
    ("version", "baseline", "successor"),
    [
        ("1.0", None, None),
        ("2.0", None, None),
        ("1.1.post1", "1.1", None),
        ("1.2rc1", "1.1.post1", None),
        ("1.6", "1.1.post1", None),  # past a pre-release, a broken one and a yanked one
        ("1.5", "1.1.post1", "1.6"),  # a backport
        ("1.7", "1.6", None),
    ],
)
def test_the_baseline(history, version, baseline, successor):
    found = history(version)
    assert found.baseline(Version(version)) == (baseline and Version(baseline))
    assert found.successor(Version(version)) == (successor and Version(successor))


def test_a_new_python_takes_another_pythons_file(history):
    assert history("1.7").file_of(Version("1.6"), Selection("3.99")).version == "1.6"


@pytest.mark.parametrize(
    ("extra", "version", "finding", "code"),
    [
        ("", "1.2", changed("f"), 1),
        (declared("1.2"), "1.2", changed("f"), 0),
        (declared("1.2"), "1.2rc1", changed("f"), 0),
        (declared("1.2"), "1.2.post1", changed("f", baseline="1.2"), 1),
        (declared("1.2"), "1.1.1", changed("f", baseline="1.2"), 0),
        (declared("1.2"), "1.2", changed("f", rule="wrong-soname"), 1),
        (declared("1.2"), "1.2", Finding("unknown", "warning", "m", baseline="1.1"), 2),
        (declared("1.2", "m.f"), "1.2", changed("f"), 0),
        (declared("1.2", "m.f"), "1.2", changed("g"), 1),
        (declared("1.2", "m.f"), "1.2", changed(None, rule="capi-missing"), 1),
        (declared("1.2", "m"), "1.5", changed("g"), 0),
        (
            '[[accepted]]\nrule = "import-cycle"\nversions = "<1.5"\nreason = "Old."',
            "1.2",
            changed(None, rule="import-cycle"),
            0,
        ),
        (
            '[[accepted]]\nrule = "import-cycle"\nversions = "<1.5"\nreason = "Old."',
            "1.5",
            changed(None, rule="import-cycle"),
            1,
        ),
        ("", "1.3", Finding("added", "info", "m", baseline="1.1"), 1),
    ],
)
def test_what_is_accepted(extra, version, finding, code):
    judged = accept(project(extra), Version(version), [finding.baseline], [finding])
    assert exit_code(judged) == code


def test_an_acceptance_that_matches_nothing_is_a_warning():
    extra = '[[accepted]]\nrule = "import-cycle"\nversions = "1.2"\nreason = "Old."'
    [stale] = accept(project(extra), Version("1.2"), ["1.1"], [])
    assert (stale.rule, stale.severity) == ("stale-acceptance", "warning")


@pytest.mark.parametrize("symbols", [(), ("m.f",)], ids=["boundary", "narrow"])
def test_a_break_that_no_file_shows_is_not_called_needless(symbols):
    [note] = accept(project(declared("1.2", *symbols)), Version("1.2"), ["1.1"], [])
    assert (note.rule, note.severity) == ("unseen-break", "info")
    assert "holds" in note.cause and "remove" not in note.fix


@pytest.mark.parametrize(("count", "pins"), [(2, "stay at >=1.2,<2.0a0"), (200, ">=1.1,<1.2a0")])
def test_the_advice_accepts_what_it_was_given(count, pins):
    findings = [changed(f'f"\x7f\x1b\\é{index}') for index in range(count)]
    findings.append(Finding("import-cycle", "break", "m"))
    advice = advise(project(), Version("1.2"), findings)
    assert pins in advice
    assert exit_code(accept(project(advice), Version("1.2"), ["1.1"], findings)) == 0


def test_advice_that_is_pasted_unedited_is_refused(isolated_env, tmp_path):
    (tmp_path / "abipin.toml").write_text(BASE)
    old, new = saved_snapshot(tmp_path, "1.1"), saved_snapshot(tmp_path, "1.2", {"area": "void ()"})
    advice = abipin_json("gate", new, "--baseline", old, expect=1)["advice"]
    (tmp_path / "abipin.toml").write_text(BASE + advice)
    assert "SAY WHY" in abipin("gate", new, "--baseline", old, expect=2).stderr
    (tmp_path / "abipin.toml").write_text(BASE + advice.replace("SAY WHY", "Meant."))
    abipin("gate", new, "--baseline", old, expect=0)


def test_the_advice_for_a_lost_c_api_shows_how_to_list_the_release_as_broken():
    advice = advise(project(), Version("2.1"), [changed(None, "2.0", "capi-missing")])
    entry = "\n".join(line[1:] for line in advice.split("\n") if line.startswith("#   "))
    assert project(entry).is_broken(Version("2.1"))
    assert not project(advice).is_broken(Version("2.1"))


@pytest.mark.parametrize(("rule", "warns"), [("layout-changed", True), ("enum-changed", False)])
def test_the_advice_says_how_far_a_changed_class_reaches(rule, warns):
    advice = advise(project(), Version("1.2"), [Finding(rule, "break", "m", "T", baseline="1.1")])
    assert ("uses every class in it" in advice) is warns


def test_each_cycle_is_given_once_from_its_public_module():
    graph = {"_b": ["a"], "a": ["_b", "c"], "c": ["d"], "d": ["a"], "e": ["a"]}
    assert cycles(graph) == [["a", "_b"], ["a", "c", "d"]]


def test_snapshots_are_gated_and_no_accept_ignores_the_project(isolated_env, tmp_path):
    (tmp_path / "abipin.toml").write_text(BASE + declared("1.2"))
    old, new = saved_snapshot(tmp_path, "1.1"), saved_snapshot(tmp_path, "1.2", {"area": "void ()"})
    [finding] = abipin_json("gate", new, "--baseline", old, expect=0)["findings"]
    assert (finding["symbol"], finding["accepted"], finding["reason"]) == ("area", True, "Meant.")
    abipin("gate", new, "--baseline", old, "--no-accept", expect=1)


def test_a_baseline_that_cannot_be_had_is_not_a_pass(isolated_env, tmp_path):
    build_wheel(isolated_env, "shapes", "1.1", {}).write_bytes(b"PK truncated")
    [finding] = abipin_json("gate", saved_snapshot(tmp_path, "1.2"), expect=2)["findings"]
    assert "baseline could not run" in finding["cause"]
