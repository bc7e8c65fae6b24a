"""Loads the modules, libraries and programs that a job names, and writes down how that went.

This runs as a script under the pair's own Python, which may be as old as 3.6 and has no abipin.
"""

import importlib
import importlib.machinery
import json
import os
import re
import subprocess
import sys
import traceback
import warnings
from pathlib import Path
from typing import Any

raised_by_binaries: "list[BaseException]" = []
from_host: "set[str]" = set()


def causes(error: "BaseException | None") -> "list[BaseException]":
    """The error and those that led to it, since a package may wrap the first in its own."""
    found: list[BaseException] = []
    while error is not None and len(found) < 20:
        found.append(error)
        error = error.__cause__ or error.__context__
    return found


def watch_extension_modules() -> None:
    """Note the errors that a binary raises as it starts, with no Python or Cython code below."""

    def watched(method: Any) -> Any:
        def call(*arguments: Any) -> Any:
            try:
                return method(*arguments)
            except BaseException as error:
                frames = traceback.extract_tb(error.__traceback__)
                if all(each.filename == __file__ or "<frozen" in each.filename for each in frames):
                    raised_by_binaries.append(error)
                raise

        return call

    loader = importlib.machinery.ExtensionFileLoader
    for name in ("create_module", "exec_module"):
        setattr(loader, name, watched(getattr(loader, name)))


def open_library(path: Path, roots: "list[Path]", depth: int = 0) -> None:
    """Open a wheel's library, after those that a package's Python code would load for it."""
    import ctypes

    try:
        ctypes.CDLL(str(path), getattr(os, "RTLD_NOW", 0))
    except OSError as error:
        lacking = re.match(r"([^/:]+): cannot open shared object", str(error))
        found = [each for root in roots for each in root.rglob(lacking.group(1))] if lacking else []
        if not found or depth > 20:
            raise
        open_library(found[0], roots, depth + 1)
        open_library(path, roots, depth + 1)


def trace(path: Path, prefix: str) -> "list[str]":
    """What the loader says of a program or library under immediate binding. It is not started."""
    done = subprocess.run(
        ["ldd", "-r", str(path)], stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    text = done.stdout.decode(errors="replace")
    for name, place in re.findall(r"(\S+) => (/.*) \(0x", text):
        if not os.path.realpath(place).startswith(prefix):
            from_host.add(name)
    lines = (" ".join(line.split()) for line in text.splitlines())
    complaints = [line for line in lines if re.search("not found|undefined symbol: (?!_?Py)", line)]
    return complaints[:5000] or ([text] if done.returncode else [])


def is_no_module(name: str, error: BaseException) -> bool:
    """Whether importing it failed only for want of an entry point."""
    pattern = rf"does not define module export function .*_{re.escape(name.split('.')[-1])}\b"
    return isinstance(error, ImportError) and bool(re.search(pattern, str(error)))


def load(name: str, job: "dict[str, Any]") -> "tuple[list[str], bool]":
    """The errors of loading one thing, and whether a binary raised them."""
    roots = [Path(each) for each in sys.path if each.endswith("-packages")]
    in_site = [root / name for root in roots if (root / name).is_file()]
    try:
        if name in job["modules"]:
            importlib.import_module(name)
        elif in_site:
            open_library(in_site[0], roots)
        else:
            return trace(Path(job["prefix"], name), job["prefix"]), True
    except BaseException as error:
        if is_no_module(name, error):
            return [], False  # a library under a module's name, which the loader has accepted
        chain = causes(error)
        lines = [" ".join(f"{type(each).__name__}: {each}".split()) for each in chain]
        is_binary = name not in job["modules"] or any(each in raised_by_binaries for each in chain)
        return lines, is_binary
    return [], False


def loaded_from_host(prefix: str) -> "list[str]":
    """The libraries in this process that lie outside the environment."""
    maps = Path("/proc/self/maps")
    places = re.findall(r" (/.*\.so.*)", maps.read_text()) if maps.exists() else []
    return [Path(each).name for each in places if not each.startswith(prefix)]


def main() -> None:
    """Do the job that the command line names."""
    job = json.loads(Path(sys.argv[1]).read_text())
    job["prefix"] = os.path.realpath(job["prefix"] or sys.prefix)
    watch_extension_modules()
    with warnings.catch_warnings(record=True) as caught, Path(job["output"]).open("w") as output:
        warnings.simplefilter("always")
        for name in job["names"]:
            errors, is_binary = load(name, job)
            step = {"name": name, "errors": errors, "is_binary": is_binary}
            step["warnings"] = [f"{each.category.__name__}: {each.message}" for each in caught]
            step["from_host"] = sorted(from_host.union(loaded_from_host(job["prefix"])))
            print(json.dumps(step), file=output, flush=True)
            del caught[:]
    os._exit(0)  # threads and exit handlers that the packages started could hang


if __name__ == "__main__":
    main()
