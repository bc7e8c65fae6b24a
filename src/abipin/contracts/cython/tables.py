"""The string table of Cython 3.2 and later: its compressions, and the import lists inside it."""

import bz2
import zlib

from abipin.binary.emulate.memory import SOME_OBJECT, Value
from abipin.binary.emulate.walk import Walker
from abipin.binary.image import Unreadable
from abipin.packages.archives import zstd

MAX_TABLE_BYTES = 16 << 20

_OVER_LIMIT = f"its string table is over the limit of {MAX_TABLE_BYTES >> 20} MiB"

# The headers of glibc 2.17, which conda-forge builds with, turn strchr(text, 0) into the last.
_FIND_NUL = ("strchr", "rawmemchr", "__rawmemchr")
_BYTES_FIELDS = 16  # a bytes object's size and hash, between its header and its content


class _Unpacked:
    """What the compressed table comes to."""


class StringTable:
    """Stands in for the part of Python that a module makes its string constants with.

    The strings lie end to end, and their lengths may exist only as operands of instructions, so
    the walk goes through the loop that cuts them apart.
    """

    def __init__(self, walker: Walker, header: int, bytes_type: int) -> None:
        self._walker, self._memory = walker, walker.memory
        self._head = bytes(header - 8) + bytes_type.to_bytes(8, "little") + bytes(_BYTES_FIELDS)

    def is_among(self, meanings: list[object]) -> bool:
        """Whether any of these made-up objects is a part of the string table."""
        return any(each is _Unpacked or isinstance(each, bytes) for each in meanings)

    def call(self, name: str) -> Value:
        """Do what a call that unpacks the string table does, and give its result."""
        first, second = self._walker.argument(0), self._walker.argument(1)
        if name in ("PyUnicode_DecodeUTF8", "PyUnicode_FromString"):
            return SOME_OBJECT
        if name == "PyBytes_FromStringAndSize" and first == 0 and second:
            return self._lzss_buffer(second)
        if name == "PyBytes_FromStringAndSize":
            content = self._memory.constant(first, second)
            return None if content is None else self._bytes(content, content)
        if name == "PyBytes_AsString" and first and self._memory.is_object(first):
            return first + len(self._head)
        if name in ("strlen", *_FIND_NUL) and first and self._memory.is_object(first):
            text = self._memory.string(first)  # the import loop steps from one NUL to the next
            return (
                None if text is None else len(text.encode()) + (first if name in _FIND_NUL else 0)
            )
        if name == "PyMemoryView_FromMemory":
            table = decompress(self._memory.constant(first, second) or b"")
            return self._bytes(_Unpacked, table) if table else None
        if name == "PyObject_CallFunctionObjArgs":  # decompress(memoryview)
            view = self._walker.variadic(1, 0)
            return view if self._memory.meaning(view) is _Unpacked else None
        return None

    def _bytes(self, meaning: object, content: bytes) -> int:
        return self._memory.allocate(meaning, self._laid_out(content))

    def _laid_out(self, content: bytes) -> bytes:
        return self._head + content + b"\0"

    def _lzss_buffer(self, size: int) -> int:
        """Allocate the buffer for an LZSS table, and fill it with our faster decoder.

        The first constant byte that the decoder reads shows where the packed data starts.
        """
        buffer = self._memory.allocate(_Unpacked)

        def unpack(start: int) -> int:
            packed = self._walker.code.image.read(start, 2 * min(size, MAX_TABLE_BYTES) + 2)
            table, length = unpack_lzss(packed, size) or (b"", 0)
            self._memory.fill(buffer, self._laid_out(table))
            return length

        self._memory.hide_from_next_byte(unpack)
        return buffer


def decompress(data: bytes) -> bytes | None:
    """`data` unpacked, if it is zlib, bzip2 or Zstandard."""
    try:
        if data.startswith(b"BZh"):
            table = bz2.BZ2Decompressor().decompress(data, MAX_TABLE_BYTES + 1)
        elif data.startswith(b"\x28\xb5\x2f\xfd"):
            table = zstd.ZstdDecompressor().decompress(data, MAX_TABLE_BYTES + 1)
        else:
            table = zlib.decompressobj().decompress(data, MAX_TABLE_BYTES + 1)
    except (OSError, zlib.error, zstd.ZstdError):
        return None
    if len(table) > MAX_TABLE_BYTES:
        raise Unreadable(_OVER_LIMIT)
    return table


def unpack_lzss(data: bytes, size: int) -> tuple[bytes, int] | None:
    """The `size` bytes packed at the start of `data`, and how many bytes they took.

    In Cython's LZSS a flag byte announces eight items, lowest bit first: a 1 for a plain byte, a 0
    for a copy of earlier output, whose distance counts back to the end of what is copied.
    """
    if size > MAX_TABLE_BYTES:
        raise Unreadable(_OVER_LIMIT)
    table, position, flags = bytearray(), 0, 1
    try:
        while len(table) < size:
            if flags == 1:
                flags, position = data[position] | 0x100, position + 1
            if flags & 1:
                table.append(data[position])
                position += 1
            else:
                distance, length, position = _lzss_copy(data, position)
                end = len(table) - distance
                if end < length:
                    return None
                table += table[end - length : end]
            flags >>= 1
    except IndexError:
        return None
    return (bytes(table), position) if len(table) == size else None


def import_list(packed: bytes) -> list[tuple[str, str]]:
    """Names and signatures from `signature NUL ... name NUL ...`, or nothing if it is not that.

    An empty signature repeats the one before it.
    """
    try:
        parts = packed.decode().split("\0")
    except UnicodeDecodeError:
        return []
    signatures, names = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    if len(names) != len(signatures) or not signatures[0] or not all(names):
        return []
    for index, signature in enumerate(signatures):
        signatures[index] = signature or signatures[index - 1]
    return list(zip(names, signatures, strict=True))


def _lzss_copy(data: bytes, position: int) -> tuple[int, int, int]:
    """A copy's distance and length, and the position after it."""
    first, second = data[position], data[position + 1]
    if first < 0x80:
        return first, second + 3, position + 2
    if second < 0x80:
        return first + (second >> 5 << 7), (second & 0x1F) + 3, position + 2
    return first + ((second & 0x7F) << 7), data[position + 2] + 3, position + 3
