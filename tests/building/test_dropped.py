"""What earlier releases had, and the matrix lacks, is named."""

import pytest
from packaging.version import Version

from abipin.building.dropped import dropped_kinds
from abipin.building.origins import matrix_of, open_origin
from abipin.config.load import load_project
from support import abipin
from support.packages import build_wheel, write_files

CONFIG = """\
[provider]
name = "lib"
[lines.1]
pythons = ["3.11", "3.12"]
platforms = ["linux-64"]
"""
COVERED = ("cp311-cp311-manylinux_2_17_x86_64", "cp38-abi3-manylinux2014_x86_64")
BEYOND = {
    "cp311-cp311-musllinux_1_2_x86_64": "musllinux_x86_64",
    "cp311-cp311-manylinux2014_i686": "manylinux_i686",
    "cp311-cp311-win32": "win32",
    "cp311-cp311-win_amd64": "win-64",
    "cp39-cp39-manylinux_2_17_x86_64": "Python 3.9",
    "pp310-pypy310_pp73-manylinux_2_17_x86_64": "PyPy",
}


@pytest.fixture
def source(isolated_env, tmp_path):
    for tag in COVERED:
        build_wheel(isolated_env, "lib", "1.0", tag=tag)
    build_wheel(isolated_env, "lib", "0.9", tag="cp27-cp27m-win32")
    files = {"abipin.toml": CONFIG, "pyproject.toml": '[project]\nname = "lib"\nversion = "1.1"'}
    return write_files(tmp_path / "source", files)


def notes(source, origin=None):
    project, version = load_project(source), Version("1.1")
    opened = open_origin(project, version, origin or source, source / "dist")
    return dropped_kinds(project, version, matrix_of(project, version, opened), opened)


def test_each_kind_of_the_previous_release_is_named_and_no_other(source, isolated_env):
    assert notes(source) == []
    for tag in BEYOND:
        build_wheel(isolated_env, "lib", "1.0", tag=tag)
    [note] = notes(source)
    assert f"lib 1.0 has wheels for {', '.join(sorted(BEYOND.values()))}, which" in note


def test_the_matrix_is_not_blamed_for_what_the_release_itself_drops(source, isolated_env, tmp_path):
    build_wheel(isolated_env, "lib", "1.0", tag="cp39-cp39-manylinux_2_17_x86_64")
    build_wheel(tmp_path / "built", "lib", "1.1", tag=COVERED[0])
    [note] = notes(source, tmp_path / "built")
    assert note == "lib 1.0 had wheels for Python 3.9, but 1.1 has none."


def test_an_sdist_is_named_where_none_will_be_made(source, isolated_env, tmp_path):
    (isolated_env / "lib-1.0.tar.gz").touch()
    assert notes(source) == []
    for tag in (COVERED[0], "cp311-cp311-musllinux_1_2_aarch64"):
        build_wheel(tmp_path / "built", "lib", "1.1", tag=tag)
    left_in_folder, sdist = notes(source, tmp_path / "built")
    assert "lib 1.1 has wheels for musllinux_aarch64" in left_in_folder
    assert "lib 1.0 has an sdist" in sdist and "only a build from source" in sdist
    write_files(source, {"abipin.toml": f"{CONFIG}[build]\nsdist = false"})
    assert notes(source)[0].endswith("since build.sdist is false.")


@pytest.mark.parametrize(
    "words", ["init new --provider lib", "matrix --json", "matrix 1.1 --from . --json"]
)
def test_init_and_the_plan_name_them(source, isolated_env, words):
    build_wheel(isolated_env, "lib", "1.0", tag="cp311-cp311-musllinux_1_2_x86_64")
    done = abipin(*words.split(), cwd=source, expect=0)
    assert "musllinux_x86_64" in done.stderr and "musllinux" not in done.stdout


def test_a_pure_wheel_is_named_only_when_the_provider_gains_compiled_code(source, isolated_env):
    build_wheel(isolated_env, "lib", "1.0.5", tag="py3-none-any")
    [note] = notes(source)
    assert note.startswith("lib 1.0.5 has wheels for any platform (pure Python), which")
    write_files(source, {"abipin.toml": CONFIG.replace("[lines", "pure = true\n[lines")})
    assert notes(source) == []
