"""Publishing to pypiserver, an S3 server and Quetz, all on loopback."""

import shutil

import pytest
import requests

from abipin.errors import AbipinError, NetworkError, RefusedError
from abipin.packages.archives import zstd
from abipin.packages.package import open_artifact
from abipin.pipeline.patch_step import PatchRefused
from abipin.publish.outdir import OutputDir
from support import abipin, error_line, servers
from support.packages import HOST, write_files
from support.publishing import (
    PASSED,
    assert_whole_on_servers,
    make_wheel,
    micromamba_installs,
    pip_installs,
    solved,
)

pytestmark = pytest.mark.long

WRITES = ("PUT", "POST", "DELETE")
RELEASE = {("demo", "1.1"), ("demo-bindings", "1.1")}


@pytest.fixture(autouse=True)
def solver_may_ask_loopback(demo, monkeypatch):
    monkeypatch.delenv("ABIPIN_OFFLINE")


def writes(remote):
    return [path for method, path in remote.faults.seen if method in WRITES]


def test_pip_and_micromamba_install_what_was_published(demo, remote, micromamba, tmp_path):
    demo.release("1.1", to="remote")
    remote.upload(demo.add_user(tmp_path / "theirs"))
    demo.stage("1.2")
    abipin("publish", "1.2", "--to", "remote", cwd=demo.root, expect=0)
    wheels = pip_installs(f"{remote.index}/simple", "demo", tmp_path / "pip")
    assert wheels == {"demo": "1.2", "demo_bindings": "1.2"}
    packages = micromamba_installs(micromamba, remote.channel, "user", tmp_path / "mamba")
    assert packages == {"user": "1.0", "demo-bindings": "1.1"}
    assert solved(remote.channel, "demo")["demo"] == "1.2"
    abipin("status", "--to", "remote", cwd=demo.root, expect=0)
    assert not demo.channel.exists()


def test_a_second_run_and_a_dry_run_write_nothing(demo, remote, monkeypatch):
    demo.release("1.1", to="remote")
    remote.faults.seen.clear()
    assert not demo.deploy("1.1", "remote").changed
    monkeypatch.delenv("TWINE_PASSWORD")
    demo.stage("1.2")
    assert len(demo.deploy("1.2", "remote", dry_run=True).published) == 4
    with pytest.raises(AbipinError, match="TWINE_PASSWORD is not set"):
        demo.deploy("1.2", "remote")
    assert not writes(remote)


def test_other_bytes_on_the_index_stop_the_channel_too(demo, remote, tmp_path):
    demo.release("1.1", to="remote")
    shutil.rmtree(demo.out)
    demo.stage("1.1", number=1)
    other = make_wheel(tmp_path, "demo", "1.1", pure=True, content="# other")
    OutputDir(demo.out).stage(open_artifact(other), PASSED)
    remote.faults.seen.clear()
    with pytest.raises(RefusedError, match="with other bytes"):
        demo.deploy("1.1", "remote")
    assert not writes(remote)


@pytest.mark.parametrize("method", ["POST", "PUT", "GET"])
def test_passing_faults_are_retried(demo, remote, method):
    faults = (429, 503) if method == "GET" else (429, 503, "drop", "drop-after")
    waiting = remote.faults.on_first([method], *faults)
    demo.release("1.1", to="remote")
    assert not waiting
    assert assert_whole_on_servers(remote) == (RELEASE, RELEASE)


@pytest.mark.parametrize(("method", "login"), [("POST", "TWINE_PASSWORD"), ("PUT", "AWS_SECRET")])
def test_a_403_is_one_line_and_a_rerun_completes(demo, remote, method, login):
    demo.stage("1.1")
    remote.faults.on_first([method], None, 403)
    line = error_line("publish", "--to", "remote", cwd=demo.root)
    assert "refused (HTTP 403" in line and login in line
    assert_whole_on_servers(remote)
    demo.deploy("1.1", "remote")
    assert assert_whole_on_servers(remote) == (RELEASE, RELEASE)


def test_a_server_that_stays_down_is_given_up(demo, remote):
    remote.faults.decide = lambda method, path: 503 if method == "POST" else None
    with pytest.raises(NetworkError, match=r"failed 6 times \(HTTP 503"):
        demo.release("1.1", to="remote")
    assert ("demo", "1.1") not in assert_whole_on_servers(remote)[0]


def test_credentials_are_never_shown_or_stored(demo, remote):
    demo.stage("1.1")
    wrong = {"TWINE_PASSWORD": "wrong-password"}
    runs = [
        abipin("publish", "--to", "remote", cwd=demo.root, env=wrong, expect=2),
        abipin("publish", "--to", "remote", "--json", cwd=demo.root, expect=0),
    ]
    ours = (path for place in (demo.root, demo.root.parent / "cache") for path in place.rglob("*"))
    texts = [path.read_text("latin-1") for path in ours if path.is_file()]
    texts += [run.stdout + run.stderr for run in runs]
    for secret in ("wrong-password", servers.PASSWORD, *servers.S3_KEYS.values()):
        assert not any(secret in text for text in texts)


def test_a_file_that_comes_back_changed_is_reported(demo, remote, tmp_path):
    def spoil(method, path):
        if path.startswith("/packages/"):
            next((tmp_path / "pypiserver/packages").glob("*.whl")).write_bytes(b"spoilt")

    remote.faults.decide = spoil
    with pytest.raises(AbipinError, match="gives other bytes for demo_bindings"):
        demo.release("1.1", to="remote")


def test_a_withdrawal_lives_in_the_bucket(demo, remote):
    demo.release("1.1", "1.2", to="remote")
    shutil.rmtree(demo.out)
    arguments = ("1.2", "--to", "remote")
    shown = abipin("withdraw", *arguments, "--reason", "Crashes", cwd=demo.root, expect=0).stdout
    assert "Yank demo-bindings 1.2" in shown
    demo.deploy(None, "remote")
    assert solved(remote.channel, "demo")["demo"] == "1.1"
    assert requests.get(f"{remote.channel}/noarch/demo-1.2-h_0.conda").ok
    assert "live" in abipin("status", *arguments, cwd=demo.root, expect=1).stdout
    abipin("withdraw", *arguments, "--undo", cwd=demo.root, expect=0)
    assert solved(remote.channel, "demo")["demo"] == "1.2"


def test_a_pre_release_gets_its_label_in_the_bucket(demo, remote):
    demo.release("1.1", "1.2rc1", to="remote")
    assert solved(remote.channel, "demo")["demo"] == "1.1"
    assert solved(f"{remote.channel}/label/rc", "demo")["demo"] == "1.2rc1"


def test_another_tools_compressed_index_cannot_hide_the_patch(demo, remote, tmp_path):
    stale = {f"{HOST}/{name}.json.zst": b"stale" for name in ("repodata", "run_exports")}
    for path in write_files(tmp_path / "stale", stale).glob("*/*"):
        remote.upload(path)
    demo.release("1.1", to="remote")
    plain, packed, exports = (
        requests.get(f"{remote.channel}/{HOST}/{name}")
        for name in ("repodata.json", "repodata.json.zst", "run_exports.json.zst")
    )
    assert zstd.decompress(packed.content) == plain.content and not exports.ok
    assert packed.headers["Cache-Control"] == "no-cache, max-age=0"
    [first] = plain.json()["packages.conda"].values()
    demo.release("1.1.1", to="remote")
    later = requests.get(plain.url).json()["packages.conda"]
    earlier, newer = (each["indexed_timestamp"] for _, each in sorted(later.items()))
    assert first["indexed_timestamp"] == earlier < newer


def test_quetz(demo, quetz_program, micromamba, tmp_path, monkeypatch):
    """One long test, since the server takes seconds to start."""
    from rattler_build.upload import upload_package_to_quetz

    faults = servers.Faults()
    with (
        servers.quetz_server(quetz_program, tmp_path) as (url, key),
        servers.proxy(url, faults) as given,
    ):
        demo.configure(
            f"[destinations.q.channel]\nkind = 'quetz'\nname = 'channel0'\nurl = '{given}'"
        )
        monkeypatch.setenv("QUETZ_API_KEY", "dummy-wrong-key")
        with pytest.raises(NetworkError, match="the server and QUETZ_API_KEY"):
            demo.release("1.1", to="q")

        monkeypatch.setenv("QUETZ_API_KEY", key)
        waiting = faults.on_first(["POST"], 429, 503, "drop", "drop-after")
        assert len(demo.deploy("1.1", "q").published) == 2 and not waiting
        assert not demo.deploy("1.1", "q").changed
        channel = f"{url}/get/channel0"
        installed = micromamba_installs(micromamba, channel, "demo", tmp_path / "mamba")
        assert installed == {"demo": "1.1", "demo-bindings": "1.1"}

        user = demo.add_user(tmp_path / "theirs")
        upload_package_to_quetz([str(user)], url, "channel0", api_key=key)
        servers.wait_for(lambda: user.name in requests.get(f"{channel}/{HOST}/repodata.json").text)
        with pytest.raises(PatchRefused, match=r"would break .*user-1.0"):
            demo.release("1.2", to="q")
        assert len(demo.deploy("1.2", "q", allow=["unpatched"]).published) == 2
        abipin("status", "--to", "q", cwd=demo.root, expect=0)
