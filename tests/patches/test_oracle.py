"""The engine against the recorded output of conda-forge's own."""

import json
import re

import pytest

from abipin.channel.repodata import read_instructions, records_of, scan_repodata, section_of
from abipin.errors import FileError
from abipin.patches.engine import generate
from abipin.patches.lint import lint
from abipin.patches.rules import load_rules, parse_rules
from support import shared
from support.patches import unpack_rules


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return unpack_rules(shared("patch-oracle/rules.tar.zst"), tmp_path_factory.mktemp("oracle"))


@pytest.fixture(scope="module")
def rules(folder):
    return load_rules(folder)


@pytest.mark.parametrize("subdir", ["linux-64", "noarch", "osx-arm64", "win-64"])
def test_instructions_equal_conda_forges(rules, subdir):
    data = shared(f"patch-oracle/{subdir}")
    instructions = generate(rules, scan_repodata(data / "repodata.json.zst"), subdir)
    assert instructions == read_instructions(data / "expected.json.zst")


def test_edge_cases_equal_conda_forges():
    cases = json.loads(shared("patch-oracle/edge-cases.json").read_text())
    assert cases
    for case in cases:
        name = case["file_name"]
        arguments = (
            parse_rules(case["rule_yaml"], "r.yaml"),
            {section_of(name): {name: case["record"]}},
        )
        if "error" in case:
            with pytest.raises(FileError, match=rf"^r\.yaml:\d+: .*{re.escape(name)}"):
                generate(*arguments, case["subdir"])
        else:
            changed = dict(records_of(generate(*arguments, case["subdir"])))
            assert changed.get(name, {}) == case["changed"], case


def test_lint_finds_their_known_quirks_and_no_error(folder):
    repodata = scan_repodata(shared("patch-oracle/osx-arm64/repodata.json.zst"))
    problems = lint(folder, [("osx-arm64", repodata)])
    assert [problem for problem in problems if problem.severity == "error"] == []
    found = {(problem.file.rpartition("/")[2], problem.code) for problem in problems}
    assert found >= {
        ("questionary", "ignored-file"),
        ("invoke.yaml", "bound-capped-twice"),
        ("cinnabar.yaml", "glob-typo"),
        ("feflow.yaml", "glob-typo"),
    }
