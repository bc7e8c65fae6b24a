"""What a provider offers to Cython: its modules as imported, and the types in its .pxd files."""

import re
from typing import Literal

import msgspec

from abipin.packages.modules import absent_modules

# Starts the error of a module that nobody tried to import.
NOT_IMPORTED = "not imported"
# The name under which a module's verbatim C is declared.
VERBATIM = "verbatim_C"
# Follows a lone word in an argument list. It is a type if one has that name, and else a name.
LONE_WORD = " {type or name}"
# Stands before a fused function's name in each of its capsules.
SPECIALISATION = re.compile(r"^(__pyx_fuse_\d+(_\d+)*)+")


class Stored(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """A snapshot has thousands of these and no cycles, so the garbage collector may skip them."""


class ExtensionType(Stored, frozen=True):
    size: int  # tp_basicsize
    itemsize: int = 0
    inherited: int = 0  # the part of the size that is Python's, and so varies between Pythons
    vtable: bool = False  # whether it has a table of C methods


class Module(Stored, frozen=True):
    """A module as importing it showed it. With an `error`, nothing is known of its content."""

    compiled: bool
    capsules: dict[str, str] | None = None  # name to signature; None without __pyx_capi__
    types: dict[str, ExtensionType] = {}
    imports: tuple[str, ...] = ()  # the provider's modules that it imports as it loads
    error: str | None = None

    @property
    def lacks(self) -> list[str]:
        """The module, if any, that Python's own error says was not found."""
        return absent_modules(self.error or "")


class Field(Stored, frozen=True):
    """A field, a method or an argument."""

    name: str
    type: str  # with its details in braces, as in `int(int) {except -1} {nogil}`
    arguments: tuple[str, ...] = ()  # the names of a method's


class Declaration(Stored, frozen=True):
    """One name that a .pxd file declares."""

    kind: Literal[
        "struct", "union", "enum", "constant", "class", "typedef",
        "cppclass", "fused", "function", "variable", "inline", "verbatim",
    ]  # fmt: skip
    header: str | None = None  # for an extern declaration; "*" where none is named
    fields: tuple[Field, ...] = ()  # a class's attributes, or a function's arguments
    members: dict[str, int | str] = {}  # an enum's; the text where Cython cannot work it out
    methods: tuple[Field, ...] = ()  # a class's cdef and cpdef methods, in vtable order
    target: str | None = None  # a class's base, a function's result, or else the type
    lone: bool = False  # a constant with an enum to itself, which is how a #define is mirrored
    packed: bool = False
    final: bool = False
    check_size: str | None = None  # of an extern class
    origin: str | None = None  # module.Name of an extern class
    traits: dict[str, str] = {}  # what else is compiled in, such as the digest of a body
    mentions: tuple[str, ...] = ()  # the names in an inline function's body


class Pxd(Stored, frozen=True):
    """What one .pxd file declares."""

    declarations: dict[str, Declaration] = {}  # its C types, constants and classes
    # Local name to module.name. Modules that are cimported whole map to themselves.
    cimports: dict[str, str] = {}
    star_cimports: tuple[str, ...] = ()
    inlines: tuple[str, ...] = ()  # the functions whose bodies it holds
    error: str | None = None
    # Its own functions, variables, fused types, C++ classes and verbatim C.
    others: dict[str, Declaration] = {}
    # False in an older snapshot, which has no `others`, traits, argument names or details.
    is_detailed: bool = False
    macros: dict[str, str] = {}  # the header of each extern variable, which is often a macro
    c_names: dict[str, str] = {}  # of the externs that C knows by another name

    @property
    def headers(self) -> set[str]:
        """The headers that it takes types or constants from."""
        named = {each.header for each in (self.declarations | self.others).values()}
        return {each for each in (*named, *self.macros.values()) if each and each != "*"}


class Modules(Stored, frozen=True):
    """Cython's offer."""

    modules: dict[str, Module] = {}  # the compiled ones, and the Python ones that came with them
    other_modules: tuple[str, ...] = ()  # shipped but not imported: Python ones, and ignored ones
    pxds: dict[str, Pxd] = {}
    # Library names in the strings and dynamic section of each module and bundled library.
    libraries: dict[str, tuple[str, ...]] = {}
    headers: dict[str, str] = {}  # by path, the text of its own that its .pxd files lead to
    # What a function with no exception clause was compiled as; empty where that is not known.
    default_clause: Literal["noexcept", "except *", ""] = ""
    # These five are the snapshot's, and are filled in as the offer is loaded from it.
    name: str = ""
    version: str = ""
    label: str = ""
    python: str = ""
    platform: str = ""

    @property
    def is_detailed(self) -> bool:
        """Whether it holds all that its readable .pxd files declare."""
        return all(pxd.is_detailed or pxd.error for pxd in self.pxds.values())

    def has_module(self, name: str) -> bool:
        """Whether the release ships the module, imported or not."""
        return name in self.modules or name in self.other_modules
