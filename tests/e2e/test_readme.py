"""The README, the tutorial and the how-to pages do as they say.

Most pages go on from where the tutorial ends, each in a copy of its folder.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from abipin.channel.solve import Solver
from abipin.platforms import host_python
from abipin.toolchain.conda import tool_environment
from abipin.toolchain.environments import throwaway_environment
from abipin.toolchain.pythons import find_python
from abipin.toolchain.trees import Tree
from support import ROOT, abipin
from support.emulators import emulator
from support.manual import blocks_in, follow
from support.packages import write_files

pytestmark = pytest.mark.long

HOW_TO = ROOT / "docs/how-to"
PROVIDER_RECIPE = """\
package:
  name: abipin-circles
  version: "1.0.1"
build:
  number: 0
requirements:
  run:
    - python
"""
CONSUMER_RECIPE = """\
package:
  name: garden
  version: "1.0"
build:
  number: 0
requirements:
  host:
    - abipin-circles
  run:
    - abipin-circles
  ignore_run_exports:
    from_package:
      - abipin-circles
"""


def page(name):
    return (HOW_TO / f"{name}.md").read_text()


def search_path(*last):
    """PATH, with this environment's `abipin` first."""
    return os.pathsep.join(map(str, (Path(sys.executable).parent, os.environ["PATH"], *last)))


def run_page(text, folder, **env):
    follow(text, folder, PATH=search_path(), **env)


def copy_of_checkout(folder):
    return Tree.of_folder(ROOT, ["dist", ".hypothesis"]).copy_to(folder / "abipin")


def pip_environment(folder, python, *requirements):
    """An environment as `venv` makes it, for which `doctor` prints pip's command."""
    subprocess.run(
        [find_python(python).executable, "-m", "venv", "--without-pip", folder], check=True
    )
    pip = [sys.executable, "-m", "pip", "--python", folder]
    for each in ("pip", *requirements):  # one at a time, so that a later one can break a pin
        subprocess.run([*pip, "install", "--quiet", "--no-compile", each], check=True)
    return folder


def index_of(circles):
    return (circles / "dist/index/simple").as_uri()


def add_production(circles):
    """Name the destinations as the page on releasing does. Returns the folder of `production`."""
    with (circles / "abipin.toml").open("a") as config:
        config.write(blocks_in(page("release"), "toml")[0])
    return circles.parent / "site"


@pytest.fixture(scope="module")
def after_tutorial(tmp_path_factory):
    """The library's folder, once the tutorial has been followed."""
    folder = tmp_path_factory.mktemp("tutorial")
    shutil.copytree(ROOT / "examples", folder / "abipin/examples")
    follow(
        (ROOT / "docs/tutorial.md").read_text(),
        folder / "abipin",
        PATH=search_path(tool_environment("rattler-build") / "bin"),
        RATTLER_CACHE_DIR=folder / "rattler",
    )
    return folder / "circles"


@pytest.fixture
def circles(after_tutorial, tmp_path):
    return shutil.copytree(after_tutorial, tmp_path / "circles")


@pytest.fixture(scope="module")
def built_garden(after_tutorial, tmp_path_factory):
    """The example's consumer, with a wheel in dist/ that was built against 1.0.0."""
    folder = tmp_path_factory.mktemp("garden") / "garden"
    shutil.copytree(ROOT / "examples/circles/consumers/garden", folder)
    [first] = after_tutorial.glob("dist/index/simple/*/*-1.0.0-*.whl")
    with throwaway_environment(host_python()) as tools:
        tools.install([str(first), "cython", "setuptools>=77"])
        build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
        env = os.environ | {"CFLAGS": "-O0 -g0"}
        subprocess.run([tools.python, "-c", build], cwd=folder, env=env, check=True)
    return folder


def test_the_readme(after_tutorial, built_garden, tmp_path):
    checkout = copy_of_checkout(tmp_path)
    shutil.copytree(built_garden / "dist", checkout / "dist")
    text = (ROOT / "README.md").read_text().replace("~/", f"{tmp_path}/")
    pair = ("rmm-cu12==24.12.0", "cuda-python==12.6.1")
    broken = pip_environment(tmp_path / "env", "3.10", *pair)
    follow(
        text.replace("/opt/env", str(broken)),
        checkout,
        PIP_FIND_LINKS=after_tutorial / "dist/index/simple/abipin-circles",
        PYTEST_ADDOPTS="tests/test_docs.py",  # or `scripts/test` would be the whole suite again
    )
    written = json.loads((checkout / "dist/patches/linux-64/patch_instructions.json").read_text())
    assert written["patch_instructions_version"] == 1
    assert (checkout / ".github/workflows/abipin-check.yml").exists()


def test_the_tutorial_leads_from_a_break_to_a_served_patch(after_tutorial):
    solver = Solver([after_tutorial / "dist/channel", "conda-forge"])
    picked = (solver.solve([each], "linux-64").versions for each in ("garden", "abipin-circles"))
    assert [each["abipin-circles"] for each in picked] == ["1.0.0", "1.0.1"]


def test_mend_an_import(tmp_path):
    broken = pip_environment(tmp_path / "env", host_python(), "flask==2.1.3", "werkzeug==3.0.0")
    run_page(page("mend-an-import").replace("/opt/env", str(broken)), broken)
    subprocess.run([broken / "bin/python", "-c", "import flask"], check=True)


def test_check_a_pin(circles, built_garden, tmp_path):
    garden = shutil.copytree(built_garden, tmp_path / "garden")
    feedstock = write_files(tmp_path / "garden-feedstock", {"recipe/recipe.yaml": CONSUMER_RECIPE})
    run_page(page("check-a-pin"), garden, PIP_EXTRA_INDEX_URL=index_of(circles))
    assert "pin_compatible" in (feedstock / "recipe/recipe.yaml").read_text()


def test_patch_a_channel(circles, tmp_path):
    site = add_production(circles)
    shutil.copytree(circles / "dist/index", site / "index")
    for package in circles.glob("dist/channel/*/*.conda"):
        write_files(site / "channel/linux-64", {package.name: package.read_bytes()})
    feedstock = write_files(tmp_path / "circles-feedstock", {"recipe/recipe.yaml": PROVIDER_RECIPE})
    run_page(page("patch-a-channel"), circles)
    assert "snzip" in (circles / "audit.html").read_text()
    assert "snzip" in (circles / "proposal/pull-request.md").read_text()
    assert "<1.0.1a0" in (site / "channel/linux-64/repodata.json").read_text()
    assert "run_exports" in (feedstock / "recipe/recipe.yaml").read_text()


def test_release(circles):
    site = add_production(circles)
    abipin("publish", "1.0.0", "--to", "production", cwd=circles, expect=0)
    run_page(page("release"), circles)
    assert list(site.glob("channel/linux-64/abipin-circles-1.0.1-*.conda"))


def test_declare_a_break(circles):
    config = circles / "abipin.toml"
    undeclared = config.read_text().partition("\n[[breaks]]")[0] + "\n"
    config.write_text(undeclared)
    run_page(page("declare-a-break"), circles)
    config.write_text(undeclared + blocks_in(page("declare-a-break"), "toml")[0])
    old, new = sorted(circles.glob("dist/staging/wheel/*.whl"))
    abipin("gate", new, "--baseline", old, cwd=circles, expect=0)


def test_build_from_source(circles):
    run_page(page("build-from-source"), circles)
    assert (circles / "recipe/1/source/recipe.yaml").exists()


def test_build_for_other_platforms(tmp_path):
    emulator("linux-aarch64")
    config = (
        '[provider]\nname = "cymem"\n[lines.2]\npythons = ["3.11"]\nplatforms = ["linux-aarch64"]\n'
    )
    project = write_files(tmp_path / "cymem", {"abipin.toml": config})
    run_page(page("build-for-other-platforms"), project)
    assert list(project.glob("dist/channel/linux-aarch64/cymem-2.0.11-*.conda"))


def test_set_up_the_workflows(circles):
    shutil.rmtree(circles / ".github")
    commit = "git -c user.name=Tester -c user.email=tester@example.org commit -qm Release"
    subprocess.run(f"git init -q && git add . && {commit}", shell=True, cwd=circles, check=True)
    uses = "example/abipin@" + "0" * 40
    run_page(page("set-up-the-workflows").replace("OWNER/REPOSITORY@COMMIT", uses), circles)
    assert "example/abipin" in (circles / ".github/workflows/abipin-release.yml").read_text()
    assert list(circles.glob("dist/draft/assets/*.sha256sum"))


def test_recover_from_a_bad_release(circles):
    run_page(page("recover-from-a-bad-release"), circles)
    served = json.loads((circles / "dist/channel/linux-64/repodata.json").read_text())
    assert "1.0.1" in {each["version"] for each in served["packages.conda"].values()}


def test_use_proxies_and_mirrors(circles):
    run_page(page("use-proxies-and-mirrors"), circles)
