"""Whether a consumer's needs fit one provider release: Cython's import checks, made on paper."""

import functools
import re
from collections.abc import Collection, Iterator
from itertools import accumulate

from packaging.utils import canonicalize_name

from abipin.contracts.cython.model import Module, Modules
from abipin.contracts.needs import Need, Needs, is_under
from abipin.findings import REBUILD, TRY_CONFIRM, Finding, Severity, unknown

_NAME = r"(?P<module>[\w.]+)"
_DOTTED = rf"{_NAME}\.(?P<symbol>[^\s.]+)"
# The errors of Cython's import code.
_RULES = {
    "signature-changed": rf"C (function|variable) {_DOTTED} has wrong signature",
    "function-removed": rf"{_NAME} does not export expected C \w+ (?P<symbol>.+)",
    "capi-missing": rf"module '{_NAME}' has no attribute '__pyx_capi__'",
    "type-missing": rf"module '{_NAME}' has no attribute '(?P<symbol>\w+)'",
    "type-size-changed": rf"{_DOTTED} (size changed, may indicate|has the wrong size)",
    "module-missing": rf"No module named '{_NAME}'",
}
_SIZE_CHANGED = "size changed, may indicate binary incompatibility"
_OBJECT_SIZE = 16  # of a PyObject


def claim(need: Need, snapshot: Modules, other_requirements: Collection[str]) -> int:
    """How many of the leading parts of the need's module the provider has."""
    shipped = packages_of(snapshot)
    parents = list(accumulate(need.module.split("."), "{}.{}".format))
    depth = sum(name in shipped for name in parents)
    if depth == 1 and parents[1:]:
        # In a namespace package, `ns.extra` is not the provider's if `ns-extra` is required too.
        neighbour = f"{canonicalize_name(parents[1])}-"
        if any(f"{name}-".startswith(neighbour) for name in other_requirements):
            return 0
    return depth


def packages_of(snapshot: Modules) -> frozenset[str]:
    """The provider's modules, and the packages that they lie in."""
    # Its own name too, for a release that has renamed its package.
    own_name = snapshot.name.replace("-", "_")
    return _with_parents((own_name, *snapshot.modules, *snapshot.other_modules))


@functools.lru_cache(maxsize=1024)
def _with_parents(modules: tuple[str, ...]) -> frozenset[str]:
    return frozenset(
        name for each in modules for name in accumulate(each.split("."), "{}.{}".format)
    )


def fit(need: Need, snapshot: Modules) -> Iterator[Finding]:
    """Make Cython's check of one need, on paper."""
    module = snapshot.modules.get(need.module)
    if module is None:
        yield _not_in_snapshot(need, snapshot)
    elif module.error:
        cause = f"{snapshot.label} could not be imported: {module.error}"
        yield unknown(need.module, cause, "give a snapshot saved where it imports")
    elif need.kind != "type":
        yield from _judge_capsule(need, module)
    elif need.symbol in module.types:
        yield from _judge_type(need, module)
    else:
        error = f"AttributeError: module '{need.module}' has no attribute '{need.symbol}'"
        yield _finding("type-missing", need, error, old=str(need.size))


def _not_in_snapshot(need: Need, snapshot: Modules) -> Finding:
    if snapshot.has_module(need.module):
        cause = f"{snapshot.label} has it, but it was not imported for the snapshot"
        return unknown(need.module, cause, TRY_CONFIRM)
    shipped = (*snapshot.modules, *snapshot.other_modules)
    parts = need.module.split(".")
    parents = (".".join(parts[:count]) for count in range(1, len(parts)))
    absent = (name for name in parents if not any(is_under(each, [name]) for each in shipped))
    error = f"ModuleNotFoundError: No module named '{next(absent, need.module)}'"
    return Finding("module-missing", "break", need.module, cause=error, fix=REBUILD)


def _judge_capsule(need: Need, module: Module) -> Iterator[Finding]:
    if module.capsules is None:
        error = f"AttributeError: module '{need.module}' has no attribute '__pyx_capi__'"
        yield Finding("capi-missing", "break", need.module, cause=error, fix=REBUILD)
        return
    name = need.alias if need.alias and need.alias in module.capsules else need.symbol
    offered = module.capsules.get(name)
    if offered is None:
        error = f"ImportError: {need.module} does not export expected C {need.kind} {name}"
        yield _finding("function-removed", need, error, old=need.signature)
    elif offered != need.signature:
        error = (
            f"TypeError: C {need.kind} {need.module}.{name} has wrong signature "
            f"(expected {need.signature}, got {offered})"
        )
        yield _finding("signature-changed", need, error, old=need.signature, new=offered)


def _judge_type(need: Need, module: Module) -> Iterator[Finding]:
    offered, expected = module.types[need.symbol], need.size or 0
    # An opaque type has none of its fields compiled in. Where the class may be Cython's, it
    # may instead have been empty, and a subclass then has its own fields where the new ones are.
    is_opaque = expected <= offered.inherited and not module.compiled
    # The struct of a type with items ends in one item, and in padding up to its alignment.
    room = max(offered.itemsize, need.alignment) if offered.itemsize and need.alignment else 0
    text = (
        f"{need.module}.{need.symbol} {_SIZE_CHANGED}. "
        f"Expected {expected} from C header, got {offered.size} from PyObject"
    )
    sizes = (str(expected), str(offered.size))
    has_grown = offered.size > expected
    if offered.size + room < expected or (has_grown and need.check == "error"):
        yield _finding("type-size-changed", need, f"ValueError: {text}", *sizes)
    elif need.vtable and not offered.vtable:
        yield _finding("vtable-changed", need, "KeyError: '__pyx_vtable__'")
    elif has_grown and need.check == "warn" and not is_opaque:
        yield _finding("type-size-changed", need, f"RuntimeWarning: {text}", *sizes, "warning")


def _finding(
    rule: str,
    need: Need,
    error: str,
    old: str | None = None,
    new: str | None = None,
    severity: Severity = "break",
) -> Finding:
    return Finding(rule, severity, need.module, need.symbol, old, new, error, REBUILD)


def explain(text: str, taken: Needs, packages: Collection[str]) -> Finding | None:
    """The finding for one of Cython's errors about the provider."""
    if "'__pyx_vtable__'" in text:
        return Finding("vtable-changed", "break", None, cause=text, fix=REBUILD)
    for rule, pattern in _RULES.items():
        match = re.search(pattern, text)
        if not match or not is_under(match["module"], packages):
            continue
        module, symbol = match["module"], match.groupdict().get("symbol")
        if _is_of_an_opaque_type(text):
            return None
        # Python code raises these two as well, and what it needs is out of scope.
        if rule in ("module-missing", "type-missing") and not taken.unread:
            wanted = (n for n in taken.needs if is_under(n.module, [module]))
            if not any(symbol in (None, need.symbol) for need in wanted):
                return None
        return Finding(rule, "break", module, symbol, cause=text, fix=REBUILD)
    return None


def _is_of_an_opaque_type(text: str) -> bool:
    """Whether it is the warning for a type of which only Python's own header was expected."""
    found = re.search(rf"{_SIZE_CHANGED}\. Expected (\d+) from C header", text)
    return bool(found and int(found[1]) == _OBJECT_SIZE and "ValueError" not in text)


def culprit(text: str) -> str | None:
    """The module that an error is about, if only Cython's import code raises it."""
    own = (_RULES[rule] for rule in _RULES if rule not in ("module-missing", "type-missing"))
    return next((found["module"] for each in own if (found := re.search(each, text))), None)
