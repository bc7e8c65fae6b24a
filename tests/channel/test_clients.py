"""What real clients get from a bucket and from a folder, on loopback."""

import hashlib
import json
import os
import subprocess
import time

import pytest

from abipin.channel.index import index_channel
from abipin.channel.repodata import no_instructions, records_of
from abipin.config.destinations import ChannelSettings
from abipin.publish.backends.s3 import Bucket, BucketChannel
from abipin.toolchain.conda import python_in, tool_environment
from support import servers
from support.packages import HOST, add_package, instructions_for, record
from support.rebuilds import redated

pytestmark = pytest.mark.slow

NEWEST = "lib-2.0-0.conda"


@pytest.fixture
def folder(tmp_path):
    for version in ("1.0", "2.0"):
        add_package(tmp_path / "channel", record("lib", version, subdir=HOST))
    return tmp_path / "channel"


class Store:
    """A bucket with the packages of a folder."""

    def __init__(self, url, folder):
        self.url, self.name, self.client = url, os.urandom(8).hex(), servers.s3_client(url)
        servers.make_bucket(url, self.name)
        for path in folder.glob("*/*.conda"):
            self.put(path.name, path.read_bytes())

    def put(self, name, data):
        self.client.put_object(Bucket=self.name, Key=f"{HOST}/{name}", Body=data)

    def put_in_parts(self, name, data):
        where = {"Bucket": self.name, "Key": f"{HOST}/{name}"}
        where["UploadId"] = self.client.create_multipart_upload(**where)["UploadId"]
        etag = self.client.upload_part(**where, PartNumber=1, Body=data)["ETag"]
        parts = {"Parts": [{"ETag": etag, "PartNumber": 1}]}
        self.client.complete_multipart_upload(**where, MultipartUpload=parts)

    def channel(self):
        return BucketChannel(Bucket(ChannelSettings("s3", self.name, self.url)), None)


@pytest.fixture
def store(isolated_env, s3, folder, monkeypatch):
    for name, value in servers.LOGINS.items():
        monkeypatch.setenv(name, value)
    return Store(s3, folder)


@pytest.fixture
def chosen(micromamba, tmp_path):
    """Gives the versions that micromamba would install, always with the same cache."""

    def solve(channel, spec):
        command = [micromamba, "create", "--no-rc", "--dry-run", "--json", "-y", "-n", "trial"]
        options = ["-r", tmp_path / "root", "--override-channels", "-c", channel, spec]
        env = {**os.environ, "HOME": str(tmp_path), "CONDA_PKGS_DIRS": str(tmp_path / "pkgs")}
        done = subprocess.run([*command, *options], env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return [each["version"] for each in json.loads(done.stdout)["actions"]["LINK"]]

    return solve


def test_mamba_sees_a_withdrawal_at_once(store, chosen):
    store.channel().serve({HOST: no_instructions()})
    assert chosen(f"{store.url}/{store.name}", "lib") == ["2.0"]
    time.sleep(1)  # this server goes by Last-Modified, which is in seconds, before the ETag
    store.channel().serve({HOST: instructions_for(remove=[NEWEST])})
    assert chosen(f"{store.url}/{store.name}", "lib") == ["1.0"]


@pytest.mark.parametrize("put", [Store.put, Store.put_in_parts])
def test_a_rebuild_of_the_same_size_in_a_bucket_gets_its_hash(store, folder, put, monkeypatch):
    data = (folder / HOST / NEWEST).read_bytes()
    for version in (data, redated(data)):
        put(store, NEWEST, version)
        assert store.channel().serve({})
        served = dict(records_of(store.channel().live()[HOST]))
        assert served[NEWEST]["sha256"] == hashlib.sha256(version).hexdigest()
    monkeypatch.setattr(BucketChannel, "locate", None)  # so nothing is downloaded
    assert not store.channel().serve({})


def test_a_bucket_keeps_its_patch_after_conda_index_has_sharded_it(store):
    patch = instructions_for({NEWEST: {"depends": ["zlib"]}})
    store.channel().serve({HOST: patch})
    store.put("patch_instructions.json", b'{"lib":{}}')
    assert store.channel().instructions()[HOST] == patch


def test_mamba_solves_beside_a_package_of_schema_3(folder, chosen):
    newer = record("lib", "3.0", ['zlib[when="__win"]'], subdir=HOST, schema_version=3)
    add_package(folder, newer)
    index_channel(folder)
    with servers.file_server(folder) as url:
        assert chosen(url, "lib") in (["2.0"], ["3.0"])  # the latter once it reads v3


def test_a_channel_that_conda_index_has_sharded_keeps_its_patch(folder, chosen):
    index_channel(folder, {HOST: instructions_for(remove=[NEWEST])})
    python = python_in(tool_environment("conda-index"))
    command = [python, "-m", "conda_index", folder, "--threads", "1", "--write-shards"]
    subprocess.run(command, check=True)
    assert index_channel(folder)
    assert not list(folder.glob("*/repodata_shards*"))
    assert chosen(folder.as_uri(), "lib") == ["1.0"]
