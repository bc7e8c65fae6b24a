"""Mach-O, the format of macOS, alone or as one part of a universal binary."""

from collections.abc import Iterator

from abipin.binary.image import ARM64, X86_64, Damaged, Image, Segment, c_string, record, records
from abipin.binary.linkage import Import, Linkage
from abipin.files import Contents

MAGIC = b"\xcf\xfa\xed\xfe"
# The layout of a universal binary's table, by its first bytes.
UNIVERSAL = {b"\xca\xfe\xba\xbe": ">I4xII4x", b"\xca\xfe\xba\xbf": ">I4xQQ8x"}

_CPUS = {0x0100_0007: X86_64, 0x0100_000C: ARM64}
_LC_SYMTAB, _LC_DYSYMTAB, _LC_SEGMENT_64, _LC_FUNCTION_STARTS = 0x2, 0xB, 0x19, 0x26
_LC_ID_DYLIB, _LC_LOAD_WEAK_DYLIB, _LC_REEXPORT_DYLIB = 0xD, 0x8000_0018, 0x8000_001F
# In the order of these commands, libraries have the numbers that symbols name them by.
_LOADING = (0xC, 0x20, 0x8000_0023, _LC_LOAD_WEAK_DYLIB, _LC_REEXPORT_DYLIB)
_MH_EXECUTE = 2
_EXTERNAL, _SCOPE, _KIND = 0x01, 0xF1, 0x0E  # of a symbol's type; _SCOPE has the debugging bits too
_WEAK_REFERENCE, _WEAK_DEFINITION = 0x40, 0x80
_WRITE, _EXECUTE = 2, 4
_SYMBOL_POINTER_SECTIONS = (6, 7)
_NOT_A_SYMBOL = 0xC000_0000
_SYMBOL_BYTES = 16


def thin(data: Contents, architecture: str) -> bytes:
    """A universal binary's part for `architecture`, else another that can be read."""
    (count,) = record(">4xI", data, 0)
    table = records(UNIVERSAL[data[:4]], data, 8, count)
    parts = {_CPUS[cpu]: (offset, size) for cpu, offset, size in table if cpu in _CPUS}
    if not parts:
        raise Damaged("it has no 64-bit part")
    offset, size = parts.get(architecture) or parts[min(parts)]
    return data[offset : offset + size]


class MachO(Image):
    system = "macos"

    def __init__(self, data: Contents) -> None:
        cpu, self._file_type, count = record("<4xI4xII", data, 0)
        commands = list(_commands(data, count))
        self._libraries = [each for each in commands if each[0] in _LOADING]
        self._commands = dict(commands)
        self._segment_commands = [place for kind, place in commands if kind == _LC_SEGMENT_64]
        fields = (record("<24xQ8xQQ4xI", data, place) for place in self._segment_commands)
        segments = [
            Segment(address, offset, size, bool(access & _WRITE), bool(access & _EXECUTE))
            for address, offset, size, access in fields
        ]
        super().__init__(data, _CPUS.get(cpu, f"Mach-O CPU {cpu:#x}"), segments)
        self._refuse_zeros()

    def _refuse_zeros(self) -> None:
        """Raise for a file whose end is blank. The symbols and then their names lie there."""
        if _LC_SYMTAB not in self._commands:
            return
        table, count, names = record("<8xIII", self.data, self._commands[_LC_SYMTAB])
        for offset, kind in records("<IB11x", self.data, table, count):
            is_nameless = not any(self.data[names + offset : names + offset + 1])
            if not (offset or kind) or (kind & _SCOPE == _EXTERNAL and is_nameless):
                raise Damaged("a table is filled with zeros")

    def linkage(self) -> Linkage | None:
        if _LC_SYMTAB not in self._commands:
            return None
        libraries = [(kind, self._library_at(place)) for kind, place in self._libraries]
        table, count, names = record("<8xIII", self.data, self._commands[_LC_SYMTAB])
        imports, exports, weak = [], [], []
        for offset, kind, traits in records("<IBxH8x", self.data, table, count):
            if kind & _SCOPE != _EXTERNAL:
                continue
            name = (c_string(self.data, names + offset) or "").removeprefix("_")
            # Any other number says to look in whatever is loaded.
            how, library = libraries[n - 1] if 0 < (n := traits >> 8) <= len(libraries) else (0, "")
            if kind & _KIND:
                exports.append(name)
                weak += [name] if traits & _WEAK_DEFINITION else []
            elif not traits & _WEAK_REFERENCE and how != _LC_LOAD_WEAK_DYLIB:
                imports.append(Import(name, library))
        own = self._commands.get(_LC_ID_DYLIB)
        return Linkage(
            self._file_type == _MH_EXECUTE,
            self._library_at(own) if own else None,
            needed=[name for kind, name in libraries if kind != _LC_LOAD_WEAK_DYLIB],
            imports=imports,
            exports={"": exports},
            weak_functions=weak,
            reexported=[name for kind, name in libraries if kind == _LC_REEXPORT_DYLIB],
        )

    def imports(self) -> dict[int, str]:
        symbols, names = record("<8xI4xI", self.data, self._commands.get(_LC_SYMTAB, -1))
        (indirect,) = record("<56xI", self.data, self._commands.get(_LC_DYSYMTAB, -1))
        found = {}
        for address, size, first in self._pointer_sections():
            table = records("<I", self.data, indirect + 4 * first, size // 8)
            for index, (symbol,) in enumerate(table):
                if not symbol & _NOT_A_SYMBOL:
                    (name,) = record("<I", self.data, symbols + symbol * _SYMBOL_BYTES)
                    text = c_string(self.data, names + name) or ""
                    found[address + 8 * index] = text.removeprefix("_")
        return found

    def is_for_a_stub(self, slot: int) -> bool:
        return self.architecture == ARM64

    def functions(self) -> dict[int, int]:
        if _LC_FUNCTION_STARTS not in self._commands:
            return {}
        offset, size = record("<8xII", self.data, self._commands[_LC_FUNCTION_STARTS])
        found, address, shift = {}, self.segments[0].address, 0
        for byte in self.data[offset : offset + size]:  # ULEB128 steps
            address += (byte & 0x7F) << shift
            shift = shift + 7 if byte & 0x80 else 0
            if shift > 63:
                raise Damaged("its list of functions is not valid")
            if not shift:
                found[address] = address
        return found

    def _library_at(self, command: int) -> str:
        """The file name in a command; for one of the system's libraries, its whole path."""
        path = c_string(self.data, command + record("<8xI", self.data, command)[0]) or ""
        return path if path.startswith(("/usr/lib/", "/System/")) else path.rpartition("/")[2]

    def _pointer_sections(self) -> Iterator[tuple[int, int, int]]:
        for place in self._segment_commands:
            (count,) = record("<64xI", self.data, place)
            for address, size, flags, first in records(
                "<32xQQ16xII8x", self.data, place + 72, count
            ):
                if flags & 0xFF in _SYMBOL_POINTER_SECTIONS:
                    yield address, size, first


def _commands(data: Contents, count: int) -> Iterator[tuple[int, int]]:
    place = 32
    for _ in range(count):
        kind, size = record("<II", data, place)
        if size < 8:
            raise Damaged("a load command has no length")
        yield kind, place
        place += size
