"""The public names that one release has and the next has not."""

import re
from collections.abc import Iterator

from abipin.contracts.public import loss, possible_loss
from abipin.contracts.python.public.model import UNPARSED, Lookup, Scope, Surface
from abipin.findings import NOT_CHECKED, Finding, unknown
from abipin.packages.modules import is_private, prefixes

_NOT_FOR_IMPORT = re.compile(
    r"(^|\.)(setup|conftest|test_\w+|__main__)$"
    r"|(^test|^docs?|(^|\.)(examples|benchmarks))(\.|$)"
)


def diff(old: Surface, new: Surface, private: bool) -> Iterator[Finding]:
    """A finding for each name that is lost, or may be. `private` counts private modules in."""
    if not (old.is_read and new.is_read):
        if old.modules or new.modules:
            cause = "One snapshot does not list its public names."
            yield Finding(NOT_CHECKED, "warning", None, cause=cause, fix="Save it again.")
        return
    before, after = Lookup(old), Lookup(new)
    gone: set[str] = set()
    for module, scope in old.modules.items():
        is_counted = (private or not is_private(module)) and not _NOT_FOR_IMPORT.search(module)
        if not is_counted or gone.intersection(prefixes(module)):
            continue
        if not after.has_module(module):
            gone.add(module)
            yield (possible_loss if after.may_supply(module) else loss)(module, None)
        elif error := scope.error or new.modules.get(module, Scope()).error:
            yield _unread(module, error)
        else:
            yield from _lost_in(module, scope, before, after)


def _unread(module: str, error: str) -> Finding:
    cause = f"Its names were not compared, since in one release {error}."
    if error == UNPARSED:
        fix = "Run abipin on a later Python, or add the module to ignored_modules."
        return unknown(module, cause, fix)
    return unknown(module, cause, "Fix the import, or use a snapshot from its platform.")


def _lost_in(module: str, scope: Scope, before: Lookup, after: Lookup) -> Iterator[Finding]:
    """The losses among a module's public names, and among the members of those that are classes."""
    pending = [(module, scope, {id(scope)})]
    while pending:
        holder, scope, outer = pending.pop(0)
        for name in before.public(scope):
            dotted = f"{holder}.{name}"
            if before.has_module(dotted):
                continue
            if not (is_there := after.has(dotted)):
                found = possible_loss if is_there is None else loss
                yield found(module, dotted.removeprefix(f"{module}."))
                continue
            inner = before.scope(dotted)
            if inner and id(inner) not in outer and not before.is_module(inner):
                pending.append((dotted, inner, {*outer, id(inner)}))
