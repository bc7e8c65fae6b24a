"""What the tests of building and of trials share."""

import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from abipin.config.load import load_project
from abipin.packages import archives
from abipin.platforms import Cell, host_platform, host_python
from abipin.process import run
from support import abipin, provider

CELL = Cell(host_platform(), host_python())


@dataclass(frozen=True)
class BuildProject:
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
    command = [sys.executable, "-m", "abipin.building.rattler_child", recipe, f"--output={output}"]
    command += [f"--platform={CELL.platform}", f"--package={package}"]
    command += [f"--channel={channel}" for channel in (*channels, "conda-forge")]
    cache = Path(os.environ["ABIPIN_CACHE_DIR"], "rattler")
    done = run(command, env={**os.environ, "RATTLER_CACHE_DIR": str(cache)})
    assert done.ok, done.log_tail()
    return next(output.glob(f"*/{package}-[0-9]*.conda"))
