import json
import tomllib

import jsonschema
import pytest

from abipin.config.load import parse_project
from abipin.errors import AbipinError
from support import ROOT

SCHEMA = json.loads((ROOT / "docs/abipin.schema.json").read_text())


@pytest.mark.parametrize("file", ["abipin.toml", "tests/formats/abipin-1.toml"])
def test_real_projects_are_valid(file):
    jsonschema.validate(tomllib.loads((ROOT / file).read_text()), SCHEMA)


@pytest.mark.parametrize("line", ["platforms = ['win-32']", "pythons = [3.12]", "python = []"])
def test_what_abipin_refuses_is_invalid(line, tmp_path):
    text = f"[provider]\nname = 'lib'\n[lines.1]\n{line}"
    with pytest.raises(AbipinError):
        parse_project(text, tmp_path / "abipin.toml")
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(tomllib.loads(text), SCHEMA)
