"""Unpacks an extension module from its wheel when it is first imported.

This is copied into an environment, whose Python may be as old as 3.6 and has no abipin. Until then
each module is an empty file, so that Python finds what it would find in the whole package.
"""

import importlib.machinery
import os
import sys
from typing import Any

# What the standard library itself looks for, beside its own modules.
OPTIONAL = ("sitecustomize", "usercustomize", "org", "nt", "_winapi", "winreg", "msvcrt", "java")


class NothingOptional:
    """The last finder, where requirements were left out: no package may quietly do without one."""

    @staticmethod
    def find_spec(name: str, path: object, target: object = None) -> None:
        """Called by Python for a module that no other finder has found."""
        if path is None and name not in (*OPTIONAL, *getattr(sys, "stdlib_module_names", ())):
            raise SystemExit(f"{name} was not installed")


def watch(wheel: str, members: "dict[str, str]", is_lean: bool) -> None:
    """`members` has the name in the wheel of each empty file, by the file's real path."""
    loader: Any = importlib.machinery.ExtensionFileLoader
    create = loader.create_module

    def create_module(self: Any, spec: Any) -> Any:
        fill(wheel, members, os.path.realpath(spec.origin))
        try:
            return create(self, spec)
        except ImportError as error:  # it may be linked to another module
            if not any(path.rpartition(os.sep)[2] in str(error) for path in members):
                raise
        for path in list(members):
            fill(wheel, members, path)
        return create(self, spec)

    loader.create_module = create_module
    if is_lean:
        sys.meta_path.append(NothingOptional)


def fill(wheel: str, members: "dict[str, str]", path: str) -> None:
    """Unpack from the wheel the file at `path`, if it is one of the `members`."""
    name = members.pop(path, None)
    if name is not None:
        import shutil
        import zipfile
        from pathlib import Path

        partial = Path(f"{path}.{os.getpid()}")  # another process may want it too
        if not Path(path).stat().st_size:
            with zipfile.ZipFile(wheel) as archive, partial.open("wb") as stream:
                shutil.copyfileobj(archive.open(name), stream, 1 << 20)
            partial.replace(path)
