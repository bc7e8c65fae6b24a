"""Running the tests that a conda package carries.

The builders would run them with the network open, and rattler-build against a cached namesake.
"""

import json
import shlex
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from abipin.artifacts import archives
from abipin.artifacts.artifact import Artifact
from abipin.errors import AbipinError
from abipin.files import scratch_folder
from abipin.manifest import Check
from abipin.process import Finished, run_foreign
from abipin.trials.installs import CondaEnvironment
from abipin.trials.outcomes import failure

NAME = "recipe tests"
TEST_TIMEOUT = 900


@dataclass(frozen=True)
class _Test:
    commands: tuple[str, ...]
    requires: tuple[str, ...]
    folder: Path


def run_recipe_tests(package: Artifact, environment: CondaEnvironment) -> Check:
    with scratch_folder() as folder:
        for member in archives.members(package.path, info_only=True):
            if member.name.startswith(("info/tests/", "info/test/")):
                member.copy_to(folder / member.name)
        tests = [*_rattler_tests(folder / "info/tests"), *_conda_build_tests(folder / "info/test")]
        for test in tests:
            environment.add(*test.requires)
            done = _run(test, environment)
            if not done.ok:
                return failure(NAME, done)
    if not tests:
        return Check(NAME, "skipped", "the recipe has none")
    return Check(NAME, "passed", f"{len(tests)} of {len(tests)}, in a fresh environment")


def _rattler_tests(folder: Path) -> Iterator[_Test]:
    listed = folder / "tests.yaml"
    for number, test in enumerate(yaml.safe_load(listed.read_bytes()) if listed.exists() else ()):
        if "python" in test:
            imports = ", ".join(test["python"].get("imports") or ["sys"])
            yield _Test((f'python -c "import {imports}"',), (), folder)
            if test["python"].get("pip_check", True):
                yield _Test(("python -m pip check",), ("pip",), folder)
        elif "script" in test:
            requires = (test.get("requirements") or {}).get("run", ())
            yield _Test(_script_lines(test["script"]), tuple(requires), folder / str(number))
        elif "package_contents" not in test:  # those are checked as the package is built
            kind = next(iter(test))
            raise AbipinError(f"abipin cannot run a recipe's '{kind}' test; use a script test")


def _script_lines(script: Any) -> tuple[str, ...]:
    if isinstance(script, dict):
        if script.keys() - {"content", "cwd"} or "content" not in script:
            raise AbipinError("abipin runs a recipe's script test as commands; give only those")
        script = script["content"]
    return tuple(script.splitlines() if isinstance(script, str) else script)


def _conda_build_tests(folder: Path) -> Iterator[_Test]:
    listed = folder / "test_time_dependencies.json"
    requires = tuple(json.loads(listed.read_bytes())) if listed.exists() else ()
    if (folder / "run_test.py").exists():
        yield _Test(("python run_test.py",), (), folder)
    script, shell = ("run_test.bat", "call") if sys.platform == "win32" else ("run_test.sh", "bash")
    if (folder / script).exists():
        yield _Test((f"{shell} {script}",), requires, folder)


def _run(test: _Test, environment: CondaEnvironment) -> Finished:
    test.folder.mkdir(parents=True, exist_ok=True)
    env = environment.installed.variables
    if sys.platform == "win32":
        checked = (f"{line}\nif errorlevel 1 exit /b 1" for line in test.commands)
        script = test.folder / "abipin-test.bat"
        script.write_text("\n".join([f'cd /d "{test.folder}"', *checked]))
        return run_foreign(["cmd", "/d", "/c", script], timeout=TEST_TIMEOUT, env=env)
    lines = [f"cd {shlex.quote(str(test.folder))}", *test.commands]
    return run_foreign(["bash", "-ec", "\n".join(lines)], timeout=TEST_TIMEOUT, env=env)
