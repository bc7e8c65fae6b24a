"""The provider's types that a consumer may have compiled in.

A class leaves a trace in the binary. A struct or an enum leaves one only in a signature.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from abipin.contracts.capabilities import Reach
from abipin.contracts.cython.declarations import Declarations, Declared
from abipin.contracts.cython.model import SPECIALISATION, Modules
from abipin.contracts.needs import Need

_VOID_POINTER = re.compile(r"\bvoid\b[\w ]*\*")
_NOT_TYPES = ("function", "variable", "inline")
_UNTRACED = ("enum", "constant", "inline", "verbatim")


def types_in_reach(needs: Sequence[Need], built: Modules, reach: Reach) -> set[tuple[str, str]]:
    """The types that the needs name, and all that those hold, by module and name.

    Where a `void *` is passed, any struct or union may be behind it.
    """
    declarations = Declarations(built)
    modules = _cimported_from(needs, built)
    offered = [(name, d) for name in modules for d in declarations.offered(name)]
    imported = {(need.module, SPECIALISATION.sub("", need.symbol)) for need in needs}
    signatures = [need.signature for need in needs if need.signature]
    spelt = {name for each in signatures for name in _type_names(each)}
    named = [d for module, d in offered if (module, d.name) in imported]
    named += [d for _, d in offered if d.name in spelt and d.declaration.kind not in _NOT_TYPES]
    agreed = [*_agreed_with({need.module for need in needs if need.kind != "type"}, declarations)]
    enums = {each.key for each in agreed if each.declaration.kind == "enum"}
    reached = declarations.closure([*named, *(each for each in agreed if each.key not in enums)])
    texts = (*signatures, *(text for each in reached for text in each.type_texts))
    if reach != "named" and any(map(_VOID_POINTER.search, texts)):
        hidden = (d for _, d in offered if d.declaration.kind in ("struct", "union"))
        reached += declarations.closure(hidden)
    keys = {each.key for each in reached}
    found = {(need.module, need.symbol) for need in needs if need.kind == "type"}
    found |= {(module, d.name) for module, d in offered if d.key in keys}
    # An enum that no need names stands only for its numbers, which may be passed as integers.
    found |= {(m, name) for m, d in offered if d.key in enums for name in d.declaration.members}
    if reach == "untraced":
        found |= {(module, name) for module in modules for name in built.pxds[module].inlines}
        for module, declared in offered:
            if members := declared.declaration.members:
                found |= {(module, name) for name in (declared.name, *members)}
    return found


def _agreed_with(modules: Iterable[str], declarations: Declarations) -> Iterator[Declared]:
    """The constants and inline code that a caller may share with these modules' functions.

    A module that wraps a header is left out. It mirrors hundreds of the library's constants, and
    nothing shows which of them a caller uses. So is an enum that another declaration names, since
    it travels through that one.
    """
    for module in modules:
        offered = list(declarations.offered(module))
        if all(each.declaration.header in (None, "*") for each in offered):
            traced = (each for each in offered if each.declaration.kind not in _UNTRACED)
            named = {e.key for e in declarations.closure(traced) if e.declaration.kind == "enum"}
            untraced = (each for each in offered if each.declaration.kind in _UNTRACED)
            yield from (each for each in untraced if each.key not in named)


def _type_names(signature: str) -> Iterator[str]:
    """Each word and its endings, since Cython puts a type's module before its name."""
    for word in re.findall(r"\w+", signature):
        yield word
        yield from (word[found.end() :] for found in re.finditer("_", word))


def _cimported_from(needs: Sequence[Need], snapshot: Modules) -> list[str]:
    """The modules whose types the needs can name. Any may be, for a module without a .pxd."""
    used = {need.module for need in needs if snapshot.has_module(need.module)}
    return with_cimported(used, snapshot) if used <= snapshot.pxds.keys() else list(snapshot.pxds)


def with_cimported(modules: Iterable[str], snapshot: Modules) -> list[str]:
    """These modules, and each whose .pxd theirs lead to."""
    pxds, reached = snapshot.pxds, sorted(modules)
    for name in reached:  # which grows
        targets = (*pxds[name].cimports.values(), *pxds[name].star_cimports)
        homes = {each for target in targets for each in (target, target.rpartition(".")[0])}
        reached += sorted((homes & pxds.keys()).difference(reached))
    return sorted(reached)
