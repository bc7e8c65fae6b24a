import os
import shutil

import pytest

import servers_support as servers
from abipin.publish import retry
from abipin.toolchain.conda import tool_environment
from build_support import own_cache
from publish_support import Demo

__all__ = ["own_cache"]


@pytest.fixture
def demo(tmp_path, monkeypatch):
    """A project that sees no index, no cache and no credentials but its own."""
    for name in list(os.environ):
        if name.startswith(("TWINE_", "AWS_", "ACTIONS_ID_")) or name.endswith("_API_KEY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("ABIPIN_OFFLINE", "1")  # which still allows loopback
    monkeypatch.setenv("ABIPIN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setattr(retry, "DELAYS", (0.01,) * len(retry.DELAYS))
    return Demo(tmp_path / "dé mo")


@pytest.fixture(scope="session")
def pypiserver_program():
    return servers.installed("pypi-server")


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with servers.s3_server(servers.installed("moto_server"), tmp_path_factory.mktemp("s3")) as url:
        yield url


@pytest.fixture(scope="session")
def quetz_program():
    return servers.installed("quetz")


@pytest.fixture(scope="session")
def micromamba():
    return shutil.which("micromamba") or tool_environment("micromamba") / "bin/micromamba"


@pytest.fixture
def index(pypiserver_program, tmp_path):
    with servers.pypiserver(pypiserver_program, tmp_path / "pypiserver") as url:
        yield url


@pytest.fixture
def remote(demo, index, s3, monkeypatch):
    """The destination `remote`: pypiserver and a bucket, each behind a proxy."""
    faults = servers.Faults()
    with servers.proxy(index, faults) as to_index, servers.proxy(s3, faults) as to_s3:
        for name, value in servers.LOGINS.items():
            monkeypatch.setenv(name, value)
        place = servers.Remote(index, s3, faults, to_index, to_s3)
        demo.configure(place.new_destination("remote"))
        yield place
