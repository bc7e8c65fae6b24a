"""Importing a provider's modules in child processes, in an environment that has them."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from abipin.contracts.cython.model import NOT_IMPORTED, ExtensionType, Module
from abipin.files import scratch_folder
from abipin.packages.modules import prefixes
from abipin.process import Finished, kill_children
from abipin.toolchain.probing import probe_command
from abipin.toolchain.runners import Runner

_PROBE = Path(__file__).with_name("probe.py")
_MAX_ERROR_LENGTH = 400


class _ProbeLine(msgspec.Struct):
    started: str | None = None
    module: str | None = None
    capsules: dict[str, str] | None = None
    types: dict[str, ExtensionType] = {}
    error: str | None = None
    edges: list[tuple[str, str]] = []
    passed: list[str] = []  # the modules that a fork has imported first


@dataclass(frozen=True)
class Importer:
    runner: Runner
    python: Path  # an interpreter that can import the provider
    compiled: Collection[str]  # the provider's extension modules
    pure: Collection[str]  # and its Python modules
    timeout: int  # seconds for each import
    raised: set[str] = field(default_factory=set)  # the modules whose import raised an exception

    def capture(self, together: Sequence[str], alone: Sequence[str] = ()) -> dict[str, Module]:
        """Import each of `alone` as a first import, and the others in as few processes as will do.

        The result also has the provider's modules that these brought with them.
        """
        steps = self._each_alone(alone)
        failed = _errors(steps)
        # The public modules go first, because private ones are written to be reached that way.
        leaders = [name for name in alone if name not in failed and name in self.compiled]
        seen = {step.module for step in steps}
        pending = [name for name in together if name not in seen]
        while pending:
            found = self._probe([*leaders, *pending])
            steps += [step for step in found if step.module not in leaders]
            failed = _errors(found)
            leaders = [name for name in leaders if name not in failed]
            seen = {step.module for step in found}
            for name in (name for name in pending if name not in seen):
                parents = [
                    error for parent, error in failed.items() if name.startswith(f"{parent}.")
                ]
                steps += [_ProbeLine(module=name, error=error) for error in parents]
            seen |= {step.module for step in steps}
            pending = [name for name in pending if name not in seen]
        return self._modules(steps, alone)

    def _each_alone(self, names: Sequence[str]) -> list[_ProbeLine]:
        """Try forks, which share the packages above a module. Only a fresh process may fail it."""
        steps: list[_ProbeLine] = []
        if len(names) > 1 and not self.runner.emulator:
            steps, _ = self._run(names, forks=True)
        pending = set(names).difference(*(step.passed for step in steps))
        while pending:
            outermost = sorted(name for name in pending if pending.isdisjoint(prefixes(name)[:-1]))
            found = self._each_afresh(outermost)
            pending.difference_update(outermost)
            for parent, error in _errors(found).items():
                below = sorted(name for name in pending if name.startswith(f"{parent}."))
                found += [_ProbeLine(module=name, error=error) for name in below]
                pending.difference_update(below)
            steps += found
        return steps

    def _each_afresh(self, names: Sequence[str]) -> list[_ProbeLine]:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            try:
                runs = list(pool.map(lambda name: self._probe([name]), names))
            except KeyboardInterrupt:
                pool.shutdown(wait=False, cancel_futures=True)
                kill_children()
                raise
        return [step for run in runs for step in run]

    def _run(self, names: Sequence[str], *, forks: bool) -> tuple[list[_ProbeLine], Finished]:
        with scratch_folder() as folder:
            output = folder / "steps"
            output.touch()
            job = {
                "modules": names,
                "forks": forks,
                "owned": [*self.compiled, *self.pure],
                "timeout": self.timeout * self.runner.slowdown,
                "output": str(output),
            }
            (folder / "job").write_text(json.dumps(job))
            limit = self.timeout * (len(names) + 1)
            command = probe_command(self.python, _PROBE, folder / "job")
            done = self.runner.attempt(command, timeout=limit)
            return _read_steps(output), done

    def _probe(self, names: Sequence[str]) -> list[_ProbeLine]:
        steps, done = self._run(names, forks=False)
        if fault := self.runner.fault(done):
            for step in (step for step in steps if step.error):
                step.error = self._untold(fault)
        else:
            self.raised.update(_errors(steps))
        started = [step.started for step in steps if step.started] or names[:1]
        if started[-1] not in {step.module for step in steps}:
            steps.append(_ProbeLine(module=started[-1], error=self._cause_of_death(done)))
        elif not _errors(steps) and len(started) < len(names):
            steps.append(_ProbeLine(module=names[len(started)], error=self._cause_of_death(done)))
        return steps

    def _cause_of_death(self, done: Finished) -> str:
        if done.timed_out or re.search(r"^Timeout \(", done.stderr, re.M):
            what, ending = "import", f"did not finish in {self.timeout * self.runner.slowdown} s"
        else:
            what, ending = "importing process", self.runner.fault(done) or done.ending
        return self._untold(ending) if self.runner.emulator else f"the {what} {ending}"

    def _untold(self, fault: str) -> str:
        """The error of an import whose end may be the emulator's doing."""
        return f"{NOT_IMPORTED}, because under {self.runner.emulator} the process {fault}"

    def _modules(self, steps: Sequence[_ProbeLine], alone: Sequence[str]) -> dict[str, Module]:
        imports = defaultdict(set)
        for step in steps:
            for importer, imported in step.edges:
                imports[importer].add(imported)
        # A module that fails when it is imported first is broken, whatever else can reach it.
        failed_alone = {name: error for name, error in _errors(steps).items() if name in alone}
        modules = {}
        for step in sorted(steps, key=lambda step: (step.module or "", step.error is None)):
            if step.module is None:
                continue
            compiled = step.module in self.compiled
            if error := failed_alone.get(step.module) or step.error:
                modules[step.module] = Module(compiled, error=self._tidy(error))
            else:
                reached = tuple(sorted(imports[step.module]))
                modules[step.module] = Module(compiled, step.capsules, step.types, reached)
        return modules

    def _tidy(self, error: str) -> str:
        """One line that is the same from run to run."""
        relative = re.sub(r"[^\s'\"(]*[/\\]site-packages[/\\]", "", error)
        return " ".join(relative.split())[:_MAX_ERROR_LENGTH]


def _errors(steps: Sequence[_ProbeLine]) -> dict[str, str]:
    return {step.module: step.error for step in steps if step.module and step.error}


def _read_steps(output: Path) -> list[_ProbeLine]:
    steps = []
    for line in output.read_bytes().splitlines():
        try:
            steps.append(msgspec.json.decode(line, type=_ProbeLine))
        except msgspec.DecodeError:
            break  # the process died while writing
    return steps
