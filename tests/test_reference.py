"""The generated reference is up to date, and its generator misses no description."""

import dataclasses
import importlib
import re
import tomllib

import click
import pytest

from abipin.config.load import parse_project
from support import ROOT


@pytest.fixture
def pages(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    return importlib.import_module("reference_pages")


@dataclasses.dataclass
class Described:
    after: str = "# no comment"  # what follows
    # What stands above,
    # on two lines.
    above: int = 0
    bare: int = 0


def test_no_generated_file_is_stale(pages):
    files = pages.generated_files()
    stale = [path.name for path, text in files.items() if path.read_text("utf-8") != text]
    assert not stale, "run scripts/reference"


def test_a_field_needs_its_comment(pages):
    meaning = pages.descriptions.meaning
    assert meaning(Described, "after") == "What follows."
    assert meaning(Described, "above") == "What stands above, on two lines."
    with pytest.raises(pages.descriptions.Undescribed, match=r"Described\.bare"):
        meaning(Described, "bare")


@pytest.mark.parametrize(
    ("text", "fault"),
    [("Do it.", "example"), ("Do it.\n\n\b\nExample:\n  abipin new", "new --fast")],
)
def test_a_command_needs_an_example_and_help_for_each_option(pages, text, fault):
    command = click.Command("new", help=text, params=[click.Option(["--fast"])])
    with pytest.raises(pages.descriptions.Undescribed, match=fault):
        pages.commands.section("new", command)


def test_the_rules_and_variables_of_the_source_are_found(pages):
    found = pages.rules.rules_in_source()
    assert {"verdict-differs", "cap-kept", "pin-too-tight", "file-missing"} <= found
    groups = tomllib.loads((ROOT / "src/abipin/config/variables.toml").read_text())
    del groups["own"]["ABIPIN_TOOLS"], groups["own"]["CXX"]
    assert pages.configuration.undescribed_variables(groups) == {"ABIPIN_TOOLS", "CXX"}


def test_the_examples_of_abipin_toml_are_valid(tmp_path):
    page = (ROOT / "docs/reference/configuration.md").read_text("utf-8")
    small, fuller = re.findall(r"```toml\n(.*?)```", page, re.DOTALL)
    assert parse_project(small, tmp_path / "abipin.toml").provider.name == "cymem"
    assert len(parse_project(fuller, tmp_path / "abipin.toml").destinations) == 3
