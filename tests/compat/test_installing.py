"""A conda release is installed with conda first only where pip's way cannot work."""

import io
import sys
import tarfile

import pytest

from abipin.compat.installing import links_to_conda_packages
from abipin.files import scratch_folder
from abipin.packages import archives
from abipin.packages.package import open_artifact
from abipin.toolchain.shared_installs import keeping_installs, kept
from support.native import calling, defining, library
from support.packages import add_conda

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it links ELF files")


@on_linux
@pytest.mark.parametrize("is_shipped", [False, True])
def test_only_a_library_of_another_package_calls_for_conda(is_shipped, tmp_path):
    needed = {"libother.so.1": library("libother.so.1", defining("f"))}
    files = {"toy/m.abi3.so": library("m.so", calling("f", entry="PyInit_m"), libraries=needed)}
    if is_shipped:
        files["toy/libother.so.1"] = needed["libother.so.1"]
    release = open_artifact(add_conda(tmp_path, "toy", "1.0", files=files))
    assert links_to_conda_packages(release) is not is_shipped


@pytest.mark.parametrize(("modified", "is_kept"), [(1_700_000_000, True), (10**30, False)])
def test_an_unpacked_file_keeps_the_time_that_its_bytecode_is_for(modified, is_kept, tmp_path):
    entry = tarfile.TarInfo("site-packages/toy.py")
    entry.mtime = modified
    with tarfile.open(tmp_path / "toy-1-0.tar.bz2", "w:bz2") as archive:
        archive.addfile(entry, io.BytesIO())
    archives.unpack_site(tmp_path / "toy-1-0.tar.bz2", tmp_path / "site")
    assert ((tmp_path / "site/toy.py").stat().st_mtime == modified) is is_kept


def test_an_installation_is_kept_for_the_block_and_no_longer():
    def used(key):
        with kept(key, scratch_folder) as folder:
            return folder

    with keeping_installs():
        first = used("a")
        assert first.exists() and used("a") == first != used("b")
    assert not first.exists() and not used("a").exists()
