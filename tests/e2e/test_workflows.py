"""The workflows' own commands, run here as their jobs would run them."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from abipin.platforms import host_python
from support import ROOT, servers
from support import provider as tiny
from support.publishing import pip_installs, solved

WORKFLOWS = sorted((ROOT / ".github/workflows").glob("*.yml"))
ACTIONS = [ROOT / "action.yml", ROOT / ".github/actions/setup/action.yml"]
BIN = Path(sys.executable).parent


def steps_of(path):
    document = yaml.safe_load(path.read_text())
    jobs = document["jobs"].values() if "jobs" in document else [document["runs"]]
    return [step for job in jobs for step in job["steps"]]


@pytest.mark.parametrize("path", WORKFLOWS + ACTIONS, ids=lambda path: str(path.relative_to(ROOT)))
def test_actions_are_pinned_and_nothing_is_interpolated_into_a_shell(path):
    for step in steps_of(path):
        assert re.fullmatch(r"\./.*|[\w/-]+@[0-9a-f]{40}", step.get("uses", "./"))
        assert "${{" not in step.get("run", "")


def test_only_the_protected_job_can_write_or_see_a_secret():
    for path in WORKFLOWS:
        workflow = yaml.safe_load(path.read_text())
        assert workflow["permissions"] == {}
        for job in workflow["jobs"].values():
            if "write" in job["permissions"].values() or "secrets." in str(job):
                assert job["environment"] == "release"


def evaluate(text, context):
    """As much of GitHub's expressions as the release workflow uses: names, text and `||`."""

    def value(match):
        terms = (term.strip() for term in match[1].split("||"))
        values = (term[1:-1] if term.startswith("'") else context.get(term) for term in terms)
        return next(filter(None, values), "")

    return re.sub(r"\$\{\{(.*?)\}\}", value, str(text))


def shell(script, folder, env):
    env = {**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", **env}
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


class Runners:
    """Each job gets a fresh clone, and nothing passes between jobs but artifacts and outputs."""

    def __init__(self, workflow, repository, scratch, context):
        self.workflow, self.repository, self.scratch = workflow, repository, scratch
        self.context = context
        self.artifacts = scratch / "artifacts"
        self.output, self.summary = scratch / "output", scratch / "summary.md"

    def run(self, name, cell=None):
        context = self.context | {f"matrix.{key}": value for key, value in (cell or {}).items()}
        folder = self.scratch / f"{name}-{os.urandom(4).hex()}"
        for step in self.workflow["jobs"][name]["steps"]:
            action = step.get("uses", "").partition("@")[0]
            given = {key: evaluate(value, context) for key, value in step.get("with", {}).items()}
            if action == "actions/checkout":
                subprocess.run(["git", "clone", "-q", self.repository, folder], check=True)
            elif action == "actions/upload-artifact":
                shutil.copytree(folder / given["path"], self.artifacts / given["name"])
            elif action == "actions/download-artifact":
                for artifact in self.artifacts.glob(given.get("name") or given["pattern"]):
                    below = artifact.name if "pattern" in given else ""
                    shutil.copytree(artifact, folder / given["path"] / below)
            elif action == "actions/attest-build-provenance":
                assert any(any(folder.glob(each)) for each in given["subject-path"].split())
            elif "run" in step:
                self._run(step, folder, context)

    def _run(self, step, folder, context):
        declared = self.workflow["env"] | step.get("env", {})
        env = {name: evaluate(value, context) for name, value in declared.items()}
        env |= {"GITHUB_OUTPUT": str(self.output), "GITHUB_STEP_SUMMARY": str(self.summary)}
        done = shell(step["run"], folder, env)
        assert done.returncode == 0, step["run"] + done.stdout + done.stderr


@pytest.mark.slow
def test_the_release_workflow_from_a_tag_to_status(index, s3, tmp_path, monkeypatch):
    for name in servers.LOGINS:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    remote = servers.Remote(index, s3, servers.Faults(), index, s3)
    repository = tiny.write_project(tmp_path / "repository", remote.new_destination("production"))
    config = repository / "abipin.toml"
    config.write_text(re.sub(r"pythons = .*", f'pythons = ["{host_python()}"]', config.read_text()))
    source = tiny.write_source(repository, "1.0.0")
    identity = "-c user.name=t -c user.email=t@example.org"
    tagging = f"git init -q && git add . && git {identity} commit -qm Start && git tag v1.0.0"
    assert shell(tagging, repository, {}).returncode == 0

    workflow = yaml.safe_load((ROOT / ".github/workflows/release.yml").read_text())
    context = {"github.ref_name": "v1.0.0", "inputs.source": source.name, "inputs.native": "true"}
    context |= {f"secrets.{name}": value for name, value in servers.LOGINS.items()}
    runners = Runners(workflow, repository, tmp_path, context)
    jobs = list(workflow["jobs"])
    assert [workflow["jobs"][name].get("needs") for name in jobs] == [None, *jobs[:-1]]
    assert jobs == ["matrix", "build", "gather", "publish", "status"]

    runners.run("matrix")
    cells = re.fullmatch(r"cells<<END\n(.*)END\n", runners.output.read_text(), re.S)[1]
    for cell in json.loads(cells)["include"]:
        runners.run("build", cell)
    assert tiny.BINARIES in runners.summary.read_text()
    runners.run("gather")
    assert servers.s3_client(s3).list_objects_v2(Bucket=remote.bucket)["KeyCount"] == 0
    runners.run("publish")
    runners.run("status")

    shutil.rmtree(runners.artifacts)  # a second run finds everything published
    runners.run("build", cell)
    for name in jobs[2:]:
        runners.run(name)

    installed = pip_installs(f"{index}/simple", tiny.NAME, tmp_path / "pip")
    assert installed == {"abipin_tiny": "1.0.0", "abipin_tiny_bindings": "1.0.0"}
    assert solved(remote.channel, tiny.NAME, also=["conda-forge"])[tiny.BINARIES] == "1.0.0"


@pytest.mark.parametrize(
    ("command", "code", "shown"),
    [
        ("diff old.whl\n  n*.whl", 0, "diff old.whl new.whl --format github"),
        ("check $(touch gotcha); `touch gotcha`", 0, "check $(touch gotcha); `touch gotcha`"),
        ("publish --to production", 2, "must start with diff, gate or check"),
    ],
)
def test_the_action_passes_words_and_runs_none(tmp_path, command, code, shown):
    echo = tmp_path / "abipin/bin/abipin"
    echo.parent.mkdir(parents=True)
    echo.write_text('#!/bin/sh\necho "$@"\n')
    echo.chmod(0o755)
    (tmp_path / "new.whl").touch()
    env = {"COMMAND": command, "RUNNER_TEMP": str(tmp_path), "GITHUB_STEP_SUMMARY": os.devnull}
    done = shell(steps_of(ROOT / "action.yml")[-1]["run"], tmp_path, env)
    assert (done.returncode, shown in done.stdout) == (code, True)
    assert not (tmp_path / "gotcha").exists()
