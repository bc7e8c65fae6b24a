"""What a conda package must hold and do: its pins, its binaries, its exports and its own tests."""

import json
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from packaging.version import Version

from abipin.config.model import Project
from abipin.config.promises import run_exports
from abipin.errors import AbipinError
from abipin.files import scratch_folder
from abipin.manifest import Check
from abipin.packages import archives
from abipin.packages.package import Artifact
from abipin.platforms import is_windows, python_variant
from abipin.process import Finished
from abipin.sources.release_cells import line_cells
from abipin.specs import name_of
from abipin.text import counted
from abipin.toolchain.installs import platform_of
from abipin.toolchain.runners import windows_path
from abipin.trials.installs import CondaEnvironment
from abipin.trials.outcomes import failure, tried_once

PINS = "pins"

EXPORTS_SOLVE = "exports solve"
EVERY_CELL = "every cell solves"

RECIPE_TESTS = "recipe tests"
TEST_TIMEOUT = 900


def pins_text(specs: Sequence[str]) -> str:
    """Conda specs in one line, in a fixed order."""
    return "; ".join(sorted(specs))


def check_pins(project: Project, package: Artifact) -> Check:
    """Whether a conda package exports the promise of its version."""
    promised, exported = run_exports(project, Version(package.version)), package.run_exports()
    if lacking := set(promised) - set(exported):
        return Check(PINS, "failed", f"its run_exports lack {pins_text(list(lacking))}")
    return Check(PINS, "passed", pins_text(promised))


def check_binaries(package: Artifact, wheel: Artifact) -> list[Check]:
    """Whether a conda package holds exactly the binaries of the wheel that it was made of."""

    def compare() -> list[Check]:
        name, ours, gated = "same binaries", _digests(package), _digests(wheel)
        if differing := sorted(path for path in ours | gated if ours.get(path) != gated.get(path)):
            return [Check(name, "failed", f"{differing[0]} is not as in {wheel.path.name}")]
        # Under Wine, files in a Unix layout are moved to where Python looks, which would hide this.
        members = archives.members(package.path) if is_windows(package.platform) else ()
        if astray := next((m.name for m in members if m.name.startswith("lib/python")), None):
            return [Check(name, "failed", f"{astray} is not where Python looks on Windows")]
        return [Check(name, "passed", f"byte for byte those of {wheel.path.name}")]

    return tried_once((package.sha256, wheel.sha256, package.platform), compare)


def _digests(artifact: Artifact) -> dict[str, str]:
    modules = set(artifact.extension_modules.values())
    return {path: digest for path, digest in artifact.all_digests.items() if path in modules}


def check_exports(
    packages: Sequence[Artifact],
    channels: Sequence[str | Path],
    environment: CondaEnvironment | None = None,
) -> Check:
    """Solve for the run_exports of the last of `packages`, in `channels` that begin with theirs.

    An `environment` of the packages may be a solution already. Where it lacks a requirement of
    theirs, a failure is a warning.
    """
    from abipin.channel.solve import Solver  # slow to import, and a rerun has no use for it

    exports = packages[-1].run_exports(constraints=False)
    if not exports:
        return Check(EXPORTS_SOLVE, "skipped", "it exports nothing")
    listed = "; ".join(exports)
    is_met = environment and environment.meets(exports)
    if is_met or (solution := Solver(channels).solve(exports, platform_of(packages))).solved:
        return Check(EXPORTS_SOLVE, "passed", f"a consumer with only {listed} can be installed")
    is_installable = environment is None or environment.installed.has_libraries
    cause = f"a consumer with {listed} cannot be installed: {solution.first_cause}"
    return Check(
        EXPORTS_SOLVE, "failed" if is_installable else "warning", f"{cause}\n{solution.conflict}"
    )


def check_everywhere(project: Project, package: Artifact, served: str | None) -> list[Check]:
    """Solve for what a noarch package requires of others, in each conda cell of its line.

    `served` is the URL of the destination's channel, if that holds one of them.
    """
    line = project.line(Version(package.version))
    channels = [*filter(None, [served]), *project.provider.channels]
    specs = [each for each in package.requires if name_of(each) not in project.provider.names]
    cells = [
        cell
        for cell in line_cells(line)
        if "conda" in line.kinds_on(cell.platform) and package.fits(cell.platform, cell.python)
    ]

    def solve() -> list[Check]:
        from abipin.channel.solve import Solver  # slow to import, and a rerun has no use for it

        solver, unseen = Solver(channels, strict=False), []
        for cell in cells:
            python = f"python {python_variant(cell.python)}"
            solution = solver.solve([python, *specs], cell.platform)
            if solution.solved:
                continue
            if not solver.solve([python], cell.platform).solved:
                unseen.append(str(cell))
                continue
            cause = (
                f"it cannot be installed on {cell} ({solution.first_cause}). Being noarch, it "
                "requires everywhere what any Python or platform needs. Say what stands for that "
                f"requirement in build.noarch_specs of {project.file}, or leave the cell out of "
                "the line"
            )
            return [Check(EVERY_CELL, "failed", f"{cause}\n{solution.conflict}")]
        if unseen:
            cause = f"provider.channels have no Python for {'; '.join(unseen)}"
            return [Check(EVERY_CELL, "warning", f"{cause}, so it was not solved for there")]
        return [
            Check(EVERY_CELL, "passed", f"it can be installed in {counted(len(cells), 'cell')}")
        ]

    return tried_once((EVERY_CELL, package.sha256, list(map(str, cells)), channels), solve)


@dataclass(frozen=True)
class _PackageTest:
    commands: tuple[str, ...]
    requires: tuple[str, ...]
    folder: Path


def run_recipe_tests(package: Artifact, environment: CondaEnvironment) -> Check:
    """Run the tests that a conda package carries, in the environment that has it."""
    with scratch_folder() as folder:
        for member in archives.members(package.path, info_only=True):
            if member.name.startswith(("info/tests/", "info/test/")):
                member.copy_to(folder / member.name)
        tests = [
            *_rattler_tests(folder / "info/tests"),
            *_conda_build_tests(folder / "info/test", environment.installed.runner.platform),
        ]
        for test in tests:
            environment.add(*test.requires)
            done = _run(test, environment)
            if not done.ok:
                return failure(RECIPE_TESTS, done)
    if not tests:
        return Check(RECIPE_TESTS, "skipped", "the recipe has none")
    return Check(RECIPE_TESTS, "passed", f"{len(tests)} of {len(tests)}, in a fresh environment")


def _rattler_tests(folder: Path) -> Iterator[_PackageTest]:
    listed = folder / "tests.yaml"
    for number, test in enumerate(yaml.safe_load(listed.read_bytes()) if listed.exists() else ()):
        if "python" in test:
            imports = ", ".join(test["python"].get("imports") or ["sys"])
            yield _PackageTest((f'python -c "import {imports}"',), (), folder)
            if test["python"].get("pip_check", True):
                yield _PackageTest(("python -m pip check",), ("pip",), folder)
        elif "script" in test:
            requires = (test.get("requirements") or {}).get("run", ())
            yield _PackageTest(_script_lines(test["script"]), tuple(requires), folder / str(number))
        elif "package_contents" not in test:  # those are checked as the package is built
            kind = next(iter(test))
            raise AbipinError(f"abipin cannot run a recipe's '{kind}' test", "use a script test")


def _script_lines(script: Any) -> tuple[str, ...]:
    if isinstance(script, dict):
        if script.keys() - {"content", "cwd"} or "content" not in script:
            raise AbipinError("abipin runs a recipe's script test as commands", "give only those")
        script = script["content"]
    return tuple(script.splitlines() if isinstance(script, str) else script)


def _conda_build_tests(folder: Path, platform: str) -> Iterator[_PackageTest]:
    listed = folder / "test_time_dependencies.json"
    requires = tuple(json.loads(listed.read_bytes())) if listed.exists() else ()
    if (folder / "run_test.py").exists():
        yield _PackageTest(("python run_test.py",), (), folder)
    script, shell = ("run_test.bat", "call") if is_windows(platform) else ("run_test.sh", "bash")
    if (folder / script).exists():
        yield _PackageTest((f"{shell} {script}",), requires, folder)


def _run(test: _PackageTest, environment: CondaEnvironment) -> Finished:
    test.folder.mkdir(parents=True, exist_ok=True)
    runner, env = environment.installed.runner, environment.installed.variables
    if is_windows(runner.platform):
        checked = (f"{line}\nif errorlevel 1 exit /b 1" for line in test.commands)
        script = test.folder / "abipin-test.bat"
        # cmd reads a script in its code page, so the folder's name is not written out.
        script.write_text("\n".join(['cd /d "%~dp0"', *checked]), encoding="utf-8")
        return runner.run(["cmd", "/d", "/c", windows_path(script)], timeout=TEST_TIMEOUT, env=env)
    lines = [f"cd {shlex.quote(str(test.folder))}", *test.commands]
    return runner.run(["bash", "-ec", "\n".join(lines)], timeout=TEST_TIMEOUT, env=env)
