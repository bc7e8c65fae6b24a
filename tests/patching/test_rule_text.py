"""Rules against the settings in .yamllint of conda-forge/conda-forge-repodata-patches-feedstock."""

import pytest
import yaml
from yamllint import linter
from yamllint.config import YamlLintConfig

from abipin.patches.proposal import merged_rules
from abipin.patching.rule_text import rule_text
from support import ROOT
from support.fake_channel import uses

COMMENTS = {"level": "error", "require-starting-space": True, "min-spaces-from-content": 2}
RULES = {"document-start": "disable", "line-length": {"max": 120}, "comments": COMMENTS}
SETTINGS = YamlLintConfig(yaml.safe_dump({"extends": "default", "rules": RULES}))


def problems(text):
    return list(linter.run(text, SETTINGS))


def test_derived_rules_pass_alone_and_behind_the_shipped_ones(fake_channel):
    fake_channel.add("one", uses("1.1", "common"))
    fake_channel.add("two", uses("1.1", "rare"), "lib >=1.1,<2.0a0")
    derived = fake_channel.plan().rules_text
    assert "replace_depends" in derived
    assert problems(derived) == []
    assert problems(merged_rules(ROOT / "patches", derived=derived).text) == []
    assert problems(yaml.safe_dump(next(yaml.safe_load_all(derived))))  # the linter does look


@pytest.mark.parametrize(
    "text",
    ["word " * 60, "lib >=1" + ",!=1.2.3" * 30, "x" * 200, "yes", "a\n\n- b " * 30, "end\\", ""],
)
def test_any_text_passes_as_a_value_and_as_a_comment(text):
    document = {"if": {"name_in": [text]}, "then": [{"replace_depends": {"old": text}}]}
    written = rule_text(document, [text, f"  {text}"])
    assert problems(written) == []
    assert yaml.safe_load(written) == document
