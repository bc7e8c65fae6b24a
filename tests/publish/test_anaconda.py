"""Publishing with rattler-build's real upload to a stand-in for Anaconda, whose CDN lags."""

import shutil

import pytest
import rattler
from packaging.version import Version

from abipin.errors import NetworkError, RefusedError
from abipin.progress import listening
from abipin.publish import status
from abipin.publish.withdraw import WithdrawalRequest, withdraw
from abipin.sources.channels import channel_url
from support import abipin
from support.packages import HOST, write_files
from support.publishing import micromamba_installs
from support.services import KEY, Anaconda

BINARIES = f"{HOST}/demo-bindings-1.1-h_0.conda"


@pytest.fixture
def anaconda(demo, monkeypatch):
    monkeypatch.setenv("ANACONDA_API_KEY", KEY)
    with Anaconda().running() as anaconda:
        demo.configure(anaconda.table("there"))
        yield anaconda


def states(demo, **options):
    rows = status.release_status(demo.destination("there"), Version("1.1"), **options)
    return {row.channel for row in rows}


@pytest.mark.slow
def test_a_release_completes_while_the_cdn_lags(demo, anaconda, micromamba, tmp_path, monkeypatch):
    assert len(demo.release("1.1", to="there").published) == 2
    assert "pending" in abipin("status", "--to", "there", cwd=demo.root, expect=1).stdout
    assert not demo.deploy("1.1", "there").changed

    monkeypatch.setattr(status, "POLL_SECONDS", 0.01)
    assert states(demo, wait=0.05) == {"pending"}

    def clone_while_it_waits(activity, stage, cell):
        if stage:
            anaconda.clone()

    with listening(clone_while_it_waits):
        assert states(demo, wait=600) == {"published"}
    abipin("status", "--to", "there", "--wait", 600, cwd=demo.root, expect=0)
    installed = micromamba_installs(micromamba, f"{anaconda.url}/cdn", "demo", tmp_path / "mamba")
    assert installed == {"demo": "1.1", "demo-bindings": "1.1"}


def test_a_new_run_during_the_lag_knows_what_is_there(demo, anaconda):
    sent = demo.release("1.1", to="there").published
    shutil.rmtree(demo.out)
    published = demo.destination("there").published().entries
    assert {each.key: each.sha256 for each in published} == {e.key: e.sha256 for e in sent}
    [baseline] = demo.destination("there").history().files
    assert baseline.fetch().version == "1.1"
    request = WithdrawalRequest(Version("1.1"), "It crashes")
    assert BINARIES in withdraw(demo.destination("there"), request, dry_run=True).packages

    anaconda.seen.clear()
    demo.stage("1.1", exports=[*sent[0].run_exports, "other"])
    with pytest.raises(RefusedError, match="with other bytes, so nothing was published"):
        demo.deploy("1.1", "there")
    assert not anaconda.writes


def test_a_wrong_key_is_told_at_once_and_before_any_write(demo, anaconda, monkeypatch):
    monkeypatch.setenv("ANACONDA_API_KEY", "dummy-wrong-key")
    with pytest.raises(NetworkError, match=r"refused \(.*401.*check ANACONDA_API_KEY"):
        demo.release("1.1", to="there")
    assert [each.path for each in anaconda.seen].count("/authentication") == 1
    assert not anaconda.writes


@pytest.mark.slow
@pytest.mark.parametrize("step", ["POST /package", "POST /release"])
def test_a_key_without_rights_is_named_though_the_status_is_hidden(demo, anaconda, step):
    anaconda.faults[step] = [(401, {"error": "Not yours"})] * 9
    with pytest.raises(NetworkError, match="hides why, and the key may lack the right"):
        demo.release("1.1", to="there")
    assert not anaconda.files


def test_netrc_does_not_replace_the_key(demo, anaconda, tmp_path, monkeypatch):
    write_files(tmp_path, {"netrc": "default login anonymous password none\n"})
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    demo.destination("there").channel.require_login()
    assert [each.headers["Authorization"] for each in anaconda.seen] == [f"token {KEY}"]


@pytest.mark.slow
@pytest.mark.parametrize("step", ["GET /release", "POST /stage", "POST /storage", "POST /commit"])
def test_each_step_tells_a_refusal_from_a_passing_fault(demo, anaconda, step):
    anaconda.faults[step] = [(503, {}), (403, {})]
    with pytest.raises(NetworkError, match=r"refused \(.*403"):
        demo.release("1.1", to="there")
    assert not anaconda.files


@pytest.mark.slow
def test_a_pre_release_is_held_under_its_label(demo, anaconda):
    demo.release("1.1rc1", to="there")
    assert [file["labels"] for file in anaconda.files.values()] == [["rc"], ["rc"]]
    assert {each.version for each in demo.destination("there").history().files} == {"1.1rc1"}
    assert not demo.deploy("1.1rc1", "there").changed


@pytest.mark.slow
def test_withdrawing_names_the_label_and_the_name_stays_taken(demo, anaconda):
    demo.release("1.1", to="there")
    request = WithdrawalRequest(Version("1.1"), "It crashes")
    move = f"anaconda move --from-label %s --to-label %s ours/demo-bindings/1.1/{BINARIES}`"
    assert move % ("main", "broken") in withdraw(demo.destination("there"), request).steps[0]
    for file in anaconda.files.values():
        file["labels"] = ["broken"]
    assert states(demo) == {"withdrawn"}
    undo = WithdrawalRequest(Version("1.1"), undo=True)
    assert move % ("broken", "main") in withdraw(demo.destination("there"), undo).steps[0]
    with pytest.raises(RefusedError, match=r"labels \['broken'\].*move it to the label main"):
        demo.deploy("1.1", "there", dry_run=True)


def test_a_private_package_is_not_made_public(demo, anaconda):
    anaconda.faults["GET /package/ours/demo-bindings"] = [(200, {"public": False})] * 9
    with pytest.raises(RefusedError, match="ours/demo-bindings is private"):
        demo.release("1.1", to="there")
    assert not anaconda.writes


@pytest.mark.parametrize("kind", ["anaconda", "feedstock"])
def test_a_destination_is_read_at_home_and_not_at_a_mirror_or_a_folder(demo, monkeypatch, kind):
    config = demo.root / "abipin.toml"
    config.write_text(config.read_text().replace("[]", "['ours', 'theirs']"))
    demo.configure(f"[destinations.there]\nchannel = {{ kind = '{kind}', name = 'ours' }}")
    home = str(rattler.Channel("ours").base_url).rstrip("/")
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", "http://127.0.0.1:1/mirror")
    assert channel_url("ours") != demo.destination("there").channel.url == home
    assert demo.destination("there").other_channels() == ["http://127.0.0.1:1/mirror/theirs"]
    write_files(demo.root.parent, {"ours/noarch/repodata.json": "{}"})
    assert channel_url("ours").startswith("file:")
    assert demo.destination("there").channel.url == home
