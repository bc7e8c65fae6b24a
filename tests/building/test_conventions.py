"""The source recipes, as conda-forge would lint and render them."""

import json
import re
import shutil

import pytest

from abipin.building.bump import regenerate
from abipin.building.feedstock.compare import FeedstockCheck
from abipin.building.feedstock.recipe import Recipe
from abipin.building.feedstock.render import open_feedstock, render_outputs
from abipin.building.recipes import recipe_version, stale_recipes
from abipin.config.load import load_project
from abipin.errors import AbipinError
from abipin.process import run_foreign
from abipin.toolchain.conda import python_in, tool_environment
from support import ROOT, provider
from support.packages import write_files

# Two of its rules ask GitHub: whether each maintainer exists, and for a list of hints on packages.
LINT = """
import json, sys
from conda_smithy import lint_recipe
lint_recipe._team_exists = lint_recipe._maintainer_exists = lambda name: True
lint_recipe.load_linter_toml_metdata = lambda: {"hints": {}}
found = {each: lint_recipe.main(each, conda_forge=True, return_hints=True) for each in sys.argv[1:]}
print(json.dumps(found))
"""
PINNING = "c_stdlib:\n- sysroot\nc_stdlib_version:\n- '2.17'\npython_min:\n- '3.10'\n"
RECIPES = [
    "recipe/13/source/recipe.yaml",
    pytest.param("recipe/13/source-conda-build/meta.yaml", marks=pytest.mark.slow),
]


@pytest.mark.slow
def test_conda_smithy_has_no_lint_and_no_hint(tmp_path):
    folders = sorted(ROOT.glob("recipe/*/source*"))
    bare = shutil.copytree(folders[0], tmp_path / "bare")
    (bare / "recipe.yaml").write_text((bare / "recipe.yaml").read_text().partition("\nextra:")[0])
    python = python_in(tool_environment("conda-smithy"))
    done = run_foreign([python, "-c", LINT, *folders, bare], timeout=600)
    assert done.ok, done.log_tail()
    found = json.loads(done.stdout.splitlines()[-1])
    assert "maintainers" in str(found.pop(str(bare)))
    assert found == {str(folder): [[], []] for folder in folders} and len(found) == 6


@pytest.mark.parametrize("recipe", RECIPES)
def test_on_conda_forges_jobs_after_its_bot_has_raised_the_version(recipe, tmp_path):
    text = (ROOT / recipe).read_text()
    version = str(recipe_version(load_project(ROOT), "13", "source"))
    assert text.count(version) == 1
    files = {f"recipe/{recipe.rpartition('/')[2]}": text.replace(version, "13.99.2")}
    jobs = ("linux_64_3.12", "linux_64_3.9", "linux_aarch64_3.12", "win_64_3.12", "osx_64_3.12")
    for job in jobs:
        files[f".ci_support/{job}.yaml"] = (
            f"{PINNING}python:\n- {job.rpartition('_')[2]}.* *_cpython\n"
        )
    write_files(tmp_path, files)
    feedstock = open_feedstock(tmp_path, [])
    outputs = render_outputs(feedstock, feedstock.recipe)
    needs = {(each.name, each.job): json.loads(each.requirements) for each in outputs}
    assert {job for name, job in needs if name == "cuda-bindings"} == {jobs[0], *jobs[2:4]}
    assert {job[:8] for name, job in needs if name == "cuda-python"} == {"linux_64"}
    assert {each.exports for each in outputs} == {(("weak", "cuda-bindings >=13.99.2,<14.0a0"),)}
    assert "cuda-version 13.99.*" in needs["cuda-bindings", jobs[0]]["host"]
    metapackage = needs["cuda-python", jobs[0]]
    assert "python >=3.10" in metapackage["run"]
    assert metapackage["host"][0].startswith("python 3.10")


def test_a_cross_build_gets_its_own_python_and_cython():
    import rattler_build as builder

    recipe = builder.Stage0Recipe.from_file(ROOT / RECIPES[0])
    variants = builder.VariantConfig.from_yaml(f"{PINNING}python:\n- 3.12.*")
    for target, is_cross in (("linux-64", False), ("linux-aarch64", True)):
        platforms = builder.PlatformConfig(target_platform=target, build_platform="linux-64")
        binaries, *_ = recipe.render(variants, builder.RenderConfig(platform=platforms))
        tools = [spec.split()[0] for spec in binaries.recipe.to_dict()["requirements"]["build"]]
        assert ({"python", f"cross-python_{target}", "cython"} <= set(tools)) == is_cross


def test_the_recipes_export_the_promise():
    for folder in ROOT.glob("recipe/*/source"):
        project = load_project(ROOT)
        outputs = FeedstockCheck(project, Recipe(project, folder)).outputs
        assert {each.ok for each in outputs} == {True}


def test_a_recipe_with_no_feedstock_region_is_still_refreshed(build_project):
    regenerate(build_project.configure('[lines.1.recipe]\nversion = "1.0.0"\n').project)
    file = build_project.root / "recipe/1/source/recipe.yaml"
    file.write_text(re.sub(r"# abipin: begin feedstock\n.*", "", file.read_text(), flags=re.S))
    assert not stale_recipes(build_project.project)


def test_a_maintainer_is_a_name_on_github(build_project):
    config = provider.CONFIG.replace("[build]", '[build]\nmaintainers = ["@a b"]')
    (build_project.root / "abipin.toml").write_text(config)
    with pytest.raises(AbipinError, match="is not a GitHub name"):
        load_project(build_project.root)
