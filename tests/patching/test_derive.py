import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.version import Version

from abipin.auditing.model import Audit, Judgement, rules_text
from abipin.packages.build_record import recorded_host
from abipin.packages.package import Package
from abipin.packages.requirements import Pins
from abipin.patches.engine import generate
from abipin.patches.lint import lint
from abipin.patches.rules import parse_rules
from abipin.patching.derive import derive_rules
from abipin.pins.edits import edited, entry_edits
from abipin.specs import admits
from abipin.versions import VersionRange
from support.fake_channel import uses
from support.packages import add_conda, filename_of, record, repodata_of

VERSIONS = [
    Version(text)
    for text in ["0.9", "1.0", "1.1", "1.2rc1", "1.2", "1.2.post1", "1.3", "1.10", "2.0"]
]
PINS = [
    *("lib", "lib *", "lib 1.*", "lib >=1.0,<2.0a0", "lib>=1.1", "lib <=1.3", "lib >1.0,!=1.2"),
    *("lib 1.0|>=1.2", "lib >=1.0 py*", "lib ~=1.1", "lib[version='>=1.0']", "conda-forge::lib"),
    *("lib =1", "lib=1.2", "lib 1.2", "lib ==1.1", "lib * h0_0", "lib >=1.0, <2"),
]


def judgement(pin, limits, filename="app.conda", name="app", subdir="linux-64", reason="Why."):
    package, pins = (
        Package("conda", name, "1.0", filename, platforms=(subdir,)),
        Pins("conda", (pin,)),
    )
    edits = entry_edits(pins, limits, tuple(VERSIONS)) if limits else ()
    return Judgement(package, pins, "binary", limits=limits, edits=edits, reason=reason)


def depends_after(judgement):
    return list(edited(judgement.pins, judgement.edits).depends)


def admitted(entries):
    return {each for each in VERSIONS if all(admits(entry, each) for entry in entries)}


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.sampled_from(PINS), st.sets(st.sampled_from(VERSIONS), min_size=1))
def test_a_pin_loses_what_breaks_and_nothing_else(pin, fitting):
    limits = VersionRange.around(fitting, set(VERSIONS) - fitting, ())
    assert {each for each in VERSIONS if each in limits} == fitting
    assert admitted(depends_after(judgement(pin, limits))) == admitted([pin]) & fitting


LIMITS = [
    None,
    VersionRange(cap=Version("1.2")),
    VersionRange(floor=Version("1.2"), cap=Version("2")),
]
FILES = st.dictionaries(
    st.tuples(*map(st.sampled_from, (["linux-64", "win-64"], "ab", ["1.0", "1.10"], ["0", "[x]"]))),
    st.tuples(st.sampled_from(PINS[:4] + PINS[10:11]), st.sampled_from(LIMITS), st.integers(0, 3)),
)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(FILES)
def test_the_rules_do_exactly_the_edits(files):
    records, judgements = {"linux-64": [], "win-64": []}, []
    expected = {subdir: {} for subdir in records}
    for (subdir, name, version, build), (pin, limits, timestamp) in files.items():
        records[subdir].append(record(name, version, [pin], build, subdir, timestamp=timestamp))
        filename = filename_of(records[subdir][-1])
        judgements.append(judgement(pin, limits, filename, name, subdir))
        if judgements[-1].edits:
            expected[subdir][filename] = {"depends": depends_after(judgements[-1])}
    repodata = {subdir: repodata_of(*each) for subdir, each in records.items()}
    text = rules_text(derive_rules(Audit("lib", tuple(judgements)), repodata))
    rules = parse_rules(text, "derived.yaml")
    found = {name: generate(rules, each, name)["packages.conda"] for name, each in repodata.items()}
    assert found == expected


def test_files_that_need_the_same_share_a_rule(fake_channel, tmp_path):
    fake_channel.add("one", uses("1.1", "common"), timestamp=1_600_000_000_000)
    fake_channel.add("two", uses("1.1", "rare"), "lib >=1.1,<2.0a0", timestamp=1_700_000_000_000)
    fake_channel.add("two", {"pure.py": b""}, version="0.9")
    plan = fake_channel.plan()
    [rule] = plan.rules
    conditions = yaml.safe_load(rule.text)["if"]
    assert conditions["name_in"] == ["one", "two"]
    assert conditions["timestamp_lt"] == 1_700_000_000_001
    assert "lib.api.common" in rule.text
    (tmp_path / "derived.yaml").write_text(rule.text)
    assert not lint(tmp_path / "derived.yaml")
    rules = parse_rules(rule.text, "derived.yaml")
    assert plan.instructions == {
        n: generate(rules, each, n) for n, each in fake_channel.repodata.items()
    }


def test_names_and_reasons_stay_text():
    each = record("a*\n- b: &c", depends=["lib"])
    reason = "x\nthen: []\u2028y\x85z\x00"
    audit = Audit(
        "lib", (judgement("lib", LIMITS[1], filename_of(each), each["name"], reason=reason),)
    )
    repodata = repodata_of(each, record("ab\n- b: &c", depends=["lib"]))
    rules = parse_rules(rules_text(derive_rules(audit, {"linux-64": repodata})), "derived.yaml")
    assert list(generate(rules, repodata, "linux-64")["packages.conda"]) == [filename_of(each)]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("meta.yaml", "requirements: {host: [lib 1.10 h0_0, pip]}", {"lib": "1.10", "pip": ""}),
        ("meta.yaml", "requirements: {host: ['lib >=1.0', 'x 1.*']}", {"lib": "", "x": ""}),
        ("meta.yaml", "requirements: {build: [lib 1.1 0], run: [lib]}", {"lib": "1.1"}),
        ("meta.yaml", "requirements: {build: [lib 1.1 0], host: [pip 2 0]}", {"pip": "2"}),
        ("meta.yaml", "{% set version = 1 %}", None),
        ("meta.yaml", "[" * 50_000, None),
        ("rendered_recipe.yaml", "finalized_dependencies: {host: null}", {}),
        ("rendered_recipe.yaml", "recipe: {}", None),
        ("recipe.yaml", "requirements: {host: [lib]}", None),
    ],
    ids=range(9),
)
def test_recorded_host(tmp_path, name, text, expected):
    package = add_conda(tmp_path, "app", "1.0", info={f"info/recipe/{name}": text.encode()})
    host = recorded_host(package)
    assert (host and {name: each.version for name, each in host.items()}) == expected
