"""The code that a header gives to its consumers: bodies, macros, constants and default values.

The front end says where each piece lies. Here it becomes a declaration, whose text is its tokens.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal

import msgspec
from msgspec.structs import replace

from abipin.contracts.types.model import Declared

_TOKEN = re.compile(
    rb""""(?:\\.|[^"\\\n])*"|\.?\d[\w.']*|'(?:\\.|[^'\\\n])+'|\w+|::|->|<<|>>|[=!<>]=|[^\s\\]"""
)
# One that is not a member of some object, and what follows it.
_NAME = re.compile(r"(?<![\w.>$])((?:[A-Za-z_]\w*::)*[A-Za-z_]\w*)(?= ?(?:const )?(.?))")
_INTEGER = re.compile(r"(0x[0-9a-f]+|[1-9]\d*|0)[ul]*", re.I)
# What may stand between a function's declarator and its body.
_SPECIFIER = re.compile(r"const|noexcept|override|final|try|[A-Z_][A-Z_0-9]+")
# A macro with one of these shapes declarations, and its effect shows in those.
_DECLARING = frozenset(
    (
        *("__attribute__", "__declspec", "_Pragma", "__pragma", "deprecated", "nodiscard"),
        *("namespace", "extern", "inline", "noexcept", "template", "typedef", "static_assert"),
    )
)


class Piece(msgspec.Struct, frozen=True, gc=False):
    """Where a piece of code lies in a header."""

    kind: Literal["body", "macro", "constant", "default"]
    key: str
    name: str
    where: str
    start: int  # in bytes
    end: int = 0  # a body has none, since the front end skips it
    owner: str = ""  # the key of the class or function that it is part of
    symbol: str = ""  # the key of the function whose body it is
    parameters: tuple[str, ...] = ()
    uses: tuple[str, ...] = ()  # the types in its signature
    value: str = ""  # where the front end can work it out
    gives_number: bool = False  # whether it is a function with an integer result, and no template


class Origin(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """What tells whether a consumer has compiled a piece of code in, and what it comes to."""

    owner: str = ""
    takes: tuple[str, ...] = ()  # the types in its signature
    calls: tuple[str, ...] = ()  # the library's functions, by their qualified names
    value: str = ""
    gives_number: bool = False


class Code:
    """The pieces of one release, as declarations that use what they name."""

    def __init__(self, pieces: Iterable[Piece], texts: Mapping[str, str]) -> None:
        sources = {path: text.encode() for path, text in texts.items()}
        self._found: dict[str, tuple[Piece, list[str]]] = {}
        for piece in dict.fromkeys(pieces):
            tokens = _READERS[piece.kind](piece, sources[piece.where])
            key = piece.key
            while piece.kind == "body" and key in self._found:  # overloads that are spelt alike
                key += "'"
            if tokens:
                self._found[key] = piece, tokens
        self.defined = {piece.symbol for piece, _ in self._found.values()}

    def added_to(
        self, declared: Mapping[str, Declared]
    ) -> tuple[dict[str, Declared], dict[str, Origin]]:
        """The declarations with the code among them, and the origin of each piece."""
        whole, origins, named = dict(declared), {}, self._by_name(declared)
        supplied = {
            each.name
            for key, each in declared.items()
            if each.kind == "function" and key not in self.defined
        }
        records = {key for key, each in declared.items() if each.kind == "record"}
        for key, (piece, tokens) in self._found.items():
            mentions = list(_mentions(piece, tokens))
            found = (
                used
                for name, after in mentions
                for used in named.get(name, ())
                # A record that code holds by value is not the library's memory.
                if after in ("*", "&", ")") or used not in records
            )
            uses = tuple(dict.fromkeys(found))
            is_value = piece.kind in ("constant", "macro") and not key.endswith(")")
            kind: Literal["constant", "inline"] = "constant" if is_value else "inline"
            whole[key] = Declared(kind, piece.name, piece.where, " ".join(tokens), uses=uses)
            calls = tuple(name for name, after in mentions if after == "(" and name in supplied)
            is_arithmetic = piece.kind == "macro" and not any(map(str.isidentifier, tokens))
            gives_number = piece.gives_number or is_arithmetic
            origins[key] = Origin(piece.owner, piece.uses, calls, piece.value, gives_number)
        for key, origin in origins.items():
            if origin.owner in whole and whole[origin.owner].kind in ("function", "inline"):
                whole[origin.owner] = replace(
                    whole[origin.owner], uses=(*whole[origin.owner].uses, key)
                )
        return whole, origins

    def _by_name(self, declared: Mapping[str, Declared]) -> dict[str, list[str]]:
        """The keys of what each qualified name may mean."""
        named = defaultdict(list)
        for key, each in declared.items():
            if each.kind != "function":
                named[each.name].append(key)
                scope = "".join(each.name.rpartition("::")[:2])
                for member in each.values:
                    named[scope + member].append(key)
                    named[f"{each.name}::{member}"].append(key)
        for key, (piece, _) in self._found.items():
            if piece.kind != "default":
                named[piece.name].append(key)
        return named


def _mentions(piece: Piece, tokens: Sequence[str]) -> Iterator[tuple[str, str]]:
    """What each name may mean in the scopes around a piece, with the character that follows it."""
    scopes = piece.name.rpartition(" of ")[2].split("::")[:-1]
    prefixes = ["".join(f"{each}::" for each in scopes[:depth]) for depth in range(len(scopes) + 1)]
    text = re.sub(r" ?(::|->|\.) ?", r"\1", " ".join(tokens)).replace("this->", "")
    for name, after in dict.fromkeys(_NAME.findall(text)):
        yield from ((prefix + name, after) for prefix in prefixes)


def _tokens(source: bytes, start: int, end: int) -> Iterator[str]:
    for found in _TOKEN.finditer(source, start, end):
        token = found[0].decode(errors="replace")
        if token[0].isdigit() and (number := _INTEGER.fullmatch(token)):
            token = str(int(number[1], 0))
        yield "0" if token in ("NULL", "nullptr") else token


def _numbered(tokens: Sequence[str], parameters: Sequence[str]) -> list[str]:
    """The tokens with each parameter called by its position, so that its name does not count."""
    places = {name: f"${place}" for place, name in enumerate(parameters, 1)}
    return [
        token if before in (".", "->", "::") else places.get(token, token)
        for before, token in zip(["", *tokens], tokens, strict=False)
    ]


def _body(piece: Piece, source: bytes) -> list[str]:
    """What follows a declarator, if that is a body or a constructor's initializers and body."""
    found: list[str] = []
    depth = 0
    for token in _tokens(source, piece.start, len(source)):
        if not found and _SPECIFIER.fullmatch(token):
            continue
        if not found and token not in ("{", ":"):
            break
        is_closed = found and depth == 0 and found[-1] == "}"
        if is_closed and token not in ("{", ",", "catch"):
            break
        depth += (token in "{(") - (token in "})")
        found.append(token)
    return _numbered(_without_static_asserts(found), piece.parameters)


def _without_static_asserts(tokens: Iterable[str]) -> list[str]:
    """The tokens but for the statements that compile to nothing."""
    kept, is_inside = [], False
    for token in tokens:
        is_inside = is_inside or token in ("static_assert", "_Static_assert")
        if not is_inside:
            kept.append(token)
        is_inside = is_inside and token != ";"
    return kept


def _initializer(piece: Piece, source: bytes) -> list[str]:
    """The value in the declaration of a constant, a field or a parameter."""
    tokens = list(_tokens(source, piece.start, piece.end))
    for place, token in enumerate(tokens):
        if token == "=":
            return tokens[place + 1 :]
        if token == "{":
            return tokens[place + 1 : -1] or ["{", "}"]
    return []


def _macro(piece: Piece, source: bytes) -> list[str]:
    tokens = list(_tokens(source, piece.start, piece.end))[1:]
    if piece.key.endswith(")") and ")" in tokens:
        end = tokens.index(")")
        tokens = _numbered(tokens[end + 1 :], list(filter(str.isidentifier, tokens[:end])))
    elif not piece.value and all(each.isidentifier() or each in "::*" for each in tokens):
        return []  # another name for a function, a type or an attribute
    return tokens if piece.value or _DECLARING.isdisjoint(tokens) else []


_READERS = {"body": _body, "macro": _macro, "constant": _initializer, "default": _initializer}
