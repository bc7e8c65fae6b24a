"""The fixtures of every test."""

import gc
import os
import pickle
import shutil
from pathlib import Path

import msgspec
import pytest

from abipin.auditing import reading as readings
from abipin.contracts.needs import Needs, Unread
from abipin.errors import AbipinError
from abipin.files import locked
from abipin.net import http
from abipin.packages import archives
from abipin.toolchain.conda import tool_environment
from support import provider, servers
from support.building import BuildProject
from support.cython import BASE, compiled, consumer_source, translate
from support.fake_channel import FakeChannel
from support.native import Kiln
from support.publishing import StubProject
from support.site import Site, toy_files

# Long and repetitive, so that Cython finds the string table worth compressing.
PADDING = f"TEXT = '{' '.join(f'word{index % 37} and more' for index in range(200))}'\n"


def pytest_itemcollected(item):
    if item.get_closest_marker("portable") or item.get_closest_marker("long"):
        item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks all that the test modules have imported


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Show the end of a failed program's log with the failed test."""
    try:
        return (yield)
    except AbipinError as error:
        error.add_note(error.detail)
        raise


@pytest.fixture
def isolated_env(tmp_path, monkeypatch):
    """An empty cache, and for an index only the folder that this returns."""
    wheels = tmp_path / "wheels"
    wheels.mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ABIPIN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(wheels))
    return wheels


def run_folder(tmp_path_factory):
    """A folder that lasts for this run of the tests, and that xdist's workers share."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """One cache for this run, so that what an earlier run built cannot pass for a build."""
    os.environ.setdefault("ABIPIN_CACHE_DIR", str(run_folder(tmp_path_factory) / "cache"))
    # A command may not trim it under the tests that call abipin's insides at the same time.
    os.environ["ABIPIN_CACHE_LIMIT"] = "none"


@pytest.fixture
def offline(isolated_env, monkeypatch):
    """As `isolated_env`, and with no network but loopback."""
    monkeypatch.setenv("ABIPIN_OFFLINE", "1")


@pytest.fixture
def no_index(monkeypatch):
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("ABIPIN_OFFLINE", "1")


@pytest.fixture
def build_project(tmp_path):
    return BuildProject(tmp_path / "wörk shop").configure()


@pytest.fixture
def released(tmp_path_factory, tmp_path):
    """A build_project whose dist/ has 1.0.0, released from its tarball."""
    template = BuildProject(run_folder(tmp_path_factory) / "released")
    with locked(template.folder.with_suffix(".lock")):
        if not template.published("*.conda"):
            tarball = provider.write_tarball(template.source("1.0.0"))
            template.configure().run("release", "1.0.0", "--from", tarball)
    return BuildProject(shutil.copytree(template.folder, tmp_path / "released"))


@pytest.fixture
def fake_channel(offline, tmp_path, monkeypatch):
    """Its extension modules spell out their needs. The slow tests compile real ones."""

    def read_spelt_out(job):
        members = archives.members(Path(job.path))
        text = next(member.read() for member in members if member.name.endswith(".so"))
        try:
            return msgspec.json.decode(text, type=Needs)
        except msgspec.DecodeError:
            return Needs((), ("ext",), (Unread("ext", "it is packed"),))

    monkeypatch.setattr(readings, "read_apart", lambda jobs: list(map(read_spelt_out, jobs)))
    return FakeChannel(tmp_path / "my wörld")


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    """Compiled once, for all of xdist's workers."""
    saved = run_folder(tmp_path_factory) / "toy.pickle"
    with locked(saved.with_suffix(".lock")):
        if not saved.exists():
            saved.write_bytes(pickle.dumps(toy_files(tmp_path_factory.mktemp("toy"))))
    return pickle.loads(saved.read_bytes())


@pytest.fixture(scope="session")
def built_kiln(tmp_path_factory):
    return Kiln(tmp_path_factory.mktemp("kiln"))


@pytest.fixture
def kiln(built_kiln, offline, tmp_path):
    return built_kiln.copy_to(tmp_path)


@pytest.fixture(scope="session")
def user_source(tmp_path_factory):
    """The C++ of a module `user` that calls two functions and subclasses Circle."""
    source = consumer_source(["area", "count"], subclassed="Circle") + PADDING
    return translate(tmp_path_factory.mktemp("user"), "user", source, BASE.declarations())


@pytest.fixture(scope="session")
def user_binary(user_source):
    return compiled(user_source, "-O0")


@pytest.fixture
def demo(offline, tmp_path, monkeypatch):
    """A project that sees no index, no cache and no credentials but its own."""
    for name in list(os.environ):
        if name.startswith(("TWINE_", "AWS_", "ACTIONS_ID_")) or name.endswith("_API_KEY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setattr(http, "RETRY_DELAYS", (0.01,) * len(http.RETRY_DELAYS))
    return StubProject(tmp_path / "dé mo")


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


@pytest.fixture
def site(offline, toy, tmp_path):
    return Site(tmp_path / "prø ject", toy)
