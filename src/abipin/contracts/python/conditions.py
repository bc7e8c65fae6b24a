"""The tests that can be followed without running them: of the Python, the platform, a version."""

import ast
import operator
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from abipin.contracts.needs import Premise
from abipin.contracts.python.model import CALLED, top_of
from abipin.versions import version_or_none

# Each operator's function, its spelling in a range, and the spelling of its opposite.
_OPERATORS: dict[type, tuple[Callable[[Any, Any], bool], str, str]] = {
    ast.Lt: (operator.lt, "<", ">="),
    ast.LtE: (operator.le, "<=", ">"),
    ast.Gt: (operator.gt, ">", "<="),
    ast.GtE: (operator.ge, ">=", "<"),
    ast.Eq: (operator.eq, "==", "!="),
    ast.NotEq: (operator.ne, "!=", "=="),
}
_VERSION_PARSERS = {"parse", "parse_version", "Version", "LooseVersion"}
_SYS_PLATFORMS = {"linux": "linux", "osx": "darwin", "win": "win32"}


@dataclass(frozen=True)
class Imported:
    """A module, or what a chain of names leads to from one."""

    module: str
    symbol: str = ""


@dataclass(frozen=True)
class Parsed:
    """A parsed version: a literal one, or else that of a top-level package."""

    text: str = ""
    package: str = ""


@dataclass(frozen=True)
class Installed:
    """A test of a package: the ranges for which it is true and false. None is never known."""

    package: str
    if_true: str | None
    if_false: str | None


@dataclass(frozen=True)
class Asked:
    """A test that only the imported package can settle: what holds if it is true, and if false."""

    if_true: Premise
    if_false: Premise


@dataclass(frozen=True)
class Known:
    """A value that is the same wherever the package is installed."""

    value: Any


Value = Imported | Parsed | Installed | Asked | Known | None


class Evaluator:
    """Gives the value of an expression, or None, for a package's own platform and Python."""

    def __init__(self, platform: str, python: str | None) -> None:
        self._facts: dict[str, Value] = {"typing.TYPE_CHECKING": Known(False)}
        if system := _SYS_PLATFORMS.get(platform.partition("-")[0]):
            self._facts["sys.platform"] = Known(system)
            self._facts["os.name"] = Known("nt" if system == "win32" else "posix")
        # Without its micro version, only a comparison with a shorter tuple can be followed.
        self._python = python and tuple(map(int, python.removesuffix("t").split(".")))

    def value(self, node: ast.expr, scope: Mapping[str, Value]) -> Value:
        """The value of an expression, where `scope` has those of the variables."""
        match node:
            case ast.Constant(value):
                return Known(value)
            case ast.Name(name):
                return self._fact(scope.get(name))
            case ast.Attribute(owner, name):
                return self._fact(_attribute(self.value(owner, scope), name))
            case ast.Call(ast.Name(name) | ast.Attribute(_, name), [argument], []):
                return _called(name, self.value(argument, scope))
            case ast.Call(function, [], []):
                return _instance(self.value(function, scope))
            case ast.UnaryOp(ast.Not(), operand):
                return _negated(self.value(operand, scope))
            case ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
                return self._compared(self.value(left, scope), type(op), right, scope)
        return None

    def _fact(self, value: Value) -> Value:
        if isinstance(value, Imported):
            return self._facts.get(f"{value.module}.{value.symbol}", value)
        return value

    def _compared(self, left: Value, op: type, node: ast.expr, scope: Mapping[str, Value]) -> Value:
        compare, spelt, opposite = _OPERATORS[op]
        if left == Imported("sys", "version_info") and isinstance(node, ast.Tuple):
            bound = tuple(getattr(each, "value", None) for each in node.elts)
            is_followed = len(bound) <= 2 and all(isinstance(each, int) for each in bound)
            return (
                Known(compare((*self._python, 0), bound)) if self._python and is_followed else None
            )
        match left, self.value(node, scope):
            case Known(str(first)), Known(str(second)):
                return Known(compare(first, second))
            case Parsed("", package), Parsed(text, ""):
                return Installed(package, spelt + text, opposite + text)
            case Imported(module, symbol), _ if symbol and CALLED not in symbol:
                literal = _literal(node)
                if literal and top_of(module) not in sys.stdlib_module_names:
                    tests = (f"{each} {literal}" for each in (spelt, opposite))
                    return Asked(*(Premise(module, symbol, each) for each in tests))
        return None


def _literal(node: ast.expr) -> str | None:
    """The source of a number, a string or a tuple of them."""
    items = node.elts if isinstance(node, ast.Tuple) else [node]
    is_literal = all(isinstance(e, ast.Constant) and isinstance(e.value, int | str) for e in items)
    return ast.unparse(node) if is_literal else None


def _instance(called: Value) -> Value:
    """What a call without arguments gives, if by its name it is of an imported class."""
    if isinstance(called, Imported) and re.fullmatch(r"(.+\.)?[A-Z]\w*", called.symbol):
        return Imported(called.module, called.symbol + CALLED)
    return None


def _attribute(owner: Value, name: str) -> Value:
    if isinstance(owner, Imported):
        return Imported(owner.module, f"{owner.symbol}.{name}".lstrip("."))
    return owner if isinstance(owner, Parsed) and name == "base_version" else None


def _called(function: str, argument: Value) -> Value:
    match argument:
        case Known(str(name)) if function in ("__import__", "import_module"):
            if all(map(str.isidentifier, name.split("."))) and (
                "." not in name or function != "__import__"
            ):
                return Imported(name)
        case _ if function not in _VERSION_PARSERS:
            return None
        case Known(str(text)) if (version := version_or_none(text)) and not version.local:
            return Parsed(str(version))
        case Imported(module, "__version__") if module == top_of(module):
            return Parsed(package=module)
        case Parsed():
            return argument
    return None


def _negated(value: Value) -> Value:
    if isinstance(value, Installed):
        return Installed(value.package, value.if_false, value.if_true)
    if isinstance(value, Asked):
        return Asked(value.if_false, value.if_true)
    return Known(not value.value) if isinstance(value, Known) else None
