import json
import shutil

import pytest

from abipin.config.load import load_project
from abipin.errors import AbipinError, RefusedError
from abipin.manifest import Check, read_manifest
from abipin.packages.package import open_artifact
from abipin.pipeline.patch_step import PatchRefused
from abipin.publish.outdir import OutputDir
from support import abipin, abipin_json, error_line
from support.building import file_states
from support.packages import HOST
from support.publishing import PASSED, assert_whole_for_readers, make_wheel, solved

SITE = '[destinations.site]\nfolder = "www"'


def test_a_release_leaves_a_channel_an_index_and_a_manifest(demo):
    deployed = demo.release("1.1")
    order = [(entry.name, entry.kind) for entry in deployed.published]
    assert order == [
        (name, kind) for name in ("demo-bindings", "demo") for kind in ("wheel", "conda")
    ]
    assert set(read_manifest(demo.out / "manifest.json").entries) == set(deployed.published)
    assert solved(demo.channel, "demo") == {"demo": "1.1", "demo-bindings": "1.1"}
    assert 'data-requires-python="&gt;=3.8"' in (demo.simple / "demo/index.html").read_text()
    assert deployed.commands["pip"].endswith(f"{demo.simple.as_uri()} demo==1.1 demo-bindings==1.1")
    assert_whole_for_readers(demo)


def test_a_second_run_changes_nothing_and_reports_the_same(demo):
    demo.release("1.1")
    demo.add_user()
    first = demo.release("1.2")
    before = file_states(demo.out)
    second = demo.release("1.2")
    assert file_states(demo.out) == before
    assert first.changed and not second.changed
    assert (second.patch.plan, second.patch.findings) == (first.patch.plan, first.patch.findings)


@pytest.mark.parametrize(("base_url", "is_here"), [("../pool", False), (f"../{HOST}", True)])
def test_no_package_is_put_where_clients_would_not_look(demo, base_url, is_here):
    demo.release("1.1")
    served = demo.channel / HOST / "repodata.json"
    served.write_text(json.dumps(json.loads(served.read_text()) | {"info": {"base_url": base_url}}))
    demo.stage("1.2")
    if not is_here:
        with pytest.raises(RefusedError, match=r"sends clients to \.\./pool"):
            demo.deploy("1.2")
        assert not list(demo.channel.glob("*/*-1.2-*"))
    assert demo.deploy("1.2", allow=() if is_here else ["warnings"]).published


def test_the_patch_is_served_and_can_be_undone(demo):
    demo.release("1.1")
    demo.add_user()
    demo.release("1.2")
    assert solved(demo.channel, "user")["demo-bindings"] == "1.1"
    shutil.rmtree(demo.root / "patches")
    assert not demo.deploy(None).changed
    assert demo.deploy(None, allow=["lifting"]).changed
    assert solved(demo.channel, "user")["demo-bindings"] == "1.2"


def test_a_patch_that_fails_its_proof_publishes_nothing(demo):
    demo.add_user()
    demo.stage("1.2")
    with pytest.raises(PatchRefused, match=r"user-1.0.*only without the patch"):
        demo.deploy("1.2")
    assert [path.name for path in demo.channel.rglob("*.*")] == ["user-1.0-h_0.conda"]
    assert len(demo.deploy("1.2", allow=["uninstallable"]).published) == 4


def test_a_dry_run_shows_the_plan_and_writes_nothing(demo):
    demo.release("1.1")
    demo.add_user()
    demo.stage("1.2")
    before = file_states(demo.out)
    shown = abipin("publish", "v1.2", "--dry-run", cwd=demo.root, expect=0).stdout
    assert file_states(demo.out) == before
    assert "+ depends: demo-bindings >=1,<1.2a0" in shown
    assert "would publish demo 1.2 to dist/: 2 conda packages and 2 wheels." in shown


@pytest.mark.parametrize(
    ("checks", "message"),
    [((), "no check"), ([Check("abi", "failed", "686 breaks")], "failed its check 'abi'")],
)
def test_only_what_passed_is_published(demo, checks, message):
    demo.stage("1.1", checks)
    with pytest.raises(RefusedError, match=message):
        demo.deploy("1.1")
    assert not demo.channel.exists()


def test_a_file_that_was_not_gated_is_refused(demo):
    wheel = demo.stage("1.1")[0].path
    stray = make_wheel(wheel.parent, "demo-bindings", "1.3")
    with pytest.raises(RefusedError, match="is in no manifest"):
        demo.deploy("1.1")
    stray.replace(wheel)
    with pytest.raises(RefusedError, match="not the file that was gated"):
        demo.deploy("1.1")


def test_other_bytes_under_a_published_name_stop_everything(demo, tmp_path):
    demo.release("1.1")
    demo.stage("1.1", number=1)
    other = make_wheel(tmp_path, "demo", "1.1", pure=True, content="# other")
    OutputDir(demo.out).stage(open_artifact(other), PASSED)
    before = file_states(demo.out)
    with pytest.raises(RefusedError, match="with other bytes"):
        demo.deploy("1.1")
    assert file_states(demo.out) == before


def test_a_lost_file_is_put_back(demo):
    demo.release("1.1")
    next(demo.simple.glob("demo/*.whl")).unlink()
    assert [entry.name for entry in demo.deploy("1.1").published] == ["demo"]


def test_a_pre_release_has_a_label_of_its_own(demo):
    deployed = demo.release("1.1", "1.2rc1")
    assert solved(demo.channel, "demo")["demo"] == "1.1"
    assert solved(demo.channel / "label/rc", "demo")["demo"] == "1.2rc1"
    assert "/channel/label/rc " in deployed.commands["conda"]


def test_only_the_latest_build_leaves(demo):
    demo.configure(SITE)
    demo.stage("1.1")
    demo.stage("1.1", number=1)
    demo.deploy("1.1", "site")
    builds = {path.stem[-3:] for path in (demo.root / "www").rglob("*.conda")}
    assert builds == {"h_1"}


def test_a_named_destination_wants_the_whole_matrix(demo):
    demo.configure(SITE)
    staged = demo.stage("1.1")
    staged[2].unstage()
    with pytest.raises(RefusedError, match=rf"lacks demo-bindings {HOST} \(conda\)"):
        demo.deploy("1.1", "site")
    assert len(demo.deploy("1.1", "site", allow=["incomplete"]).published) == 3
    shutil.rmtree(demo.out / "staging")
    OutputDir(demo.out).stage(open_artifact(demo.build("1.1")[2]), PASSED)
    assert len(demo.deploy("1.1", "site").published) == 1


@pytest.mark.parametrize("status", ["warning", "skipped"])
def test_a_doubtful_file_stays_local(demo, status):
    demo.configure(SITE)
    demo.stage("1.1", [Check("install", status, "nothing provides demo-core")])
    assert demo.deploy("1.1").changed
    with pytest.raises(RefusedError, match="nothing provides demo-core"):
        demo.deploy("1.1", "site")
    assert demo.deploy("1.1", "site", allow=["warnings"]).changed


def test_the_command_finds_the_version_or_asks_for_it(demo):
    assert "nothing is staged" in error_line("publish", cwd=demo.root)
    demo.stage("1.1")
    result = abipin_json("publish", cwd=demo.root, expect=0)
    assert (result["version"], len(result["files"])) == ("1.1", 4)
    demo.stage("1.2")
    assert "holds 1.2, 1.1; name the version" in error_line("publish", cwd=demo.root)
    assert json.loads((demo.out / "manifest.json").read_text())["schema"] == 2


def test_an_unknown_destination_gets_a_suggestion(demo):
    demo.configure(SITE)
    demo.stage("1.1")
    with pytest.raises(AbipinError, match="did you mean 'site'"):
        demo.deploy("1.1", "sites")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[destinations.local]\nfolder = 'x'", "embedded destination"),
        ("[destinations.a]", "needs either a folder"),
        ("[destinations.a.index]\nurl = 'https://example.org'", "read_url is missing"),
        ("[destinations.a.index]\nurl = 'https://me:secret@example.org'", "holds a login"),
        ("[destinations.a.channel]\nkind = 'quetz'\nname = 'c'", "url is missing"),
        ("[destinations.a.channel]\nkind = 'S3'\nname = 'c'", "did you mean 's3'"),
        ("[tags]\npattern = 'v*'", "needs {version}"),
    ],
)
def test_a_bad_destination_is_named_with_its_line(demo, text, message):
    demo.configure(text)
    with pytest.raises(AbipinError, match=r"abipin.toml:\d+: ") as raised:
        load_project(demo.root)
    assert message in str(raised.value) and "secret" not in str(raised.value)
