"""A release that loses a public Python name: the diff, the gate, and the dependents' pins."""

import json
import textwrap

import pytest
import yaml
from click.testing import CliRunner

from abipin import cli
from abipin.channel.index import index_channel
from support import abipin_json
from support.packages import PURE, add_conda, build_wheel

PROJECT = '[provider]\nname = "lamp"\n[lines.1]\n'
BREAK = '[[breaks]]\nversion = "1.1"\nkind = "narrow"\nreason = "Meant."\nsymbols = {}\n'
LAZY = "def __getattr__(name):\n  if name == 'la' + 'zy': return 1\n  raise AttributeError(name)"
OLD = "kept = lost = 1\nclass Wick:\n  def trim(self): ...\n  def light(self): ..."
NEW = "kept = 1\nclass Wick:\n  def light(self): ..."


def sources(package, files):
    files = {"__init__": files} if isinstance(files, str) else {"__init__": "", **files}
    return {f"{package}/{name}.py": textwrap.dedent(text).encode() for name, text in files.items()}


def wheel(folder, version, files, name="lamp", requires=()):
    return build_wheel(folder, name, version, sources(name, files), requires, PURE)


def run(*words):
    done = CliRunner().invoke(cli.abipin, [*map(str, words), "--json"], catch_exceptions=False)
    return done.exit_code, json.loads(done.stdout)


def subjects(result, rule=None):
    found = (each for each in result["findings"] if each["severity"] != "info")
    return {
        ".".join(filter(None, (each["module"], each["symbol"])))
        for each in found
        if each["rule"] == rule or (rule is None and each["severity"] == "break")
    }


@pytest.mark.parametrize(
    ("old", "new", "lost"),
    [
        (OLD, NEW, "lost Wick.trim"),
        ({"a/__init__": "x = 1", "a/b": "", "_c": "y = 1", "tests/d": ""}, {}, "a"),
        ("import enum\nclass E(enum.Enum): A = 1", "import enum\nclass E(enum.Enum): B = 1", "E.A"),
        (
            {"a": "import os\nfrom re import sub\nfrom json import load as load"},
            {"a": ""},
            "a.load",
        ),
        ("__all__ = ['a']\na = b = 1", "", "a"),
        ({"__init__": "from os import sep\nfrom ._a import x", "_a": "x = 1"}, {}, "x"),
        ({"a": "from ._b import *", "_b": "import os\nx = 1"}, {"a": ""}, "a.x"),
        ("x = 1", "import typing\nif typing.TYPE_CHECKING: x = 1", "x"),
        ("x = y = 1\ndel y\nfor z in ():\n  pass\nif __name__ == '__main__': w = 1", "x = 1", ""),
        (OLD, {"__init__": "from ._a import *", "_a": OLD}, ""),
        ("class A:\n  x = 1", "class _B:\n  x = 1\nclass A(_B): ...", ""),
        ("class A(dict):\n  x = 1\n  def get(s): ...", "class A(dict):\n  def f(s): s.x = 1", ""),
        ("lazy = lost = 1", LAZY, "lost"),
    ],
)
def test_what_is_lost(offline, tmp_path, old, new, lost):
    code, result = run("diff", wheel(tmp_path, "1.0", old), wheel(tmp_path, "1.1", new))
    assert subjects(result) == {f"lamp.{name}" for name in lost.split()}
    assert code == bool(lost)


def test_a_module_that_moved_to_a_requirement_is_not_lost(isolated_env, tmp_path):
    files = {"home/lamp.py": b"x = 1", "home/wick.py": b"x = 1", "home/oil.py": b"x = 1"}
    old = build_wheel(tmp_path, "lamp", "1.0", files, (), PURE)
    new = build_wheel(tmp_path, "lamp", "1.1", {"home/lamp.py": b"x = 1"}, ["spares"], PURE)
    build_wheel(isolated_env, "spares", "1", {"home/wick.py": b"x = 1"}, (), PURE)
    assert subjects(run("diff", old, new)[1]) == {"home.oil"}


def test_a_saved_snapshot_has_the_names_and_an_older_one_is_not_checked(offline, tmp_path):
    saved = tmp_path / "saved.json"
    old = wheel(tmp_path, "1.0", {"a": "lost = 1", "b": "lazy = 1"})
    _, snapshot = run("inspect", wheel(tmp_path, "1.1", {"a": "", "b": LAZY}), "-o", saved)
    _, result = run("diff", old, saved)
    assert (subjects(result), subjects(result, "unknown")) == ({"lamp.a.lost"}, {"lamp.b.lazy"})
    del snapshot["contracts"]["public-names"]
    saved.write_text(json.dumps(snapshot))
    code, result = run("diff", old, saved)
    assert (code, [each["rule"] for each in result["findings"]]) == (0, ["not-checked"])


def test_the_gate_refuses_a_loss_until_the_name_itself_is_declared(offline, tmp_path):
    old, new = wheel(tmp_path, "1.0", {"__init__": OLD, "oil": ""}), wheel(tmp_path, "1.1", NEW)

    def gated(entries, expect):
        (tmp_path / "abipin.toml").write_text(PROJECT + entries)
        return abipin_json("gate", new, "--baseline", old, expect=expect)

    advice = gated("", 1)["advice"]
    assert 'kind = "narrow"' in advice
    gated(advice.replace("SAY WHY", "Meant."), 0)
    result = gated(BREAK.format(["lamp", "lamp.lots", "lamp.oil", "lamp.Wick.trim"]), 1)
    assert subjects(result, "unmatched-symbol") == {"lamp.lots"}
    assert "Did you mean 'lamp.lost'?" in [each["fix"] for each in result["findings"]]


USERS = {
    "top": "from lamp import lost",
    "late": "import lamp\ndef f(): return lamp.lost",
    "lazy": "def f():\n  from lamp import lost",
    "member": "from lamp import Wick\ndef f(): Wick().trim()",
}
OTHERS = {
    "kept": "import lamp\ndef f(hedge): return lamp.kept, hedge.trim()",
    "asks": "import lamp\ndef f(): return lamp.lost if hasattr(lamp, 'lost') else 0",
    "tries": "import lamp\ndef f():\n  try: return lamp.lost\n  except AttributeError: return 0",
}


def test_only_the_users_of_a_declared_name_are_patched(offline, tmp_path):
    symbols = ["lamp.lost", "lamp.Wick.trim", "lamp.kept"]  # the last changed only for C
    (tmp_path / "abipin.toml").write_text(PROJECT + BREAK.format(symbols))
    channel = tmp_path / "channel"
    for version, source in (("1.0", OLD), ("1.1", NEW), ("1.2", NEW)):
        add_conda(channel, "lamp", version, files=sources("lamp", source))
    for name, source in (USERS | OTHERS).items():
        add_conda(channel, name, "1", ["lamp >=1.0,<2.0a0"], sources(name, source))
    index_channel(channel)
    result = abipin_json("patch", "derive", "--channel", channel)
    [rule] = yaml.safe_load_all(result["text"])
    assert rule["if"]["name_in"] == sorted(USERS)
    assert rule["then"][0]["replace_depends"]["new"] == "lamp >=1.0,<1.1a0"
