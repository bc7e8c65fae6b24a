"""Python names: what a consumer's source takes, against what a provider's files have."""

import json
import textwrap

import pytest
from click.testing import CliRunner

from abipin import cli
from abipin.channel.index import index_channel
from abipin.packages.package import open_artifact
from abipin.packages.tested_imports import tested_imports as imports_of_its_tests
from support.cython import extension_module
from support.packages import add_conda, build_wheel, distribution, empty_environment, write_files

PURE = "py3-none-any"
OLD = {"lamp/__init__.py": "__version__ = '1.0'\nkept = lost = 1", "lamp/wick.py": ""}
NEW = {"lamp/__init__.py": "__version__ = '2.0'\nkept = 1"}
LAZY = """
def __getattr__(name):
    if name in {}:
        return 1
    raise AttributeError(name)
kept = 1
"""


def encoded(files):
    return {path: textwrap.dedent(text).encode() for path, text in files.items()}


def wheel(folder, name, version, files, requires=()):
    return str(build_wheel(folder, name, version, encoded(files), requires, PURE))


def run(*words):
    done = CliRunner().invoke(cli.abipin, [*map(str, words), "--json"], catch_exceptions=False)
    return json.loads(done.stdout)


@pytest.fixture
def checked(offline, tmp_path):
    """Gives the result for a consumer's files with lamp 2.0, beside which lamp 1.0 lies."""

    def check(files, *options, new=NEW, old=OLD, requires=("lamp",)):
        files = {"room/__init__.py": files} if isinstance(files, str) else files
        wheel(tmp_path, "lamp", "1.0", old)
        release = wheel(tmp_path, "lamp", "2.0", new)
        consumer = wheel(tmp_path, "room", "1", files, requires)
        return run("check", consumer, "--against", release, *options)["results"][0]

    return check


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("from lamp import lost", "ImportError: cannot import name 'lost' from 'lamp'"),
        ("import lamp.wick", "ModuleNotFoundError: No module named 'lamp.wick'"),
        ("__import__('lamp').lost", "AttributeError: module 'lamp' has no attribute 'lost'"),
    ],
)
def test_a_lost_name_fails_with_the_real_error(checked, source, error):
    result = checked(source)
    assert (result["verdict"], result["findings"][0]["cause"]) == ("fails", error)


@pytest.mark.parametrize(
    "source",
    [
        "import lamp as l\nclass A(l.lost): pass",
        "try: from lamp import lost\nexcept ImportError: import lamp.wick",
        "try: from lamp import lost\nexcept ImportError: raise RuntimeError('no lamp')",
        "try: from lamp import lost\nexcept ModuleNotFoundError: pass",
        "if something(): from lamp import lost\nelse: import lamp.wick",
        "import lamp\nif parse(lamp.__version__) >= parse('1.5'): from lamp import lost",
        "try:\n import lamp\n HAS = True\nexcept ImportError:\n HAS = False\nif HAS: lamp.lost",
        "def start():\n from lamp import lost\nstart()",
        "from lamp import lost\nprint 'of another Python'",
    ],
)
def test_what_every_way_reaches_fails(checked, source):
    assert checked(source)["verdict"] == "fails"


@pytest.mark.parametrize(
    "source",
    [
        "try: from lamp import lost\nexcept ImportError: from lamp import kept",
        "try: from lamp import kept\nexcept ImportError: from lamp import lost",
        "try: from lamp import lost\nexcept ImportError: lost = None",
        "try: import lamp.wick\nexcept ModuleNotFoundError: pass",
        "try: from lamp import lost\nexcept ImportError: from other import lost",
        "from typing import TYPE_CHECKING\nif TYPE_CHECKING: from lamp import lost",
        "if __name__ == '__main__': from lamp import lost",
        "import lamp\nif hasattr(lamp, 'lost'): lamp.lost",
        "import lamp\nx = lamp.kept or lamp.lost",
        "import lamp\nif parse(lamp.__version__) < parse('2'): from lamp import lost",
        "import lamp\nlamp.lost = 1\nfrom lamp import lost",
        "import lamp\nlamp = other()\nlamp.lost",
        "with suppress(ImportError): from lamp import lost",
        "def later():\n from lamp import lost",
        "def start():\n if done(): return\n from lamp import lost\nstart()",
    ],
)
def test_what_has_a_way_out_is_ok(checked, source):
    assert checked(source)["verdict"] == "ok"


@pytest.mark.parametrize(
    ("path", "source", "requires", "verdict"),
    [
        ("room/api.py", "", "lamp", "risky"),
        ("room/api.py", "", "lamp; extra == 'lit'", "ok"),
        ("room/api.py", "import torch\n", "lamp", "ok"),
        ("room/_unused.py", "", "lamp", "ok"),
        ("room/tests/test_it.py", "", "lamp", "ok"),
        ("room/examples/one.py", "", "lamp", "ok"),
    ],
)
def test_another_module_counts_if_it_is_for_every_user(checked, path, source, requires, verdict):
    files = {"room/__init__.py": "", path: f"{source}from lamp import lost"}
    result = checked(files, requires=[requires])
    assert result["verdict"] == verdict
    assert all("room.api" in each["cause"] for each in result["findings"])


COMMAND = {
    "room/__init__.py": "",
    "room/_cli.py": "def main():\n from lamp import lost",
    "room-1.dist-info/entry_points.txt": "[console_scripts]\nroom = room._cli:main\n",
}


@pytest.mark.portable
@pytest.mark.parametrize(("name", "verdict"), [("lit", "ok"), ("lost", "fails")])
def test_compiled_code_may_put_a_name_into_its_package(offline, tmp_path, name, verdict):
    files = extension_module(tmp_path, "lamp._fill", "import sys\nsys.modules['lamp'].lit = 1\n")
    files["lamp/__init__.py"] = b"from . import _fill\nkept = 1"
    release = build_wheel(tmp_path, "lamp", "2.0", files)
    user = wheel(tmp_path, "room", "1", {"room/__init__.py": f"from lamp import {name}"}, ["lamp"])
    assert run("check", user, "--against", release)["results"][0]["verdict"] == verdict


def test_a_command_counts(checked):
    assert "does not start" in checked(COMMAND)["findings"][0]["cause"]


@pytest.mark.parametrize(
    ("source", "verdict"),
    [("lost = 1", "ok"), ("lost = 1\n__all__ = ['lost']", "ok"), ("kept = 1", "fails")],
)
def test_star_imports_are_followed(checked, source, verdict):
    new = {"lamp/__init__.py": "from ._all import *", "lamp/_all.py": source}
    assert checked("from lamp import lost", new=new)["verdict"] == verdict


@pytest.mark.parametrize(("module", "verdict"), [("ns.old", "fails"), ("ns.anothers", "ok")])
def test_a_module_in_a_namespace_is_the_providers_if_it_once_had_it(checked, module, verdict):
    old, new = {"ns/old.py": "", "ns/new.py": ""}, {"ns/new.py": ""}
    assert checked(f"import {module}", old=old, new=new)["verdict"] == verdict


def test_a_snapshot_from_before_the_contract_keeps_its_verdict(offline, tmp_path):
    saved = {"name": "lamp", "version": "2.0", "python": "3.11", "platform": "noarch"}
    saved |= {"filename": "lamp.whl", "sha256": "0" * 64, "modules": {}, "other_modules": ["lamp"]}
    (tmp_path / "lamp.json").write_text(json.dumps(saved | {"schema": 1}))
    consumer = wheel(tmp_path, "room", "1", {"room.py": "from lamp import lost"}, ["lamp"])
    [result] = run("check", consumer, "--against", tmp_path / "lamp.json")["results"]
    assert result["verdict"] == "ok"
    assert [each["rule"] for each in result["findings"]] == ["not-checked"]


def test_an_audit_caps_a_pure_dependent(offline, tmp_path):
    channel = tmp_path / "channel"
    add_conda(channel, "lamp", "1.0", files=encoded(OLD))
    add_conda(channel, "lamp", "2.0", files=encoded(NEW))
    add_conda(channel, "room", "1", ["lamp >=1"], {"room.py": b"from lamp import lost"})
    index_channel(channel)
    [dependent] = run("audit", "--provider=lamp", f"--channel={channel}")["dependents"]
    assert [each["verdict"] for each in dependent["results"]] == ["ok", "fails"]
    assert dependent["range"]["conda"] == ">=1.0,<2.0a0"


def test_doctor_asks_the_provider_and_only_notes_a_dead_module(offline, tmp_path):
    site = empty_environment(tmp_path / "env")
    packages = {
        "lamp": {"lamp/__init__.py": LAZY.format(["made"])},
        "hall": {"hall/__init__.py": "from lamp import made", "hall/api.py": "import lamp.wick"},
        "room": {"room.py": "from lamp import lost"},
    }
    for name, files in packages.items():
        write_files(site, distribution(name, "1", encoded(files), ["lamp"] * (name != "lamp")))

    def doctor(*options):
        return CliRunner().invoke(cli.abipin, ["doctor", str(tmp_path / "env"), *options])

    whole = doctor()
    assert "room 1 does not import with lamp 1" in whole.stdout
    assert "cannot import name 'lost' from 'lamp'" in whole.stdout
    assert "1 of 2 consumer and provider pairs fit" in whole.stdout
    assert "abipin doctor --package hall" in whole.stdout
    named = doctor("--package", "hall")
    assert (named.exit_code, "hall.api does not import" in named.stdout) == (1, True)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("info/test/run_test.py", "print(\"import: 'room.api'\")\nimport room.api\n"),
        ("info/tests/tests.yaml", "- python:\n    imports:\n    - room.api\n    - other\n"),
    ],
)
def test_what_a_conda_package_tests_is_read(offline, tmp_path, name, text):
    files = {"room/__init__.py": b"", "room/api.py": b""}
    path = add_conda(tmp_path, "room", "1", files=files, info={name: text.encode()})
    assert imports_of_its_tests(open_artifact(path)) == {"room.api"}


@pytest.mark.slow
class TestWithRealImports:
    @pytest.fixture
    def offline(self):
        """Installing a pair takes packages from the index."""

    @pytest.mark.parametrize(("made", "verdict"), [(["lost"], "ok"), ([], "fails")])
    def test_a_name_that_is_made_at_run_time_is_asked_for(self, checked, made, verdict):
        new = {"lamp/__init__.py": LAZY.format(made)}
        assert checked("from lamp import lost", new=new)["verdict"] == verdict

    def test_a_name_that_another_module_puts_in_is_no_loss(self, checked):
        fill = "import lamp\nlamp.__dict__.update(lost=1)"
        new = {"lamp/__init__.py": "from . import fill", "lamp/fill.py": fill}
        assert checked("from lamp import lost", new=new)["verdict"] == "ok"

    def test_any_error_fails_if_another_release_has_none(self, checked):
        source = "import lamp\nassert lamp.__version__ < '2', 'too bright'"
        result = checked(source, "--confirm", requires=["lamp>=1"])
        assert (result["verdict"], result["confirmed"]) == ("fails", "fails")
        assert "too bright" in result["findings"][0]["cause"]

    def test_an_import_does_not_clear_a_command(self, checked):
        result = checked(COMMAND, "--confirm")
        assert (result["verdict"], result["confirmed"]) == ("fails", "ok")
