"""Imports a provider, and writes down for each name in a job whether it has that.

This runs as a script under the provider's own Python, which may be as old as 3.6 and has no abipin.
"""

import ast
import contextlib
import importlib
import json
import operator
import os
import sys
import warnings
from types import ModuleType
from typing import Any

OPERATORS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}


class Lost(Exception):
    """A name or a module is absent. The message is the error that Python gives for it."""


def imported(module: str) -> ModuleType:
    """The module. Any failure but its own absence is raised as it is."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        raise Lost(f"ModuleNotFoundError: No module named '{error.name}'") from None


def of_module(holder: ModuleType, name: str, is_attribute: bool) -> Any:
    """A module's attribute, or else its submodule."""
    if hasattr(holder, name):
        return getattr(holder, name)
    dotted = f"{holder.__name__}.{name}"
    if hasattr(holder, "__path__") or dotted in sys.modules:
        with contextlib.suppress(Lost):
            return imported(dotted)
    if is_attribute:
        raise Lost(f"AttributeError: module '{holder.__name__}' has no attribute '{name}'")
    raise Lost(f"ImportError: cannot import name '{name}' from '{holder.__name__}'")


def holds_module(kind: type, name: str) -> bool:
    """Whether a class has a module as an attribute."""
    return isinstance(getattr(kind, name, None), ModuleType)


def taken(module: str, symbol: str, is_attribute: bool) -> Any:
    """What a dotted name leads to through modules and classes; None where it leaves those.

    No instance is made: of one, only a module that its class holds is followed.
    """
    holder: Any = imported(module)
    is_instance = False
    for part in filter(None, symbol.split(".")):
        name = part.rstrip("()")
        if isinstance(holder, ModuleType):
            holder = of_module(holder, name, is_attribute)
        elif not isinstance(holder, type) or (is_instance and not holds_module(holder, name)):
            return None
        elif hasattr(holder, name):
            holder = getattr(holder, name)
        else:
            raise Lost(f"AttributeError: type object '{holder.__name__}' has no attribute '{name}'")
        is_instance = name != part
    return holder


def error_of(module: str, symbol: str, is_attribute: bool) -> str:
    """The error that taking a name gives, and else nothing."""
    try:
        taken(module, symbol, is_attribute)
    except Lost as error:
        return str(error)
    except BaseException as error:
        return " ".join(f"raised {type(error).__name__}: {error}".split())
    return ""


def holds(module: str, symbol: str, comparison: str) -> bool:
    """Whether a value compares so with a literal; with no comparison, whether it is absent."""
    try:
        value = taken(module, symbol, True)
    except Lost:
        return not comparison
    if value is None or not comparison:
        return False
    spelling, _, literal = comparison.partition(" ")
    return bool(getattr(operator, OPERATORS[spelling])(value, ast.literal_eval(literal)))


def main() -> None:
    """Answer the questions in the file that the command line names, in the file after it."""
    warnings.simplefilter("ignore")
    with open(sys.argv[1]) as file, open(sys.argv[2], "w") as output:  # noqa: PTH123
        job = json.load(file)
        for dotted, *question in job["names"]:
            print(json.dumps([dotted, error_of(*question)]), file=output, flush=True)
        for text, *premise in job["premises"]:
            with contextlib.suppress(BaseException):  # which leaves it unanswered
                answer = "holds" if holds(*premise) else ""
                print(json.dumps([text, answer]), file=output, flush=True)
    os._exit(0)  # threads and exit handlers that the provider started could hang


if __name__ == "__main__":
    main()
