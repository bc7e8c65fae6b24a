"""A provider of stub packages, staged as if gated, and what its readers must always see."""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import requests
from packaging.version import Version

from abipin.channel.solve import Solver
from abipin.config.load import load_project
from abipin.config.promises import run_exports
from abipin.files import sha256_of
from abipin.manifest import Check
from abipin.packages.package import open_artifact
from abipin.pipeline.deploy import deploy
from abipin.publish.backends.base import sha256_at
from abipin.publish.destination import Destination
from abipin.publish.outdir import OutputDir
from abipin.sources.compressed import read_json_text
from abipin.sources.indexes import wheels_on_page
from support.packages import HOST, PLATFORM_TAG, PURE, add_package, build_wheel, record, write_files

PASSED = (Check("abi", "passed"),)
NAMES = ("demo", "demo-bindings")
CONFIG = f"""
[provider]
name = "demo"
binaries = "demo-bindings"
channels = []

[lines.1]
split_at = "1.0"
platforms = ["{HOST}"]

[[breaks]]
version = "1.2"
kind = "boundary"
reason = "Every signature changed."
"""
CAP_RULE = """
if:
  name: user
  timestamp_lt: 1700000000000
then:
  - replace_depends:
      old: demo-bindings >=1,<2
      new: demo-bindings >=1,<1.2a0
"""


def make_wheel(folder, name, version, requires=(), pure=False, content=""):
    """A stub wheel, which holds one Python module."""
    files = {f"{name.replace('-', '_')}.py": f"VERSION = {version!r}\n{content}"}
    tag = PURE if pure else f"py3-none-{PLATFORM_TAG}"
    return build_wheel(folder, name, version, files, requires, tag, ["Requires-Python: >=3.8"])


def make_conda(channel, name, version, depends=(), subdir=HOST, number=0, exports=()):
    """A package that servers accept and clients install: it holds share/NAME.txt."""
    index = record(name, version, depends, f"h_{number}", subdir) | {"build_number": number}
    index |= {"noarch": "generic"} if subdir == "noarch" else {}
    index |= {"platform": None, "arch": None, "license": "MIT"}
    files = {f"share/{name}.txt": version.encode()}
    return add_package(channel, index, run_exports={"weak": list(exports)}, files=files)


@dataclass
class StubProject:
    root: Path

    def __post_init__(self):
        self.root.mkdir(parents=True, exist_ok=True)
        self.out = self.root / "dist"
        self.channel = self.out / "channel"
        self.simple = self.out / "index/simple"
        (self.root / "abipin.toml").write_text(CONFIG)

    @property
    def project(self):
        return load_project(self.root)

    def destination(self, to=None, project=None):
        return Destination(project or self.project, OutputDir(self.out), to)

    def configure(self, text):
        with (self.root / "abipin.toml").open("a") as stream:
            stream.write(f"\n{text}\n")

    def build(self, version, number=0, exports=None):
        built = self.root / "built"
        exports = exports or run_exports(self.project, Version(version))
        pin = f"demo-bindings =={version}"
        return [
            make_wheel(built, "demo-bindings", version),
            make_wheel(built, "demo", version, [pin], pure=True),
            make_conda(built, "demo-bindings", version, number=number, exports=exports),
            make_conda(built, "demo", version, [pin], "noarch", number, exports),
        ]

    def stage(self, version, checks=PASSED, number=0, out=None, exports=None, matrix=()):
        files = self.build(version, number, exports)
        return [
            OutputDir(out or self.out).stage(open_artifact(path), checks, matrix) for path in files
        ]

    def deploy(self, version, to=None, **options):
        return deploy(self.destination(to), version and Version(version), **options)

    def release(self, *versions, to=None):
        for version in versions:
            self.stage(version)
            deployed = self.deploy(version, to)
        return deployed

    def add_user(self, channel=None, pin="demo-bindings >=1,<2"):
        """A dependent, and the rule that keeps it below the boundary."""
        (self.root / "patches").mkdir(exist_ok=True)
        (self.root / "patches/user.yaml").write_text(CAP_RULE)
        return make_conda(channel or self.channel, "user", "1.0", [pin])


class Neighbour(StubProject):
    """A second provider, `other`, with the same boundary. Its destination `site` is shared."""

    def __init__(self, root, site):
        """`site` is a folder, or the TOML of the destination."""
        super().__init__(root)
        config = CONFIG.replace('"demo"\nbinaries = "demo-bindings"', '"other"')
        if isinstance(site, Path):
            site = f"[destinations.site]\nfolder = '{site}'\n"
        config = config.replace('split_at = "1.0"\n', "") + site
        (root / "abipin.toml").write_text(config, encoding="utf-8")

    def build(self, version, number=0, exports=None):
        built, exports = self.root / "built", run_exports(self.project, Version(version))
        package = make_conda(built, "other", version, exports=exports)
        return [make_wheel(built, "other", version), package]

    def release(self, *versions):
        return super().release(*versions, to="site")

    def patch(self):
        return self.deploy(None, "site")

    def lift(self):
        return self.deploy(None, "site", allow=["lifting"])

    def cap(self, name):
        """Write the rule that keeps a dependent below the boundary."""
        rule = CAP_RULE.replace("demo-bindings", "other").replace("user", name)
        write_files(self.root, {f"patches/{name}.yaml": rule})

    def uncap(self, name):
        (self.root / f"patches/{name}.yaml").unlink()


def timeless(path):
    """A file's content, unpacked and without the times at which packages were indexed."""
    data = read_json_text(path) if path.name.startswith("repodata") else path.read_bytes()
    return re.sub(rb'(?<="indexed_timestamp": )\d+', b"0", data)


def solved(channel, *specs, also=()):
    return Solver([channel, *also]).solve(specs, HOST).versions


def pip_installs(index, spec, target):
    """The versions that pip installs from `index` alone."""
    command = [sys.executable, "-m", "pip", "--isolated", "install", "--disable-pip-version-check"]
    options = ["--no-cache-dir", "--index-url", index, "--target", target]
    env = {name: value for name, value in os.environ.items() if name != "PIP_NO_INDEX"}
    done = subprocess.run([*command, *options, spec], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return dict(path.stem.split("-") for path in target.glob("*.dist-info"))


def micromamba_installs(micromamba, channel, spec, folder):
    """The versions that micromamba installs from `channel` alone."""
    command = [micromamba, "create", "--no-rc", "-y", "-r", folder / "root", "-p", folder / "env"]
    env = {**os.environ, "HOME": str(folder), "CONDA_PKGS_DIRS": str(folder / "pkgs")}
    options = ["--override-channels", "-c", channel, spec]
    done = subprocess.run([*command, *options], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return {path.stem: path.read_text() for path in folder.glob("env/share/*.txt")}


def assert_whole_on_servers(remote):
    """As `assert_whole_for_readers`; returns what the channel and the index list."""
    records, wheels = {}, {}
    for subdir in ("noarch", HOST):
        served = requests.get(f"{remote.channel}/{subdir}/repodata.json")
        for filename, each in (served.json()["packages.conda"] if served.ok else {}).items():
            assert sha256_at(f"{remote.channel}/{subdir}/{filename}") == each["sha256"]
            records[each["name"], each["version"]] = each
    for name in NAMES:
        for file in wheels_on_page(f"{remote.index}/simple/{name}/", name):
            assert sha256_at(file.url) == file.sha256
            wheels[file.name, file.version] = file
    assert_in_safe_order(records)
    assert_in_safe_order(wheels)
    return set(records), set(wheels)


def assert_whole_for_readers(demo):
    """Every listed file is whole, a metapackage has its binaries, and 1.2 comes with its cap."""
    records = {}
    for served in demo.channel.glob("*/repodata.json"):
        for filename, each in json.loads(served.read_text())["packages.conda"].items():
            assert sha256_of(served.parent / filename) == each["sha256"]
            records[each["name"], each["version"]] = each
        if (packed := served.with_suffix(".json.zst")).exists():
            assert read_json_text(packed) == served.read_bytes()
    assert_in_safe_order(records)
    wheels = {}
    for page in demo.simple.glob("*/index.html"):
        for file in wheels_on_page(page.parent.as_uri(), page.parent.name):
            assert sha256_of(page.parent / file.filename) == file.sha256
            wheels[file.name, file.version] = file
    assert_in_safe_order(wheels)


def assert_in_safe_order(listed):
    """`listed` is keyed by name and version."""
    for name, version in listed:
        assert name != "demo" or ("demo-bindings", version) in listed
    if ("demo-bindings", "1.2") in listed and ("user", "1.0") in listed:
        assert listed["user", "1.0"]["depends"] == ["demo-bindings >=1,<1.2a0"]
