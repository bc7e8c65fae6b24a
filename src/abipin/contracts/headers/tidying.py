"""Changes of a header's code after which a consumer can go on with the code that it has."""

import re
from collections.abc import Collection

from abipin.contracts.headers.offer import HeaderFiles
from abipin.contracts.headers.reader import Reading
from abipin.contracts.types.model import Interface

_SET_OF_FLAGS = re.compile(r"(^|_)(ANY|ALL(?![A-Z])|MASK)", re.I)
_DEFINE = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)", re.M)
_TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|\S+')
_LOCAL = re.compile(r"(?<=[\w*,] )(?<!return )([A-Za-z_]\w*) (?:=|;)(?= |$)")
# Wrappers, casts that compile to nothing, and ways not to return.
_IDLE = re.compile(r"while \( 0 \)|\( (const )?(void|char) \* \)(?= \( )|\( void \* \)|abort \( \)")
_GROUPING = frozenset((*"(){};,", "do", "for", "sizeof"))


def only_gains_new_flags(key: str, old: Interface, new: Interface) -> bool:
    """Whether a set of flags, such as `AUTH_ANY`, differs only by flags that are new.

    A consumer could have written the old set out, and each old flag is compared by itself.
    """
    before, after = old[key], new[key]
    if not (before.kind == "constant" and _SET_OF_FLAGS.search(before.name)):
        return False
    gained = {new[each].name for each in after.uses if each not in old}
    was, now = (
        [token for token in each.text.split() if token not in {*gained, *"|()"}]
        for each in (before, after)
    )
    return bool(gained) and was == now


def only_gains_new_bits(key: str, old: Reading, new: Reading) -> bool:
    """The same for a set that is written as a number. A mask may be a field that grew instead."""
    name, values = old.declared[key].name, [each.origins[key].value for each in (old, new)]
    word = _SET_OF_FLAGS.search(name)
    if not (word and word[2].upper() != "MASK" and all(map(str.isdecimal, values))):
        return False
    before, after = map(int, values)
    flags = {
        origin.value
        for each, origin in new.origins.items()
        if each not in old.declared and new.declared[each].name.startswith(name[: word.end(1)])
    }
    bits = (1 << place for place in range((before | after).bit_length()))
    return all(bit & after and str(bit) in flags for bit in bits if bit & (before ^ after))


class Computations:
    """What one release's macros and inline functions work out, however that is written."""

    def __init__(self, files: HeaderFiles, reading: Reading) -> None:
        self._reading = reading
        self._macros = {name for text in files.texts.values() for name in _DEFINE.findall(text)}

    def of(self, key: str) -> list[str]:
        """The code's tokens without grouping and without helpers, and its locals by position."""
        text = _IDLE.sub("", self._reading.declared[key].text)
        places = {name: f"%{n}" for n, name in enumerate(dict.fromkeys(_LOCAL.findall(text)))}
        idle = _GROUPING.union(self._helpers(key))
        tokens = _TOKEN.findall(text)
        return [
            token if before in (".", "->", "::") else places.get(token, token)
            for before, token in zip(["", *tokens], tokens, strict=False)
            if token not in idle
        ]

    def _helpers(self, key: str) -> Collection[str]:
        """The library's functions that it calls, and the macros that stand for no value."""
        declared, origins = self._reading.declared, self._reading.origins
        used = (each for each in declared[key].uses if each in origins)
        values = (e for e in used if origins[e].value or origins[e].gives_number)
        named = self._macros.intersection(declared[key].text.split())
        return {*origins[key].calls, *named.difference(declared[each].name for each in values)}
