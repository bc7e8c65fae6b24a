"""The workflow that `init --consumer` writes, and the action, on the imitated runner."""

import shutil
import sys

import pytest

from support import abipin, abipin_json, error_line, not_on_windows
from support.actions import COMMIT, HOME, Run, git
from support.packages import build_wheel, write_files

WORKFLOW, ACTION = ".github/workflows/abipin-check.yml", f"{HOME}@{COMMIT}"
# A build backend that needs no index: it hands over the wheel that lies beside it.
PROJECT = {
    "pyproject.toml": """
        [build-system]
        requires = []
        build-backend = "backend"
        backend-path = ["."]
        [project]
        name = "User"
    """,
    "backend.py": """
import glob, shutil
def build_wheel(folder, config_settings=None, metadata_directory=None):
    [name] = glob.glob("*.whl")
    shutil.copy(name, folder)
    return name
""",
}


@pytest.fixture
def runner(tmp_path, monkeypatch):
    """The folder in which the action finds its abipin."""
    (tmp_path / "runner").mkdir()
    (tmp_path / "runner/abipin").symlink_to(sys.prefix)
    monkeypatch.setenv("RUNNER_TEMP", str(tmp_path / "runner"))
    return tmp_path / "runner"


@pytest.mark.long
@not_on_windows("the imitated runner is a POSIX one")
def test_a_loose_pin_fails_until_the_requirement_is_pasted_in(toy, isolated_env, runner, tmp_path):
    root = write_files(tmp_path / "user", PROJECT)
    abipin("init", "--consumer", "--uses", ACTION, cwd=root, expect=0)
    git(root, "init", "-q", "--initial-branch=main")

    def pull_request(requirement):
        wheel = build_wheel(root, "user", "1", toy["user", "1.0"], [requirement])
        git(root, "add", ".")
        git(root, "commit", "-qm", "A change")
        return wheel, Run(root, "main", runner, {}).start(WORKFLOW, "pull_request")

    for version, binaries in (("1.0", "1.0"), ("1.2", "2.0")):
        build_wheel(isolated_env, "toy", version, toy["toy", binaries])
    _, run = pull_request("toy>=1.0,<2")
    assert run.jobs == ["built"] and "::error title=The requirement to write" in run.failures[0]
    printed = run.summary.read_text().split("```text\n")[1].splitlines()[0]
    wheel, run = pull_request(printed)
    assert (printed, run.failures) == ("toy>=1.0,<1.1", [])

    shutil.copy(wheel, isolated_env)
    build_wheel(isolated_env, "toy", "1.0.1", toy["toy", "2.0"])
    daily = Run(root, "main", runner, {}).start(WORKFLOW, "schedule")
    assert daily.jobs == ["published"] and "toy>=1.0,<1.0.1" in daily.failures[0]


@pytest.mark.long
@not_on_windows("the imitated runner is a POSIX one")
@pytest.mark.parametrize("command", ["check dist/*.whl", "diff pypi:lib==1 dist/*.whl"])
def test_the_action_takes_two_wheels(offline, isolated_env, runner, tmp_path, command):
    for tag in ("cp312-cp312-win_amd64", "cp313-cp313-win_amd64"):
        for folder, version in ((isolated_env, "1"), (tmp_path / "dist", "2")):
            build_wheel(folder, "lib", version, {"lib.py": "def f(): pass"}, tag=tag)
    run = Run(tmp_path, "main", runner, {})
    run.step({"uses": ACTION, "with": {"command": command}}, {})
    assert (run.failures, run.summary.read_text().count("win-64")) == ([], 2)


def test_init_needs_a_package_and_finds_the_top_of_its_repository(tmp_path):
    assert "holds no" in error_line("init", "--consumer", cwd=tmp_path)
    write_files(tmp_path, {"my lib/setup.py": "", ".git/HEAD": ""})
    init = ("init", "my lib", "--consumer", "--provider", "toy")
    assert "give its --name" in error_line(*init, cwd=tmp_path)
    [path] = abipin_json(*init, "--name", "user", cwd=tmp_path)["workflows"]
    text = (tmp_path / ".github/workflows/abipin-check-user.yml").read_text()
    assert "dist './my lib'\n" in text and "check pypi:user --provider toy\n" in text
    assert path.endswith("abipin-check-user.yml")
