"""audit and patch derive on conda packages that are named by ref, file or folder."""

import json
import shutil

import pytest
import yaml

from abipin.auditing.survey import AuditOptions
from abipin.channel.index import index_channel, unpatched_repodata
from abipin.errors import AbipinError
from abipin.packages.package import Package
from abipin.patches.engine import generate
from abipin.patches.lint import lint
from abipin.patches.rules import load_rules
from abipin.pins.limits import build_pattern
from support import abipin, abipin_json, error_line, native
from support.packages import HOST

pytestmark = [native.only_on_linux, pytest.mark.usefixtures("offline")]

KILN = ("--provider", "kiln")
OWN_PIN = "kiln >=2.11.3,<3.0a0"


@pytest.fixture(scope="module")
def channel(tmp_path_factory):
    """It serves patched pins. kiln 2.13.2 lacks what `user` calls, and `idle` calls nothing."""
    folder = tmp_path_factory.mktemp("named") / "channel"
    whole, lacking = (
        native.library("libkiln.so.1", native.defining(name)) for name in ("kiln_cool", "kiln_fire")
    )
    for version, library in (("2.11.3", whole), ("2.13.2", lacking)):
        native.conda_package(folder, "kiln", version, {"lib/libkiln.so.1": library})
    program = native.program(native.calling("kiln_cool"), libraries={"libkiln.so.1": whole})
    for name, version, pin in (
        ("user", "1", OWN_PIN),
        ("user", "2", OWN_PIN),
        ("lost", "1", "kiln <2"),
    ):
        native.conda_package(
            folder, name, version, {"bin/user": program}, [pin], {"kiln": "2.11.3"}
        )
    native.conda_package(
        folder,
        "idle",
        "1",
        {"lib/libidle.so.1": native.library("libidle.so.1", native.defining("idle"))},
        [OWN_PIN],
    )
    index_channel(folder)
    for path in folder.glob("*/repodata*"):
        if path.name == "repodata.json":
            path.write_text(path.read_text().replace(OWN_PIN, "kiln ==2.11.3"))
        else:
            path.unlink()
    return folder


def file_of(channel, stem):
    [path] = (channel / HOST).glob(f"{stem}-*")
    return path


def test_a_rule_starts_from_the_own_pin_and_matches_no_unseen_file(channel, tmp_path):
    derive = ("patch", "derive", *KILN)
    abipin(*derive, "conda:user=2", "--channel", channel, "--output", tmp_path / "rules", expect=0)
    assert not lint(tmp_path / "rules")
    repodata = unpatched_repodata(channel)[HOST]
    patched = generate(load_rules(tmp_path / "rules"), repodata, HOST)["packages.conda"]
    user = file_of(channel, "user-2")
    assert patched == {user.name: {"depends": ["kiln >=2.11.3,<2.12.0a0"]}}

    renamed = shutil.copy(user, tmp_path / "download.conda")
    for named in ([user], [renamed, "--channel", channel], [channel, "--package", "user>=2"]):
        said = abipin(*derive, *named, expect=0).stdout
        assert said == (tmp_path / "rules/kiln-derived.yaml").read_text()


def test_a_folder_need_not_be_indexed(channel, tmp_path):
    flat = shutil.copytree(
        channel / HOST, tmp_path / "flat", ignore=shutil.ignore_patterns("*.json*")
    )
    (flat / "cut-1-0.conda").write_bytes(b"PK")
    for place in ([flat], ["--channel", flat]):
        counts = abipin_json("audit", *KILN, *place, expect=1)["counts"]
        assert counts == {"breaking": 2, "unknown": 2, "fitting": 0, "not_compared": 1}
    assert "holds no package" in error_line("audit", *KILN, channel / "noarch")


def test_what_was_not_compared_is_not_called_fine(channel, tmp_path):
    idle, page = file_of(channel, "idle-1"), tmp_path / "audit.html"
    said = abipin("audit", idle, *KILN, "--html", page, expect=0).stdout
    assert "1 for which nothing was compared" in said
    assert "fine" not in said and "no compiled module" not in said
    assert "<title>Nothing was compared" in page.read_text(encoding="utf-8")
    derived = json.loads(abipin("patch", "derive", idle, *KILN, "--json", expect=0).stdout)
    assert derived["not_compared"] == [f"{HOST}/{idle.name}"]
    assert "nothing was compared" in derived["text"] and not yaml.safe_load(derived["text"])


@pytest.mark.parametrize("command", [["audit"], ["patch", "derive"]])
def test_with_no_usable_release_both_cannot_tell(channel, command):
    said = abipin(*command, file_of(channel, "lost-1"), *KILN, expect=2).stdout
    assert "1 unknown" in said


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("arrow-*", "0.17.0=a_0 0.17.0=b_1 0.17.1=a_0"),
        ("[!b]rrow-cp[p]", "0.17.0=a_0 0.17.0=b_1 0.17.1=a_0"),
        ("arrow-cpp=0.17.0", "0.17.0=a_0 0.17.0=b_1"),
        ("arrow-cpp=0.17.0=b*", "0.17.0=b_1"),
        ("arrow-* >0.17.0", "0.17.1=a_0"),
        ("arrow-cpp!=0.17.0", "0.17.1=a_0"),
        ("arrow-cpp[build=b_1]", "0.17.0=b_1"),
        ("arrow=0.17", ""),
    ],
)
def test_package_takes_a_glob_or_a_match_spec(spec, expected):
    builds = (("0.17.0", "a_0"), ("0.17.0", "b_1"), ("0.17.1", "a_0"))
    files = [Package("conda", "arrow-cpp", version, build=build) for version, build in builds]
    chosen = AuditOptions(packages=[spec]).selected(files)
    assert [f"{each.version}={each.build}" for each in chosen] == expected.split()


@pytest.mark.parametrize(("breaking", "expected"), [("0", "h*"), ("hb_0", "ha_1007")])
def test_a_pin_on_builds_keeps_all_that_fit_or_the_newest(breaking, expected):
    builds = (("hf_3", 3), ("ha_1007", 1007), (breaking, 0))
    files = [Package("conda", "kiln", "1", build=b, build_number=number) for b, number in builds]
    assert build_pattern(files[:2], files) == expected


def test_a_bad_match_spec_is_refused():
    with pytest.raises(AbipinError, match="not a match spec"):
        AuditOptions(packages=["arrow-cpp >=>1"])
