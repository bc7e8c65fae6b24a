"""What scripts rely on: each command's flags, exit codes and JSON, against recorded files.

A later release may add flags and fields, and reword sentences. It may change nothing else.
ABIPIN_RECORD=1 writes the files anew, which is for additions and corrected results only.
"""

import json
import os
import re
import sys
from pathlib import Path

import click
import pytest

from abipin import cli
from abipin.channel.index import index_channel
from abipin.platforms import host_platform, host_python
from abipin.process import run
from support import abipin, commands, only_recorded_keys, provider
from support.cython import extension_module
from support.packages import add_conda, build_wheel, distribution, write_files
from support.publishing import StubProject

HERE = Path(__file__).parent
PROSE = {"cause", "fix", "detail", "error", "reason", "note", "message", "advice", "summary"}
PROJECT = """\
[provider]
name = "toy"
channels = []

[lines.1]
pythons = ["3.12", "3.13"]

[lines.1.broken]
"1.9" = "A test."
"""
RULE = """\
if:
  name: user
  timestamp_lt: 1700000000000
then:
  - replace_depends:
      old: toy >=1.0,<2
      new: toy >=1.0,<1.1a0
"""

pytestmark = pytest.mark.skipif(host_platform() != "linux-64", reason="recorded on linux-64")


class Session:
    """Runs commands, and keeps what they gave without what varies between machines."""

    def __init__(self, folder, cwd=None):
        self.folder, self.cwd, self.results = folder, cwd or folder, {}

    def run(self, *arguments):
        done = abipin(*arguments, "--json", cwd=self.cwd)
        name = self.plain(" ".join(map(str, arguments)))
        name += " (again)" * sum(each.startswith(name) for each in self.results)
        output = json.loads(self.plain(done.stdout), object_hook=without_prose)
        self.results[name] = {"exit": done.returncode, "json": output}

    def plain(self, text):
        python = host_python()
        for old, new in (
            (self.folder.as_uri(), "file://TMP"),
            (str(self.folder), "TMP"),
            (f'"python": "{python}"', '"python": "3.X"'),
            (f"cp{python.replace('.', '')}", "cp3X"),
            (f"py{python.replace('.', '')}", "py3X"),
        ):
            text = text.replace(old, new)
        text = re.sub(r"(many)?linux[\w.]*_x86_64", "LINUX", text)
        return re.sub(r"(?<=py)(3X)?h[0-9a-f]{7}_", "HASH_", re.sub(r"[0-9a-f]{64}", "SHA", text))


def without_prose(fields):
    return {key: "..." if key in PROSE and value else value for key, value in fields.items()}


def assert_as_recorded(name, found):
    file = HERE / f"{name}.json"
    if os.environ.get("ABIPIN_RECORD"):
        file.write_text(json.dumps(found, indent=1) + "\n")
    recorded = json.loads(file.read_text())
    assert only_recorded_keys(found, recorded) == recorded


def described(parameter):
    default = parameter.default if isinstance(parameter.default, str | int) else None
    words = [
        "flag" if getattr(parameter, "is_flag", False) else "value",
        *(["required"] if parameter.required else []),
        *(["repeatable"] if parameter.multiple or parameter.nargs < 0 else []),
        *([f"default {default}"] if default else []),
        *(f"or {choice}" for choice in getattr(parameter.type, "choices", ())),
    ]
    return ", ".join(words)


def test_flags():
    found = {}
    for name, command in [("", cli.abipin), *commands()]:
        options = [each for each in command.params if isinstance(each, click.Option)]
        arguments = [each for each in command.params if each not in options]
        found[name] = {flag: described(each) for each in options for flag in each.opts}
        found[name] |= {f"argument {n}": described(each) for n, each in enumerate(arguments, 1)}
    assert_as_recorded("flags", found)


def test_every_command_has_recorded_json():
    recorded = [
        line
        for file in HERE.glob("*.json")
        if file.stem != "flags"
        for line in json.loads(file.read_text())
    ]
    for name, _ in commands():
        assert any(f"{line} ".startswith(f"{name} ") for line in recorded), name


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The files of toy 1.0 and 1.1, whose one function differs, and of a consumer of 1.0."""
    files = {}
    for version, kind in (("1.1", "long"), ("1.0", "int")):
        folder, declared = tmp_path_factory.mktemp("toy"), f"cdef {kind} twice({kind} value)"
        source = f"{declared}:\n    return 2 * value\n"
        files[version] = extension_module(folder, "toy.api", source, declarations=f"{declared}\n")
    return files | {
        "user": extension_module(folder, "user", "from toy.api cimport twice\nn = twice(2)\n")
    }


@pytest.mark.portable
def test_reading_and_judging(built, isolated_env, tmp_path):
    old, new = (
        build_wheel(isolated_env, "toy", version, built[version]) for version in ("1.0", "1.1")
    )
    user = build_wheel(tmp_path / "user", "user", "1.0", built["user"], ["toy>=1.0,<2"])
    (tmp_path / "abipin.toml").write_text(PROJECT)
    for name in ("setuptools", "packaging"):  # which --confirm gives every pair
        build_wheel(isolated_env, name, "1", {})
    session = Session(tmp_path)
    session.run("inspect", old)
    session.run("diff", old, new)
    session.run("diff", old, old)
    session.run("diff", old, "absent.whl")
    session.run("gate", old)
    session.run("gate", new)
    session.run("needs", user)
    session.run("check", user, "--against", "pypi:toy")
    session.run("check", user, "--against", old, "--confirm")
    session.run("pins", "--for", user)
    session.run("pins", "1.0")
    session.run("pins", "1.9")
    session.run("audit", user)
    session.run("patch", "derive", user)
    session.run("matrix", "--line", "1")
    write_files(tmp_path, {"source/pyproject.toml": '[project]\nname = "toy"\nversion = "1.2"\n'})
    session.run("matrix", "1.2", "--jobs", "--from", "source", "--platform", "linux-64")
    session.run("cibuildwheel", "1.0", "--python", "3.12", "--platform", "win-64")
    session.results["cibuildwheel 1.0 --python 3.12 --platform win-64"]["json"]["config"] = "..."
    session.run("init", "new", "--provider", "toy")
    run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"]).require("venv")
    [site] = tmp_path.glob("env/lib/*/site-packages")
    write_files(site, distribution("toy", "1.1", built["1.1"]))
    write_files(site, distribution("user", "1.0", built["user"], ["toy>=1.0,<2"]))
    session.run("doctor", tmp_path / "env")
    session.run("cache", "prune", "--all")
    session.results["cache prune --all"]["json"] |= {"freed": 0, "areas": []}
    assert_as_recorded("reading", session.results)


@pytest.mark.portable
def test_auditing_and_patching(built, isolated_env, tmp_path):
    channel = tmp_path / "channel"
    for version in ("1.0", "1.1"):
        add_conda(channel, "toy", version, files=built[version])
    user = add_conda(channel, "user", "1.0", ["toy >=1.0,<2"], built["user"])
    index_channel(channel)
    write_files(tmp_path, {"abipin.toml": PROJECT.encode(), "rules/user.yaml": RULE.encode()})
    write_files(tmp_path, {"bad.yaml": RULE.replace("1700000000000", "1700000000").encode()})
    session = Session(tmp_path)
    session.run("audit", "--channel", channel)
    session.run("patch", "derive", "--channel", channel)
    for command in ("generate", "diff", "verify", "propose"):
        session.run("patch", command, "--channel", channel)
        session.run("patch", command, "--channel", channel, "--rules", "rules")
    session.run("patch", "diff", "--channel", channel, "--rules", "rules", "--explain", user.name)
    session.run("patch", "lint", "--channel", channel, "--rules", "rules")
    session.run("patch", "lint", "--rules", "bad.yaml")
    assert_as_recorded("patching", session.results)


@pytest.mark.portable
def test_publishing(isolated_env, tmp_path):
    demo = StubProject(tmp_path / "demo")
    demo.configure("[destinations.site]\nfolder = 'site'")
    demo.release("1.1")
    demo.add_user()
    demo.stage("1.2")
    session = Session(tmp_path, demo.root)
    session.run("publish", "1.2", "--dry-run")
    session.run("publish", "1.2")
    session.run("publish", "1.2", "--to", "site")
    session.run("publish", "--patches-only")
    session.run("draft", "1.2")
    session.run("status")
    session.run("status", "1.1", "--to", "site")
    session.run("withdraw", "1.1", "--reason", "A test.", "--yes")
    session.run("withdraw", "1.1", "--undo")
    demo.configure('[[breaks]]\nversion = "1.1.5"\nkind = "boundary"\nreason = "Found late."')
    session.run("repair", "1.1.5", "--dry-run")
    session.run("bump", "--check")
    write_files(
        demo.root, {"feed/recipe.yaml": "package:\n  name: demo-bindings\n  version: 1.2\n"}
    )
    session.run("feedstock", "feed", "--write")
    session.results["feedstock feed --write"]["json"]["request"] = "..."
    session.run("feedstock", "feed")
    session.run("bump", "1.2", "--build-number", "1")
    assert_as_recorded("publishing", session.results)


@pytest.mark.slow
def test_building(released):
    session = Session(released.folder, released.root)
    source = released.source("1.0.1", copy_type="long")
    session.run("release", "1.0.1", "--from", source)
    session.run("gate", source, "--line", "1")
    released.configure(provider.declared("1.0.1"))
    session.run("build", "1.0.1", "--from", source, "--native", "--kind", "wheel")
    session.run("release", "1.0.1", "--from", source)
    session.run("bump", "1.0.1", "--source", provider.write_tarball(source))
    assert_as_recorded("building", session.results)
