"""Seeded properties of the engine."""

import random

import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from abipin.channel.repodata import changed_keys
from abipin.errors import FileError
from abipin.patches.bounds import tightened
from abipin.patches.engine import Engine, generate
from abipin.patches.rules import parse_rules
from abipin.specs import admits
from support import naive_engine
from support.packages import record, repodata_of

# A small vocabulary, so that rules hit records and see each other's edits.
NAMES = ["a", "ab", "libfoo", "libfoo-dev"]
VERSIONS = ["1.0", "1.2.3", "2", "2.0.0", "1.10", "1.0rc1"]
PINS = ["", "", " >=1", " >=1.2,<2.0a0", " >=1.8,<1.10.0a0 py*", " 1.2.3 h0", " <3", " <=2", " 1.*"]
ENTRIES = [name + pin for name in NAMES for pin in PINS]
GLOBS = [*NAMES, "*", "a*", "a?( *)", "lib*", "libfoo >=1*", "*dev*", "[al]*", "*b?( *)", "a >=1"]


def random_condition(pick, some):
    choices = [
        ("name", pick(GLOBS)),
        ("name_in", some(GLOBS)),
        ("has_depends", pick([pick(GLOBS), some(GLOBS)])),
        ("has_depends", pick(GLOBS)),
        ("has_constrains", pick(GLOBS)),
        ("has_track_features", pick(GLOBS)),
        ("subdir_in", some(["linux-*", "noarch"])),
        ("artifact_in", some(["a-*", "*.conda", "ab-1.0-0.conda"])),
        (pick(["version", "version_lt", "version_ge"]), pick(VERSIONS)),
        (pick(["version", "version_in"]), pick(["1.*", "2"])),
        (
            pick(["timestamp_lt", "timestamp_ge", "build_number", "build_number_le"]),
            pick([0, 5, 9]),
        ),
        pick([("license", "M*"), ("build_lt", "1"), ("misspelt", 1), ("version", 1.5)]),
    ]
    key, value = pick(choices)
    return pick(["", "", "", "not_"]) + key, value


def random_action(pick, some):
    field = pick(["depends", "depends", "constrains"])
    texts = [*ENTRIES, "$name $version", "a <${next_version}"]
    bounds = pick(
        [{"max_pin": pick(["x", "x.x"])}, {"upper_bound": pick(["2", "1.9", "$version"])}]
    )
    choices = [
        {f"{pick(['add', 'add', 'reset'])}_{field}": some(texts)},
        {f"remove_{field}": some(GLOBS)},
        {f"replace_{field}": {"old": pick([*GLOBS, "$name*"]), "new": pick([*texts, "${old},<9"])}},
        {f"rename_{field}": {"old": pick(NAMES), "new": pick(NAMES)}},
        {f"{pick(['add', 'remove'])}_track_features": some(NAMES)},
        {f"{pick(['tighten', 'loosen'])}_depends": {"name": pick(GLOBS), **bounds}},
        {"relax_exact_depends": {"name": pick(NAMES), "max_pin": pick([None, "x"])}},
    ]
    return pick(choices)


def random_record(pick, some):
    fields = record(pick(NAMES), pick([*VERSIONS, "1.1.1w"]), some(ENTRIES) + some(ENTRIES))
    fields |= {"timestamp": pick([1, 7]), "license": "MIT"}
    fields |= pick([{}, {}, {"constrains": some(ENTRIES)}, {"track_features": "a ab"}])
    fields |= pick([{}] * 20 + [{"version_in": "2"}, {"timestamp": "7"}, {"timestamp": None}])
    fields.pop(pick(["", "", "", "", "depends", "timestamp", "license", "subdir"]), None)
    return fields


def outcome(aborts, function, *arguments):
    try:
        return function(*arguments)
    except aborts:
        return "aborts"


def patch_with(engine, fields, filename):
    steps = engine.steps(filename, fields)
    return changed_keys(fields, steps[-1].after) if steps else {}


def test_the_indexed_engine_equals_a_naive_one():
    chance = random.Random(5)
    draws = chance.choice, lambda items: chance.choices(items, k=chance.randrange(3))
    outcomes = []
    for _ in range(400):
        documents = [
            {
                "if": dict(random_condition(*draws) for _ in range(chance.randrange(4))),
                "then": [random_action(*draws) for _ in range(chance.randint(1, 2))],
            }
            for _ in range(chance.randint(1, 6))
        ]
        text = yaml.dump_all(documents, Dumper=yaml.CSafeDumper, sort_keys=False)
        engine = Engine(parse_rules(text, "rules.yaml"), "linux-64")
        for fields in (random_record(*draws) for _ in range(15)):
            filename = f"{fields['name']}-{fields['version']}-0.conda"
            naive = outcome(Exception, naive_engine.patch, documents, fields, "linux-64", filename)
            assert outcome(FileError, patch_with, engine, fields, filename) == naive, (text, fields)
            outcomes.append("changed" if naive and naive != "aborts" else naive or "same")
    assert min(map(outcomes.count, ["changed", "same", "aborts"])) > 500


dotted = st.lists(st.integers(0, 3).map(str), min_size=1, max_size=3).map(".".join)
pins = st.builds(
    str.format,
    st.sampled_from(
        ["a", "a >={}", "a >={},<{}a0", "a >={},!={} b*", "a <{}", "a <={}", "a >={}|{}"]
    ),
    dotted,
    dotted,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=250)
@given(pins, st.tuples(st.sampled_from(["x", "x.x", "x.x.x"]), st.none() | dotted))
def test_tightening_never_admits_a_version_that_was_excluded(entry, bounds):
    result = tightened(entry, *bounds)
    stems = [f"{major}{rest}" for major in range(5) for rest in ("", ".1", ".2.0", ".3.3", ".0.1")]
    for version in (stem + end for stem in stems for end in ("", "rc1", ".post1")):
        assert admits(entry, version) or not admits(result, version), (result, version)


def test_exemptions_keep_one_file_from_one_rule():
    rules = parse_rules(
        "if: {}\nthen: [add_depends: x]\n---\nif: {}\nthen: [add_depends: y]", "d/r.yaml"
    )
    repodata = repodata_of(record("a"), record("b"))
    instructions = generate(rules, repodata, "linux-64", {"a-1.0-0.conda": ["r.yaml:1"]})
    assert instructions["packages.conda"] == {
        "a-1.0-0.conda": {"depends": ["y"]},
        "b-1.0-0.conda": {"depends": ["x", "y"]},
    }
    assert repodata == repodata_of(record("a"), record("b"))
