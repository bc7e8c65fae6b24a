"""Reading a release's public names: from its source, and by importing its compiled modules."""

import ast
import contextlib
import json
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Literal

import msgspec

from abipin.contracts.base import Inspection
from abipin.contracts.python import Python
from abipin.contracts.python.parsing import parsed
from abipin.contracts.python.public.model import UNPARSED, Scope, Surface
from abipin.contracts.python.public.source import ModuleReader
from abipin.contracts.python.sources import read_sources
from abipin.errors import AbipinError
from abipin.files import scratch_folder
from abipin.packages.modules import is_a_test, is_private, python_modules
from abipin.packages.package import LocalPackage
from abipin.toolchain.probing import probe_command
from abipin.toolchain.runners import runner_for

_PROBE = Path(__file__).with_name("probe.py")

Task = Literal["scope", "has"]


class Answer(msgspec.Struct):
    """What the probe says of one name. It is empty if the process died."""

    scope: Scope | None = None
    has: bool | None = None
    raised: str | None = None


def read_surface(package: LocalPackage, inspection: Inspection) -> Surface:
    """The names of every module but for tests, and those that the project ignores."""

    def is_wanted(name: str) -> bool:
        return not (is_a_test(name) or inspection.settings.ignores(name))

    sources = read_sources(package, Python.version)
    modules = {}
    for name, parent, tree in parsed_modules(package):
        if is_wanted(name):
            is_open = name not in sources.modules or sources.modules[name].is_open
            modules[name] = _read(tree, name, parent, is_open)
    # The public modules go first, because private ones are written to be reached that way.
    compiled = sorted(filter(is_wanted, package.extension_modules), key=is_private)
    answers = probe("scope", compiled, package, inspection)
    for name in compiled:
        modules[name] = answers.get(name, Answer()).scope or Scope(error="it was not imported")
    return Surface(
        dict(sorted(modules.items())),
        tuple(sorted(sources.patched)),
        sources.patches_any,
        has_requirements=bool(package.pins().required),
        is_read=True,
    )


def parsed_modules(
    package: LocalPackage, naming: Collection[str] = ("",)
) -> Iterator[tuple[str, str, ast.Module | None]]:
    """Each source module's name, the package of its relative imports, and its tree if it parses.

    A module is passed over unless its text holds one of the words in `naming`.
    """
    for path, data in package.read_files(lambda p: python_modules([p]) and not is_a_test(p)):
        if not any(word.encode() in data for word in naming):
            continue
        tree, is_whole = parsed(data.decode("utf-8-sig", "replace"))
        name, parent = python_modules([path])[0], path.rpartition("/")[0].replace("/", ".")
        yield name, parent, tree if is_whole else None


def _read(tree: ast.Module | None, name: str, parent: str, is_open: bool) -> Scope:
    with contextlib.suppress(RecursionError):  # generated code may nest without end
        if tree:
            return ModuleReader(tree, name, parent).scope(is_open)
    return Scope(error=UNPARSED)


def probe(
    task: Task, names: Sequence[str], package: LocalPackage, inspection: Inspection
) -> dict[str, Answer]:
    """The answers under the first way of installing that gives each, as far as any does."""
    answers: dict[str, Answer] = {}
    pending = list(names)
    for install in inspection.installers:
        if not pending:
            break
        with contextlib.suppress(AbipinError), install() as python:
            timeout = inspection.settings.import_timeout
            answers |= _run(task, pending, python, package.platform, timeout)
            # Other dependencies may cure an exception, but hardly a crash or a hang.
            pending = [name for name in pending if answers[name].raised]
    return answers


def _run(
    task: Task, names: Sequence[str], python: Path, platform: str, timeout: int
) -> dict[str, Answer]:
    """Run the probe, and after a name that ends its process, again for the rest."""
    runner = runner_for(platform)
    answers: list[Answer] = []
    while rest := names[len(answers) :]:
        with scratch_folder() as folder:
            (folder / "job").write_text(json.dumps([task, rest, timeout * runner.slowdown]))
            (folder / "answers").touch()
            command = probe_command(python, _PROBE, folder / "job", folder / "answers")
            runner.attempt(command, timeout=timeout * (len(rest) + 1))
            whole_lines = (folder / "answers").read_bytes().split(b"\n")[:-1]
        answers += [msgspec.json.decode(line, type=Answer) for line in whole_lines]
        if len(whole_lines) < len(rest):
            answers.append(Answer())
    return dict(zip(names, answers, strict=True))
