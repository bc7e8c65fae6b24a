import dataclasses
import functools
import re
import sys

import pytest
import yaml
from packaging.version import Version

from abipin.building.bump import regenerate
from abipin.building.conda import conda_build_program, plan_conda_build
from abipin.building.rattler_child import render
from abipin.building.recipes import (
    ROUTES,
    python_variant,
    recipe_folder,
    recipe_version,
    stale_recipes,
)
from abipin.channel.solve import Solver
from abipin.config.load import load_project
from abipin.errors import AbipinError
from abipin.packages.package import open_artifact
from abipin.process import run
from abipin.sources.release_cells import line_cells, release_cells
from support import ROOT, provider
from support.building import CELL
from support.packages import build_wheel

PROJECT = load_project(ROOT)
PLATFORMS = ("linux-64", "linux-aarch64", "win-64")
WITH_RECIPE = '[lines.1.recipe]\nversion = "1.0.0"\n'
RECIPES = [(line, route) for line in PROJECT.lines for route in ROUTES]


def rendered(line, route, platform):
    """Each output's recipe, by name and Python."""
    variants = render(recipe_folder(PROJECT, line, route, "rattler-build"), platform)
    return {
        (each.recipe.package.name, each.variant.get("python")): each.recipe.to_dict()
        for each in variants
    }


def own_cells(line, route):
    return release_cells(PROJECT, recipe_version(PROJECT, line, route))


def is_python(spec):
    return spec == "python" or "pin_compatible" in spec


def planned(build_project, version="1.0.1", headers=(), tag="py3-none-any"):
    files = {"tiny/__init__.py": ""}
    wheel = build_wheel(
        build_project.folder, provider.BINARIES, version, files, tag=tag, headers=headers
    )
    return plan_conda_build(build_project.project, CELL, [open_artifact(wheel)], "rattler-build")


def binaries_of(build):
    return yaml.safe_load(build.files["recipe.yaml"])["outputs"][0]


def test_no_generated_file_is_stale():
    assert not stale_recipes(PROJECT), "run abipin bump"


def test_the_text_outside_the_regions_is_the_templates_too(tmp_path):
    fresh = stale_recipes(dataclasses.replace(PROJECT, file=tmp_path / "abipin.toml"))
    committed = {path.relative_to(ROOT): path.read_text() for path in ROOT.glob("recipe/*/*/*.*ml")}
    assert {path.relative_to(tmp_path): text for path, text in fresh.items()} == committed


@pytest.mark.parametrize(("line", "route"), RECIPES)
def test_every_cell_renders_with_the_pin_on_both_packages(line, route):
    version = recipe_version(PROJECT, line, route)
    pins = [f"cuda-bindings >={version},<{int(line) + 1}.0a0"]
    recipes = {name: rendered(line, route, name) for name in PROJECT.lines[line].platforms}
    for cell in own_cells(line, route):
        recipe = recipes[cell.platform]["cuda-bindings", python_variant(cell.python)]
        needs_pywin32 = (line, cell.platform) == ("11", "win-64")
        assert ("pywin32" in recipe["requirements"]["run"]) == needs_pywin32
        assert f"cuda-version >={line},<{int(line) + 1}.0a0" in recipe["requirements"]["run"]
        if line != "11":
            requirements = recipe["requirements"]
            assert f"cuda-cudart >={line},<{int(line) + 1}.0a0" in requirements["run_constraints"]
        if route == "source":
            assert f"cuda-version {line}.{version.minor}.*" in recipe["requirements"]["host"]
    for platform, outputs in recipes.items():
        has_noarch = route == "wheels" or platform == "linux-64"
        assert {name for name, _ in outputs} == {"cuda-bindings", *["cuda-python"] * has_noarch}
        assert all(each["requirements"]["run_exports"]["weak"] == pins for each in outputs.values())
        for each in (outputs[key] for key in outputs if key[0] == "cuda-python"):
            assert f"cuda-version >={line}.0,<{int(line) + 1}.0a0" in each["requirements"]["run"]


@pytest.mark.parametrize("line", PROJECT.lines)
def test_the_source_is_the_pinned_tarball_or_a_checkout(line, monkeypatch, tmp_path):
    recipe = next(iter(rendered(line, "source", "linux-64").values()))
    version, [source] = recipe["package"]["version"], recipe["source"]
    assert source["sha256"] == PROJECT.record(Version(version)).sha256
    assert f"/v{version}/cuda-python-v{version}.tar.gz" in str(source["url"])
    monkeypatch.setenv("SOURCE_DIR", str(tmp_path))
    source = next(iter(rendered(line, "source", "linux-64").values()))["source"][0]
    assert source["path"] == str(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("platform", PLATFORMS)
def test_requirements_solve_wherever_the_channel_has_them(platform):
    solver = Solver(["conda-forge"])
    wanted = {
        tuple(f"python {python}" if is_python(spec) else spec for spec in specs)
        for line, route in RECIPES
        for (name, python), recipe in rendered(line, route, platform).items()
        for specs in (
            *map(recipe["requirements"].get, ("build", "host", "run")),
            recipe["tests"][-1]["requirements"]["run"],
        )
        if name == "cuda-bindings" and specs
    }
    solve = functools.cache(lambda *specs: solver.solve(specs, platform))

    def offered(specs, prefix):
        """A channel may have a package for only some CUDA versions, or some Pythons."""
        chosen = [spec for spec in specs if spec.startswith(prefix)]
        return [spec for spec in specs if spec in chosen or solve(spec, *chosen).solved]

    for specs in sorted(wanted):
        for prefix in ("cuda-version ", "python "):
            specs = specs if solve(*specs).solved else offered(specs, prefix)
        assert solve(*specs).solved, solve(*specs).conflict


@pytest.mark.slow
def test_conda_build_renders_every_meta_yaml_for_every_cell():
    script = """if True:
        import sys
        from conda_build.config import Config
        from conda_build.metadata import MetaData
        from conda_build.variants import get_package_variants
        for folder, *subdirs in (each.split("|") for each in sys.argv[1:]):
            for platform, arch in (subdir.split("-") for subdir in subdirs):
                config = Config(platform=platform, arch=arch)
                for variant in get_package_variants(folder, config):
                    recipe = MetaData(folder, config=config, variant=variant)
                    recipe.parse_until_resolved(allow_no_other_outputs=True, bypass_env_check=True)
                    pins = [each["build"]["run_exports"] for each in recipe.meta["outputs"]]
                    print(folder, f"{platform}-{arch}", variant["python"], *map(len, pins), sep="|")
    """
    folders = {
        str(recipe_folder(PROJECT, line, route, "conda-build")): (line, route)
        for line, route in RECIPES
    }
    jobs = [
        "|".join([folder, *PROJECT.lines[line].platforms]) for folder, (line, _) in folders.items()
    ]
    done = run([conda_build_program()[0], "-c", script, *jobs])
    assert done.ok, done.log_tail()
    assert {line for line in done.stdout.splitlines() if "|" in line} == {
        f"{folder}|{platform}|{python_variant(cell.python)}|1|1"
        for folder, (line, route) in folders.items()
        for platform in PROJECT.lines[line].platforms
        for cell in own_cells(line, route)
    }


def test_a_package_takes_its_requirements_and_licence_from_the_wheel(build_project):
    headers = ["Requires-Dist: numpy<3,>=1.2", 'Requires-Dist: pytest; extra == "test"']
    tag = "py3-none-manylinux_2_28_x86_64"
    output = binaries_of(planned(build_project, headers=[*headers, "License: MIT"], tag=tag))
    glibc = {"if": "linux", "then": "__glibc >=2.28"}
    assert output["requirements"]["run"][1:] == ["numpy >=1.2,<3.0a0", glibc]
    assert output["about"]["license"] == "MIT"
    assert output["about"]["license_file"][0].endswith(".dist-info/licenses/LICENSE")


def test_a_boundary_ahead_caps_the_pins(build_project):
    before = planned(build_project, tag=None).key
    build = planned(build_project.configure(provider.declared("1.0.2")), tag=None)
    assert binaries_of(build)["requirements"]["run_exports"] == [
        f"{provider.BINARIES} >=1.0.1,<1.0.2a0",
    ]
    assert build.key != before


def test_text_outside_the_regions_is_built_and_kept(build_project):
    regenerate(build_project.configure(WITH_RECIPE).project)
    before, file = planned(build_project), build_project.root / "recipe/1/wheels/recipe.yaml"
    marker = "      # abipin: end tests\n"
    file.write_text(file.read_text().replace(marker, f"{marker}      - script: [exit 1]\n"))
    after = planned(build_project)
    assert binaries_of(after)["tests"][-1] == {"script": ["exit 1"]}
    assert 'version: "1.0.1"' in after.files["recipe.yaml"]
    assert after.key != before.key
    assert not after.overridden and not stale_recipes(build_project.project)


def test_an_edit_inside_a_region_is_pointed_out_and_not_built(build_project):
    regenerate(build_project.configure(WITH_RECIPE).project)
    file = build_project.root / "recipe/1/wheels/recipe.yaml"
    file.write_text(file.read_text().replace("<2.0a0", "<9"))
    build = planned(build_project)
    assert build.overridden == [file] == list(stale_recipes(build_project.project))
    assert "<9" not in build.files["recipe.yaml"]


def test_a_lost_region_is_named(build_project):
    regenerate(build_project.configure(WITH_RECIPE).project)
    file = build_project.root / "recipe/1/wheels/recipe.yaml"
    file.write_text(file.read_text().replace("# abipin: end requirements", ""))
    with pytest.raises(AbipinError, match=r"recipe\.yaml: .*begin requirements"):
        planned(build_project)


def test_a_summary_stays_text(build_project):
    summary = "a: \"b\" ${{ env.get('HOME') }} {% if %} # [win]"
    config = build_project.root / "abipin.toml"
    config.write_text(provider.CONFIG.replace("[build]", f"[build]\nsummary = '''{summary}'''"))
    written = binaries_of(planned(build_project))["about"]["summary"]
    assert written.startswith('a: "b" $') and not re.search(r"[{}]|# \[", written)


def test_a_summary_keeps_characters_beyond_ascii(build_project, tmp_path):
    config = provider.CONFIG.replace("[build]", '[build]\nsummary = "Fast 🚀 é \\u007f"')
    (build_project.root / "abipin.toml").write_text(config, encoding="utf-8")
    for name, text in planned(build_project).files.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    [output] = render(tmp_path, CELL.platform)
    assert output.recipe.to_dict()["about"]["summary"] == "Fast 🚀 é \x7f"


@pytest.mark.parametrize("line", PROJECT.lines)
def test_plain_cibuildwheel_lists_the_lines_matrix(line):
    listed = set()
    for system in ("linux", "windows"):
        command = [sys.executable, "-m", "cibuildwheel", "--print-build-identifiers"]
        done = run([*command, "--platform", system], cwd=ROOT / f"recipe/{line}/cibuildwheel")
        assert done.ok, done.log_tail()
        listed.update(done.stdout.split())
    assert listed == {cell.identifier for cell in line_cells(PROJECT.lines[line])}


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ('host = ["cython: 3"]', "is not a conda spec"),
        ('host = ["cython  # [linnux]"]', "is not a selector"),
        ('imports = ["a; b"]', "is not a module"),
        ('license_file = "../LICENSE"', "is not a path below the source"),
    ],
)
def test_a_bad_recipe_key_is_named(build_project, line, problem):
    with pytest.raises(AbipinError, match=rf"abipin\.toml:14: lines\.1\.recipe\.\S+ .*{problem}"):
        load_project(build_project.configure(f"[lines.1.recipe]\n{line}").root)


def test_a_release_before_the_split_has_one_output(tmp_path):
    files = {"cuda/__init__.py": "", "cuda/ccudart.pxd": "", "cuda/cudart.py": ""}
    wheel = open_artifact(build_wheel(tmp_path, "cuda-python", "11.7.0", files))
    recipe = plan_conda_build(PROJECT, CELL, [wheel], "rattler-build").files["recipe.yaml"]
    (output,) = yaml.safe_load(recipe)["outputs"]
    assert not PROJECT.is_split(Version(wheel.version))
    assert output["requirements"]["run_exports"] == ["cuda-python >=11.7.0,<11.7.1a0"]
    assert output["tests"][0]["python"]["imports"] == ["cuda.cudart"]
    assert output["tests"][1]["script"][0] == "echo cimport cuda.ccudart >> cimports.pyx"


@pytest.mark.parametrize(
    ("requires", "settings", "run", "is_widened"),
    [
        ('tomli; python_version < "3.11"', "", ["tomli"], True),
        ('later>=2; python_version >= "3.19"', "", ["later >=2"], True),
        ('appnope; sys_platform == "darwin"', "", ["appnope"], True),
        ('typing; python_version < "3.9"', "", [], False),
        ('six; python_version >= "3"', "", ["six"], False),
        ('pytest; extra == "test"', "", [], False),
        ("six", '[lines.1.recipe]\nrun = ["colorama  # [win]"]', ["six", "colorama"], True),
        (
            'PyWin32>=300; os_name == "nt"',
            '[build.noarch_specs]\npywin32 = ["pywin32-on-windows"]',
            ["pywin32-on-windows"],
            True,
        ),
    ],
)
def test_a_noarch_package_requires_what_any_python_or_platform_needs(
    build_project, requires, settings, run, is_widened
):
    headers = ["Requires-Python: >=3.9", f"Requires-Dist: {requires}"]
    build = planned(build_project.configure(settings), headers=headers)
    [output] = yaml.safe_load(build.files["recipe.yaml"])["outputs"]
    assert output["requirements"]["run"] == ["python >=3.9", *run]
    assert bool(build.widened) == is_widened
