"""Each action on one record, with results worked out from the rule language. Needs no data."""

import pytest

from abipin.channel.repodata import records_of
from abipin.patches.actions import ACTIONS
from abipin.patches.engine import generate
from abipin.patches.rules import parse_rules
from support.packages import record, repodata_of

DEPENDS = ["lib >=1.2.3,<2.0a0", "tool 4.5.6 h0_1", "free >=7.1"]
LIB, TOOL, FREE = DEPENDS
RECORD = record(
    "app", "3.1.4", DEPENDS, constrains=["extra <9", "other"], track_features="fast gpu"
)
CASES = [
    ("add_depends", "['new >=${major_version}', 'free >=7.1']", [*DEPENDS, "new >=3"]),
    ("add_constrains", "'app-docs ${version}'", ["extra <9", "other", "app-docs 3.1.4"]),
    ("remove_depends", "'tool?( *)'", [LIB, FREE]),
    ("remove_constrains", "other", ["extra <9"]),
    ("reset_depends", "['only <${next_version}']", ["only <3.1.5"]),
    ("reset_constrains", "[]", []),
    ("replace_depends", "{old: 'free*', new: '${old},<8'}", [LIB, TOOL, "free >=7.1,<8"]),
    ("replace_constrains", "{old: other, new: other >=2}", ["extra <9", "other >=2"]),
    ("rename_depends", "{old: lib, new: lib2}", ["lib2 >=1.2.3,<2.0a0", TOOL, FREE]),
    ("rename_constrains", "{old: extra, new: more}", ["more <9", "other"]),
    ("relax_exact_depends", "{name: tool}", [LIB, "tool >=4.5.6", FREE]),
    ("relax_exact_depends", "{name: tool, max_pin: x.x}", [LIB, "tool >=4.5.6,<4.6.0a0", FREE]),
    ("tighten_depends", "{name: lib, max_pin: x.x}", ["lib >=1.2.3,<1.3.0a0", TOOL, FREE]),
    ("tighten_depends", "{name: free, upper_bound: '8'}", [LIB, TOOL, "free >=7.1,<8.0a0"]),
    ("loosen_depends", "{name: lib, upper_bound: '3'}", ["lib >=1.2.3,<3.0a0", TOOL, FREE]),
    ("loosen_depends", "{name: lib}", ["lib >=1.2.3", TOOL, FREE]),
    ("add_track_features", "slow", "fast gpu slow"),
    ("remove_track_features", "'g*'", "fast"),
]


@pytest.mark.parametrize(("action", "value", "expected"), CASES)
def test_an_action_changes_its_field_and_no_other(action, value, expected):
    rules = parse_rules(f"if: {{name: app}}\nthen:\n  - {action}: {value}\n", "r.yaml")
    instructions = generate(rules, {"packages.conda": {"app.conda": RECORD}}, "noarch")
    field = "track_features" if action.endswith("features") else action.rpartition("_")[2]
    assert dict(records_of(instructions)) == {"app.conda": {field: expected}}


def test_every_action_has_a_case():
    assert {action for action, _, _ in CASES} == set(ACTIONS)


def test_conditions_and_extras_come_through_a_rule_whole():
    conditional = 'lib[version=">=1",when="__cuda and python>=3"]'
    app = record("app", depends=[conditional, "zlib >=1"], extra_depends={"gpu": ["lib >=1"]})
    actions = [f"tighten_depends: {{name: {name}, upper_bound: '2'}}" for name in ("lib", "zlib")]
    text = f"if: {{name: app}}\nthen: [{', '.join(actions)}, add_constrains: lib <2]"
    instructions = generate(parse_rules(text, "r.yaml"), repodata_of(app), "linux-64")
    assert instructions["packages.conda"]["app-1.0-0.conda"] == {
        "depends": [conditional, "zlib >=1,<2.0a0"],
        "constrains": ["lib <2"],
    }
