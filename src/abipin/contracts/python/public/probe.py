"""Imports a provider, and writes down the names of its modules, or whether it has certain names.

This runs as a script under the provider's own Python, which may be as old as 3.6 and has no abipin.
"""

import faulthandler
import importlib
import json
import os
import sys
import warnings
from types import ModuleType
from typing import Any


def is_public(name: object) -> bool:
    """Whether a name is public by its spelling."""
    return isinstance(name, str) and (not name.startswith("_") or name == "__version__")


def home_of(value: object, module: ModuleType) -> str:
    """The module that a value in `module` comes from, as far as the value tells."""
    if isinstance(value, ModuleType):
        return ""
    home = getattr(value, "__module__", None)
    other = sys.modules.get(home) if isinstance(home, str) else None
    is_there = other is not None and any(each is value for each in vars(other).values())
    return str(home) if is_there else module.__name__


def describe_class(kind: type, top: str) -> "dict[str, Any]":
    """A class's members. Those that it inherits from another package are not its promise."""
    own = [each for each in kind.__mro__ if str(each.__module__).split(".")[0] == top]
    public = {name for each in (kind, *own) for name in vars(each)}
    members = getattr(kind, "__members__", None)
    public.update(members if hasattr(members, "keys") else ())  # type: ignore[arg-type]
    inherited = {name for each in kind.__mro__ for name in vars(each)}
    return {
        "public": sorted(filter(is_public, public)),
        "others": sorted(filter(is_public, inherited - public)),
        "is_open": "__getattr__" in inherited,
        "is_imported": True,
    }


def is_star_imported(source: str, module: ModuleType) -> bool:
    """Whether a module has all the public names of another, as `import *` leaves it."""
    offered = vars(sys.modules[source])
    names = list(offered.get("__all__", filter(is_public, offered)))
    return len(names) > 1 and all(name in vars(module) or name == "__version__" for name in names)


def describe(name: str) -> "dict[str, Any]":
    """A module's names, with the fields of a `Scope`."""
    module, top = importlib.import_module(name), name.split(".", maxsplit=1)[0]
    values = {key: value for key, value in vars(module).items() if isinstance(key, str)}
    homes = {key: home_of(value, module) for key, value in values.items()}
    own = {each for each in homes.values() if each.split(".")[0] == top} - {module.__name__}
    offered = {each for each in own if "__path__" in values or is_star_imported(each, module)}
    offered.add(module.__name__)
    public = {key for key in values if is_public(key) and homes[key] in offered}
    if "__all__" in values:
        public = {key for key in values["__all__"] if key in values or "__getattr__" in values}
    return {
        "public": sorted(public),
        "others": sorted(filter(is_public, values.keys() - public)),
        "classes": {
            key: describe_class(value, top)
            for key, value in values.items()
            if issubclass(type(value), type) and homes[key].split(".")[0] == top
        },
        "is_listed": "__all__" in values,
        "is_open": "__getattr__" in values or type(module) is not ModuleType,
        "is_imported": True,
    }


def has(dotted: str) -> bool:
    """Whether a module or a name is there. Raises if something else does not import."""
    holder, path = None, ""
    for name in dotted.split("."):
        path = f"{path}.{name}" if path else name
        if holder is not None and not isinstance(holder, ModuleType):
            if not hasattr(holder, name):  # its instances may still have it
                return hasattr(holder, "__getattr__")
            holder = getattr(holder, name)
            continue
        try:
            holder = importlib.import_module(path)
        except ModuleNotFoundError as error:
            if error.name != path:
                raise
            if not hasattr(holder, name):
                return False
            holder = getattr(holder, name)
    return True


def main() -> None:
    """Do the job in the file that the command line names: one line a name, in the file after it."""
    warnings.simplefilter("ignore")
    with open(sys.argv[1]) as job, open(sys.argv[2], "w") as output:  # noqa: PTH123
        task, names, timeout = json.load(job)
        for name in names:
            faulthandler.dump_traceback_later(timeout, exit=True)
            try:
                answer = {task: has(name) if task == "has" else describe(name)}
            except BaseException as error:
                answer = {"raised": type(error).__name__}  # type: ignore[dict-item]
            print(json.dumps(answer), file=output, flush=True)
    os._exit(0)  # threads and exit handlers that the provider started could hang


if __name__ == "__main__":
    main()
