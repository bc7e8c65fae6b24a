import io
import tarfile

import pytest
from packaging.version import Version

import provider_support as provider
from abipin.artifacts.platforms import Cell
from abipin.build.origins import default_cell, open_origin
from abipin.build.store import built_once
from abipin.errors import AbipinError
from abipin.toolchain.trees import Tree
from build_support import CELL

pytestmark = pytest.mark.usefixtures("no_index")
TAG = "cp39-cp39-manylinux_2_17_x86_64.manylinux_2_17_aarch64"


def origin(workshop, source, version="1.0.0"):
    return open_origin(workshop.project, Version(version), source, workshop.dist)


def test_a_tarball_and_its_folder_are_the_same_source(workshop):
    source = workshop.source("1.0.0")
    assert (
        origin(workshop, provider.write_tarball(source)).digest == origin(workshop, source).digest
    )


def test_only_source_files_count(workshop):
    source = workshop.source("1.0.0")
    before = Tree.of_folder(source).digest
    litter = (".git/HEAD", "env/pyvenv.cfg", "tiny_bindings/build/lib.linux/x.so", "a.egg-info/x")
    provider.write_files(source, dict.fromkeys(litter, ""))
    assert Tree.of_folder(source).digest == before
    provider.write_files(source, {"tiny_bindings/build/hooks.py": ""})
    assert Tree.of_folder(source).digest != before


def test_a_wheel_folder_gives_the_nearest_python_and_names_the_others(workshop):
    provider.write_wheel(workshop.folder / "wheels", provider.BINARIES, "1.0.0", TAG)
    wheels = origin(workshop, workshop.folder / "wheels")
    assert default_cell(wheels, []) == Cell(CELL.platform, "3.9")
    with pytest.raises(AbipinError, match=r"Python 3\.12; choose among 3\.9 with --python"):
        wheels.require([Cell(CELL.platform, "3.12")])
    with pytest.raises(AbipinError, match=r"holds no wheel of \S+ 1\.0\.1"):
        origin(workshop, workshop.folder / "wheels", "1.0.1")


def test_a_renamed_wheel_is_refused(workshop):
    wheel = provider.write_wheel(workshop.folder / "wheels", provider.BINARIES, "1.0.1")
    wheel.rename(wheel.with_name(wheel.name.replace("1.0.1", "1.0.0")))
    with pytest.raises(AbipinError, match=r"its metadata says \S+ 1\.0\.1"):
        origin(workshop, wheel.parent).fetch(provider.BINARIES, CELL)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("absent", "not a folder or a source archive"),
        ("project", "holds neither wheels nor tiny_bindings/pyproject.toml"),
        ("project/abipin.toml", "not a sound source archive"),
    ],
)
def test_what_is_no_source_is_named(workshop, source, message):
    with pytest.raises(AbipinError, match=message):
        origin(workshop, workshop.folder / source)


def test_upstream_needs_a_recorded_hash(workshop):
    with pytest.raises(AbipinError, match=r"abipin bump 1\.0\.0"):
        origin(workshop, "upstream")


def test_an_archive_stays_in_its_folder(workshop):
    with tarfile.open(workshop.folder / "bad.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo("../outside"), io.BytesIO())
    with pytest.raises(AbipinError, match="not a sound source archive"):
        origin(workshop, workshop.folder / "bad.tar")


def test_a_build_is_kept_until_its_file_is_damaged(tmp_path):
    builds = []

    def build(scratch):
        builds.append(scratch)
        return [provider.write_wheel(scratch, "kept", "1")]

    key = tmp_path.parent.name + tmp_path.name
    (first,) = built_once(key, build)
    assert built_once(key, build) == [first] and len(builds) == 1
    first.path.write_bytes(b"damaged")
    assert built_once(key, build)[0].name == "kept" and len(builds) == 2
