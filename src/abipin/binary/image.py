"""A shared library as its loader sees it, whatever the file format.

The three formats are read with `struct`. Only a few tables are needed; importing LIEF takes longer
than reading a whole wheel, and pyelftools parses each symbol many times more slowly.
"""

import re
import struct
import sys
from abc import ABC, abstractmethod
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from abipin.binary.linkage import Linkage
from abipin.files import Contents

X86_64, ARM64 = "x86-64", "arm64"

MAX_STRING_BYTES = 1 << 16
_LIBRARY_ENDING = re.compile(rb"\.(?:so(?:(?:\.\d+)+|(?![a-z_]))|dll|DLL|dylib)")
_LIBRARY_STEM = re.compile(rb"[\w+-]+(?:\.\d+)*$")


class Unreadable(Exception):
    """Why a module's needs are not known, as a phrase."""


class Damaged(Unreadable):
    """Not even the file's plain strings can be trusted to be complete."""

    def __init__(self, what: str) -> None:
        super().__init__(f"the file is truncated or damaged ({what})")


@dataclass(frozen=True)
class Segment:
    address: int
    offset: int
    size: int  # in the file
    writable: bool
    executable: bool


class Image(ABC):
    system: str  # linux, windows or macos

    def __init__(self, data: Contents, architecture: str, segments: Iterable[Segment]) -> None:
        self.data = data
        self.architecture = architecture
        self.segments = [segment for segment in segments if segment.size]
        if any(segment.offset + segment.size > len(data) for segment in self.segments):
            raise Damaged("a segment ends after the file")
        if sum(segment.size for segment in self.segments) > 2 * len(data):
            raise Damaged("its segments overlap")

    @abstractmethod
    def linkage(self) -> Linkage | None:
        """What the loader reads of it; None if it is not linked dynamically."""

    @abstractmethod
    def imports(self) -> dict[int, str]:
        """The address of each pointer that the loader fills, with the name of its symbol."""

    def is_for_a_stub(self, slot: int) -> bool:
        """Whether code can use this pointer only by calling its stub."""
        return False

    @abstractmethod
    def functions(self) -> dict[int, int]:
        """Where each piece of a function starts, with that function's entry point."""

    def end_of_functions(self) -> int | None:
        """Where the last function ends, if data may follow it in the same segment."""
        return None

    def code(self) -> Iterator[tuple[int, bytes]]:
        """The address and the bytes of each executable segment."""
        for each in self.segments:
            if each.executable:
                yield each.address, self.data[each.offset : each.offset + each.size]

    def segment_at(self, address: int) -> Segment | None:
        """The segment that holds an address, if one does."""
        for segment in self.segments:
            if 0 <= address - segment.address < segment.size:
                return segment
        return None

    def read(self, address: int, size: int) -> bytes:
        """At most `size` bytes: fewer where the segment ends."""
        segment = self.segment_at(address)
        if segment is None:
            return b""
        start = segment.offset + address - segment.address
        return self.data[start : min(start + size, segment.offset + segment.size)]

    def offset_of(self, address: int) -> int:
        """Where in the file the byte at an address lies."""
        segment = self.segment_at(address)
        if segment is None:
            raise Damaged("a table lies outside every segment")
        return segment.offset + address - segment.address

    def string_at(self, address: int) -> str | None:
        """The C string at an address, if there is one."""
        return c_string(self.data, self.offset_of(address)) if self.segment_at(address) else None


def c_string(data: Contents, offset: int) -> str | None:
    """The text from `offset` up to the next NUL; None if it has no end or is not UTF-8."""
    end = data.find(b"\0", offset, offset + MAX_STRING_BYTES)
    try:
        return data[offset:end].decode() if end >= 0 else None
    except UnicodeDecodeError:
        return None


def is_blank(data: bytes) -> bool:
    """Whether there are some bytes, and all are zero."""
    return bool(data) and not any(data)


def record(layout: str, data: Contents, offset: int) -> tuple[Any, ...]:
    """The fields of one record at `offset`, by a `struct` layout."""
    return next(records(layout, data, offset, 1))


def records(layout: str, data: Contents, offset: int, count: int) -> Iterator[tuple[Any, ...]]:
    """The fields of `count` records in a row, by a `struct` layout."""
    end = offset + count * struct.calcsize(layout)
    if not 0 <= offset <= end <= len(data):
        raise Damaged("a table ends after the file")
    return struct.iter_unpack(layout, memoryview(data)[offset:end])


def numbers(kind: str, data: Contents, offset: int, count: int) -> Sequence[int]:
    """A table of little-endian numbers, of a kind that `array` knows."""
    table = array(kind)
    end = offset + count * table.itemsize
    if not 0 <= offset <= end <= len(data):
        raise Damaged("a table ends after the file")
    table.frombytes(data[offset:end])
    if sys.byteorder == "big":
        table.byteswap()
    return table


def library_names(binary: bytes) -> set[str]:
    """The library names among a binary's plain strings and in its dynamic section."""
    names = set()
    for ending in _LIBRARY_ENDING.finditer(binary):
        if stem := _LIBRARY_STEM.search(binary[max(0, ending.start() - 80) : ending.start()]):
            name = (stem[0] + ending[0]).decode()
            if ending[0].lower() == b".dll":
                names.add(name)
            elif "lib" in name:  # Cython packs its strings end to end, so text may come before
                names.add(name[name.index("lib") :])
    return names
