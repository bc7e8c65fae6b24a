"""`patch generate` with no arguments: the project's whole patch for its channels."""

import shutil

import pytest

from abipin.channel.index import index_channel
from abipin.channel.repodata import read_instructions, records_of
from support import abipin, abipin_json, error_line
from support.cython import extension_module
from support.packages import HOST, add_conda, add_package, record

CONFIG = f"""\
[provider]
name = "toy"
channels = ["./first", "./second"]

[lines.1]
platforms = ["{HOST}", "win-64"]

[lines.2]
platforms = ["{HOST}"]
"""
RULE = "if: {name_in: [app, toy], timestamp_lt: 1700000000000}\nthen: [add_constrains: x <2]\n"


@pytest.fixture(autouse=True)
def project(isolated_env, tmp_path):
    (tmp_path / "abipin.toml").write_text(CONFIG)
    (tmp_path / "patches").mkdir()
    (tmp_path / "patches/app.yaml").write_text(RULE)
    add_package(tmp_path / "first", record("other", subdir=HOST))
    add_package(tmp_path / "second", record("app", subdir="noarch"))
    for channel in ("first", "second"):
        index_channel(tmp_path / channel)
    return tmp_path


def written(project):
    files = (project / "dist/patches").glob("*/patch_instructions.json")
    return {path.parent.name: dict(records_of(read_instructions(path))) for path in files}


def test_every_subdir_of_the_lines_gets_a_file(project):
    text = abipin("patch", "generate", expect=0).stdout
    patched = {"app-1.0-0.conda": {"constrains": ["x <2"]}}
    assert written(project) == {HOST: {}, "win-64": {}, "noarch": patched}
    assert text.startswith("The patch for the project's channels changes 1 file.")
    assert "noarch/app-1.0-0.conda\n  + constrains: x <2\n  By a reviewed rule.\n" in text
    text = abipin("patch", "generate", env={"CF_PKGS": "other"}, expect=0).stdout
    assert text.startswith("The patch for other in the project's channels changes no file.")
    assert text.endswith("Looked at 0 dependents of toy.\n")
    assert not any(written(project).values())
    abipin("patch", "generate", "--rules", "patches", expect=0)
    assert written(project)["noarch"] == patched


def test_a_missing_channel_or_subdir_writes_nothing(project):
    assert "no repodata for osx-64" in error_line("patch", "generate", "--subdir", "osx-64")
    shutil.rmtree(project / "first")
    assert "no such channel" in error_line("patch", "generate")
    assert not (project / "dist").exists()


@pytest.mark.slow
def test_a_dependent_is_judged_against_another_channels_releases(project):
    for version, kind in (("2.0", "long"), ("1.0", "int")):
        declared = f"cdef {kind} twice({kind} value)"
        source = f"{declared}:\n    return 2 * value\n"
        files = extension_module(project / "src", "toy.api", source, declarations=f"{declared}\n")
        add_conda(project / "first", "toy", version, files=files)
    user = extension_module(project / "src", "user", "from toy.api cimport twice\nn = twice(2)\n")
    filename = add_conda(project / "second", "user", "1.0", ["toy"], user).name
    for channel in ("first", "second"):
        index_channel(project / channel)

    result = abipin_json("patch", "generate", env={"CF_PKGS": "user"}, expect=0)
    assert written(project)[HOST] == {filename: {"depends": ["toy <2.0a0"]}}
    change = {"removed": ["depends: toy"], "added": ["depends: toy <2.0a0"]}
    assert result["changes"] == [{"file": f"{HOST}/{filename}", **change}]

    shutil.copy(project / "second" / HOST / filename, project / "first" / HOST)
    index_channel(project / "first")
    groups = abipin_json("patch", "diff", "--channel", "./first", expect=0)["groups"]
    assert ["derived rule 1 (from the binaries)"] in [each["rules"] for each in groups]


@pytest.mark.parametrize("rules", [(), ("--rules", "patches")], ids=["whole", "rules"])
def test_a_dependent_that_cannot_be_read_is_not_proved(project, rules):
    add_conda(project / "first", "toy", "1.0", files={"toy/__init__.py": b""})
    damaged = add_conda(project / "first", "user", "1.0", ["toy"])
    index_channel(project / "first")
    damaged.write_bytes(b"cut short")
    result = abipin_json("patch", "verify", "--channel", "./first", *rules, expect=2)
    assert [each["module"] for each in result["findings"] if each["rule"] == "unknown"] == [
        f"{HOST}/{damaged.name}"
    ]
