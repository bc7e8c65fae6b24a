"""ELF, read by its program headers alone, which stripping leaves in place."""

from functools import cached_property
from itertools import takewhile

from abipin.binary.image import ARM64, X86_64, Image, Segment, Unreadable, c_string, record, records

MAGIC = b"\x7fELF"

_OTHER_FORMS = (b"\x01\x01", b"\x01\x02", b"\x02\x02")  # 32-bit, or big-endian
_MACHINES = {62: X86_64, 183: ARM64, 21: "ppc64le", 243: "riscv64"}
_PT_LOAD, _PT_DYNAMIC, _PT_GNU_EH_FRAME = 1, 2, 0x6474E550
_PF_X, _PF_W = 1, 2
_DT_PLTRELSZ, _DT_STRTAB, _DT_SYMTAB, _DT_RELA, _DT_RELASZ, _DT_JMPREL = 2, 5, 6, 7, 8, 23
_RELOCATION_BYTES = _SYMBOL_BYTES = 24
# Version 1, then the encodings that every linker uses for .eh_frame_hdr.
_SEARCH_TABLE_HEADER = b"\x01\x1b\x03\x3b"


class Elf(Image):
    system = "linux"

    def __init__(self, data: bytes) -> None:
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

    def imports(self) -> dict[int, str]:
        return self._relocations(_DT_RELA, _DT_RELASZ) | self._jump_slots

    def is_for_a_stub(self, slot: int) -> bool:
        return slot in self._jump_slots

    def functions(self) -> dict[int, int]:
        address, _ = self._places.get(_PT_GNU_EH_FRAME, (-1, 0))
        if self.read(address, 4) != _SEARCH_TABLE_HEADER:
            return {}
        offset = self.offset_of(address)
        (count,) = record("<8xI", self.data, offset)
        starts = (address + start for (start,) in records("<i4x", self.data, offset + 12, count))
        return {start: start for start in starts}

    @cached_property
    def _jump_slots(self) -> dict[int, str]:
        return self._relocations(_DT_JMPREL, _DT_PLTRELSZ)

    def _relocations(self, table_tag: int, size_tag: int) -> dict[int, str]:
        address, size = self._places.get(_PT_DYNAMIC, (0, 0))
        entries = records("<QQ", self.data, self.offset_of(address), size // 16)
        tags = dict(takewhile(lambda entry: entry[0], entries))
        count = tags.get(size_tag, 0) // _RELOCATION_BYTES
        if not count:
            return {}
        table, symbols, names = (
            self.offset_of(tags.get(tag, -1)) for tag in (table_tag, _DT_SYMTAB, _DT_STRTAB)
        )
        found = {}
        for slot, symbol in records("<Q4xI8x", self.data, table, count):
            if symbol:
                (name,) = record("<I", self.data, symbols + symbol * _SYMBOL_BYTES)
                found[slot] = c_string(self.data, names + name) or ""
        return found
