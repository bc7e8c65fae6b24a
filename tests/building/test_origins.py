import io
import tarfile

import pytest
from packaging.version import Version

from abipin.building.origins import default_cell, open_origin
from abipin.building.store import built_once
from abipin.errors import AbipinError
from abipin.platforms import Cell
from abipin.toolchain.trees import Tree
from support import provider
from support.building import CELL
from support.packages import PLATFORM_TAG, PURE, build_wheel, write_files

pytestmark = pytest.mark.usefixtures("no_index")
TAG = f"cp39-cp39-{PLATFORM_TAG}"


def origin(build_project, source, version="1.0.0"):
    return open_origin(build_project.project, Version(version), source, build_project.dist)


def test_a_tarball_and_its_folder_are_the_same_source(build_project):
    source = build_project.source("1.0.0")
    assert (
        origin(build_project, provider.write_tarball(source)).digest
        == origin(build_project, source).digest
    )


def test_only_source_files_count(build_project):
    source = build_project.source("1.0.0")
    before = Tree.of_folder(source).digest
    litter = (".git/HEAD", "env/pyvenv.cfg", "tiny_bindings/build/lib.linux/x.so", "a.egg-info/x")
    write_files(source, dict.fromkeys(litter, ""))
    assert Tree.of_folder(source).digest == before
    write_files(source, {"tiny_bindings/build/hooks.py": ""})
    assert Tree.of_folder(source).digest != before


def test_a_wheel_folder_gives_the_nearest_python_and_names_the_others(build_project):
    build_wheel(build_project.folder / "wheels", provider.BINARIES, "1.0.0", tag=TAG)
    wheels = origin(build_project, build_project.folder / "wheels")
    assert default_cell(wheels, []) == Cell(CELL.platform, "3.9")
    with pytest.raises(AbipinError, match=r"Python 3\.12; choose among 3\.9 with --python"):
        wheels.require([Cell(CELL.platform, "3.12")])
    with pytest.raises(AbipinError, match=r"holds no wheel of \S+ 1\.0\.1"):
        origin(build_project, build_project.folder / "wheels", "1.0.1")


def test_a_renamed_wheel_is_refused(build_project):
    wheel = build_wheel(build_project.folder / "wheels", provider.BINARIES, "1.0.1", tag=PURE)
    wheel.rename(wheel.with_name(wheel.name.replace("1.0.1", "1.0.0")))
    with pytest.raises(AbipinError, match=r"its metadata says \S+ 1\.0\.1"):
        origin(build_project, wheel.parent).fetch(provider.BINARIES, CELL)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("absent", "not a folder or a source archive"),
        ("project", "holds neither wheels nor tiny_bindings.pyproject.toml"),
        ("project/abipin.toml", "not a valid source archive"),
    ],
)
def test_what_is_no_source_is_named(build_project, source, message):
    with pytest.raises(AbipinError, match=message):
        origin(build_project, build_project.folder / source)


def test_upstream_needs_a_recorded_hash(build_project):
    with pytest.raises(AbipinError, match=r"abipin bump 1\.0\.0"):
        origin(build_project, "upstream")


def test_an_archive_stays_in_its_folder(build_project):
    with tarfile.open(build_project.folder / "bad.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo("../outside"), io.BytesIO())
    with pytest.raises(AbipinError, match="not a valid source archive"):
        origin(build_project, build_project.folder / "bad.tar")


def test_a_build_is_kept_until_its_file_is_damaged(tmp_path):
    builds = []

    def build(scratch):
        builds.append(scratch)
        return [build_wheel(scratch, "kept", "1", tag=PURE)]

    key = tmp_path.parent.name + tmp_path.name
    (first,) = built_once(key, build)
    assert built_once(key, build) == [first] and len(builds) == 1
    first.path.write_bytes(b"damaged")
    assert built_once(key, build)[0].name == "kept" and len(builds) == 2
