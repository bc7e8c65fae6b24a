"""Imports modules and writes down what they offer, one JSON line a step.

This runs as a script under the provider's own Python, which may be as old as 3.6 and has no
abipin. A process stops at its first failure: a half-initialised module would spoil what follows.
"""

import builtins
import ctypes
import faulthandler
import importlib
import importlib.machinery
import json
import os
import sys
import warnings
from pathlib import Path
from typing import IO, Any

HEAP_TYPE = 1 << 9
GET_NAME = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)

loading: "list[str]" = []
edges: "set[tuple[str, str]]" = set()


def note_import(name: str) -> None:
    """Record that the module which is being loaded imports this one."""
    if loading and loading[-1] != name:
        edges.add((loading[-1], name))


def watch_loader(loader: type, method: str) -> None:
    """Have one of a loader's methods keep track of which module is being loaded."""
    original = getattr(loader, method)

    def watched(self: Any, argument: Any) -> Any:
        note_import(self.name)
        loading.append(self.name)
        try:
            return original(self, argument)
        finally:
            loading.pop()

    setattr(loader, method, watched)


def watch_imports() -> None:
    """Start to record which module imports which."""
    watch_loader(importlib.machinery.ExtensionFileLoader, "create_module")
    watch_loader(importlib.machinery.ExtensionFileLoader, "exec_module")
    watch_loader(importlib.machinery.SourceFileLoader, "exec_module")
    original_import = builtins.__import__

    # A cimport comes through here even when its module is loaded already.
    def watched_import(name: str, *arguments: Any, **options: Any) -> Any:
        if not (arguments[3] if len(arguments) > 3 else options.get("level")):
            note_import(name)
        return original_import(name, *arguments, **options)

    builtins.__import__ = watched_import
    # A compiled `import` of a module that is still loading shows only as a wait for its lock.
    bootstrap: Any = sys.modules["_frozen_importlib"]
    original_wait = getattr(bootstrap, "_lock_unlock_module", None)

    def watched_wait(name: str) -> Any:
        note_import(name)
        return original_wait and original_wait(name)

    bootstrap._lock_unlock_module = watched_wait


def capsule_name(capsule: object) -> str:
    """A capsule's name, which Cython makes the C signature."""
    return str((GET_NAME(capsule) or b"").decode("utf-8", "replace"))


def spelling(key: object) -> str:
    """The name that finds an export. To warn of its use, a provider may wrap it in an object."""
    candidates = (key, *getattr(key, "__dict__", {}).values())
    return next((each for each in candidates if isinstance(each, str) and key == each), str(key))


def describe_type(kind: type) -> "dict[str, int]":
    """An extension type's sizes, and whether it has a table of C methods."""

    def number(of: type, attribute: str) -> int:
        return int(vars(type)[attribute].__get__(of))  # a metaclass may hide the real one

    pythons_own = (
        base
        for base in kind.__mro__
        if base.__module__ == "builtins" and not number(base, "__flags__") & HEAP_TYPE
    )
    return {
        "size": number(kind, "__basicsize__"),
        "itemsize": number(kind, "__itemsize__"),
        "inherited": max((number(base, "__basicsize__") for base in pythons_own), default=0),
        "vtable": "__pyx_vtable__" in vars(type)["__dict__"].__get__(kind),
    }


def describe(module: object) -> "dict[str, Any]":
    """The capsules and the extension types of an imported module."""
    members = dict(getattr(module, "__dict__", {}))
    try:
        exported = getattr(module, "__pyx_capi__", None)
    except Exception:  # a module's own __getattr__ may raise anything
        exported = None
    capsules = None
    if isinstance(exported, dict):
        capsules = {
            spelling(name): capsule_name(capsule)
            for name, capsule in exported.items()
            if type(capsule).__name__ == "PyCapsule"
        }
    types = {
        name: describe_type(member)
        for name, member in members.items()
        if issubclass(type(member), type) and isinstance(name, str)
    }
    return {"capsules": capsules, "types": types}


class Job:
    """Imports modules, and writes down what the provider's own ones offer."""

    def __init__(self, owned: "list[str]", timeout: float, output: "IO[str]") -> None:
        self.owned, self.timeout, self.output = set(owned), timeout, output

    def in_turn(self, names: "list[str]") -> None:
        """Import the modules one after the other, in this process."""
        for name in names:
            self.write(started=name)
            faulthandler.dump_traceback_later(self.timeout, exit=True)
            try:
                self.write(module=name, **describe(importlib.import_module(name)))
            except BaseException as error:
                self.write(module=name, error=f"{type(error).__name__}: {error}")
                self.report(set())
                return
        self.report(self.owned.intersection(sys.modules).difference(names))

    def each_first(self, names: "list[str]", depth: int = 0) -> "list[str]":
        """Import each module in a fork that has loaded only the packages above it.

        The first `depth` of those are loaded here. Returns the names that needed no fork.
        """
        branches: dict[str, list[str]] = {}
        for name in names:
            branches.setdefault(".".join(name.split(".")[: depth + 1]), []).append(name)
        loaded = []
        for branch, below in branches.items():
            if sys.modules.get(branch) is not None:
                loaded += self.below(branch, below)
            # A fork has none of the other threads, so it would not be the same import.
            elif hasattr(os, "fork") and len(sys._current_frames()) == 1:
                child = os.fork()
                if not child:
                    self.in_fork(branch, below)
                os.waitpid(child, 0)
        return loaded

    def below(self, branch: str, names: "list[str]") -> "list[str]":
        """As `each_first`, for names at or below a module that is loaded."""
        deeper = [name for name in names if name != branch]
        return [branch] * (branch in names) + self.each_first(deeper, branch.count(".") + 1)

    def in_fork(self, branch: str, names: "list[str]") -> None:
        """Import a module, and go on below it. On any failure, end without a word."""
        try:
            edges.clear()
            before = set(sys.modules)
            faulthandler.dump_traceback_later(self.timeout, exit=True)
            importlib.import_module(branch)
            faulthandler.cancel_dump_traceback_later()
            passed = self.below(branch, names)
            # Only now, since a module's `__getattr__` may import more.
            faulthandler.dump_traceback_later(self.timeout, exit=True)
            for name in passed:
                self.write(module=name, **describe(sys.modules[name]))
            self.report(self.owned.intersection(sys.modules).difference(before, passed))
            self.write(passed=passed)
        finally:
            os._exit(0)

    def report(self, loaded: "set[str]") -> None:
        """Write down these modules, and which module imported which."""
        for name in sorted(loaded):
            self.write(module=name, **describe(sys.modules[name]))
        self.write(edges=sorted(edge for edge in edges if self.owned.issuperset(edge)))

    def write(self, **step: object) -> None:
        """Write one line."""
        self.output.write(json.dumps(step, sort_keys=True) + "\n")


def main() -> None:
    """Import the modules that the job names, and write down what each offers."""
    asked = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    warnings.simplefilter("ignore")
    watch_imports()
    with Path(asked["output"]).open("w", encoding="utf-8", buffering=1) as output:
        job = Job(asked["owned"], asked["timeout"], output)
        if asked["forks"]:
            job.each_first(asked["modules"])
        else:
            job.in_turn(asked["modules"])
    os._exit(0)  # threads and exit handlers that the provider started could hang


if __name__ == "__main__":
    main()
