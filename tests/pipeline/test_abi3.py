"""One abi3 wheel serves several cells, and is tried in each."""

import json
import shutil
import zipfile

import pytest
from packaging.version import Version

from abipin.errors import RefusedError
from abipin.manifest import GATES, Check, GateBasis
from abipin.packages.package import open_artifact
from abipin.pipeline import abi3
from abipin.platforms import Cell
from abipin.publish.outdir import OutputDir, pythons_tried
from support import abipin, abipin_json, provider
from support.packages import HOST, PLATFORM_TAG, build_wheel, write_files

PYTHONS = ("3.11", "3.12")
CONFIG = f"""\
[provider]
name = "{provider.NAME}"
[build]
sdist = false
[lines.1]
pythons = {list(PYTHONS)}
platforms = ["{HOST}", "win-64"]
"""
SETUP = """\
from Cython.Build import cythonize
from setuptools import Extension, setup

extension = Extension(
    "tiny.bindings.cyruntime", ["tiny/bindings/cyruntime.pyx"], extra_compile_args=["-O0"],
    py_limited_api=True, define_macros=[("Py_LIMITED_API", "0x030B0000")],
)
setup(ext_modules=cythonize(extension), options={"bdist_wheel": {"py_limited_api": "cp311"}})
"""


def stage(demo, python, out=None, text="", baseline="1.0"):
    wheel = build_wheel(
        demo.root, "demo-bindings", "1.1", {"a.py": text}, tag=f"cp311-abi3-{PLATFORM_TAG}"
    )
    check = Check(GATES, "passed", basis=GateBasis(baseline, None, ""), python=python)
    matrix = [Cell(HOST, each) for each in PYTHONS]
    return OutputDir(out or demo.out).stage(open_artifact(wheel), [check], matrix).entry


def test_a_wheel_keeps_its_other_cells_checks_while_they_hold(demo):
    stage(demo, "3.11")
    assert pythons_tried(stage(demo, "3.12")) == set(PYTHONS)
    assert pythons_tried(stage(demo, "3.11", baseline="1.0.1")) == {"3.11"}
    assert pythons_tried(stage(demo, "3.12", text="other", baseline="1.0.1")) == {"3.12"}


def test_a_wheel_does_not_fill_a_cell_that_has_not_tried_it(demo):
    config = demo.root / "abipin.toml"
    config.write_text(config.read_text().replace("[lines.1]", f"[lines.1]\npythons = {[*PYTHONS]}"))
    demo.configure('[destinations.site]\nfolder = "site"')
    stage(demo, "3.11")
    with pytest.raises(RefusedError, match=rf"lacks demo-bindings {HOST} 3.12 \(wheel, not tried"):
        demo.deploy("1.1", "site")


def test_copies_that_cannot_be_tried_here_are_refused(demo, monkeypatch):
    for python in PYTHONS:
        stage(demo, python, demo.out / "staging" / python, text=python)
    monkeypatch.setattr(abi3, "can_run", lambda platform: False)
    with pytest.raises(RefusedError, match=r"abipin build 1\.1 --python 3\.11 --python 3\.12"):
        abi3.try_in_every_cell(demo.destination(), Version("1.1"))


@pytest.fixture
def library(tmp_path):
    files = {"abipin.toml": CONFIG, "setup.py": SETUP}
    return write_files(provider.write_library(tmp_path / "library"), files)


def test_a_platforms_cells_are_one_job_only_where_they_may_share_a_wheel(library, no_index):
    def jobs():
        found = abipin_json("matrix", "1.0.0", "--from", ".", "--jobs", cwd=library)["include"]
        return [(job["platform"], job["pythons"], job["sdist"]) for job in found]

    assert jobs() == [(HOST, "3.11 3.12", True), ("win-64", "3.11 3.12", False)]
    (library / "setup.py").write_text("")
    assert [job[1:] for job in jobs()] == [
        ("3.11", True),
        *((p, False) for p in ("3.12", *PYTHONS)),
    ]


def build(library, *options, expect=0):
    words = ("build", "1.0.0", "--native", "--kind", "wheel", "--json", *options)
    return json.loads(abipin(*words, cwd=library, expect=expect).stdout)


@pytest.mark.long
def test_it_is_built_once_and_of_two_machines_copies_one_is_tried_in_both(library, tmp_path):
    (library / "unique").write_text(str(tmp_path))  # so that no cache has its build
    one = OutputDir(tmp_path / "one")
    build(library, "--from", ".", "--python", "3.12", "--python", "3.11", "--out", one.path)
    [wheel] = one.staged()
    assert pythons_tried(wheel.entry) == set(PYTHONS)
    assert {log.name.split("-")[3] for log in one.path.glob("logs/*")} == {"py3.11"}

    out = OutputDir(library / "dist")
    for python in PYTHONS:
        copy = shutil.copytree(wheel.path.parent, tmp_path / python) / wheel.path.name
        with zipfile.ZipFile(copy, "a") as archive:  # no two builds are the same
            archive.writestr(f"tiny/built_on_{python}.txt", "")
        job = tmp_path / f"job-{python}"
        build(library, "--from", copy.parent, "--python", python, "--out", job)
        shutil.copytree(job / "staging", out.staging / python)
    abipin("publish", cwd=library, expect=0)
    [published] = out.published("1.0.0")
    assert "tiny/built_on_3.11.txt" in open_artifact(published.path).site_files
    assert pythons_tried(published.entry) == set(PYTHONS)


@pytest.mark.long
def test_it_is_not_staged_if_one_cell_fails(library):
    init = "import sys\nassert sys.version_info < (3, 12)\n"
    write_files(library, {"tiny/__init__.py": init})
    result = build(library, "--from", ".", "--python", "3.11", "--python", "3.12", expect=1)
    assert not result["staged"] and not OutputDir(library / "dist").staged()
