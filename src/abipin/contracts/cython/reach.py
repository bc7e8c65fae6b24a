"""The provider's types that a consumer may have compiled in.

A class leaves a trace in the binary. A struct or an enum leaves one only in a signature.
"""

import re
from collections.abc import Iterator, Sequence

from abipin.contracts.capabilities import Reach
from abipin.contracts.cython.declarations import Declarations
from abipin.contracts.cython.model import Modules
from abipin.contracts.needs import Need

_VOID_POINTER = re.compile(r"\bvoid\b[\w ]*\*")


def types_in_reach(needs: Sequence[Need], built: Modules, reach: Reach) -> set[tuple[str, str]]:
    """The types that the needs name, and all that those hold, by module and name.

    Where a `void *` is passed, any struct or union may be behind it.
    """
    declarations = Declarations(built)
    modules = _cimported_from(needs, built)
    offered = [(name, d) for name in modules for d in declarations.offered(name)]
    imported = {(need.module, need.symbol) for need in needs if need.kind == "type"}
    signatures = [need.signature for need in needs if need.signature]
    spelt = {name for each in signatures for name in _type_names(each)}
    named = [d for module, d in offered if d.name in spelt or (module, d.name) in imported]
    reached = declarations.closure(named)
    texts = (*signatures, *(text for each in reached for text in each.type_texts))
    if reach != "named" and any(map(_VOID_POINTER.search, texts)):
        hidden = (d for _, d in offered if d.declaration.kind in ("struct", "union"))
        reached += declarations.closure(hidden)
    keys = {each.key for each in reached}
    found = imported | {(module, d.name) for module, d in offered if d.key in keys}
    if reach == "untraced":
        found |= {(module, name) for module in modules for name in built.pxds[module].inlines}
        for module, declared in offered:
            if members := declared.declaration.members:
                found |= {(module, name) for name in (declared.name, *members)}
    return found


def _type_names(signature: str) -> Iterator[str]:
    """Each word and its endings, since Cython puts a type's module before its name."""
    for word in re.findall(r"\w+", signature):
        yield word
        yield from (word[found.end() :] for found in re.finditer("_", word))


def _cimported_from(needs: Sequence[Need], snapshot: Modules) -> list[str]:
    """The modules whose types the needs can name. Any may be, for a module without a .pxd."""
    pxds, used = snapshot.pxds, {need.module for need in needs if snapshot.has_module(need.module)}
    if not used <= pxds.keys():
        return list(pxds)
    reached = sorted(used)
    for name in reached:  # which grows
        targets = (*pxds[name].cimports.values(), *pxds[name].star_cimports)
        homes = {each for target in targets for each in (target, target.rpartition(".")[0])}
        reached += sorted((homes & pxds.keys()).difference(reached))
    return sorted(reached)
