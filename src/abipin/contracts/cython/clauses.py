"""Exception clauses that are written in another way, and mean the same.

A function with no clause is `noexcept` before Cython 3, and `except *` since.
"""

import re
from collections.abc import Mapping
from typing import Literal

from msgspec.structs import replace

from abipin.contracts.cython.declarations import BUILT_IN_TYPES, Declared
from abipin.contracts.cython.model import Field, Modules, Pxd
from abipin.packages.package import LocalPackage

_CLAUSE = re.compile(r" \{(noexcept|except[^{}]*)\}(?=( \{nogil\})?$)")
_ERROR_VALUE = re.compile(r"except\?? (?![*+])")
# How a module words its check of Python's version, before Cython 3 and since.
_WORDINGS: dict[bytes, Literal["noexcept", "except *"]] = {
    b"compiletime version %s of module": "noexcept",
    b"compile time version %s of module": "except *",
    b"compile time Python version %d.%d of module": "except *",
}


def default_clause(
    package: LocalPackage, pxds: Mapping[str, Pxd]
) -> Literal["noexcept", "except *", ""]:
    """What no clause stands for in a package, by a plain string in one of its modules."""
    paths = sorted(path for path, module in package.module_paths.items() if module in pxds)
    if not paths:
        return ""
    _, data = next(iter(package.read_files(lambda path: path == paths[0])))
    return next((clause for words, clause in _WORDINGS.items() if data.find(words) >= 0), "")


def with_old_clauses(before: Declared, after: Declared, old: Modules, new: Modules) -> Declared:
    """`after`, with the clauses of `before` wherever its own make no difference to a caller."""
    earlier, later = before.declaration, after.declaration
    if earlier.kind != later.kind:
        return after

    def respelt(then: str, now: str) -> str:
        if then == now or _CLAUSE.sub("", then) != _CLAUSE.sub("", now):
            return now
        # A consumer has its own copy of an inline function, and an object's only error is NULL.
        is_moot = earlier.kind == "inline" or _returns_object(then, old.pxds[before.module])
        return then if is_moot or _suits(_clause(then, old), _clause(now, new)) else now

    def members(then: tuple[Field, ...], now: tuple[Field, ...]) -> tuple[Field, ...]:
        types = {each.name: each.type for each in then}
        return tuple(replace(f, type=respelt(types.get(f.name, f.type), f.type)) for f in now)

    own = replace(
        later,
        target=later.target and respelt(earlier.target or "", later.target),
        fields=members(earlier.fields, later.fields),
        methods=members(earlier.methods, later.methods),
    )
    return Declared(after.module, after.name, own)


def _clause(type_: str, release: Modules) -> str:
    found = _CLAUSE.search(type_)
    return found[1] if found else release.default_clause


def _suits(expected: str, given: str) -> bool:
    """Whether a caller that expects one clause is served. `except *` looks whatever is returned."""
    return expected == given or (expected == "except *" and bool(_ERROR_VALUE.match(given)))


def _returns_object(type_: str, pxd: Pxd) -> bool:
    result = re.split(r"\(| \{", type_.removeprefix("cpdef "))[0]
    is_class = result in pxd.declarations and pxd.declarations[result].kind == "class"
    return is_class or result in BUILT_IN_TYPES - {"int", "float", "bool", "complex"}
