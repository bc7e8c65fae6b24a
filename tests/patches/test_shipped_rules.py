"""The rules in patches/, on the pins that rmm has had."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from abipin.channel.apply import apply_instructions
from abipin.channel.repodata import records_of
from abipin.patches.engine import Engine, generate
from abipin.patches.lint import lint
from abipin.patches.rules import load_rules
from abipin.specs import admits
from support import ROOT
from support.packages import record, repodata_of

RULES = load_rules(ROOT / "patches")
RELEASES = "11.5.0 11.7.0 11.7.1rc1 11.7.1 11.8.3 11.8.4 11.8.5 12.6.0 12.6.1 12.6.2".split()  # noqa: SIM905
# Version, build number, pin, and the releases that the patched pin admits.
CASES = [
    ("22.06.00", 0, ">=11.5,<12.0", "11.5.0 11.7.0"),
    ("22.04.00", 2, ">=11.6,<12.0a0", "11.7.0"),
    ("22.02.00", 0, ">=11.5,<11.6", "11.5.0"),
    ("22.06.00", 0, ">=11.7,<12.0a0", "11.7.0"),
    ("22.06.00", 0, ">=11.7.0", "11.7.0"),
    ("22.06.00", 0, ">=11.7", "11.7.0"),
    ("21.12.00", 0, "", "11.5.0 11.7.0"),
    ("22.08.00", 0, ">=11.7,<12.0a0", "11.7.1 11.8.3 11.8.5"),
    ("23.12.00", 0, ">=11.7.1,<12.0a0", "11.7.1 11.8.3 11.8.5"),
    ("24.10.00", 1, ">=12.0,<13.0a0", "12.6.0 12.6.2"),
    ("24.12.00", 0, ">=11.7.1,<13", "11.7.1 11.8.3 11.8.5 12.6.0 12.6.2"),
    ("24.12.00", 0, ">=11.8", "11.8.3 11.8.5 12.6.0 12.6.2"),
]


def rmm(version, build_number, pin, **fields):
    depends = ["python >=3.9", f"cuda-python {pin}".strip()]
    return record("rmm", version, depends, build_number=build_number, **fields)


def patched(repodata):
    return apply_instructions(repodata, generate(RULES, repodata, "linux-64"))


@pytest.mark.parametrize(("version", "build_number", "pin", "expected"), CASES)
def test_rmm_gets_only_releases_that_it_imports_with(version, build_number, pin, expected):
    ((_, result),) = records_of(patched(repodata_of(rmm(version, build_number, pin))))
    _, entry = result["depends"]
    assert [release for release in RELEASES if admits(entry, release)] == expected.split()


@pytest.mark.parametrize(
    "unaffected",
    [
        rmm("22.08.00", 1, ">=11.0,<11.7.1"),
        rmm("22.08.00", 0, ">=11.5,<11.7.1"),
        rmm("22.06.00", 3, ">=11.7.1,<12.0a0"),
        rmm("22.06.01", 0, ">=11.5,<11.7.1"),
        rmm("24.10.00", 0, ">=12.0,<13.0a0,!=12.6.1"),
        rmm("25.02.00", 0, ">=12.6.2,<13.0a0"),
        rmm("22.06.00", 9, ">=11.7.1,<12.0a0", timestamp=1_900_000_000_000),
        record("rmm", "0.19.0", ["python"]),
        record("numba", "0.56.2", constrains=["cuda-python >=11.6"]),
    ],
)
def test_what_is_right_already_stays(unaffected):
    assert not list(records_of(generate(RULES, repodata_of(unaffected), "linux-64")))


FLOORS = "11 11.0 11.5 11.6.1 11.7 11.7.0 11.7.1 11.8 11.8.4 11.8.5 12 12.0 12.6.1 12.6.2"
CAPS = "<11.6 <11.7 <=11.7.0 <11.7.1 <11.7.1a0 <11.8 <12 <12.0 <12.0a0 <=12.6.0 <13.0a0"
PINS = [
    *(
        ",".join(filter(None, clauses))
        for clauses in itertools.product(
            ["", ">11.7.0", *(f">={floor}" for floor in FLOORS.split())],
            ["", *CAPS.split()],
            ["", "!=11.7.0", "!=11.8.4", "!=12.6.1"],
        )
    ),
    *(f"{prefix}.*" for prefix in ("11", "11.5", "11.7", "11.8", "12", "12.6")),
    *(form.format(release) for release in RELEASES for form in ("=={}", "{} py39_0")),
    ">=11.5,<11.7.1|>=12",
    ">=11.7.1,<12.0a0|>=12.0,<13.0a0",
]


@pytest.mark.parametrize("build_number", [0, 1])
@pytest.mark.parametrize("version", [*sorted({case[0] for case in CASES}), "25.02.00"])
def test_no_rule_widens_a_pin_or_leaves_it_nothing(version, build_number):
    engine = Engine(RULES, "linux-64")
    releases = [*RELEASES, "11.6.1", "12.0.0", "12.9.7", "13.0.0"]
    for pin in PINS:
        for step in engine.steps("rmm.conda", rmm(version, build_number, pin)):
            before, after = (
                {release for release in releases if admits(each["depends"][1], release)}
                for each in (step.before, step.after)
            )
            assert after <= before, (step.rule.id, pin)
            assert after or not before, (step.rule.id, pin)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(
    st.sampled_from(sorted({case[0] for case in CASES})),
    st.integers(0, 1),
    st.tuples(
        st.sampled_from(["", ">=11.5", ">=11.7", ">=11.7.1", ">=12.0", "11.7.*"]),
        st.sampled_from(["", "<11.7.1", "<12.0a0", "<13.0a0", "<=12.6.0"]),
        st.sampled_from(["", "!=11.8.4", "!=12.6.1"]),
    ),
)
def test_applying_twice_equals_applying_once(version, build_number, clauses):
    once = patched(repodata_of(rmm(version, build_number, ",".join(filter(None, clauses)))))
    assert patched(once) == once


def test_lint_is_clean_and_every_rule_has_work_to_do():
    records = [rmm(*case[:3], build=str(number)) for number, case in enumerate(CASES)]
    assert lint(ROOT / "patches", [("linux-64", repodata_of(*records))]) == []
