"""The cache's size limit, and `abipin cache prune`."""

import os
import re

import pytest

from abipin.cache import cache_key, cache_put, cache_root
from abipin.pruning import AREAS, cache_within_limit, size_limit, usage
from support import ROOT, abipin, abipin_json, error_line, not_on_windows
from support.packages import build_wheel, write_files

pytestmark = pytest.mark.usefixtures("isolated_env")


def files_left():
    paths = (path.relative_to(cache_root()) for path in cache_root().rglob("*") if path.is_file())
    return sorted(path.as_posix() for path in paths if path.parts[0] != "locks")


def entry(name, size, *, written, read=0):
    """A download that was written, and last read, so many seconds after 1970."""
    path = write_files(cache_root() / "downloads" / cache_key(name), {name: b"x" * size}) / name
    for each in (path, path.parent):
        os.utime(each, (read, written))


def downloads():
    return sorted(path.name for path in cache_root().glob("downloads/*/*"))


def test_prune_removes_old_entries_and_only_ours():
    for key in ("old", "new"):
        cache_put("snapshots", cache_key(key), key)
    theirs = ["downloads/thesis.pdf", "sources/notes/a.txt", "uv/their cache", "not ours"]
    write_files(cache_root(), dict.fromkeys(theirs, "theirs"))
    for path in (f"snapshots/{cache_key('old')}", *theirs):
        os.utime(cache_root() / path, (0, 0))
    areas = abipin_json("cache", "prune")["areas"]
    assert {"name": "snapshots", "entries": 1, "bytes": 8} in areas
    abipin("cache", "prune", "--all", env={"ABIPIN_CACHE_LIMIT": "0MB"}, expect=0)
    assert files_left() == sorted(theirs)
    assert "The folder also holds not ours, so" in abipin("cache", expect=0).stdout


def test_prune_empties_a_cache_that_is_only_ours():
    write_files(cache_root(), {"uv/wheels/a": "", f"tools/{cache_key(1)[:12]}/bin/b": ""})
    abipin("cache", "prune", "--all", expect=0)
    assert files_left() == []


@pytest.mark.parametrize(("stray", "is_kept"), [(".DS_Store", False), ("their/cache", True)])
def test_in_a_cache_that_began_empty_only_a_folder_shows_that_it_is_shared(stray, is_kept):
    with cache_within_limit():
        cache_put("snapshots", cache_key(1), 1)
    write_files(cache_root(), {"uv/wheels/a": "", stray: ""})
    abipin("cache", "prune", "--all", expect=0)
    assert files_left() == [stray, *["uv/wheels/a"] * is_kept]


def test_every_area_of_the_cache_can_be_pruned():
    source = "".join(path.read_text() for path in (ROOT / "src").rglob("*.py"))
    uses = r'(?:cache_root\(\) / |cached_folder\(|cache_put\(|AREA = )\s*"([\w-]+)'
    used = set(re.findall(uses, source))
    assert used - {"locks"} <= set(AREAS)


@not_on_windows("a folder's entries have no count of links there")
def test_a_file_with_several_names_counts_once():
    write_files(cache_root(), {"uv/archive/deep/a": "x" * 1000, "tools/b": "x" * 10})
    os.link(cache_root() / "uv/archive/deep/a", cache_root() / "tools/a")
    assert sum(area.bytes for area in usage()) == 1010


def test_any_command_leaves_the_most_recently_used_that_fit(isolated_env):
    entry("old", 400_000, written=1000)
    entry("old, and read since", 400_000, written=500, read=4000)
    entry("new", 400_000, written=3000)
    entry("oldest, and small", 1000, written=100)
    wheel = build_wheel(isolated_env, "pure", "1")
    abipin("needs", wheel, env={"ABIPIN_CACHE_LIMIT": "1MB"}, expect=0)
    assert downloads() == ["new", "old, and read since", "oldest, and small"]
    abipin("needs", wheel, env={"ABIPIN_CACHE_LIMIT": "500 kB"}, expect=0)
    assert downloads() == ["old, and read since", "oldest, and small"]


def test_growth_is_noticed_without_measuring_each_time(monkeypatch):
    monkeypatch.setenv("ABIPIN_CACHE_LIMIT", "1MB")
    free = iter((9_000_000, 8_400_000, 8_400_000, 8_400_000, 8_400_000, 7_800_000))
    monkeypatch.setattr("abipin.pruning._free_bytes", lambda root: next(free))
    for name, time, left in (("a", 1, ["a"]), ("b", 2, ["a", "b"]), ("c", 3, ["c"])):
        with cache_within_limit():
            entry(name, 600_000, written=time)
        assert downloads() == left


@not_on_windows("there, the system itself keeps the files that are open")
def test_nothing_is_trimmed_while_another_run_uses_the_cache():
    entry("in use", 2000, written=1)
    small = {"ABIPIN_CACHE_LIMIT": "1kB"}
    with cache_within_limit():
        abipin("matrix", env=small, expect=0)
    abipin("cache", env=small, expect=0)
    assert downloads() == ["in use"]
    abipin("matrix", env=small, expect=0)
    assert downloads() == []


def test_the_limit_is_a_size_or_none(monkeypatch):
    for text, size in {"": 20 * 10**9, "1.5g": 15 * 10**8, " 2 MiB": 2 << 20, "None": None}.items():
        monkeypatch.setenv("ABIPIN_CACHE_LIMIT", text)
        assert size_limit() == size
    line = error_line("cache", env={"ABIPIN_CACHE_LIMIT": "500"})
    assert "ABIPIN_CACHE_LIMIT: '500' is not a size" in line
