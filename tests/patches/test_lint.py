import pytest

from abipin.patches.lint import lint
from abipin.specs import can_be_met
from support.packages import record, repodata_of


def problems_of(tmp_path, condition="build: '*'", action="add_depends: x", repodata=None):
    """The condition is on line 4, and the action on line 6."""
    head = "if:\n  name: app\n  timestamp_le: 1700000000000\n"
    (tmp_path / "r.yaml").write_text(f"{head}  {condition}\nthen:\n  - {action}\n")
    return lint(tmp_path, [("noarch", repodata)] if repodata else ())


@pytest.mark.parametrize(
    ("condition", "code", "words"),
    [
        ("verison_lt: '1'", "unknown-key", "did you mean 'version_lt'"),
        ("not_has_depend: a", "unknown-key", "did you mean 'not_has_depends'"),
        ("version: 11.10", "version-as-number", "11.1, not as written; quote it"),
        ("version_in: [11.10]", "version-as-number", "quote it"),
        ("version_lt: '1.*'", "bad-value", "PEP 440"),
        ("timestamp_lt: 1700000000", "timestamp-unit", "write 1700000000000"),
        ("timestamp_lt: 2024-01-01", "wrong-type", "whole number"),
        ("build_number: one", "wrong-type", "whole number"),
        ("build: [a, b]", "wrong-type", "use build_in"),
        ("has_depends: {a: b}", "wrong-type", "write text"),
        ("has_depends: a?(*)", "glob-typo", "?( *)"),
        ("has_depends: ${name}", "not-expanded", "${name}"),
    ],
)
def test_faulty_conditions(tmp_path, condition, code, words):
    (problem,) = problems_of(tmp_path, condition=condition)
    assert (problem.file, problem.line, problem.code) == (str(tmp_path / "r.yaml"), 4, code)
    assert words in problem.message


@pytest.mark.parametrize(
    ("action", "code", "words"),
    [
        ("add_depend: x", "unknown-key", "did you mean 'add_depends'"),
        ("tighten_depends: {name: a, upperbound: '2'}", "unknown-key", "'upper_bound'"),
        ("tighten_depends: {name: a, upper_bound: 2.10}", "version-as-number", "2.1"),
        ("tighten_depends: {name: a}", "bad-value", "no bound"),
        ("tighten_depends: {name: a, max_pin: '1.2'}", "bad-value", "x.x"),
        ("tighten_depends: {name: a, upper_bound: <2}", "bad-value", "bare version"),
        ("tighten_depends: {name: a, upper_bound: 2.0a0}", "bound-capped-twice", "2.0a0.0a0"),
        ("tighten_depends: {name: a, upper_bound: 1.2.3}", "cap-admits-prereleases", "1.2.3rc1"),
        ("loosen_depends: {name: a, max_pin: x, upper_bound: None}", "bad-value", "None.0a0"),
        ("replace_depends: a", "wrong-type", "old, new"),
        ("replace_depends: {old: a}", "bad-value", "'new' is missing"),
        ("replace_depends: {old: a, new: '${old},<2'}", "invalid-spec", "a,<2"),
        ("add_depends: [1]", "wrong-type", "quote it"),
        ("add_depends: a >=1,,<2", "invalid-spec", "not a valid spec"),
        ("add_depends: a >=2,<1", "impossible-spec", "no version"),
        ("add_depends: $name $foo", "bad-value", "foo"),
    ],
)
def test_faulty_actions(tmp_path, action, code, words):
    (problem,) = problems_of(tmp_path, action=action)
    assert (problem.line, problem.code) == (6, code)
    assert words in problem.message


TIGHTEN = "tighten_depends: {name: a, upper_bound: '2.1'}"


@pytest.mark.parametrize(
    ("action", "depends", "code"),
    [
        ("remove_depends: b", ["a"], "changes-nothing"),
        (TIGHTEN, ["a >=3,<4.0a0"], "impossible-spec"),
        ("add_depends: a <2", ["a >=3"], "impossible-spec"),
        ("replace_depends: {old: a *, new: '${old},<2'}", ["a >=1 py*"], "invalid-spec"),
        ("replace_depends: {old: a*, new: z}", ["a1", "a2", "z"], "entry-left-over"),
        ("rename_depends: {old: a, new: b}", ["a >=1", "a <2"], "entry-left-over"),
        ("remove_depends: a", ["a", "a"], "entry-left-over"),
        ("add_track_features: [x, x]", [], "feature-added-twice"),
        (
            "loosen_depends: {name: a, max_pin: x.x}",
            ["a >=1.8,<1.10.0a0"],
            "bounds-compared-as-text",
        ),
        (TIGHTEN, ["a >=1|0.5"], "last-alternative-capped"),
        (TIGHTEN, ["a >=1,<3"], "pin-skipped"),
        (TIGHTEN, ['a[version=">=1",when="__cuda"]'], "pin-skipped"),
        ("relax_exact_depends: {name: a}", ["a ==1.2.3"], "pin-skipped"),
        (TIGHTEN, ["a <3,>=1"], "aborts"),
    ],
)
def test_faulty_results(tmp_path, action, depends, code):
    repodata = repodata_of(record("app", depends=depends))
    assert code in [each.code for each in problems_of(tmp_path, action=action, repodata=repodata)]


def test_a_rule_that_matches_nothing_because_conda_orders_otherwise(tmp_path):
    repodata = repodata_of(record("app", "1.0.dev0"))
    problems = problems_of(tmp_path, "version_gt: 1.0a1", repodata=repodata)
    assert [(each.line, each.code) for each in problems] == [
        (1, "matches-nothing"),
        (4, "version-order"),
    ]


def test_a_change_that_leaks_to_the_twin(tmp_path):
    repodata = repodata_of(record("app")) | {"packages": {"app-1.0-0.tar.bz2": record("app")}}
    (problem,) = problems_of(tmp_path, "artifact_in: '*.bz2'", repodata=repodata)
    assert problem.code == "twin-inherits"


def test_files_that_conda_forge_ignores_or_cannot_read(tmp_path):
    (tmp_path / "a.yml").write_text("if: {name: a}\nthen: [add_depends: b]")
    (tmp_path / "b").write_text("if: {}")
    (tmp_path / "c.yaml").write_text("if:\n\tname: a")
    (tmp_path / "d.yaml").write_bytes(b"#\n# \xe9\n")
    (tmp_path / "README.md").touch()
    assert [
        (each.file[len(str(tmp_path)) + 1 :], each.line, each.code) for each in lint(tmp_path)
    ] == [
        ("a.yml", 1, "ignored-file"),
        ("a.yml", 1, "no-timestamp"),
        ("b", 1, "ignored-file"),
        ("c.yaml", 2, "unreadable"),
        ("d.yaml", 2, "unreadable"),
    ]


@pytest.mark.parametrize(
    "pin", [">1,<1.0.1", "<0.1", "1.2.*,!=1.2.0", ">=1,!=1.*", ">3,<2|==1", "==1+a"]
)
def test_narrow_ranges_can_be_met(pin):
    assert can_be_met(f"a {pin}")


@pytest.mark.parametrize("pin", [">1,<1", ">=2,<2", "==1,!=1", "1.*,>=2", ">=2,<2.0a0"])
def test_empty_ranges_cannot(pin):
    assert not can_be_met(f"a {pin}")


@pytest.mark.parametrize(
    ("glob", "codes"), [("lib", ["action-out-of-reach"]), ("lib?( *)", []), ("other", [])]
)
def test_an_action_that_the_rules_own_condition_keeps_from_its_entry(tmp_path, glob, codes):
    action = "replace_depends: {old: 'lib >=1,<2', new: 'lib >=1,<1.4a0'}"
    found = problems_of(tmp_path, condition=f"has_depends: {glob}", action=action)
    assert [each.code for each in found] == codes


def test_rules_that_have_matched_are_still_checked_on_later_records(tmp_path, monkeypatch):
    rule = "if: {{name: '*', timestamp_lt: 1700000000000}}\nthen: [{}]\n"
    actions = ["remove_depends: absent", TIGHTEN, "relax_exact_depends: {name: b}"]
    (tmp_path / "r.yaml").write_text("---\n".join(map(rule.format, actions)))
    last = record("z", depends=['a[version=">=1",when="__cuda"]', "b ==1.2.3"])
    repodata = [("noarch", repodata_of(record("x"), record("y"), last))]
    found = lint(tmp_path, repodata)
    assert [each.line for each in found if each.code == "pin-skipped"] == [5, 8]
    monkeypatch.setattr("abipin.patches.lint.results._MAX_WASTED_STEPS", 0)
    assert lint(tmp_path, repodata) == found
