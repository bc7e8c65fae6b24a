"""ELF, read by its program headers alone, which stripping leaves in place."""

from functools import cached_property

from abipin.binary.elf_linkage import RELOCATION_BYTES, SYMBOL_BYTES, DynamicSection, Tag
from abipin.binary.image import (
    ARM64,
    X86_64,
    Damaged,
    Image,
    Segment,
    Unreadable,
    c_string,
    is_blank,
    record,
    records,
)
from abipin.binary.linkage import Linkage
from abipin.files import Contents

MAGIC = b"\x7fELF"

_OTHER_FORMS = (b"\x01\x01", b"\x01\x02", b"\x02\x02")  # 32-bit, or big-endian
_MACHINES = {62: X86_64, 183: ARM64, 21: "ppc64le", 243: "riscv64"}
_PT_LOAD, _PT_DYNAMIC, _PT_INTERP, _PT_GNU_EH_FRAME = 1, 2, 3, 0x6474E550
_PF_X, _PF_W = 1, 2
# Version 1, then the encodings that every linker uses for .eh_frame_hdr.
_SEARCH_TABLE_HEADER = b"\x01\x1b\x03\x3b"


class Elf(Image):
    system = "linux"

    def __init__(self, data: Contents) -> None:
        form, machine, table, count = record("<4x2s12xH12xQ16xH", data, 0)
        if form in _OTHER_FORMS:
            raise Unreadable("only 64-bit little-endian code can be read")
        headers = list(records("<IIQQ8xQ16x", data, table, count))
        self._places = {kind: (address, size) for kind, _, _, address, size in headers}
        segments = [
            Segment(address, offset, size, bool(flags & _PF_W), bool(flags & _PF_X))
            for kind, flags, offset, address, size in headers
            if kind == _PT_LOAD
        ]
        super().__init__(data, _MACHINES.get(machine, f"ELF machine {machine}"), segments)
        self._refuse_zeros()

    def _refuse_zeros(self) -> None:
        """Raise for a file whose end is blank, as a crash or a broken download leaves it."""
        table, size, count = record("<40xQ10xHH", self.data, 0)
        last_section = self.data[table + size * (count - 1) : table + size * count]
        address, length = self._places.get(_PT_DYNAMIC, (0, 0))
        if (count > 1 and is_blank(last_section)) or is_blank(self.read(address, min(length, 16))):
            raise Damaged("a table is filled with zeros")

    def linkage(self) -> Linkage | None:
        # A file of debugging symbols keeps the header of the section, without its contents.
        if not self._places.get(_PT_DYNAMIC, (0, 0))[1]:
            return None
        return self._dynamic().linkage(has_interpreter=_PT_INTERP in self._places)

    def imports(self) -> dict[int, str]:
        return self._relocations(Tag.RELA, Tag.RELASZ) | self._jump_slots

    def is_for_a_stub(self, slot: int) -> bool:
        return slot in self._jump_slots

    def functions(self) -> dict[int, int]:
        return {start: start for start, _ in self._unwind_records}

    def end_of_functions(self) -> int | None:
        start, place = max(self._unwind_records, default=(0, -1))
        if len(fields := self.read(place + 8, 8)) < 8:
            return None
        relative_start, size = record("<iI", fields, 0)
        return int(start + size) if place + 8 + relative_start == start else None

    @cached_property
    def _unwind_records(self) -> list[tuple[int, int]]:
        """The address of each function, and of its unwind record."""
        address, _ = self._places.get(_PT_GNU_EH_FRAME, (-1, 0))
        if self.read(address, 4) != _SEARCH_TABLE_HEADER:
            return []
        offset = self.offset_of(address)
        (count,) = record("<8xI", self.data, offset)
        table = records("<ii", self.data, offset + 12, count)
        return [(address + start, address + place) for start, place in table]

    def _dynamic(self) -> DynamicSection:
        # Not cached: it refers to this image, and the cycle would keep the file's bytes in memory.
        return DynamicSection(self, *self._places.get(_PT_DYNAMIC, (0, 0)))

    @cached_property
    def _jump_slots(self) -> dict[int, str]:
        return self._relocations(Tag.JMPREL, Tag.PLTRELSZ)

    def _relocations(self, table_tag: int, size_tag: int) -> dict[int, str]:
        tags = self._dynamic().tags
        count = tags.get(size_tag, 0) // RELOCATION_BYTES
        if not count:
            return {}
        table, symbols, names = (
            self.offset_of(tags.get(tag, -1)) for tag in (table_tag, Tag.SYMTAB, Tag.STRTAB)
        )
        found = {}
        for slot, symbol in records("<Q4xI8x", self.data, table, count):
            if symbol:
                (name,) = record("<I", self.data, symbols + symbol * SYMBOL_BYTES)
                found[slot] = c_string(self.data, names + name) or ""
        return found
