"""What holds for every workflow and action, and the workflows that `init` writes."""

import json
import os
import re
import tomllib
from itertools import chain

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from abipin.process import run
from abipin.scaffold.workflows import WORKFLOW_NAMES, WorkflowHome, installed_home, workflow_text
from abipin.toolchain.conda import tool_environment
from abipin.toolchain.environments import throwaway_environment
from support import ROOT, abipin, abipin_json, error_line, not_on_windows
from support.actions import COMMIT, HOME, expand, git, shell
from support.packages import build_wheel, write_files

WORKFLOWS = sorted((ROOT / ".github/workflows").glob("*.yml"))
ACTIONS = [ROOT / "action.yml", *sorted(ROOT.glob(".github/actions/*/action.yml"))]
SETUP = ROOT / ".github/actions/setup"
INIT = ("init", "--provider", "lib", "--line", "1")


def steps_of(path):
    document = yaml.safe_load(path.read_text())
    jobs = document["jobs"].values() if "jobs" in document else [document["runs"]]
    return [step for job in jobs for step in job.get("steps", [job])]


@pytest.mark.parametrize("path", WORKFLOWS + ACTIONS, ids=lambda path: str(path.relative_to(ROOT)))
def test_actions_are_pinned_and_nothing_is_interpolated_into_a_shell(path):
    for step in steps_of(path):
        assert re.fullmatch(r"\./.*|[\w/-]+@[0-9a-f]{40}", step.get("uses", "./"))
        assert "${{" not in step.get("run", "")


def test_only_the_protected_job_can_write_or_see_a_secret_and_it_restores_no_cache():
    for path in WORKFLOWS:
        workflow = yaml.safe_load(path.read_text())
        assert workflow["permissions"] == {}
        for job in workflow["jobs"].values():
            if "write" in job["permissions"].values() or "secrets." in str(job):
                assert job["environment"] == "release"
                assert "cache" not in str(job)
                assert "workflow_call" not in workflow[True]  # YAML reads `on` as true


def test_each_documented_key_reaches_the_upload_and_no_other_step():
    manual = (ROOT / "docs/reference/configuration.md").read_text()
    names = set(re.findall(r"`(TWINE_\w+|\w+_API_KEY|AWS_\w+(?:_KEY|_ID|_TOKEN))`", manual))
    assert "AWS_SESSION_TOKEN" in names
    given = steps_of(ROOT / ".github/workflows/release.yml")[-2]["with"]
    secrets = {f"secrets.{name}": name for name in names}
    inputs = {f"inputs.{key}": expand(value, secrets) for key, value in given.items()}
    seen = [
        {name for name, value in step.get("env", {}).items() if expand(value, inputs) == name}
        for step in steps_of(ROOT / ".github/actions/publish/action.yml")
    ]
    assert list(filter(None, seen)) == [names]


def test_the_workflows_pins_meet_every_requirement():
    text = (SETUP / "requirements.txt").read_text()
    pins = dict(re.findall(r"^([\w-]+)==(\S+).*\\\n +--hash=sha256:", text, re.M))
    assert len(pins) == text.count("==") - text.count(" == ") and "://" not in text
    tables = tomllib.loads((ROOT / "pyproject.toml").read_text())
    extras = tables["project"]["optional-dependencies"]
    lists = (tables["build-system"]["requires"], tables["project"]["dependencies"])
    for each in map(Requirement, chain(*lists, extras["attest"], extras["s3"])):
        assert pins.get(canonicalize_name(each.name), "0") in each.specifier, "run scripts/lock"


@pytest.mark.slow
def test_the_setup_action_installs_a_whole_abipin(tmp_path):
    [script] = [s["run"] for s in steps_of(SETUP / "action.yml") if s.get("id") == "install"]
    with throwaway_environment("3.13") as environment:
        environment.install(["pip"])
        path = f"{environment.python.parent}{os.pathsep}{os.environ['PATH']}"
        env = {"PATH": path, "GITHUB_ACTION_PATH": str(SETUP), "PIP_NO_COMPILE": "0"}
        env |= {"RUNNER_OS": "Linux", "RUNNER_ARCH": "X64"}
        done = shell(f"{script}python -m pip check; abipin matrix --line 12", tmp_path, env)
        assert done.returncode == 0, done.stdout + done.stderr
        assert environment.python.with_name("abipin").exists()


def test_a_tag_and_a_run_by_hand_of_one_version_take_turns():
    group = yaml.safe_load(workflow_text("release", None, "."))["concurrency"]["group"]
    by_hand = [{"github.ref_name": "main", "inputs.version": each} for each in ("1.2", "v1.2")]
    runs = [{"github.ref_name": "v1.2"}, *by_hand, {"github.ref_name": "v1.3"}]
    assert [expand(group, each) for each in runs] == ["release-v1.2"] * 3 + ["release-v1.3"]


def test_only_githubs_own_linux_runners_are_asked_for_user_namespaces():
    [step] = [each for each in steps_of(SETUP / "action.yml") if "userns" in each.get("run", "")]
    runners = [("Linux", "github-hosted"), ("Linux", "self-hosted"), ("Windows", "github-hosted")]
    contexts = [{"runner.os": system, "runner.environment": kind} for system, kind in runners]
    assert [expand(f"${{{{{step['if']}}}}}", each) for each in contexts] == [True, False, False]


@pytest.mark.parametrize("name", WORKFLOW_NAMES)
def test_this_repository_uses_what_init_writes(name):
    own = (ROOT / f".github/workflows/{name}.yml").read_text()
    assert own == workflow_text(name, None, "upstream")


@pytest.mark.parametrize("name", ["cuda-core", "cuda-pathfinder"])
def test_a_second_project_of_a_repository_gets_workflows_for_its_own_tags(tmp_path, name):
    folder = f"projects/{name}"
    config = (ROOT / folder / "abipin.toml").read_text()
    write_files(tmp_path, {".git/HEAD": "", "abipin.toml": "", f"{folder}/abipin.toml": config})
    abipin("init", folder, "--workflows-only", "--uses", "own/er@v1", cwd=tmp_path, expect=0)
    written = (tmp_path / f".github/workflows/abipin-{name}-release.yml").read_text()
    own = (ROOT / f".github/workflows/release-{name}.yml").read_text()
    assert own == written.replace("own/er/", "./").replace("@v1", "")
    workflow = yaml.safe_load(own)
    assert workflow[True]["push"]["tags"] == [f"{name}-v[0-9]*"]
    assert workflow["jobs"]["publish"]["env"] == {"ABIPIN_PROJECT": folder}


def test_init_pins_every_call_and_leaves_other_workflows_alone(tmp_path):
    write_files(tmp_path, {".github/workflows/release.yml": "# theirs"})
    result = abipin_json(*INIT, "--uses", f"{HOME}@{COMMIT}", cwd=tmp_path)
    assert (tmp_path / ".github/workflows/release.yml").read_text() == "# theirs"
    used = {step["uses"] for name in result["workflows"] for step in steps_of(tmp_path / name)}
    ours = [re.fullmatch(f"{HOME}/(.*)@{COMMIT}", each) for each in used if "actions/c" not in each]
    assert len(ours) == 6 and all((ROOT / each[1]).exists() for each in ours)
    assert not any("replace" in step for step in result["to_do"])
    assert "Add [destinations.production]" in result["to_do"][0]


def test_init_builds_the_tag_unless_the_source_is_someone_elses(tmp_path):
    write_files(tmp_path, {"fork/cuda_bindings/pyproject.toml": ""})
    for folder, source in (("fork", "."), ("apart", "upstream")):
        abipin("init", tmp_path / folder, expect=0)
        release = steps_of(tmp_path / folder / ".github/workflows/abipin-release.yml")[0]
        assert expand(release["with"]["source"], {}) == source


def test_init_adds_workflows_to_a_project_or_writes_nothing(tmp_path):
    assert "abipin.toml: cannot be read" in error_line("init", "--workflows-only", cwd=tmp_path)
    assert "OWNER/REPOSITORY@COMMIT" in error_line(*INIT, "--uses", "a/b@c d", cwd=tmp_path)
    assert not list(tmp_path.iterdir())
    (tmp_path / "abipin.toml").write_text('[provider]\nname = "lib"\n[lines.1]\n')
    result = abipin_json("init", "--workflows-only", "--uses", "a/b@c", cwd=tmp_path)
    assert (result["files"], len(result["workflows"])) == ([], 3)
    assert "exists" in error_line("init", "--workflows-only", "--uses", "a/b@d", cwd=tmp_path)


def test_init_takes_the_line_of_an_unreleased_provider_from_its_source(offline, tmp_path):
    (tmp_path / "pyproject.toml").write_text('[project]\nname = "My_Lib"\nversion = "0.3.1"\n')
    assert "--line 1" in error_line("init", "--provider", "other")
    abipin("init", "--provider", "my-lib", expect=0)
    assert '[lines."0.3"]' in (tmp_path / "abipin.toml").read_text()


def test_the_sources_version_outweighs_the_index(offline, isolated_env, tmp_path):
    build_wheel(isolated_env, "lib", "0.1", tag="py3-none-any")
    write_files(tmp_path, {"pyproject.toml": '[project]\nname = "lib"\nversion = "1.0.0"'})
    abipin("init", "--provider", "lib", cwd=tmp_path, expect=0)
    config = tomllib.loads((tmp_path / "abipin.toml").read_text())
    assert (list(config["lines"]), config["provider"]) == (["1"], {"name": "lib"})


@pytest.fixture
def installed_from(tmp_path, monkeypatch):
    """Puts a record of abipin's installation in front of the real one."""

    def record(origin):
        files = {"METADATA": "Name: abipin\n", "direct_url.json": json.dumps(origin)}
        write_files(tmp_path / "site/abipin-1.dist-info", files)
        monkeypatch.syspath_prepend(tmp_path / "site")
        monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))

    return record


@pytest.mark.parametrize(
    ("url", "home"),
    [
        (f"https://github.com/{HOME}.git", WorkflowHome(HOME, COMMIT)),
        (f"ssh://git@github.com/{HOME}", WorkflowHome(HOME, COMMIT)),
        (f"https://example.org/{HOME}", WorkflowHome()),
    ],
)
def test_an_installation_from_git_knows_its_home(installed_from, url, home):
    installed_from({"url": url, "vcs_info": {"vcs": "git", "commit_id": COMMIT}})
    assert installed_home() == home


def test_a_checkout_gives_only_a_commit_that_was_pushed(installed_from, tmp_path):
    installed_from({"url": tmp_path.as_uri(), "dir_info": {"editable": True}})
    assert "replace OWNER/REPOSITORY with" in abipin(*INIT, cwd=tmp_path, expect=0).stdout
    git(tmp_path, "init", "-q")
    git(tmp_path, "commit", "-qm", "Start", "--allow-empty")
    git(tmp_path, "remote", "add", "origin", f"git@github.com:{HOME}.git")
    assert (installed_home().repository, installed_home().placeholders) == (HOME, ["COMMIT"])
    git(tmp_path, "update-ref", "refs/remotes/origin/main", "HEAD")
    assert installed_home() == WorkflowHome(HOME, git(tmp_path, "rev-parse", "HEAD"))


@pytest.mark.slow
def test_what_init_writes_passes_the_linters(tmp_path):
    written = abipin_json(*INIT, "--uses", f"{HOME}@{COMMIT}", cwd=tmp_path)["workflows"]
    write_files(tmp_path, {"pyproject.toml": '[project]\nname = "user"'})
    consumer = ("init", "--consumer", "--uses", f"{HOME}@{COMMIT}")
    written += abipin_json(*consumer, cwd=tmp_path)["workflows"]
    programs = tool_environment("actionlint", "shellcheck", "zizmor") / "bin"
    for linter in (["actionlint"], ["zizmor", "--offline", "--persona", "pedantic"]):
        done = run([programs / linter[0], *linter[1:], *written], cwd=tmp_path)
        assert done.ok, done.log_tail()


@pytest.mark.parametrize(
    ("command", "code", "shown"),
    [
        ("diff old.whl\n  n*.whl", 0, "diff old.whl new.whl --format github"),
        ("check n*.whl", 0, "check new.whl --format github"),
        ("check $(touch gotcha); `touch gotcha`", 0, "check $(touch gotcha); `touch gotcha`"),
        ("publish --to production", 2, "must start with diff, gate or check"),
    ],
)
@not_on_windows("the stand-in for abipin is a shell script")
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
