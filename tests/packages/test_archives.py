"""A conda package of some size is decompressed once, and reads the same as when it is streamed."""

import errno
import random
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from abipin.errors import AbipinError
from abipin.packages import archives
from support.packages import add_package, record

FILES = {f"lib/file{n}": random.Random(n).randbytes(30_000) for n in range(10)}


@pytest.fixture(params=archives.CONDA_SUFFIXES)
def package(request, tmp_path):
    return add_package(tmp_path, record("sizable"), request.param, files=FILES)


def files_of(package):
    listed = archives.members(package)
    return {each.name: each.read() for each in listed if not each.name.startswith("info/")}


def test_a_second_reading_decompresses_nothing(package, monkeypatch):
    opened, real = [], tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: opened.append(real()) or opened[-1])
    assert next(each for each in archives.members(package) if each.name == "lib/file3")
    assert files_of(package) == files_of(package) == FILES
    assert len(opened) == 1


def test_threads_do_not_disturb_each_other(package):
    with ThreadPoolExecutor(4) as threads:
        assert all(each == FILES for each in threads.map(files_of, [package] * 40))


def test_without_room_for_it_a_package_is_streamed(package, monkeypatch):
    def full_disk():
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", full_disk)
    assert files_of(package) == FILES


def test_a_package_that_is_written_again_is_read_again(package, tmp_path):
    assert files_of(package) == FILES
    ending = "".join(each for each in archives.CONDA_SUFFIXES if package.name.endswith(each))
    changed = FILES | {"lib/new": b"new"}
    assert files_of(add_package(tmp_path, record("sizable"), ending, files=changed)) == changed


def test_a_truncated_package_is_refused(package):
    package.write_bytes(package.read_bytes()[:-5000])
    with pytest.raises(AbipinError, match="truncated or damaged"):
        files_of(package)


def test_a_second_part_with_files_is_refused(tmp_path):
    package = add_package(tmp_path, record("sizable"), files=FILES)
    with zipfile.ZipFile(package, "a") as archive:
        archive.writestr(f"pkg-{package.stem}-more.tar.zst", b"")
    with pytest.raises(AbipinError, match="it has 2 parts"):
        files_of(package)


def test_a_bomb_is_refused_while_it_is_decompressed(package, monkeypatch):
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 100_000)
    with pytest.raises(AbipinError, match="over the limit"):
        files_of(package)
