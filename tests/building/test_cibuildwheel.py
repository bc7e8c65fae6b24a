"""The real cibuildwheel builds, repairs and tests the small provider, on a stand-in engine."""

import json
import platform
import sys

import pytest

from abipin.toolchain.compilers import compiler_variables
from abipin.toolchain.environments import throwaway_environment
from support import engine, provider
from support.building import CELL, statuses
from support.packages import PURE, build_wheel

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux wheels need an engine"),
]

# Like cuda-python's. The source compiles only with its own variable and with abipin's toolkit.
SETTINGS = """
    [tool.cibuildwheel]
    skip = "*-musllinux_*"
    enable = "cpython-freethreading"
    test-skip = "*"
    musllinux-x86_64-image = "musllinux_1_1"
    environment = { CFLAGS = "-include tiny_toolkit.h -DTINY_SOURCE" }

    [tool.cibuildwheel.linux]
    archs = "native"
    before-build = "{python} -V && test -f $TINY_HOME/include/tiny_toolkit.h"
"""
HEADER = "#ifndef TINY_SOURCE\n#error The source's environment was lost.\n#endif\n"


@pytest.fixture(scope="module")
def image():
    with throwaway_environment(CELL.python) as environment:
        environment.install(["pip", "build"])
        yield environment.prefix


@pytest.fixture
def build(build_project, image, tmp_path):
    """Runs `abipin build` without --native, for a project that has a toolkit."""
    files = {"tiny/include/tiny_toolkit.h": HEADER}
    build_wheel(tmp_path / "links", "abipin-tiny-headers", "1.0", files, tag=PURE)
    config = build_project.configure('headers = ["abipin-tiny-headers"]').project.file
    text = config.read_text().replace("[build]", '[build]\ntoolkit_variables = ["TINY_HOME"]')
    config.write_text(text)
    variables = compiler_variables() | {"AUDITWHEEL_PLAT": f"manylinux_2_28_{platform.machine()}"}
    env = engine.install(tmp_path / "engine", image, variables)
    env |= {"PIP_FIND_LINKS": tmp_path / "links", "GITHUB_STEP_SUMMARY": tmp_path / "summary.md"}

    def run(source, expect):
        command = ("build", "1.0.0", "--from", source, "--kind", "wheel", "--json")
        result = json.loads(build_project.run(*command, env=env, expect=expect).stdout)
        [log] = build_project.dist.glob(f"logs/*{provider.BINARIES}.log")
        assert not list(tmp_path.glob("engine/cibuildwheel-*"))
        assert not (tmp_path / "summary.md").exists()
        return result, log.read_text()

    return run


def test_a_wheel_is_built_repaired_tested_and_staged(build, build_project):
    consumer = build_project.root / "consumers/tiny_user"  # it needs more than it is built with
    for name, old, new in (
        ("pyproject.toml", "dependencies = [", 'dependencies = ["six", '),
        ("tiny_user.pyx", "def call", "import six\ndef call"),
    ):
        (consumer / name).write_text((consumer / name).read_text().replace(old, new))
    result, log = build(build_project.source("1.0.0", settings=SETTINGS), expect=0)
    assert "\ntiny_user imports\n" in log.partition("Testing wheel...")[2]
    assert "manylinux_2_28" in result["staged"][0]
    assert set(statuses(result, "manylinux").values()) == {"passed"}
    assert any("musllinux_1_1 is retired" in note for note in result["notes"])


@pytest.mark.parametrize(
    ("change", "problem", "symptom"),
    [
        (("tiny_copy", "tiny_move"), "does not compile against", "tiny_copy.pxd' not found"),
        (
            ("nogil:\n    return value\n", "nogil:\n    return value\nimport lost\n"),
            "does not import with",
            "No module named 'lost'",
        ),
    ],
)
def test_a_broken_consumer_fails_in_cibuildwheels_test_step(
    change, problem, symptom, build, build_project
):
    source = build_project.source("1.0.0", settings=SETTINGS)
    for file in source.rglob("cyruntime.p*"):
        file.write_text(file.read_text().replace(*change))
    result, log = build(source, expect=1)
    assert (
        f"test step for {CELL} failed: tiny_user ({provider.MODULE}) {problem}" in result["error"]
    )
    assert symptom in log.partition("Testing wheel...")[2]
    assert not result["staged"] and not result["checks"]


def test_the_engine_keeps_to_its_folder(tmp_path):
    engine.install(tmp_path, tmp_path / "image", {})
    container = engine.Container(tmp_path, "box")
    container.create()
    assert container.execute(["mkdir", "/project"]) == 0 and (tmp_path / "box/project").is_dir()
    with pytest.raises(SystemExit, match="does not map"):
        container.execute(["sh", "-c", f"echo > {tmp_path / 'outside'}"])
    assert not (tmp_path / "outside").exists()
