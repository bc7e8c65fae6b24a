"""A snapshot: what one build of a provider offers to the binaries that were built against it."""

import re
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import msgspec

from abipin.errors import AbipinError
from abipin.files import read_text
from abipin.manifest import Versioned

SCHEMA = 1
MAX_SNAPSHOT_BYTES = 256 << 20
# Starts the error of a module that nobody tried to import.
NOT_IMPORTED = "not imported"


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
        return re.findall(r"No module named '([\w.]+)'", self.error or "")[:1]


class Field(Stored, frozen=True):
    name: str
    type: str


class Declaration(Stored, frozen=True):
    """A type in a .pxd file."""

    kind: Literal["struct", "union", "enum", "constant", "class", "typedef"]
    header: str | None = None  # for an extern declaration; "*" where none is named
    fields: tuple[Field, ...] = ()  # a class's are its attributes
    members: dict[str, int | str] = {}  # an enum's; the text where Cython cannot work it out
    methods: tuple[Field, ...] = ()  # a class's cdef and cpdef methods, in vtable order
    target: str | None = None  # a typedef's type, or a class's base
    lone: bool = False  # a constant with an enum to itself, which is how a #define is mirrored
    packed: bool = False
    final: bool = False
    check_size: str | None = None  # of an extern class
    origin: str | None = None  # module.Name of an extern class


class Pxd(Stored, frozen=True):
    declarations: dict[str, Declaration] = {}
    # Local name to module.name. Modules that are cimported whole map to themselves.
    cimports: dict[str, str] = {}
    star_cimports: tuple[str, ...] = ()
    inlines: tuple[str, ...] = ()  # the functions whose bodies it holds
    error: str | None = None


class Snapshot(msgspec.Struct, frozen=True, dict=True):
    name: str  # of the package that holds the binaries
    version: str
    python: str
    platform: str
    filename: str
    sha256: str
    modules: dict[str, Module]  # every compiled module, and the Python modules that came with them
    other_modules: tuple[str, ...] = ()  # shipped but not imported: Python ones, and ignored ones
    pxds: dict[str, Pxd] = {}
    # Library names in the strings and dynamic section of each module and bundled library.
    libraries: dict[str, tuple[str, ...]] = {}
    # By name, the offers of contracts other than Cython's. An absent one was not looked at.
    contracts: dict[str, Any] = {}
    schema: int = SCHEMA
    emulator: str | None = None  # what its modules were imported under, if not natively
    run_exports: tuple[str, ...] | None = None  # a conda package's

    @cached_property
    def loaded(self) -> dict[str, Any]:
        """The offers in `contracts` that have been converted to their types so far."""
        return {}

    @property
    def label(self) -> str:
        return f"{self.name} {self.version}"

    @property
    def failures(self) -> dict[str, str]:
        """Why each module that could not be imported, or its .pxd parsed, could not."""
        parts: list[tuple[str, Module | Pxd]] = [*self.pxds.items(), *self.modules.items()]
        return {name: part.error for name, part in parts if part.error}

    @property
    def exit_code(self) -> int:
        """2 if a public module could not be read, else 0."""
        return 0 if all(map(is_private, self.failures)) else 2

    def has_module(self, name: str) -> bool:
        return name in self.modules or name in self.other_modules


def is_private(module: str) -> bool:
    return any(part.startswith("_") for part in module.split("."))


def is_snapshot_file(path: Path) -> bool:
    return path.is_file() and not path.name.endswith((".whl", ".conda", ".tar.bz2"))


def encode_snapshot(snapshot: Snapshot) -> bytes:
    return msgspec.json.format(msgspec.json.encode(snapshot), indent=1) + b"\n"


def load_snapshot(path: Path) -> Snapshot:
    """Read a saved snapshot."""
    return decode_snapshot(read_text(path, MAX_SNAPSHOT_BYTES), path)


def decode_snapshot(text: str | bytes, path: object) -> Snapshot:
    try:
        schema = msgspec.json.decode(text, type=Versioned).schema
        if schema != SCHEMA:
            raise AbipinError(
                f"{path}: has snapshot schema {schema}, not {SCHEMA}", "upgrade abipin"
            )
        return msgspec.json.decode(text, type=Snapshot)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise AbipinError(
            f"{path}: not a snapshot ({error})",
            "give a wheel, a conda package, or a file that `abipin inspect --output` saved",
        ) from None
