from pathlib import Path

import pytest
from packaging.version import Version

from abipin.config.load import load_project, parse_project
from abipin.config.promises import promise, run_exports
from abipin.errors import AbipinError
from support import ROOT, error_line

GOOD = """\
[provider]
name = "lib"

[lines.1]
pythons = [
    "3.11",
]

[[breaks]]
version = "1.2"
kind = "boundary"
reason = "Meant."
"""


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("pythons", "pytons", ":5: lines.1.pytons is not a known key; did you mean 'pythons'?"),
        ('"3.11"', "3.10", ":5: lines.1.pythons[0] is 3.1; write a string in quotes"),
        ('"boundary"', '"boundry"', ":11: breaks[0].kind cannot be 'boundry'; did you mean"),
        ('"boundary"', '"narrow"', ":9: breaks[0].symbols is missing"),
        ('reason = "Meant."', "", ":9: breaks[0].reason is missing"),
        ('"Meant."', '" "', ":12: breaks[0].reason is empty"),
        ('"1.2"', '"one"', ":10: breaks[0].version 'one' is not a version"),
        ('"1.2"', '"7.0"', ":10: breaks[0].version is in no line"),
        ('"lib"', "lib", ":2: not valid TOML (Invalid value) at `name = lib`"),
        ("[provider]", "schema = 2\n[provider]", ":1: schema is 2, and this abipin reads 1"),
        ("[lines.1]", "[lines.one]", ":4: lines.one 'one' is not a line"),
    ],
)
def test_a_fault_is_named_by_key_and_line(old, new, message):
    with pytest.raises(AbipinError) as raised:
        parse_project(GOOD.replace(old, new), Path("abipin.toml"))
    assert f"abipin.toml{message}" in str(raised.value)


def test_a_bad_file_stops_a_release_with_one_line(isolated_env, tmp_path):
    (tmp_path / "abipin.toml").write_text(GOOD.replace("kind", "knid"))
    assert "abipin.toml:11: breaks[0].knid" in error_line("release", "1.2")
    assert not (tmp_path / "dist").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig"])
def test_a_file_as_people_save_it(encoding, tmp_path):
    file = tmp_path / "prójekt one" / "abipin.toml"
    file.parent.mkdir()
    saved = GOOD.replace('"1.2"', '"v1.2"').replace('"lib"', '"LIB"').replace("\n", "\r\n")
    file.write_bytes(saved.encode(encoding))
    assert load_project(file.parent) == parse_project(GOOD, file)


@pytest.mark.parametrize(
    ("version", "exported"),
    [
        ("11.7.0", ["cuda-python >=11.7.0,<11.7.1a0"]),
        ("11.7.1rc1", ["cuda-python >=11.7.1rc1,<12.0a0"]),
        ("11.7.1", ["cuda-python >=11.7.1,<12.0a0"]),
        ("12.8.0", ["cuda-bindings >=12.8.0,<13.0a0"]),
    ],
)
def test_run_exports_follow_the_boundaries(version, exported):
    assert run_exports(load_project(ROOT), Version(version)) == exported


def test_a_line_may_be_a_minor_version():
    project = parse_project('[provider]\nname = "lib"\n[lines."0.7"]\n', Path("abipin.toml"))
    span = promise(project, Version("0.7.5"))
    assert (span.conda, span.pep440) == (">=0.7.5,<0.8a0", ">=0.7.5,<0.8")
    assert Version("0.8rc1") not in span
