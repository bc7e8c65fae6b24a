"""Declarations as a consumer compiles them in, whichever language they were read from."""

from collections.abc import Iterable, Mapping
from typing import Literal

import msgspec

PARAMETER = "parameter"  # the type of a member that stands for one


class Member(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """A field of a record, a method in its vtable, or a parameter."""

    name: str
    type: str  # with typedefs written out
    place: int | None = None  # an offset in bits, a position or a slot; None where it is not known


class Declared(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """One declaration. A reader gives equal values for what compiles alike."""

    kind: Literal["function", "variable", "record", "enum", "constant", "inline"]
    name: str  # as its user writes it
    where: str  # the header or module
    text: str = ""  # a signature, a variable's type, a constant's value or a digest of a body
    traits: dict[str, str] = {}  # whatever else has to stay the same, such as a size or the bases
    fields: tuple[Member, ...] = ()
    slots: tuple[Member, ...] = ()
    values: dict[str, int | str] = {}  # an enum's
    uses: tuple[str, ...] = ()  # the keys of the declarations that it mentions
    promises: tuple[str, ...] = ()  # what a consumer may count on; to gain one is harmless


# By a key that is the same in every release: a symbol, or a type's qualified name.
Interface = Mapping[str, Declared]


def reachable(interface: Interface, roots: Iterable[str]) -> dict[str, str]:
    """The key of each declaration that the roots lead to, with that of its nearest root."""
    through = {key: key for key in roots if key in interface}
    pending = list(through)
    for key in pending:  # which grows
        for used in interface[key].uses:
            if used in interface and used not in through:
                through[used] = through[key]
                pending.append(used)
    return through
