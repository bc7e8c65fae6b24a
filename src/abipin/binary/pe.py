"""PE, the format of Windows."""

import re
from collections.abc import Iterable, Iterator

from abipin.binary.image import (
    ARM64,
    X86_64,
    Damaged,
    Image,
    Segment,
    Unreadable,
    is_blank,
    numbers,
    record,
    records,
)
from abipin.binary.linkage import Import, Linkage
from abipin.files import Contents

MAGIC = b"MZ"

_MACHINES = {0x8664: X86_64, 0xAA64: ARM64}
_PE32 = 0x10B
_EXECUTE, _WRITE = 0x2000_0000, 0x8000_0000
_EXPORT_DIRECTORY, _IMPORT_DIRECTORY, _EXCEPTION_DIRECTORY, _RELOCATION_DIRECTORY = 0, 1, 3, 5
_EMPTY_TABLE_BYTES = 40  # a table with no entry is no larger
_IS_DLL = 0x2000
_BY_ORDINAL = 1 << 63
_CHAINED = 4 << 3
_MAX_CHAIN = 32
_MAX_IMPORTS = 1 << 18
_PACKED_FRAGMENT, _ONE_EPILOGUE = 2, 1 << 21
# ARM64's unwind codes, of one to four bytes each, where `end_c` (e5) comes before `end` (e4).
_CHAINED_PROLOGUE = re.compile(
    rb"(?:[\x00-\xbf\xe1\xe3\xe6\xe8-\xff]|[\xc0-\xdf\xe2].|\xe7..|\xe0...)*\xe5", re.S
)


def _forwarder(text: str) -> Import:
    """The export that `library.name` or `library.#ordinal` stands for."""
    library, _, name = text.rpartition(".")
    return Import(name, library.lower() if "." in library else f"{library.lower()}.dll")


class Pe(Image):
    system = "windows"

    def __init__(self, data: Contents) -> None:
        (header,) = record("<60xI", data, 0)
        signature, machine, count, optional_size, traits, magic = record(
            "<4sHH12xHHH", data, header
        )
        if signature != b"PE\0\0":
            raise Damaged("it has no PE header")
        if magic == _PE32:
            raise Unreadable("only 64-bit code can be read")
        optional = header + 24
        self._is_program = not traits & _IS_DLL
        self._base: int = record("<24xQ", data, optional)[0]
        self._directories = list(records("<II", data, optional + 112, _RELOCATION_DIRECTORY + 1))
        sections = records("<12xIII12xI", data, optional + optional_size, count)
        segments = [
            Segment(self._base + start, offset, size, bool(flags & _WRITE), bool(flags & _EXECUTE))
            for start, size, offset, flags in sections
        ]
        super().__init__(data, _MACHINES.get(machine, f"PE machine {machine:#x}"), segments)
        self._refuse_zeros()

    def _refuse_zeros(self) -> None:
        """Raise for a file whose end is blank, where linkers put these tables."""
        for directory in (_EXPORT_DIRECTORY, _IMPORT_DIRECTORY, _RELOCATION_DIRECTORY):
            address, size = self._directories[directory]
            is_filled = size > _EMPTY_TABLE_BYTES or directory != _IMPORT_DIRECTORY
            if size and is_filled and is_blank(self.read(self._base + address, min(size, 20))):
                raise Damaged("a table is filled with zeros")

    def linkage(self) -> Linkage:
        """What is loaded with a delay is left out, as it is no need until it is called."""
        imports = [Import(name, library) for library, _, name in self._import_entries()]
        needed = list(dict.fromkeys(each.library for each in imports))
        if not all(needed):
            raise Damaged("an imported DLL has no name")
        targets, unnamed = self._exports()
        start, size = self._directories[_EXPORT_DIRECTORY]
        # An export that points into the export directory is the name of another DLL's.
        forwarded = {
            name: _forwarder(self._name(target))
            for name, target in targets.items()
            if start <= target < start + size
        }
        return Linkage(
            self._is_program,
            needed=needed,
            imports=imports,
            exports={"": list(targets)},
            forwarded=forwarded,
            unnamed=unnamed,
        )

    def imports(self) -> dict[int, str]:
        return {slot: name for _, slot, name in self._import_entries()}

    def functions(self) -> dict[int, int]:
        table, size = self._directories[_EXCEPTION_DIRECTORY]
        if not size:
            return {}
        if self.architecture == ARM64:
            return self._arm64_functions(records("<II", self.data, self._offset(table), size // 8))
        pieces = records("<I4xI", self.data, self._offset(table), size // 12)
        return {self._base + start: self._entry(start, unwind) for start, unwind in pieces}

    def _import_entries(self) -> Iterator[tuple[str, int, str]]:
        """Each import's DLL in lower case, its slot, and its name or else `#ordinal`."""
        address, count = self._directories[_IMPORT_DIRECTORY][0], 0
        place = address and self._offset(address)
        while address and any(fields := record("<I8xII", self.data, place)):
            lookups, library, slots = fields[0] or fields[2], self._name(fields[1]), fields[2]
            names, slot = self._offset(lookups), self._base + slots
            while entry := record("<Q", self.data, names)[0]:
                if (count := count + 1) > _MAX_IMPORTS:
                    raise Damaged("its import table has no end")
                name = f"#{entry & 0xFFFF}" if entry & _BY_ORDINAL else self._name(entry + 2)
                yield library.lower(), slot, name
                names, slot = names + 8, slot + 8
            place += 20

    def _exports(self) -> tuple[dict[str, int], list[str]]:
        """The address of each export by its name and its `#ordinal`, and those with no name."""
        address, size = self._directories[_EXPORT_DIRECTORY]
        if not size:
            return {}, []
        first, total, named, *tables = record("<16x6I", self.data, self._offset(address))
        targets = numbers("I", self.data, self._offset(tables[0]), total) if total else ()
        pointers = numbers("I", self.data, self._offset(tables[1]), named) if named else ()
        places = numbers("H", self.data, self._offset(tables[2]), named) if named else ()
        if max(places, default=-1) >= total:
            raise Damaged("an export's name has no address")
        found = {self._name(name): targets[n] for name, n in zip(pointers, places, strict=True)}
        used = [place for place, target in enumerate(targets) if target]
        found |= {f"#{first + place}": targets[place] for place in used}
        return found, [f"#{first + place}" for place in sorted(set(used) - set(places))]

    def _name(self, relative_address: int) -> str:
        return self.string_at(self._base + relative_address) or ""

    def _entry(self, start: int, unwind: int) -> int:
        """The entry point of the function that a piece is part of, by its unwind records."""
        for _ in range(_MAX_CHAIN):
            flags, codes = record("<BxB", self.data, self._offset(unwind))
            if not flags & _CHAINED:
                return self._base + start
            parent = self._offset(unwind) + 4 + 2 * (codes + codes % 2)
            start, unwind = record("<I4xI", self.data, parent)
        raise Damaged("its unwind records run in a circle")

    def _arm64_functions(self, pieces: Iterable[tuple[int, int]]) -> dict[int, int]:
        """These records name no parent: a fragment is part of the function before it."""
        entries, entry = {}, None
        for start, unwind in pieces:
            if entry is None or not self._is_arm64_fragment(unwind):
                entry = self._base + start
            entries[self._base + start] = entry
        return entries

    def _is_arm64_fragment(self, unwind: int) -> bool:
        """Whether a piece goes on from a prologue that is not its own."""
        if unwind & 3:  # the record is packed into this word
            return unwind & 3 == _PACKED_FRAGMENT
        place = self._offset(unwind)
        header, extension = record("<II", self.data, place)
        epilogues, words, place = header >> 22 & 31, header >> 27, place + 4
        if not epilogues and not words:
            epilogues, words, place = extension & 0xFFFF, extension >> 16 & 0xFF, place + 4
        if not header & _ONE_EPILOGUE:
            place += 4 * epilogues
        return bool(_CHAINED_PROLOGUE.match(self.data[place : place + 4 * words]))

    def _offset(self, relative_address: int) -> int:
        return self.offset_of(self._base + relative_address)
