"""What a consumer has compiled in, as far as the symbols that it needs can tell."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from abipin.contracts.headers.reader import Reading
from abipin.contracts.types.model import Declared, Interface, reachable
from abipin.text import readable

# A limit is not passed to the library. It matters only as the length of a buffer.
_LIMIT = re.compile(r"(?!.*(LEN|SIZE|NAME|PATH|BUF))(.*(MAX|MIN_|LIMIT))", re.I)
_STRUCTOR = re.compile(r"([CD])[02](?=[EIB])")
_TAKES_ANY_TYPE = re.compile(r"\(.*(\bvoid\*|\.\.\.)")
_TAKES_A_NUMBER = re.compile(r"\bu?int\d+_t\b|\.\.\.")


def roots_of(interface: Interface, symbols: Iterable[str]) -> list[str]:
    """The declarations of symbols. A vtable or a template's instance stands for its types."""
    overloads = defaultdict(list)  # MSVC spells the standard library's types in its own way
    for key in interface:
        if key.startswith("?"):
            overloads[key.partition("@@")[0]].append(key)
    found = []
    for symbol in sorted(symbols):
        keys = [key for key in (symbol, _STRUCTOR.sub(r"\g<1>1", symbol)) if key in interface]
        keys = keys or overloads[symbol.partition("@@")[0]]
        if not keys and symbol.startswith(("_Z", "?")):
            spelt = readable(symbol).rpartition(" for ")[2]
            names = re.findall(r"\w+(?:::\w+)*", spelt)
            owners = (each.rpartition("::")[0] for each in (spelt.partition("(")[0], *names))
            keys = [key for key in (spelt, *names, *owners) if key in interface]
        found += keys
    return found


def reached(reading: Reading, symbols: Collection[str]) -> dict[str, str]:
    """The key of each declaration that a consumer of the symbols can reach, with its root's."""
    interface = reading.declared
    roots = roots_of(interface, symbols)
    through = _untraced(reading, roots) | reachable(interface, roots)
    entries = _code(reading, roots, through) | through
    return {key: entries[entry] for key, entry in reachable(interface, entries).items()}


def _untraced(reading: Reading, roots: Sequence[str]) -> dict[str, str]:
    """What no declaration names, and yet a function of its header may be given.

    Constants and enums travel as plain numbers, and other types through `void *` or `...`.
    """
    interface = reading.declared
    beside = _by_header(interface, roots)
    untyped = _by_header(interface, (e for e in roots if _TAKES_ANY_TYPE.search(interface[e].text)))
    numeric = _by_header(interface, (e for e in roots if _TAKES_A_NUMBER.search(interface[e].text)))
    for header, includers in reading.includers.items():
        if root := next(filter(None, map(numeric.get, includers)), None):
            beside.setdefault(header, root)
    mentioned = _mentioned(reading)
    found = {}
    for key, each in interface.items():
        homes = beside if each.kind in ("enum", "constant") else untyped
        if each.where in homes and key not in mentioned and _may_be_passed(key, each):
            found[key] = homes[each.where]
    return found


def _may_be_passed(key: str, declared: Declared) -> bool:
    if declared.kind == "constant":
        return not (_LIMIT.match(declared.name) or declared.name.startswith("_"))
    if declared.kind == "record":
        return "::" not in key and "<" not in key
    return declared.kind == "enum" or key.startswith("typedef ")


def _mentioned(reading: Reading) -> set[str]:
    """The keys of the types that another type, a function or a variable is declared with."""
    declarations = (each for key, each in reading.declared.items() if key not in reading.origins)
    return {name for each in declarations for name in each.uses} | reading.aliases_in_use


def _code(reading: Reading, roots: Sequence[str], through: Mapping[str, str]) -> dict[str, str]:
    """The bodies, macros and initializers that share something with the library.

    That is a class, a type of a parameter, a header, or the arguments of a call.
    One that calls a function which the consumer does not need was not compiled in.
    """
    interface = reading.declared
    needed = {interface[root].name: root for root in roots}
    beside = _by_header(interface, roots)
    owners = {re.sub(r"<.*>$", "<>", key): root for key, root in through.items()}
    found = {}
    for key, origin in reading.origins.items():
        if interface[key].kind != "inline" or not all(each in needed for each in origin.calls):
            continue
        given = (needed[e] for e in origin.calls if not interface[needed[e]].text.endswith("()"))
        ties = [*given, owners.get(origin.owner)]
        if not origin.owner:
            ties += [*map(through.get, origin.takes), beside.get(interface[key].where)]
        if root := next(filter(None, ties), None):
            found[key] = root
    return found


def _by_header(interface: Interface, roots: Iterable[str]) -> dict[str, str]:
    """The first of the roots in each header."""
    return {interface[root].where: root for root in reversed(list(roots))}
