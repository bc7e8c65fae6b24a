"""What the names in `cdef extern` blocks really are, as a C++ front end finds them.

It is given one more header, which uses each name. That resolves typedefs and computes macros.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from abipin.contracts.cython.header_texts import Texts, path_of
from abipin.contracts.headers.offer import HeaderFiles
from abipin.contracts.headers.reader import is_of_another_system, read_headers
from abipin.contracts.types.model import Declared, Interface

_PROBE = "abipin_probe.h"
# A member whose value does not compile is numbered on from the one before it.
_NO_VALUE = -0x5EED5EED5EED


@dataclass(frozen=True)
class Extern:
    """One name that a .pxd leaves to a header."""

    module: str  # whose .pxd declares it
    name: str
    c_name: str
    header: str
    is_type: bool  # or else a constant

    @property
    def key(self) -> str:
        """Its key in an interface, which no name in C can be."""
        return f"{self.module}/{self.name}"


@dataclass(frozen=True)
class Externs:
    """What the front end found."""

    interface: Interface  # the headers' declarations, and one under the key of each extern
    errors: dict[str, str]  # by path, the first of each header that does not parse
    absent: set[str]  # the headers that are neither among the texts nor the system's


def read_externs(externs: Sequence[Extern], texts: Texts, platform: str) -> Externs:
    """Read these names in these headers. Raises if the front end cannot be had."""
    named = dict.fromkeys((each.header, each.module) for each in externs)
    paths = {place: path_of(*place, texts) for place in named}
    others = sorted({header.strip("<>") for (header, _), path in paths.items() if not path})
    others = [each for each in others if not is_of_another_system(each, platform)]
    words = {word for text in texts.values() for word in re.findall(r"\w+", text)}
    # A generator makes up names for nested types, which no header has.
    probed = {n: e for n, e in enumerate(externs) if words >= {*re.findall(r"\w+", e.c_name)}}
    lines = [
        *(_test_for(header, number) for number, header in enumerate(others)),
        *(f'#include "{path}"' for path in dict.fromkeys(filter(None, paths.values()))),
        *(_use_of(extern, number) for number, extern in probed.items()),
    ]
    files = HeaderFiles({**texts, _PROBE: "\n".join(lines)}, platform=platform, entries=(_PROBE,))
    reading = read_headers(files)
    found = reading.declared
    own = {key: each for key, each in found.items() if each.where != _PROBE}
    for number, extern in probed.items():
        own.update(_meaning(extern, found.get(f"abipin_{number}"), found))
    return Externs(
        own,
        {path: error for path, error in reading.errors.items() if path != _PROBE},
        {header for number, header in enumerate(others) if f"#abipin_lacks_{number}" in found},
    )


def _test_for(header: str, number: int) -> str:
    return (
        f"#if __has_include(<{header}>)\n#include <{header}>\n"
        f"#else\n#define abipin_lacks_{number} 1\n#endif"
    )


def _use_of(extern: Extern, number: int) -> str:
    if extern.is_type:
        return f"struct abipin_{number} {{ {extern.c_name} *it; }};"
    members = f"abipin_{number}a = {_NO_VALUE - 1}, abipin_{number}b = (long long)({extern.c_name})"
    return f"enum abipin_{number} : long long {{ {members} }};"


def _meaning(
    extern: Extern, use: Declared | None, found: Interface
) -> Iterator[tuple[str, Declared]]:
    """The extern as a declaration: the type that it stands for, or its value."""
    name, where = extern.name, extern.header
    if extern.is_type:
        if use and use.fields:
            target = use.fields[0].type.removesuffix("*")
            yield extern.key, Declared("record", name, where, target, uses=use.uses)
        else:  # a template, or a struct that has the name of a function
            yield extern.key, Declared("record", name, where, uses=_tags(extern, found))
        return
    spelt = found.get(f"#{extern.c_name}")
    value = [*use.values.values()][-1] if use and use.values else _NO_VALUE
    if spelt and ("." in spelt.text or value == _NO_VALUE):
        yield extern.key, Declared("constant", name, where, spelt.text)
    elif value != _NO_VALUE:
        yield extern.key, Declared("constant", name, where, str(value))


def _tags(extern: Extern, found: Interface) -> tuple[str, ...]:
    return tuple(key for key in (extern.c_name, f"{extern.c_name}<>") if key in found)
