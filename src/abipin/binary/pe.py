"""PE, the format of Windows."""

from collections.abc import Iterator

from abipin.binary.image import ARM64, X86_64, Damaged, Image, Segment, Unreadable, record, records

MAGIC = b"MZ"

_MACHINES = {0x8664: X86_64, 0xAA64: ARM64}
_PE32 = 0x10B
_EXECUTE, _WRITE = 0x2000_0000, 0x8000_0000
_IMPORT_DIRECTORY, _EXCEPTION_DIRECTORY = 1, 3
_BY_ORDINAL = 1 << 63
_CHAINED = 4 << 3
_MAX_CHAIN = 32
_MAX_IMPORTS = 1 << 18


class Pe(Image):
    system = "windows"

    def __init__(self, data: bytes) -> None:
        (header,) = record("<60xI", data, 0)
        signature, machine, count, optional_size, magic = record("<4sHH12xH2xH", data, header)
        if signature != b"PE\0\0":
            raise Damaged("it has no PE header")
        if magic == _PE32:
            raise Unreadable("only 64-bit code can be read")
        optional = header + 24
        self._base: int = record("<24xQ", data, optional)[0]
        self._directories = list(records("<II", data, optional + 112, _EXCEPTION_DIRECTORY + 1))
        sections = records("<12xIII12xI", data, optional + optional_size, count)
        segments = [
            Segment(self._base + start, offset, size, bool(flags & _WRITE), bool(flags & _EXECUTE))
            for start, size, offset, flags in sections
        ]
        super().__init__(data, _MACHINES.get(machine, f"PE machine {machine:#x}"), segments)

    def imports(self) -> dict[int, str]:
        found = {}
        for count, (slot, entry) in enumerate(self._import_entries()):
            if count > _MAX_IMPORTS:
                raise Damaged("its import table has no end")
            if not entry & _BY_ORDINAL:
                found[slot] = self.string_at(self._base + entry + 2) or ""
        return found

    def functions(self) -> dict[int, int]:
        table, size = self._directories[_EXCEPTION_DIRECTORY]
        if not size:
            return {}
        pieces = records("<I4xI", self.data, self._offset(table), size // 12)
        return {self._base + start: self._entry(start, unwind) for start, unwind in pieces}

    def _import_entries(self) -> Iterator[tuple[int, int]]:
        library = self._offset(self._directories[_IMPORT_DIRECTORY][0])
        while any(tables := record("<I12xI", self.data, library)):
            names, slot = self._offset(tables[0] or tables[1]), self._base + tables[1]
            while entry := record("<Q", self.data, names)[0]:
                yield slot, entry
                names, slot = names + 8, slot + 8
            library += 20

    def _entry(self, start: int, unwind: int) -> int:
        """The entry point of the function that a piece is part of, by its unwind records."""
        for _ in range(_MAX_CHAIN):
            flags, codes = record("<BxB", self.data, self._offset(unwind))
            if not flags & _CHAINED:
                return self._base + start
            parent = self._offset(unwind) + 4 + 2 * (codes + codes % 2)
            start, unwind = record("<I4xI", self.data, parent)
        raise Damaged("its unwind records run in a circle")

    def _offset(self, relative_address: int) -> int:
        return self.offset_of(self._base + relative_address)
