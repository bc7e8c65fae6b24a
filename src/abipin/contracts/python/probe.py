"""Imports a provider, and writes down for each name in a job whether it has that.

This runs as a script under the provider's own Python, which may be as old as 3.6 and has no abipin.
"""

import importlib
import json
import os
import sys
import warnings
from types import ModuleType


def absent(module: str) -> str:
    """The error if a module does not exist, and else nothing. Any other failure is raised."""
    try:
        importlib.import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        return f"ModuleNotFoundError: No module named '{error.name}'"
    return ""


def error_of(module: str, symbol: str, is_attribute: bool) -> str:
    """The error that taking a name gives, and else nothing. Only modules are looked into."""
    error = absent(module)
    if error or not symbol:
        return error
    holder = importlib.import_module(module)
    for name in symbol.split("."):
        if not isinstance(holder, ModuleType):
            break
        if hasattr(holder, name):
            holder = getattr(holder, name)
        elif not absent(f"{holder.__name__}.{name}"):
            holder = sys.modules[f"{holder.__name__}.{name}"]
        elif is_attribute:
            return f"AttributeError: module '{holder.__name__}' has no attribute '{name}'"
        else:
            return f"ImportError: cannot import name '{name}' from '{holder.__name__}'"
    return ""


def refuse_network(event: str, arguments: object) -> None:
    """Refuse connections, for systems where the OS cannot take the network away."""
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        raise OSError("abipin allows no network during an import")


def main() -> None:
    """Answer the questions in the file that the command line names, in the file after it."""
    warnings.simplefilter("ignore")
    if hasattr(sys, "addaudithook"):
        sys.addaudithook(refuse_network)
    with open(sys.argv[1]) as job, open(sys.argv[2], "w") as output:  # noqa: PTH123
        for dotted, module, symbol, is_attribute in json.load(job):
            try:
                answer = error_of(module, symbol, is_attribute)
            except BaseException:  # it did not import, which says nothing of the name
                continue
            print(json.dumps([dotted, answer]), file=output, flush=True)
    os._exit(0)  # threads and exit handlers that the provider started could hang


if __name__ == "__main__":
    main()
