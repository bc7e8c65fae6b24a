"""As much of GitHub Actions as runs abipin's workflows on this machine.

Each job gets an empty workspace, and nothing passes between jobs but outputs, artifacts and caches.
The steps' scripts run as written. The published actions and `gh` are acted out. abipin is not
installed anew, and the cache, which other tests share, is not pruned.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from support import ROOT, gh

HOME, COMMIT = "example/abipin", "1234567890" * 4  # stands for this checkout
_TOKEN = re.compile(r"'[^']*'|[A-Za-z][\w.-]*\(?|&&|\|\||!=|!")
_IN_PYTHON = {"&&": " and ", "||": " or ", "!=": "!=", "!": " not ", "false": "False"}


def shell(script, folder, env):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script]
    env = {**os.environ, "PATH": path, **env}
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


def git(folder, *arguments):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org", *arguments]
    return subprocess.check_output(command, cwd=folder, text=True).strip()


def expand(value, context):
    """The value with its expressions evaluated. `context` is flat, as {"inputs.version": "1"}."""

    def in_python(token):
        is_name = "." in token[0] and not token[0].startswith("'")
        return repr(context.get(token[0], "")) if is_name else _IN_PYTHON.get(token[0], token[0])

    def evaluated(match):
        functions = {
            "startsWith": str.startswith,
            "fromJSON": json.loads,
            "cancelled": lambda: False,
            "failure": lambda: context["job.status"] == "failure",
            "hashFiles": lambda glob: "".join(map(str, context["github.workspace"].glob(glob))),
        }
        source = re.sub(r"\)\.(\w+)", r")['\1']", match[1])
        return eval(_TOKEN.sub(in_python, source), functions)

    if not isinstance(value, str):
        return value
    if whole := re.fullmatch(r"\$\{\{((?:(?!\}\}).)*)\}\}", value):
        return evaluated(whole)
    return re.sub(r"\$\{\{(.*?)\}\}", lambda match: _text(evaluated(match)), value)


def _text(value):
    return str(value).lower() if isinstance(value, bool) else str(value)


def _texts(table, context):
    return {name: _text(expand(value, context)) for name, value in table.items()}


def _is_due(item, context):
    condition = item.get("if", "'always'")
    runs_after_failure = re.search(r"(cancelled|failure)\(", condition)
    holds = expand(condition if "${{" in condition else f"${{{{{condition}}}}}", context)
    return bool(holds) and bool(runs_after_failure or context["job.status"] == "success")


def _inputs(declared, given, context):
    assert given.keys() <= declared.keys()
    defaults = {name: expand(each.get("default", ""), context) for name, each in declared.items()}
    return {f"inputs.{name}": value for name, value in (defaults | given).items()}


@dataclass
class Run:
    """One run of a workflow in the git repository `repository`, at the branch or tag `ref`."""

    repository: Path
    ref: str
    scratch: Path
    context: dict
    jobs: list = field(default_factory=list)  # the name of each that ran
    failures: list = field(default_factory=list)  # the script and output of each failed step
    attested: list = field(default_factory=list)
    pythons: list = field(default_factory=list)  # the architecture and version of each set up
    caches: list = field(default_factory=list)  # the job, `restore` or `save`, and the paths

    def __post_init__(self):
        self.folder = self.scratch / f"run-{os.urandom(4).hex()}"
        self.artifacts, self.summary = self.folder / "artifacts", self.folder / "summary.md"
        self.artifacts.mkdir(parents=True)

    def start(self, name, event="push", **inputs):
        workflow = yaml.safe_load(git(self.repository, "show", f"{self.ref}:{name}"))
        context = self.context | {"github.ref_name": self.ref, "github.event_name": event}
        context |= {"github.repository": "example/library", "github.token": "a token"}
        context |= {"job.workflow_repository": HOME, "job.workflow_sha": COMMIT}
        if event == "workflow_dispatch":
            context |= _inputs((workflow[True][event] or {}).get("inputs", {}), inputs, context)
        self._workflow(workflow, context)
        return self

    def step(self, step, context):
        """Run one step by itself, with `repository` as the workspace."""
        self._steps(
            [step], context | {"github.workspace": self.repository, "job.status": "success"}, {}
        )

    def _workflow(self, workflow, context):
        failed, outputs = set(), {}
        for name, job in workflow["jobs"].items():
            needs = [job["needs"]] if isinstance(job.get("needs"), str) else job.get("needs", [])
            seen = context | {"job.status": "failure" if failed & set(needs) else "success"}
            for each in needs:
                seen |= {f"needs.{each}.outputs.{k}": v for k, v in outputs.get(each, {}).items()}
            before, is_due = len(self.failures), _is_due(job, seen)
            if is_due and "uses" in job:
                outputs[name] = self._call(job, seen)
            elif is_due:
                for cell in self._cells(job, seen):
                    self.jobs.append(name)
                    outputs[name] = self._job(workflow, job, seen | cell)
            if not is_due or len(self.failures) > before:
                failed.add(name)
        return {f"jobs.{job}.outputs.{k}": v for job in outputs for k, v in outputs[job].items()}

    def _cells(self, job, context):
        for key, values in job.get("strategy", {}).get("matrix", {"": [""]}).items():
            for value in expand(values, context):
                cell = value if key == "include" else {key: value}
                yield {f"matrix.{name}": each for name, each in cell.items()}

    def _call(self, job, context):
        called = yaml.safe_load(self._in_abipin(job["uses"]).read_text())
        interface = called[True]["workflow_call"]
        given = {name: expand(value, context) for name, value in job["with"].items()}
        hidden = ("inputs.", "needs.", "secrets.")
        inner = {name: value for name, value in context.items() if not name.startswith(hidden)}
        results = self._workflow(called, inner | _inputs(interface["inputs"], given, inner))
        return {k: expand(v["value"], results) for k, v in interface.get("outputs", {}).items()}

    def _in_abipin(self, uses):
        return ROOT / re.fullmatch(f"{HOME}/?(.*)@{COMMIT}", uses)[1]

    def _job(self, workflow, job, context):
        workspace = self.folder / f"job-{len(self.jobs)}"
        workspace.mkdir()
        if "environment" not in job:
            context = {k: v for k, v in context.items() if not k.startswith("secrets.")}
        context = context | {"github.workspace": workspace, "job.status": "success"}
        below = workflow.get("defaults", {}).get("run", {}).get("working-directory", "")
        self._steps(job["steps"], context, _texts(workflow.get("env", {}), context), below)
        return _texts(job.get("outputs", {}), context)

    def _steps(self, steps, context, env, below=""):
        for step in steps:
            if not _is_due(step, context) or step.get("id") in ("install", "prune"):
                continue
            before, own_env = len(self.failures), env | _texts(step.get("env", {}), context)
            if "run" in step:
                outputs = self._script(step["run"], context["github.workspace"] / below, own_env)
            else:
                outputs = self._action(step, context, own_env)
            outcome = "failure" if len(self.failures) > before else "success"
            context |= {f"steps.{step.get('id')}.outputs.{k}": v for k, v in outputs.items()}
            context[f"steps.{step.get('id')}.outcome"] = outcome
            if outcome == "failure":
                context["job.status"] = outcome

    def _script(self, script, folder, env):
        assert "sudo" not in script
        output = self.folder / "output"
        output.write_text("")
        files = {"GITHUB_OUTPUT": str(output), "GITHUB_STEP_SUMMARY": str(self.summary)}
        stand_in = gh.install(self.scratch / "github")
        stand_in["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{stand_in['PATH']}"
        done = shell(script, folder, env | files | stand_in)
        if done.returncode:
            self.failures.append(script + done.stdout + done.stderr)
        found = re.findall(r"^([\w-]+)(?:=(.*)|<<END\n((?s:.*?))\nEND)$", output.read_text(), re.M)
        return {name: line or lines for name, line, lines in found}

    def _action(self, step, context, env):
        uses, given = step["uses"], _texts(step.get("with", {}), context)
        workspace = context["github.workspace"]
        if uses.startswith("actions/"):
            self._act_out(uses.removeprefix("actions/").partition("@")[0], given, workspace)
            return {}
        folder = workspace / uses if uses.startswith("./") else self._in_abipin(uses)
        action = yaml.safe_load((folder / "action.yml").read_text())
        inner = {k: v for k, v in context.items() if k.startswith(("github.", "runner.", "job."))}
        inner |= {k: _text(v) for k, v in _inputs(action["inputs"], given, inner).items()}
        self._steps(action["runs"]["steps"], inner, env)
        return {k: expand(v["value"], inner) for k, v in action.get("outputs", {}).items()}

    def _act_out(self, action, given, workspace):
        path = workspace / given.get("path", "")
        if action == "checkout" and "repository" in given:
            assert (given["repository"], given["ref"]) == (HOME, COMMIT)
            path.symlink_to(ROOT)
        elif action == "checkout":
            # Without the whole history, a checkout has no tag but the one that it is of.
            shallow = [] if given.get("fetch-depth") == "0" else ["--no-tags"]
            git(workspace, "clone", "-q", *shallow, self.repository, path)
            ref = given.get("ref", self.ref)
            is_tag = git(self.repository, "tag", "--list", ref)
            git(path, "fetch", "-q", "--no-tags", "origin", *(["tag", ref] if is_tag else [ref]))
            git(path, "checkout", "-q", "FETCH_HEAD")
        elif action == "upload-artifact":
            found = list(workspace.glob(given["path"]))
            assert found or given.get("if-no-files-found") != "error"
            for each in found:
                (shutil.copytree if each.is_dir() else shutil.copy)(
                    each, self.artifacts / given["name"]
                )
        elif action == "download-artifact":
            for artifact in self.artifacts.glob(given.get("name") or given["pattern"]):
                shutil.copytree(artifact, path / (artifact.name if "pattern" in given else ""))
        elif action == "attest-build-provenance":
            self.attested += (workspace / given["subject-checksums"]).read_text().splitlines()
        elif action.startswith("cache/"):
            assert given["key"]
            self.caches.append((self.jobs[-1], action[6:], given["path"].splitlines()))
        else:
            assert action == "setup-python"
            self.pythons += [
                (given.get("architecture"), v) for v in given["python-version"].splitlines()
            ]
