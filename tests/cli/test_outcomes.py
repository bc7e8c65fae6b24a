"""Each outcome of the commands that read and judge: its exit code and its first line."""

import json

import pytest
from click.testing import CliRunner

from abipin import cli
from abipin.checking import own_pins
from abipin.cli import options
from abipin.errors import NetworkError
from abipin.progress import listening, one_stage, progress
from support import abipin
from support.packages import PURE, build_wheel, write_files

HAS, LACKS = {"lib.py": "def f(): pass"}, {"lib.py": "def g(): pass"}


@pytest.fixture
def run(offline):
    def run(*words, expect):
        options._loaded_project.cache_clear()
        done = CliRunner().invoke(cli.abipin, list(map(str, words)), catch_exceptions=False)
        assert done.exit_code == expect, done.output
        return done.stdout

    yield run
    options._loaded_project.cache_clear()
    options.closing_notes.clear()


@pytest.fixture
def lib(isolated_env):
    def make(version, files=HAS, folder=isolated_env):
        return build_wheel(folder, "lib", version, files, tag=PURE)

    return make


@pytest.fixture
def user(tmp_path):
    def make(*requires, source="from lib import f", name="user"):
        files = source if isinstance(source, dict) else {f"{name}.py": source}
        return build_wheel(tmp_path / "built", name, "1", files, requires, PURE)

    return make


def first(text):
    return text.partition("\n")[0]


@pytest.mark.parametrize(
    ("requires", "source", "words", "code", "line"),
    [
        (["lib<1.1"], "from lib import f", "", 0, "Clean: no break of user 1 in 1 release judged."),
        (["lib"], "from lib import f", "", 1, "Fails: user 1 breaks with 1 of 2 releases judged."),
        ([], "from lib import f", "", 2, "Could not tell: user needs lib (for user), which none"),
        (["lib"], "import json", "", 0, "Nothing to compare: user 1 takes nothing from a required"),
        (["lib"], "", "--against pypi:lib", 0, "Nothing to compare: user 1 takes nothing from lib"),
        ([], "", "--against pypi:lib", 2, "Could not tell: user neither requires lib nor takes"),
        (["lib"], "from lib import f", "--contract cython", 0, "Nothing to compare under the cho"),
        (["other"], "from lib import f", "", 2, "Could not tell: user uses lib and does not requi"),
    ],
)
def test_check(run, lib, user, isolated_env, requires, source, words, code, line):
    lib("1.0"), lib("1.1", LACKS)
    build_wheel(isolated_env, "other", "1", {"other.py": ""}, ["lib"], PURE)
    said = run("check", user(*requires, source=source), *words.split(), expect=code)
    assert said.startswith(line)


def test_a_snapshot_that_cannot_show_what_is_taken_passes_nothing(run, lib, user, tmp_path):
    saved = tmp_path / "lib.json"
    assert "Saved " in run("inspect", lib("1.1", LACKS), "--output", saved, expect=0)
    saved.write_text(json.dumps(json.loads(saved.read_text()) | {"contracts": {}}))
    said = run("check", user("lib"), "--against", saved, expect=2)
    assert said.startswith("Could not tell: nothing was compared with lib 1.1, whose snapshot")
    assert run("diff", lib("1.0"), saved, expect=0).startswith("Partly compared: ")
    write_files(tmp_path, {"abipin.toml": '[provider]\nname = "lib"\n[lines.1]\n'})
    assert "is older" in abipin("pins", "--for", user("lib"), "--against", saved, expect=2).stderr


def test_a_requirement_that_is_out_of_reach_may_have_any_module(run, lib, user, monkeypatch):
    def listed(consumer, name, *others, real=own_pins.admitted_releases):
        if name == "pyyaml":
            raise NetworkError("the index does not answer", "try again")
        return real(consumer, name, *others)

    lib("1.0")
    monkeypatch.setattr(own_pins, "admitted_releases", listed)
    source = {"user/__init__.py": "from lib import f", "user/io.py": "from yaml import load"}
    said = run("check", user("lib", "pyyaml", source=source), expect=2)
    assert first(said) == "Could not tell: pyyaml could not be judged: the index does not answer."


def test_check_names_the_package_that_is_required(run, lib, user, tmp_path):
    config = '[provider]\nname = "meta"\nbinaries = "lib"\n[lines.1]\nsplit_at = "1.0"\n'
    write_files(tmp_path, {"abipin.toml": config})
    lib("1.0", LACKS)
    said = run("check", user("lib"), expect=1)
    assert "user imports 1 name from lib" in said and "meta" not in said


def test_several_files_have_one_verdict(run, lib, user, tmp_path):
    old, good = lib("1.0"), lib("1.1", folder=tmp_path)
    bad = lib("1.2", LACKS, tmp_path)
    assert first(run("diff", old, good, old, expect=0)) == "Clean: no break in any of 2 files."
    verdict = f"Fails: breaks in 1 of 2 files: {bad.name}."
    assert first(run("diff", old, good, bad, expect=1)) == verdict
    assert run("diff", old, good, bad, "--format=markdown", expect=1).startswith("**Fails: ")
    users = user("lib", source="import lib", name="idle"), user("lib")
    said = run("check", *users, "--against", bad, expect=1)
    assert said.startswith("Fails: user 1 breaks") and "Clean" not in said


@pytest.mark.parametrize("style", ["text", "markdown", "github"])
def test_a_gate_with_no_baseline_is_not_called_clean(run, lib, tmp_path, style):
    said = run("gate", lib("1.1", folder=tmp_path), "--format", style, expect=0)
    assert "No baseline: " in said and "Clean" not in said


def test_a_gate_with_a_baseline(run, lib, tmp_path):
    lib("1.0")
    assert run("gate", lib("1.1", folder=tmp_path), expect=0).startswith("Clean: no findings in")
    assert run("gate", lib("1.2", LACKS, tmp_path), expect=1).startswith("Fails: 1 break")
    assert run("gate", lib("2.0", {}, tmp_path), expect=2).startswith("Could not tell: ")


@pytest.mark.long
def test_the_gate_finds_the_baseline_that_the_output_folder_has_published(site):
    site.build("1.0.0")
    site.run("publish", "1.0.0", "--allow=incomplete")
    [wheel] = site.wheels("1.1.0").iterdir()
    assert " against 1.0.0 " in first(site.run("gate", wheel, expect=1).stdout)


def test_needs_claims_no_more_than_was_looked_for(run, user):
    assert first(run("needs", user(), expect=0)).endswith("has 1 need on other packages.")
    said = run("needs", user(), "--contract", "numpy", expect=0)
    assert said.endswith("takes nothing from other packages under the chosen contracts.\n")


def test_the_stages_within_a_stage_are_not_logged():
    heard = []
    with listening(lambda activity, stage, cell: heard.append((activity, stage))):
        with one_stage("Trying"):
            progress("Reading", stage=True)
        progress("Done", stage=True)
    assert heard == [("Trying", True), ("Reading", False), ("Done", True)]
