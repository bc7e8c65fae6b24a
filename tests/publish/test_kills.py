"""publish, killed outright at one point after another, and run twice at once."""

import itertools
import shutil
import signal
import subprocess
import sys

import pytest
from packaging.version import Version

from abipin.manifest import read_manifest
from abipin.publish.destination import Destination
from abipin.publish.outdir import OutputDir
from abipin.publish.status import release_status
from support.publishing import (
    NAMES,
    assert_whole_for_readers,
    assert_whole_on_servers,
    solved,
    timeless,
)

pytestmark = pytest.mark.long

# The real command, which dies just before its Nth change to the output folder.
KILLED_AT_A_CHANGE = """
import os, signal, sys
from abipin.cli import main

out, left = os.path.abspath("dist"), int(sys.argv.pop(1))

def count(event, arguments):
    global left
    changes = event in ("os.rename", "os.remove") or event == "open" and "x" in str(arguments[1])
    if changes and str(arguments[0]).startswith(out):
        if event == "open" or os.path.exists(arguments[0]):
            left -= 1
        if not left:
            os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(count)
main()
"""


def start(demo, *arguments):
    command = [sys.executable, "-m", "abipin", "publish", *arguments]
    return subprocess.Popen(command, cwd=demo.root, stdout=subprocess.DEVNULL)


def published_bytes(out):
    files = (path for path in out.rglob("[!.]*") if path.is_file())
    return {path: timeless(path) for path in files}


def test_killed_at_every_change_to_the_folders(demo, tmp_path):
    demo.release("1.1")
    demo.add_user()
    demo.stage("1.2")
    shutil.copytree(demo.out, tmp_path / "before")
    demo.deploy("1.2")
    complete = published_bytes(demo.out)
    for point in itertools.count(1):
        shutil.rmtree(demo.out)
        shutil.copytree(tmp_path / "before", demo.out)
        command = [sys.executable, "-c", KILLED_AT_A_CHANGE, str(point), "publish", "1.2"]
        code = subprocess.run(command, cwd=demo.root, stdout=subprocess.DEVNULL).returncode
        assert_whole_for_readers(demo)
        demo.deploy("1.2")
        assert published_bytes(demo.out) == complete, point
        if code == 0:
            break
        assert code == -signal.SIGKILL
    assert point > 40


def test_killed_at_every_write_to_the_servers(demo, remote, tmp_path):
    """Each run dies as its first write arrives, so the release advances by one write a run."""
    demo.release("1.1", to="remote")
    remote.upload(demo.add_user(tmp_path / "theirs"))
    demo.stage("1.2")
    kills = 0
    while True:
        run = start(demo, "1.2", "--to", "remote")
        remote.faults.decide = lambda method, path, run=run: None if method == "GET" else run.kill()
        code = run.wait()
        listed = assert_whole_on_servers(remote)
        if code == 0:
            break
        kills += 1
        assert code == -signal.SIGKILL and kills < 40
    assert kills >= 15
    assert all({(name, "1.2") for name in NAMES} <= each for each in listed)


def test_several_runs_at_once_into_one_folder(demo):
    versions = ["1.0", "1.1", "1.1", "1.2"]
    for version in versions:
        demo.stage(version)
    assert [run.wait() for run in [start(demo, each) for each in versions]] == [0] * 4
    assert_whole_for_readers(demo)
    assert len(read_manifest(demo.out / "manifest.json").entries) == 12
    for version in versions:
        assert solved(demo.channel, f"demo =={version}")["demo-bindings"] == version


def test_a_run_that_is_overtaken_in_the_bucket_starts_again(demo, remote, tmp_path):
    """Another machine publishes a whole release between this run's reading and its Nth write."""
    demo.stage("1.1")
    demo.stage("1.0", out=tmp_path / "other")
    for point in (1, 10, 13):
        name = f"race-{point}"
        demo.configure(remote.new_destination(name))
        writes = itertools.count(1)

        def overtake(method, path, writes=writes, point=point, name=name):
            if method == "PUT" and next(writes) == point:
                start(demo, "1.0", "--to", name, "--out", tmp_path / "other").wait()

        remote.faults.decide = overtake
        demo.deploy("1.1", name)
        assert len(assert_whole_on_servers(remote)[0]) == 4
        for version in (Version("1.0"), Version("1.1")):
            assert all(
                row.ok
                for row in release_status(
                    Destination(demo.project, OutputDir(tmp_path), name), version
                )
            )
