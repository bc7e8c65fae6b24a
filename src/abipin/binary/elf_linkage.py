"""ELF's dynamic section: needed libraries, symbols and their versions, as glibc binds them."""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from itertools import compress, count, takewhile

from abipin.binary.image import ARM64, X86_64, Damaged, Image, numbers, record, records
from abipin.binary.linkage import Import, Linkage

RELOCATION_BYTES = SYMBOL_BYTES = 24

_COPY_RELOCATIONS = {X86_64: 5, ARM64: 1024, "ppc64le": 19, "riscv64": 4}
_LOCAL, _WEAK, _UNIQUE = 0, 2, 10
_VARIABLES = {1: "variable", 6: "thread-local variable"}
_INVISIBLE = (1, 2)  # internal and hidden
_UNDEFINED, _ABSOLUTE = 0, 0xFFF1
_BASE_VERSION, _WEAK_VERSION = 1, 2  # flags
_NOT_THE_DEFAULT = 0x8000
# A reference without a version binds to the first version of a library, default or not.
_FIRST_VERSION = 2
_MAX_VERSIONS = 1 << 15
_MAX_NAME_BYTES_PER_FILE_BYTE = 16


class Tag(IntEnum):
    NEEDED, PLTRELSZ, HASH, STRTAB, SYMTAB, RELA, RELASZ, STRSZ = 1, 2, 4, 5, 6, 7, 8, 10
    SONAME, RPATH, JMPREL, RUNPATH = 14, 15, 23, 29
    GNU_HASH, VERSYM, VERDEF, VERNEED = 0x6FFFFEF5, 0x6FFFFFF0, 0x6FFFFFFC, 0x6FFFFFFE
    FILTER = 0x7FFFFFFF


class DynamicSection:
    def __init__(self, image: Image, address: int, size: int) -> None:
        self._image, self._data = image, image.data
        entries = records("<QQ", image.data, image.offset_of(address), size // 16)
        self._entries = list(takewhile(lambda entry: entry[0], entries))
        self.tags: dict[int, int] = dict(self._entries)
        self._names = ""
        # Names may overlap, so a small hostile file could spell out a great many long ones.
        self._name_budget = _MAX_NAME_BYTES_PER_FILE_BYTE * len(image.data)

    def linkage(self, *, has_interpreter: bool) -> Linkage:
        """What the file needs of the loader, and what it gives to others."""
        start = self._offset(Tag.STRTAB)
        self._names = self._data[start : start + self.tags.get(Tag.STRSZ, 0)].decode("latin-1")
        soname = next(iter(self._named_by(Tag.SONAME)), None)
        is_program = has_interpreter and soname is None
        bound, copied = self._relocated(is_program)
        total = max(self._hashed_count(), max(bound, default=0) + 1)
        symbols = list(records("<IBBH8xQ", self._data, self._offset(Tag.SYMTAB), total))
        indexes: Sequence[int] = [1] * total
        if Tag.VERSYM in self.tags:
            indexes = numbers("H", self._data, self._offset(Tag.VERSYM), total)
        wanted = list(self._needed_versions())
        origins = {index: (library, version) for index, library, version, _ in wanted}
        imports = [
            Import(self._name(name), *origins.get(indexes[place] & ~_NOT_THE_DEFAULT, ()))
            for place in sorted(bound)
            for name, info, _, section, _ in [symbols[place]]
            if (section == _UNDEFINED or place in copied) and info >> 4 not in (_LOCAL, _WEAK)
        ]
        own = enumerate(zip(symbols, indexes, strict=True))
        defined = (each for place, each in own if place not in copied)
        exports, old, weak, variables = self._exports(defined)
        weak_objects = [name for name in weak if name in variables]
        paths = self._named_by(Tag.RUNPATH) or self._named_by(Tag.RPATH)
        return Linkage(
            is_program,
            soname,
            needed=self._named_by(Tag.NEEDED, Tag.FILTER),
            search_path=[folder for each in paths for folder in each.split(":")],
            has_runpath=Tag.RUNPATH in self.tags,
            needed_versions=[(lib, version) for _, lib, version, is_weak in wanted if not is_weak],
            imports=imports,
            exports=exports,
            old_exports=old,
            weak_functions=[name for name in weak if name not in variables],
            weak_objects=weak_objects,
            has_version_table=Tag.VERSYM in self.tags,
            variables=variables,
        )

    def _exports(
        self, symbols: Iterator[tuple[tuple[int, ...], int]]
    ) -> tuple[dict[str, list[str]], list[str], list[str], dict[str, str]]:
        versions = dict(self._defined_versions())
        exports: dict[str, list[str]] = {version: [] for version in ("", *versions.values())}
        old, weak, variables = [], [], {}
        for (offset, info, other, section, size), index in symbols:
            if section == _UNDEFINED or info >> 4 == _LOCAL or other & 3 in _INVISIBLE:
                continue
            name, version = self._name(offset), versions.get(index & ~_NOT_THE_DEFAULT, "")
            if section == _ABSOLUTE and name == version:  # the linker's own symbol for a version
                continue
            exports[version].append(name)
            if index > _NOT_THE_DEFAULT + _FIRST_VERSION:
                old.append(f"{name}@{version}")
            if info >> 4 in (_WEAK, _UNIQUE):
                weak.append(name)
            if info & 15 in _VARIABLES and not index & _NOT_THE_DEFAULT:
                variables[name] = f"{_VARIABLES[info & 15]} of {size} bytes"
        return exports, old, weak, variables

    def _relocated(self, is_program: bool) -> tuple[set[int], set[int]]:
        """The symbols that the loader looks up, and those of them whose data a program copies."""
        bound, copied = set[int](), set[int]()
        copy = _COPY_RELOCATIONS.get(self._image.architecture)
        for table, size in ((Tag.RELA, Tag.RELASZ), (Tag.JMPREL, Tag.PLTRELSZ)):
            if entries := self.tags.get(size, 0) // RELOCATION_BYTES:
                words = numbers("I", self._data, self._offset(table), entries * 6)
                kinds, symbols = words[2::6], words[3::6]
                bound.update(symbols)
                if is_program:
                    copied.update(compress(symbols, (kind == copy for kind in kinds)))
        return bound - {0}, copied

    def _hashed_count(self) -> int:
        """The number of symbols, which only the hash table tells."""
        if Tag.GNU_HASH not in self.tags:
            return int(record("<4xI", self._data, self._offset(Tag.HASH))[0])
        table = self._offset(Tag.GNU_HASH)
        buckets, first, filter_words = record("<III", self._data, table)
        start = table + 16 + 8 * filter_words
        last = max(numbers("I", self._data, start, buckets), default=0)
        if last < first:
            return int(first)
        chains = start + 4 * (buckets - first)
        return next(n + 1 for n in count(last) if record("<I", self._data, chains + 4 * n)[0] & 1)

    def _defined_versions(self) -> Iterator[tuple[int, str]]:
        if Tag.VERDEF in self.tags:
            for place in self._chain(self._offset(Tag.VERDEF), 16):
                flags, index, names = record("<2xHH6xI", self._data, place)
                if not flags & _BASE_VERSION:
                    yield index, self._name(record("<I", self._data, place + names)[0])

    def _needed_versions(self) -> Iterator[tuple[int, str, str, bool]]:
        """Each with its index, its library, and whether it may be absent."""
        files = self._chain(self._offset(Tag.VERNEED), 12) if Tag.VERNEED in self.tags else ()
        for place in files:
            file, first = record("<4xII", self._data, place)
            for entry in self._chain(place + first, 12):
                flags, index, name = record("<4xHHI", self._data, entry)
                is_weak = bool(flags & _WEAK_VERSION)
                yield index & ~_NOT_THE_DEFAULT, self._name(file), self._name(name), is_weak

    def _chain(self, place: int, link_at: int) -> Iterator[int]:
        """The records of a list in which each says, at `link_at`, how far it is to the next."""
        for _ in range(_MAX_VERSIONS):
            yield place
            (step,) = record("<I", self._data, place + link_at)
            if not step:
                return
            place += step
        raise Damaged("its list of versions has no end")

    def _named_by(self, *tags: Tag) -> list[str]:
        return [self._name(value) for tag, value in self._entries if tag in tags]

    def _name(self, offset: int) -> str:
        end = self._names.find("\0", offset)
        self._name_budget -= end - offset + 8
        if end < 0 or self._name_budget < 0:
            raise Damaged("its names are not valid")
        name = self._names[offset:end]
        return name if name.isascii() else name.encode("latin-1").decode(errors="replace")

    def _offset(self, tag: Tag) -> int:
        return self._image.offset_of(self.tags.get(tag, -1))
