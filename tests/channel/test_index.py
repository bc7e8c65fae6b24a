import asyncio
import hashlib
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import rattler.index

from abipin.channel import records
from abipin.channel.index import index_channel, stored_instructions, unpatched_repodata
from abipin.channel.repodata import all_entries_of, no_instructions, read_repodata, records_of
from abipin.channel.solve import Solver
from abipin.errors import AbipinError
from support.packages import add_package, instructions_for, record
from support.publishing import timeless
from support.rebuilds import redated

APP = "app-1.0-0.conda"
CAP = {"noarch": instructions_for({APP: {"depends": ["lib <2"]}})}


@pytest.fixture
def channel(tmp_path):
    folder = tmp_path / "chaîne with spaces"
    add_package(folder, record("lib", "1.0"), run_exports={"weak": ["lib >=1,<2"]})
    add_package(folder, record("lib", "2.0"), ".tar.bz2")
    add_package(folder, record("app", depends=["lib"], subdir="noarch"))
    return folder


def chosen(channel):
    return Solver([channel]).solve(["app"], "linux-64").versions["lib"]


def state(folder):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in (folder, *folder.rglob("*"))
    }


def test_a_patch_moves_the_solver_and_can_be_undone(channel):
    index_channel(channel)
    assert chosen(channel) == "2.0"
    assert index_channel(channel, CAP)
    assert chosen(channel) == "1.0"
    kept = read_repodata(channel / "noarch/repodata_from_packages.json")
    assert kept["packages.conda"][APP]["depends"] == ["lib"]
    index_channel(channel, {"noarch": no_instructions()})
    assert chosen(channel) == "2.0"


@pytest.mark.parametrize("instructions", [None, {}, {"linux-64": no_instructions()}])
def test_reindexing_never_drops_a_patch(channel, instructions):
    index_channel(channel, CAP)
    add_package(channel, record("other", subdir="noarch"))
    assert index_channel(channel, instructions)
    assert chosen(channel) == "1.0"


def test_a_patch_that_rattlers_indexer_dropped_comes_back_without_its_shards(channel):
    index_channel(channel, CAP)
    asyncio.run(rattler.index.index_fs(channel, force=True))
    assert chosen(channel) == "2.0"
    index_channel(channel)
    assert chosen(channel) == "1.0"
    assert not list(channel.glob("*/repodata_shards*"))


def test_a_patch_in_force_is_kept_when_no_instructions_are_stored(channel):
    index_channel(channel, CAP | {"linux-64": instructions_for(remove=["lib-2.0-0.tar.bz2"])})
    expected = stored_instructions(channel)
    for path in channel.glob("*/patch_instructions.json"):
        path.unlink()
    index_channel(channel)
    assert stored_instructions(channel) == expected


def test_damaged_instructions_stop_the_indexing(channel):
    index_channel(channel, CAP)
    (channel / "noarch/patch_instructions.json").write_text("{")
    with pytest.raises(AbipinError, match=r"patch_instructions\.json: truncated"):
        index_channel(channel)
    assert chosen(channel) == "1.0"


def test_a_second_run_changes_nothing_and_opens_no_package(channel, monkeypatch):
    index_channel(channel, CAP)
    for listing in channel.glob("*/.fingerprints"):
        os.utime(listing, ns=(listing.stat().st_mtime_ns + 10**8,) * 2)  # clocks tick coarsely
    before = state(channel)
    monkeypatch.delattr(records, "_read")
    monkeypatch.delattr(records, "_sha256")
    assert not index_channel(channel, CAP)
    assert not index_channel(channel)
    assert state(channel) == before


def test_records_follow_the_files_on_disk(channel):
    index_channel(channel)
    (channel / "linux-64/lib-2.0-0.tar.bz2").unlink()
    replaced = add_package(channel, record("app", depends=["lab"], subdir="noarch"))
    before = state(channel)
    listed = unpatched_repodata(channel)
    assert state(channel) == before
    assert not listed["linux-64"]["packages"]
    app = listed["noarch"]["packages.conda"][APP]
    assert app["depends"] == ["lab"]
    assert app["sha256"] == hashlib.sha256(replaced.read_bytes()).hexdigest()


@pytest.mark.parametrize("hours", [-1, 1])
def test_a_rebuild_of_the_same_size_gets_its_hash_whatever_the_clocks_say(channel, hours):
    package = channel / "noarch" / APP
    when = (package.stat().st_mtime_ns + hours * 3600 * 10**9,) * 2
    os.utime(package, ns=when)
    index_channel(channel)
    package.write_bytes(redated(package.read_bytes()))
    for path in (package, *channel.glob("noarch/*")):
        os.utime(path, ns=when)
    assert index_channel(channel)
    served = read_repodata(channel / "noarch/repodata.json")["packages.conda"][APP]
    assert served["sha256"] == hashlib.sha256(package.read_bytes()).hexdigest()


def test_a_copied_channel_is_hashed_and_not_unpacked(channel, monkeypatch):
    index_channel(channel, CAP)
    monkeypatch.delattr(records, "_read")
    assert not index_channel(shutil.copytree(channel, channel.with_name("copy")))


@pytest.mark.parametrize(
    "fields",
    [
        {"schema_version": 3, "depends": ["lib>=1"]},
        {"depends": ['lib >=1[when="__unix"]']},
        {"extra_depends": {"gpu": ["lib >=1"]}},
    ],
    ids=["schema", "condition", "extra"],
)
def test_what_older_clients_cannot_read_is_served_under_v3(channel, fields):
    add_package(channel, record("new") | fields)
    patch = {"linux-64": instructions_for({"new-1.0-0.conda": {"constrains": ["lib <2"]}})}
    index_channel(channel, patch)
    served = json.loads((channel / "linux-64/repodata.json").read_text())
    assert set(served["packages.conda"]) == {"lib-1.0-0.conda"}
    assert served["info"]["repodata_revisions"]["v3"]["n_packages"] == 1
    new = served["v3"]["conda"]["new-1.0-0"]
    assert all(each.startswith('lib[version="') for each in all_entries_of(new))
    assert Solver([channel]).solve(["new", "lib"], "linux-64").versions["lib"] == "1.0"
    assert not index_channel(channel)
    (channel / "linux-64/patch_instructions.json").unlink()
    assert stored_instructions(channel)["linux-64"] == patch["linux-64"]


def test_the_patch_in_force_outlives_the_file_that_conda_index_leaves_for_shards(channel):
    index_channel(channel, CAP)
    (channel / "noarch/patch_instructions.json").write_text('{"app":{}}\n')
    index_channel(channel)
    assert stored_instructions(channel)["noarch"] == CAP["noarch"] and chosen(channel) == "1.0"


def test_runs_at_the_same_time_lose_nothing(channel):
    index_channel(channel, CAP)

    def publish(number):
        path = add_package(channel.parent / "aside", record(f"p{number}"))
        path.rename(channel / "linux-64" / path.name)
        index_channel(channel)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(publish, range(8)))
    assert not index_channel(channel)
    assert chosen(channel) == "1.0"


def test_run_exports_are_listed(channel):
    index_channel(channel)
    listed = json.loads((channel / "linux-64/run_exports.json").read_text())
    assert dict(records_of(listed)) == {
        "lib-1.0-0.conda": {"run_exports": {"weak": ["lib >=1,<2"]}},
        "lib-2.0-0.tar.bz2": {"run_exports": {}},
    }


def test_a_new_channel_has_noarch_and_is_world_readable(tmp_path):
    umask = os.umask(0o077)
    try:
        add_package(tmp_path / "channel", record("lib"))
        index_channel(tmp_path / "channel")
    finally:
        os.umask(umask)
    assert (tmp_path / "channel/noarch/repodata.json.zst").is_file()
    for path in (tmp_path / "channel").rglob("[!.]*"):
        assert path.stat().st_mode & 0o777 == (0o755 if path.is_dir() else 0o644), path


@pytest.mark.parametrize("name", ["lib-1.0-0.conda", "lib-2.0-0.tar.bz2"])
@pytest.mark.parametrize("kept_bytes", [0, 100, -5])
def test_a_corrupt_package_gives_one_line_and_changes_nothing(channel, name, kept_bytes):
    index_channel(channel)
    path = channel / "linux-64" / name
    path.write_bytes(path.read_bytes()[:kept_bytes])
    before = state(channel)
    with pytest.raises(AbipinError, match=f"{name}: not a readable conda package") as raised:
        index_channel(channel, CAP)
    assert "\n" not in str(raised.value)
    assert state(channel) == before


def test_every_moment_is_safe_to_read_and_to_be_killed_at(channel, tmp_path, monkeypatch):
    newcomer = channel / "linux-64/lib-2.0-0.tar.bz2"
    newcomer.rename(tmp_path / "aside")
    index_channel(channel)
    (tmp_path / "aside").rename(newcomer)
    moments = []
    replace = Path.replace

    def replace_and_copy(path, target):
        replace(path, target)
        moments.append(shutil.copytree(channel, tmp_path / f"moment-{len(moments)}"))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_and_copy)
        index_channel(channel, CAP)

    assert len(moments) > 5
    for moment in moments:
        assert chosen(moment) == "1.0"
        for compressed in moment.glob("*/repodata.json.zst"):
            assert read_repodata(compressed) == read_repodata(compressed.with_suffix(""))
        index_channel(moment, CAP)
        for served in channel.glob("*/repodata.json*"):
            assert timeless(moment / served.relative_to(channel)) == timeless(served)
