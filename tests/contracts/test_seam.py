"""A new kind of contract reaches every command by being listed."""

import json

import pytest
from click.testing import CliRunner

from abipin import cli
from abipin.contracts import CONTRACTS
from support import abipin_json
from support.cython import extension_module
from support.packages import build_wheel, distribution, empty_environment, write_files
from support.toy_contract import Colours

pytestmark = pytest.mark.portable


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Two releases of a provider, which cimports know nothing of, and a consumer of the first."""

    def module(name, text):
        source = f'def f():\n    cdef char* text = "{text}"\n    return text\n'
        return extension_module(tmp_path_factory.mktemp(name), name, source)

    return {
        "1.0": module("pigments", "gives paint:red, gives paint:blue"),
        "1.1": module("pigments", "gives paint:blue"),
        "user": module("painter", "wants paint:red"),
    }


@pytest.fixture
def run(isolated_env, monkeypatch):
    def run(*words):
        done = CliRunner().invoke(cli.abipin, [*map(str, words), "--json"], catch_exceptions=False)
        return done.exit_code, json.loads(done.stdout)

    CONTRACTS.append(Colours())
    yield run
    CONTRACTS.pop()


def rules(findings):
    return [(each["rule"], each["symbol"]) for each in findings]


def test_a_toy_contract_shows_up_in_five_commands(files, run, isolated_env, tmp_path):
    old, new = (build_wheel(isolated_env, "pigments", v, files[v]) for v in ("1.0", "1.1"))
    user = build_wheel(tmp_path, "painter", "1", files["user"], ["pigments"])
    missing = [("colour-missing", "red")]

    [need] = run("needs", user)[1]["needs"]
    assert (need["contract"], need["module"], need["symbol"]) == ("colours", "paint", "red")

    code, checked = run("check", user, "--against", "pypi:pigments")
    assert (code, [each["verdict"] for each in checked["results"]]) == (1, ["ok", "fails"])
    assert checked["range"]["pep440"] == ">=1.0,<1.1"

    code, changed = run("diff", old, new)
    assert (code, rules(changed["findings"])) == (1, missing)

    code, audited = run("audit", user, "--provider", "pigments")
    assert (code, rules(audited["dependents"][0]["results"][1]["findings"])) == (1, missing)

    site = empty_environment(tmp_path / "env")
    write_files(site, distribution("pigments", "1.1", files["1.1"]))
    write_files(site, distribution("painter", "1", files["user"], ["pigments"]))
    code, examined = run("doctor", tmp_path / "env")
    assert (code, rules(examined["findings"])) == (1, missing)
    assert examined["remedies"][0]["command"].endswith("pigments==1.0")


def test_a_snapshot_from_before_a_contract_keeps_its_verdict_with_a_warning(files, run, tmp_path):
    saved = tmp_path / "old.json"
    wheel = build_wheel(tmp_path, "pigments", "1.1", files["1.1"])
    abipin_json("inspect", wheel, "--output", saved, expect=0)  # a process that lacks the contract
    code, checked = run(
        "check", build_wheel(tmp_path, "painter", "1", files["user"]), "--against", saved
    )
    [result] = checked["results"]
    assert (code, result["verdict"], rules(result["findings"])) == (
        2,
        "ok",
        [("not-checked", None)],
    )
