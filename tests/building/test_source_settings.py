"""How a source is built depends on its version. Nothing here compiles."""

import os
import shutil
import tomllib

import pytest
from packaging.version import Version

from abipin.building.bump import bump
from abipin.building.layout import Layout
from abipin.building.preflight import (
    check_conda_builds,
    check_conda_requirements,
    check_wheel_builds,
)
from abipin.building.rattler_child import render
from abipin.building.recipes import recipe_version
from abipin.building.versioneer import stated_versions
from abipin.channel.index import index_channel
from abipin.config.load import load_project
from abipin.errors import AbipinError, UnsolvableError
from abipin.pipeline.checkout import version_of_checkout
from abipin.toolchain.trees import Tree
from support import provider, upstream
from support.building import CELL
from support.packages import PURE, build_wheel

PROJECT = load_project()


def layout_of(version, root=None):
    return Layout(PROJECT, Version(version), root)


@pytest.mark.parametrize(
    ("version", "folder"),
    [
        *[(each, ".") for each in ("11.6.0", "11.8.2", "11.8.3", "12.2.1", "12.6.0")],
        ("12.6.1", "cuda"),
        *[
            (each, "cuda_bindings")
            for each in ("11.8.5.post1", "12.6.2.post1", "12.9.10", "13.4.4")
        ],
        *[(each, "cuda_bindings_12") for each in ("12.9.11", "12.9.11.dev0", "12.9.12")],
        *[(each, "cuda_bindings_13") for each in ("13.5.0rc1", "13.5.1")],
    ],
)
def test_each_tarball_has_the_binaries_in_its_own_place(version, folder):
    assert layout_of(version).folder(PROJECT.binaries_package(Version(version))) == folder


@pytest.mark.parametrize(
    ("version", "folder"),
    [
        *[(each, "cuda_bindings_12") for each in ("12.9.8", "12.9.11")],
        *[(each, "cuda_bindings") for each in ("13.4.4", "13.5.1")],
    ],
)
def test_line_12_never_takes_line_13s_folder_beside_its_own(version, folder, tmp_path):
    source = upstream.write_two_lines(tmp_path, folder_of_13="cuda_bindings")
    assert layout_of(version, source).path("cuda-bindings") == source / folder


def test_a_user_may_set_the_number_of_jobs_and_not_the_line(monkeypatch):
    monkeypatch.delenv("PARALLEL_LEVEL", raising=False)
    assert layout_of("11.8.7").environment()["PARALLEL_LEVEL"] == str(os.cpu_count())
    monkeypatch.setenv("CUDA_PYTHON_PARALLEL_LEVEL", "77")
    monkeypatch.setenv("CUDA_PYTHON_BUILD_MAJOR", "13")
    assert layout_of("12.9.11").environment() == {
        "SETUPTOOLS_SCM_PRETEND_VERSION": "12.9.11",
        "CUDA_PYTHON_PARALLEL_LEVEL": "77",
        "CUDA_PYTHON_BUILD_MAJOR": "12",
    }


def test_a_copy_tells_its_version_and_declares_its_requirements(tmp_path):
    tree = Tree.of_folder(upstream.write_with_setup_py(tmp_path / "source", "11.7.1"))
    copy = layout_of("11.7.1", tree.root).copy(tree, tmp_path / "copy")
    assert stated_versions(copy) == [Version("11.7.1")]
    declared = tomllib.loads((copy / "pyproject.toml").read_text())["build-system"]["requires"]
    assert "setuptools<70" in declared
    assert Tree.of_folder(tree.root) == tree


@pytest.mark.parametrize(
    ("write", "version", "problem"),
    [
        (
            lambda folder: upstream.write_with_setup_py(folder, "11.7.0", refs=" (tag: v11.7.0)"),
            "11.7.1",
            "builds cuda-python 11.7.0, not 11.7.1",
        ),
        (
            lambda folder: upstream.write_split(folder, "11.8.6"),
            "11.8.7",
            "builds cuda-bindings 11.8.6, not 11.8.7",
        ),
        (
            lambda folder: upstream.write_split(folder, "13.1.1"),
            "12.9.11",
            r"has no cuda_bindings_12/pyproject.toml.*lines\.12\.sources",
        ),
        (
            lambda folder: upstream.write_with_versioneer(folder, "12.6.2", "cuda_bindings"),
            "12.8.0",
            "builds cuda-python, not cuda-bindings",
        ),
    ],
)
def test_another_releases_source_is_refused_before_a_compile(write, version, problem, tmp_path):
    tree = Tree.of_folder(write(tmp_path))
    with pytest.raises(AbipinError, match=problem):
        check_wheel_builds(PROJECT, Version(version), tree, [CELL], native=True)


@pytest.mark.parametrize(
    ("write", "line", "version"),
    [
        (upstream.write_two_lines, "12", "12.9.12.dev0"),
        (lambda folder: upstream.write_two_lines(folder, "cuda_bindings"), "13", "13.5.2.dev0"),
        (lambda folder: upstream.write_split(folder, "12.9.5"), "12", "12.9.5"),
        (
            lambda folder: upstream.write_with_versioneer(folder, "12.4", "."),
            "12",
            "12.6.0.post1.dev0",
        ),
        (lambda folder: upstream.write_with_setup_py(folder, "12.1.0"), "12", "12.2.2.dev0"),
        (
            lambda folder: upstream.write_with_setup_py(folder, "12.1.0", refs="(tag: v12.1.0)"),
            "12",
            "12.1.0",
        ),
    ],
)
def test_a_checkout_is_gated_as_a_version_that_has_its_layout(write, line, version, tmp_path):
    known = ("12.1.0", "12.2.1", "12.6.0", "12.6.1", "12.6.2.post1", "12.9.10", "13.4.4")
    releases = [Version(each) for each in known if each.startswith(line)]
    assert version_of_checkout(PROJECT, line, releases, write(tmp_path)) == Version(version)


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        ('folders = { other = "x" }', "is not a package of the provider"),
        ('variables = { A = "$(date)" }', "is not a plain value"),
        ('variables = { A = "{threads}" }', "is not a plain value"),
        (f'look_in = {{ {provider.NAME} = ["../x"] }}', "is not a path below the source"),
    ],
)
def test_a_bad_entry_is_named(entry, problem, build_project):
    with pytest.raises(AbipinError, match=rf"abipin\.toml:14: lines\.1\.sources\[0\].*{problem}"):
        load_project(build_project.configure(f"[[lines.1.sources]]\n{entry}").root)


@pytest.mark.usefixtures("no_index")
def test_bump_takes_the_folder_and_the_limits_of_the_tarball_into_the_recipe(build_project):
    build_project.configure(f"""
        [lines.1.recipe]
        license_file = "{{folder}}/LICENSE"
        [[lines.1.sources]]
        look_in = {{ {provider.BINARIES} = ["moved"] }}
        requires = {{ {provider.BINARIES} = ["parser<2"] }}
        variables = {{ NOTE = "line: {{major}}" }}
    """)
    source = build_project.source("1.0.0")
    (source / "tiny_bindings").rename(source / "moved")
    bump(build_project.project, Version("1.0.0"), str(provider.write_tarball(source)), None)
    binaries, *_ = render(build_project.root / "recipe/1/source", "linux-64")
    recipe = binaries.recipe.to_dict()
    assert {"cython >=3", "parser <2.0a0"} <= set(recipe["requirements"]["host"])
    assert "./moved" in str(recipe["build"]["script"]) and "NOTE" in str(recipe["build"]["script"])
    assert recipe["about"]["license_file"] == ["moved/LICENSE"]


def test_the_source_recipes_stay_at_the_newest_hash(build_project, isolated_env):
    config = build_project.configure(f'[releases."1.0.0"]\nsha256 = "{"0" * 64}"').project.file
    url = 'source_url = "file:///absent/{version}.tar.gz"'
    config.write_text(config.read_text().replace("[build]", f"[build]\n{url}"))
    for name in (provider.NAME, provider.BINARIES):
        build_wheel(isolated_env, name, "1.1.0", tag=PURE)
    bumped = bump(build_project.project, Version("1.1.0"), "index", None)
    assert recipe_version(bumped.project, "1", "source") == Version("1.0.0")
    assert any("source recipes build 1.0.0" in note for note in bumped.notes)
    bumped = bump(build_project.project, Version("1.1.0"), None, "1" * 64)
    assert "1" * 64 in (build_project.root / "recipe/1/source/recipe.yaml").read_text()


def test_a_missing_metapackage_stops_the_binaries(tmp_path):
    shutil.rmtree(upstream.write_two_lines(tmp_path) / "cuda_python")
    with pytest.raises(AbipinError, match=r"has no cuda_python/pyproject\.toml"):
        check_wheel_builds(
            PROJECT, Version("13.5.1"), Tree.of_folder(tmp_path), [CELL], native=True
        )


def test_a_metapackage_that_cannot_be_built_stops_the_binaries(build_project, isolated_env):
    build_wheel(isolated_env, "setuptools", "60.0", tag=PURE)
    tree = Tree.of_folder(build_project.source("1.0.0"))
    with pytest.raises(UnsolvableError, match=f"build of {provider.NAME} requires.*setuptools>=77"):
        check_wheel_builds(build_project.project, Version("1.0.0"), tree, [CELL], native=False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("key", "problem"),
    [
        ('host = ["cython <0.1"]', r"host environment of abipin-tiny-bindings .*cython"),
        ('metapackage_host = ["pip <0.1"]', r"host environment of abipin-tiny .*pip"),
        ('license_file = "{folder}/COPYING"', "has no tiny_bindings/COPYING"),
    ],
)
def test_the_source_recipe_is_checked_before_a_compile(key, problem, build_project):
    project = build_project.configure(f"[lines.1.recipe]\n{key}").project
    tree = Tree.of_folder(build_project.source("1.0.0"))
    check_conda_builds(project, Version("1.0.0"), tree, [CELL], None)
    with pytest.raises(AbipinError, match=problem):
        check_conda_builds(project, Version("1.0.0"), tree, [CELL], "rattler-build")


@pytest.mark.slow
def test_a_run_requirement_has_to_be_in_the_channels_or_the_destination(build_project, tmp_path):
    import rattler_build

    project = build_project.configure('[lines.1.recipe]\nrun = ["abipin-tiny-library"]').project
    layout = Layout(project, Version("1.0.0"), build_project.source("1.0.0"))
    with pytest.raises(UnsolvableError, match="No candidates were found for abipin-tiny-library"):
        check_conda_requirements(layout, [CELL], lambda names: None)
    folder = tmp_path / "channel/noarch"
    folder.mkdir(parents=True)
    rattler_build.assemble_package("abipin-tiny-library", "1", "noarch", "0", str(folder))
    index_channel(folder.parent)
    check_conda_requirements(layout, [CELL], lambda names: folder.parent.as_uri())
