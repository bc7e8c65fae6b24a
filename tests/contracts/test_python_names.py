"""Python names: what a consumer's source takes, against what a provider's files have."""

import json
import sys
import textwrap

import pytest
from click.testing import CliRunner

from abipin import cli
from abipin.channel.index import index_channel
from abipin.packages.package import open_artifact
from abipin.packages.tested_imports import tested_imports as imports_of_its_tests
from support.cython import extension_module
from support.packages import (
    add_conda,
    add_package,
    build_wheel,
    distribution,
    empty_environment,
    record,
    write_files,
)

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
        "from lamp import *\nx = lost",
        "try: from lamp import lost\nexcept ImportError: import lamp.wick",
        "try: from lamp import lost\nexcept ImportError: raise RuntimeError('no lamp')",
        "try: from lamp import lost\nexcept ModuleNotFoundError: pass",
        "if something(): from lamp import lost\nelse: import lamp.wick",
        "import lamp\nif parse(lamp.__version__) >= parse('1.5'): from lamp import lost",
        "try:\n import lamp\n HAS = True\nexcept ImportError:\n HAS = False\nif HAS: lamp.lost",
        "def start():\n from lamp import lost\nstart()",
        "try: import lamp\nexcept Exception: pass\nelse: lamp.lost",
        "try:\n import lamp\n x = lamp.lost\nexcept ImportError: pass",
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
        "from lamp import *\nx = len([kept])",
        "from lamp import *\nfrom other import *\nx = lost",
        "from lamp import *\ntry: lost\nexcept NameError: pass",
        "import lamp\nif parse(lamp.__version__) < parse('2'): from lamp import lost",
        "import lamp\nlamp.lost = 1\nfrom lamp import lost",
        "import lamp\nlamp = other()\nlamp.lost",
        "with suppress(ImportError): from lamp import lost",
        "try:\n import lamp\n x = lamp.lost\nexcept (ImportError, AttributeError): pass",
        "try: import lamp, other\nexcept ImportError: pass\nelse: lamp.lost",
        "from __future__ import annotations\nimport lamp\ndef f(x: lamp.lost): pass",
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


def test_an_annotation_counts_where_python_evaluates_it(checked):
    verdict = "fails" if sys.version_info < (3, 14) else "ok"
    assert checked("import lamp\ndef f(x: lamp.lost): pass")["verdict"] == verdict


@pytest.mark.parametrize(
    ("source", "verdict"),
    [("import glow", "risky"), ("import glow, torch", "ok"), ("import torch", "ok")],
)
def test_a_package_need_not_be_named_after_its_provider(checked, source, verdict):
    files = {"room/__init__.py": "", "room/api.py": source}
    assert checked(files, old=OLD | {"glow.py": ""})["verdict"] == verdict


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


@pytest.fixture(scope="module")
def binaries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("binaries")
    return extension_module(folder, "lamp.core", "class Mode:\n    BRIGHT = 1\n")


@pytest.mark.portable
class TestCompiledModules:
    @pytest.mark.parametrize(
        ("source", "verdict"),
        [
            ("from lamp import core\ncore.Mode.BRIGHT", "ok"),
            ("from lamp import core\ncore.Mode.DIMMED", "fails"),
            ("from lamp.core import flicker", "fails"),
            ("import lamp._damaged", "unknown"),
        ],
    )
    def test_a_providers_is_asked(self, offline, tmp_path, binaries, source, verdict):
        files = binaries | {"lamp/__init__.py": b"kept = 1"}
        # Under another name it lacks its entry point.
        files |= {path.replace("core", "_damaged"): data for path, data in binaries.items()}
        release = build_wheel(tmp_path, "lamp", "2.0", files)
        user = wheel(tmp_path, "room", "1", {"room/__init__.py": source}, ["lamp"])
        assert run("check", user, "--against", release)["results"][0]["verdict"] == verdict

    @pytest.mark.parametrize(
        ("name", "source", "verdict"),
        [
            (
                "core",
                "cdef int n\nfrom lamp import (\n  kept,  # (1)\n  lost)\ndef f(): pass",
                "fails",
            ),
            ("core", "cdef int n\ntry:\n  from lamp import lost\nexcept ImportError: pass", "ok"),
            ("core", '"""\nfrom lamp import lost\ndef f(): pass\n"""\ncdef int n', "ok"),
            ("unbuilt", "from lamp import lost", "ok"),
        ],
    )
    def test_a_consumers_is_read_by_its_pyx(
        self, offline, tmp_path, binaries, name, source, verdict
    ):
        files = {path.replace("lamp/", "room/"): data for path, data in binaries.items()}
        files |= encoded({"room/__init__.py": f"from . import {name}", f"room/{name}.pyx": source})
        user = build_wheel(tmp_path, "room", "1", files, ["lamp"])
        release = wheel(tmp_path, "lamp", "2.0", NEW)
        assert run("check", user, "--against", release)["results"][0]["verdict"] == verdict


@pytest.mark.parametrize(
    ("compat", "verdict"),
    [("import lamp as l", "fails"), ("try: import lamp as l\nexcept ImportError: l = None", "ok")],
)
def test_a_module_is_followed_through_the_consumers_own(checked, compat, verdict):
    files = {"room/__init__.py": "from ._compat import l\nl.lost", "room/_compat.py": compat}
    assert checked(files)["verdict"] == verdict


@pytest.mark.parametrize(("name", "verdict"), [("lib.kept", "ok"), ("lib.lost", "fails")])
def test_a_module_that_a_class_holds_is_looked_into(checked, name, verdict):
    made = "import types\nclass Binding:\n lib = types.ModuleType('lib')\n lib.kept = 1"
    source = f"from lamp import Binding\nb = Binding()\nb.only.of_an_instance\nb.{name}"
    assert checked(source, new={"lamp/__init__.py": made})["verdict"] == verdict


@pytest.mark.parametrize(("test", "verdict"), [(">= (2,)", "fails"), ("< (2,)", "ok")])
def test_a_comparison_with_a_providers_value_is_asked_for(checked, test, verdict):
    source = f"import lamp\nif lamp.INFO {test}: from lamp import lost"
    assert checked(source, new={"lamp/__init__.py": "INFO = (2, 0)"})["verdict"] == verdict


@pytest.mark.parametrize("source", ["raise ImportError('gone')", "from .wick import x"])
def test_a_module_that_does_not_import_fails(checked, source):
    new = NEW | {"lamp/_old.py": source, "lamp/_api.py": "from . import _old\nkept = 1"}
    [finding] = checked("from lamp._api import kept", new=new)["findings"]
    assert finding["severity"] == "break"
    assert checked("from lamp import kept", new=new)["verdict"] == "ok"


def test_a_pure_provider_with_tests_is_not_imported(checked):
    new = {"lamp/__init__.py": "kept = 1 / 0", "lamp/tests/test_it.py": ""}
    assert "cannot import name" in checked("from lamp import lost", new=new)["findings"][0]["cause"]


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


def test_a_patch_caps_a_noarch_dependent_of_a_noarch_provider(offline, tmp_path):
    room = {"room.py": "from lamp import lost"}
    for name, version, files in (("lamp", "1.0", OLD), ("lamp", "2.0", NEW), ("room", "1", room)):
        index = record(name, version, ["lamp >=1"] * (name == "room"), "py_0", "noarch")
        in_site = {f"site-packages/{path}": data for path, data in encoded(files).items()}
        add_package(tmp_path, index | {"noarch": "python"}, files=in_site)
    index_channel(tmp_path)
    command = ["patch", "derive", "--provider=lamp", f"--channel={tmp_path}"]
    assert "2.0" in CliRunner().invoke(cli.abipin, command).stdout.partition("then:")[2]


@pytest.mark.parametrize("against", [False, True])
def test_an_audit_judges_a_provider_of_pure_wheels(offline, tmp_path, against):
    releases = [wheel(tmp_path, "lamp", v, files) for v, files in (("1.0", OLD), ("2.0", NEW))]
    wheel(tmp_path, "room", "1", {"room.py": "from lamp import lost"}, ["lamp>=1"])
    options = [f"--against={each}" for each in releases if against]
    found = run("audit", "--provider=lamp", f"--channel={tmp_path}", *options)
    assert [each["verdict"] for each in found["dependents"][0]["results"]] == ["ok", "fails"]


@pytest.mark.parametrize(
    ("passed_on", "exit_code"), [("import lamp", 1), ("from . import lamp", 0)]
)
def test_a_way_through_a_third_package_is_asked_for(offline, tmp_path, passed_on, exit_code):
    site = empty_environment(tmp_path / "env")
    room = """
    import hall
    if hall.BUILD >= 2:
        try: from hall.lamp import lost
        except ImportError: from lamp import lost
    """
    hall = f"{passed_on}\nimport sys\nsys.modules['hall.lamp'] = lamp\nBUILD = 3"
    packages = {
        "lamp": (NEW, []),
        "hall": ({"hall/__init__.py": hall, "hall/lamp.py": "lost = 1"}, []),
        "room": ({"room.py": room}, ["hall"]),
    }
    for name, (files, requires) in packages.items():
        write_files(site, distribution(name, "1", encoded(files), requires))
    done = CliRunner().invoke(cli.abipin, ["doctor", str(tmp_path / "env")])
    assert (done.exit_code, "cannot import name 'lost'" in done.stdout) == (exit_code, exit_code)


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
    assert "1 of 2 consumer and provider pairs does not fit" in whole.stdout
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
