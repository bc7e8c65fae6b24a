"""What the tests of building and of trials share."""

import json
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

import provider_support as provider
from abipin.artifacts import archives
from abipin.artifacts.platforms import Cell, host_platform, host_python
from abipin.config.load import load_project
from abipin.files import locked
from abipin.process import run
from support import abipin

CELL = Cell(host_platform(), host_python())


def run_folder(tmp_path_factory):
    """A folder that lasts for this run of the tests, and that xdist's workers share."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture
def own_cache(tmp_path_factory, monkeypatch):
    """So that what an earlier run built cannot pass for a build."""
    if "ABIPIN_CACHE_DIR" not in os.environ:
        monkeypatch.setenv("ABIPIN_CACHE_DIR", str(run_folder(tmp_path_factory) / "build-cache"))


@pytest.fixture
def no_index(own_cache, monkeypatch):
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("ABIPIN_OFFLINE", "1")


@dataclass(frozen=True)
class Workshop:
    """A project of the small provider, with its sources beside it."""

    folder: Path

    @property
    def root(self):
        return self.folder / "project"

    @property
    def dist(self):
        return self.root / "dist"

    @property
    def project(self):
        return load_project(self.root)

    def source(self, version, **changes):
        return provider.write_source(self.folder, version, **changes)

    def configure(self, extra=""):
        provider.write_project(self.root, extra)
        return self

    def run(self, *arguments, expect=0, **options):
        return abipin(*arguments, cwd=self.root, expect=expect, **options)

    def build(self, version, source, *arguments, expect=0):
        command = ("build", version, "--from", source, "--native", *arguments, "--json")
        return json.loads(self.run(*command, expect=expect).stdout)

    def published(self, pattern):
        return sorted(path for path in self.dist.rglob(pattern) if "staging" not in path.parts)


@pytest.fixture
def workshop(own_cache, tmp_path):
    return Workshop(tmp_path / "wörk shop").configure()


@pytest.fixture
def released(own_cache, tmp_path_factory, tmp_path):
    """A workshop whose dist/ has 1.0.0, released from its tarball."""
    template = Workshop(run_folder(tmp_path_factory) / "released")
    with locked(template.folder.with_suffix(".lock")):
        if not template.published("*.conda"):
            tarball = provider.write_tarball(template.source("1.0.0"))
            template.configure().run("release", "1.0.0", "--from", tarball)
    return Workshop(shutil.copytree(template.folder, tmp_path / "released"))


def statuses(result, filename=""):
    """From `build --json`: each check's status, for the files whose names hold `filename`."""
    return {each["name"]: each["status"] for each in result["checks"] if filename in each["file"]}


def file_states(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files}


def contents(package):
    return {member.name: member.read() for member in archives.members(Path(package))}


def info(package, name):
    return json.loads(archives.read_info(Path(package), f"info/{name}.json"))


def rattler_build(recipe, output, package, *channels):
    """Build a recipe folder as it stands; returns the package."""
    command = [sys.executable, "-m", "abipin.build.rattler_child", recipe, f"--output={output}"]
    command += [f"--platform={CELL.platform}", f"--package={package}"]
    command += [f"--channel={channel}" for channel in (*channels, "conda-forge")]
    cache = Path(os.environ["ABIPIN_CACHE_DIR"], "rattler")
    done = run(command, env={**os.environ, "RATTLER_CACHE_DIR": str(cache)})
    assert done.ok, done.log_tail()
    return next(output.glob(f"*/{package}-[0-9]*.conda"))
