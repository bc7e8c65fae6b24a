"""What a consumer has compiled in, as far as the symbols that it needs can tell."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from abipin.contracts.headers.reader import Reading
from abipin.contracts.types.model import Declared, Interface, reachable
from abipin.text import readable

# A limit or a switch is not passed to the library. It matters only as the length of a buffer.
_LIMIT = re.compile(r"MAX|MIN_|LIMIT", re.I)
_OF_A_BUFFER = re.compile(r"(?!.*(TABLE|CACHE|POOL)).*(LEN|SIZE|NAME|PATH|BUF)", re.I)
_LENGTH = re.compile(r"_(LEN|LENGTH|SIZE)$")
INTERNAL = re.compile(r"\b(details?|internal|impl)::")
_MEMBER = re.compile(r"(?:\.|->) (\w+)")
_STRUCTOR = re.compile(r"([CD])[02](?=[EIB])")
_TAKES_ANY_TYPE = re.compile(r"\bvoid\*|\.\.\.")
_PLAIN_DATA = re.compile(r"\b(u?int\d+_t|float|double|bool)\b|\b(void|char)\*|\.\.\.")
_BUFFER_OR_NUMBER = re.compile(r"\b(u?int\d+_t|float|double)\b|\b(void|char)[*&]|\.\.\.|\(")
_POINTS_TO_DATA = re.compile(r"(void|char|_t)\*")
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
    # The library supplies what the consumer needs of it, whatever body a header may show too.
    supplied = {qualified_name(each) for each in symbols}
    code = _code(reading, roots, through)
    entries = {
        key: root
        for key, root in code.items()
        if interface[key].name not in supplied or key[0] != "{"
    }
    entries |= through
    # A helper that shares nothing with the library counts only for a number that it may hand on.
    shared = {
        key: each
        for key, each in interface.items()
        if not key.startswith("{") or key in entries or reading.origins[key].gives_number
    }
    return {key: entries[entry] for key, entry in reachable(shared, entries).items()}


def qualified_name(symbol: str) -> str:
    """The name in a symbol, without its result, parameters and template arguments."""
    name = readable(symbol)
    while (shorter := re.sub(r"<[^<>]*>", "", name)) != name:
        name = shorter
    return name.partition("(")[0].rpartition(" ")[2]


def _untraced(reading: Reading, roots: Sequence[str]) -> dict[str, str]:
    """What no declaration names, and yet a function of its header may be given.

    Constants and enums travel as plain numbers, and other types through `void *` or `...`.
    """
    interface = reading.declared
    beside = _by_header(interface, roots)
    untyped = _by_header(interface, (e for e in roots if _TAKES_ANY_TYPE.search(interface[e].text)))
    numeric = _by_header(interface, (e for e in roots if _TAKES_A_NUMBER.search(interface[e].text)))
    sized = set(_by_header(interface, (e for e in roots if _may_share_a_length(e, interface))))
    for header, includers in reading.includers.items():
        if root := next(filter(None, map(numeric.get, includers)), None):
            beside.setdefault(header, root)
            sized.add(header)
    mentioned = _mentioned(reading)
    found = {}
    for key, each in interface.items():
        homes = beside if each.kind in ("enum", "constant") else untyped
        is_idle = key in mentioned or (each.where not in sized and _LENGTH.search(each.name))
        if each.where in homes and not is_idle and _may_be_passed(key, reading):
            found[key] = homes[each.where]
    return found


def _may_be_passed(key: str, reading: Reading) -> bool:
    declared = reading.declared[key]
    if declared.kind == "constant":
        is_setting = _LIMIT.search(declared.name) or declared.name in reading.switches
        is_length = _OF_A_BUFFER.match(declared.name)
        return not declared.name.startswith("_") and (bool(is_length) or not is_setting)
    if declared.kind == "record":
        return "::" not in key and "<" not in key
    return declared.kind == "enum" or key.startswith("typedef ")


def _may_share_a_length(key: str, interface: Interface) -> bool:
    """Whether a symbol passes more than opaque pointers and text that it only reads."""
    declared = interface[key]
    if declared.kind != "function" or any(each in interface for each in declared.uses):
        return True
    result, _, parameters = declared.text.removesuffix(")").partition("(")
    return bool(_POINTS_TO_DATA.search(result)) or any(
        _BUFFER_OR_NUMBER.search(text)
        for number, text in enumerate(parameters.split(", "), 1)
        if text != "char*" or f"const in parameter {number}" not in declared.promises
    )


def _mentioned(reading: Reading) -> set[str]:
    """The keys of the types that another type, a function or a variable is declared with."""
    declarations = (each for key, each in reading.declared.items() if key not in reading.origins)
    return {name for each in declarations for name in each.uses} | reading.aliases_in_use


def _code(reading: Reading, roots: Sequence[str], through: Mapping[str, str]) -> dict[str, str]:
    """The bodies, macros and initializers that share something with the library.

    That is a field of a record, plain data in a call, or a number for a function of its header.
    One that calls a function which the consumer does not need was not compiled in.
    """
    interface = reading.declared
    needed = {interface[root].name: root for root in roots}
    beside = _by_header(interface, roots)
    records = {re.sub(r"<.*>$", "<>", key): root for key, root in through.items()} | dict(through)
    called = {name.lower() for name in needed}
    found = {}
    for key, origin in reading.origins.items():
        code = interface[key]
        if code.kind != "inline" or not all(each in needed for each in origin.calls):
            continue
        if code.name.lower() in called and code.name not in needed:
            continue  # the macro form of a function that the consumer calls instead
        ties = [needed[each] for each in origin.calls if _takes_data(interface[needed[each]])]
        for each in filter(records.__contains__, (origin.owner, *origin.takes)):
            if key.startswith("=") or _names_a_field(code, each, interface, origin.owner):
                ties.append(records[each])
        if not origin.owner and (root := beside.get(code.where)):
            is_c = "::" not in interface[root].name
            if is_c or (origin.gives_number and not INTERNAL.search(code.name)):
                ties.append(root)
        if ties:
            found[key] = ties[0]
    return found


def _names_a_field(code: Declared, record: str, interface: Interface, owner: str) -> bool:
    """Whether code names a field of a record, or of one that the record holds or derives from."""
    if record not in interface:
        return False
    near = (interface[key] for key in (record, *interface[record].uses) if key in interface)
    fields = {field.name.rpartition(".")[2] for each in near for field in each.fields}
    words = code.text.split() if record == owner else _MEMBER.findall(code.text)
    return not fields.isdisjoint(words)


def _takes_data(function: Declared) -> bool:
    """Whether it takes a value whose meaning no type shows, and does more than to report it."""
    parameters = function.text.partition("(")[2]
    return bool(_PLAIN_DATA.search(parameters)) and "noreturn" not in function.promises


def _by_header(interface: Interface, roots: Iterable[str]) -> dict[str, str]:
    """The first of the roots in each header."""
    return {interface[root].where: root for root in reversed(list(roots))}
