"""Following Cython's import code: which module each check is about, and what it expects."""

import re
from typing import NamedTuple

import msgspec

from abipin.abi.binary.image import Unreadable
from abipin.abi.binary.memory import MODULE_STATE, Value
from abipin.abi.binary.probes import PASSES, Outcome, Prober, type_object
from abipin.abi.binary.tables import StringTable, import_list
from abipin.abi.binary.walk import Walker
from abipin.abi.needs import Check, Kind, Need

NOT_A_TYPE = "%.200s.%.200s is not a type object"
NOT_EXPORTED = "%.200s does not export expected C "
_SIZE_CHANGED = "size changed, may indicate binary incompatibility"

_PYTHONS_OWN = ("builtins", "__builtin__")
_MAX_TYPE_BYTES = 1 << 31
_ALIGNMENTS = (64, 32, 16, 8, 4, 2, 1)


class _Module(NamedTuple):
    name: str | None


class _Type(NamedTuple):
    need: Need | None


class _Attribute(NamedTuple):
    of: Need


class ImportObserver:
    """Collects needs from the walks through one library."""

    thorough = True

    def __init__(self, walker: Walker, helpers: set[int], *, has_capsules: bool) -> None:
        self._walker, self._memory = walker, walker.memory
        self._helpers = helpers
        self._prober = Prober(walker)
        self._table = StringTable(walker, self._prober.header) if has_capsules else None
        self._needs: set[Need] = set()
        self._with_vtable: set[Need] = set()
        self._aliases: set[Need] = set()
        self._listed: set[Value] = set()  # modules whose whole import list has been read
        self.checks_seen: list[str] = []  # the message of each check that was understood
        self.helpers_used: set[int] = set()

    def needs(self) -> list[Need]:
        replace = msgspec.structs.replace
        return [
            replace(need, vtable=need in self._with_vtable, alias=self._alias_of(need))
            for need in self._needs
        ]

    def enters(self, function: int) -> bool:
        arguments = (self._walker.argument(0), self._walker.argument(1))
        return function in self._helpers or any(map(self._memory.is_object, arguments))

    def call(self, name: str) -> Value:
        first, second = self._walker.argument(0), self._walker.argument(1)
        meaning = self._memory.meaning(first)
        if name == "PyImport_ImportModule":
            return self._memory.allocate(_Module(self._memory.string(first)))
        if name == "PyObject_GetAttrString":
            return self._attribute(first, self._memory.string(second))
        if name in ("PyObject_GetItem", "PyObject_GetAttr"):
            is_imported = isinstance(meaning, _Type) and meaning.need
            return self._memory.allocate(_Attribute(is_imported)) if is_imported else None
        if name == "PyCapsule_GetPointer" and isinstance(meaning, _Attribute) and second == 0:
            self._with_vtable.add(meaning.of)
        if name == "PyModule_GetState":
            return MODULE_STATE
        if name in ("memcpy", "memmove", "__memcpy_chk"):
            self._memory.copy(first, second, self._walker.argument(2))
            return first
        return self._table.call(name) if self._table else None

    def _attribute(self, owner: Value, name: str | None) -> Value:
        if name == "__pyx_capi__":
            if owner not in self._listed:
                self._read_capsules(owner)
            return None
        refusals = self._prober.given_no_type()
        if not any(outcome.message == NOT_A_TYPE for outcome in refusals):
            return None
        need = self._read_type(_only(refusals))
        self._understood(NOT_A_TYPE)
        if need is None:
            return None
        self._needs.add(need)
        # The type stands for its own dictionary too, which is where its vtable is looked up.
        itself = self._memory.allocate(_Type(need))
        content = type_object(self._prober.header, self._prober.metatype, dict_=itself)
        return self._memory.allocate(_Type(need), content)

    def _read_type(self, refusal: Outcome) -> Need | None:
        module, symbol = map(self._text, refusal.values)
        if module in _PYTHONS_OWN:
            return None
        too_small = _only(self._prober.given_type(0))
        size = too_small.values[2] if _SIZE_CHANGED in too_small.message else None
        if not size or size > _MAX_TYPE_BYTES:
            raise Unreadable(f"the size that it expects of {module}.{symbol} was not found")
        if self._size_check(size) != "ignore":
            raise Unreadable(f"its check of {module}.{symbol} refuses the size that it expects")
        check = self._size_check(2 * size)
        return Need(module, symbol, "type", size=size, check=check, alignment=self._alignment(size))

    def _size_check(self, size: int, itemsize: int = 0) -> Check:
        """What the check makes of a type of that size."""
        outcomes = self._prober.given_type(size, itemsize)
        # Where the check is inlined, a path that passes it goes on to other errors.
        outcome = _only({each if _SIZE_CHANGED in each.message else PASSES for each in outcomes})
        return "ignore" if outcome == PASSES else "warn" if outcome.kind == "warning" else "error"

    def _alignment(self, size: int) -> int | None:
        """How many bytes short a type with one-byte items may be: Cython takes those as padding."""
        try:
            if self._size_check(size - 1, itemsize=1) == "error":
                return None
            possible = (each for each in _ALIGNMENTS if size % each == 0)
            return next(each for each in possible if self._size_check(size - each, 1) != "error")
        except Unreadable:  # only types with items are concerned, and None is the strict rule
            return None

    def _read_capsules(self, owner: Value) -> None:
        outcome = _only(self._prober.given_exports(has_capsule=True))
        if outcome.kind != "compares":
            return  # the module's own exports
        module = self._memory.meaning(owner)
        if not isinstance(module, _Module) or not module.name:
            raise Unreadable("the module behind one of its cimports was not found")
        absent = _only(self._prober.given_exports(has_capsule=False))
        found = self._aliases if absent == PASSES else self._needs
        kind = "function" if absent == PASSES else self._capsule_kind(absent)
        for name, signature in self._capsules(owner, *outcome.values):
            found.add(Need(module.name, name, kind, signature))
        self._understood(NOT_EXPORTED)

    def _capsule_kind(self, absent: Outcome) -> Kind:
        words = absent.message.removeprefix(NOT_EXPORTED).split() or [""]
        word = self._memory.string(absent.values[1]) if words[0] == "%.8s" else words[0]
        if word not in ("function", "variable"):
            raise Unreadable("one of its cimports is neither a function nor a variable")
        return "function" if word == "function" else "variable"

    def _capsules(self, owner: Value, name: Value, signature: Value) -> list[tuple[str, str]]:
        packed = self._memory.meaning(signature)
        if not isinstance(packed, bytes):
            return [(self._text(name), self._text(signature))]
        listed = import_list(packed, name - signature) if name and signature else None
        if listed is None:
            raise Unreadable("a list of cimports in its string table is not valid")
        self._listed.add(owner)
        return listed

    def _alias_of(self, need: Need) -> str | None:
        """Cython 3.3 looks for `name[double]` before it falls back on `__pyx_fuse_0name`."""
        fused = re.fullmatch(r"__pyx_fuse_\d+(?:_\d+)*(\w+)", need.symbol)
        wanted = (need.module, fused and fused[1], need.signature)
        names = (
            each.symbol
            for each in self._aliases
            if (each.module, each.symbol.partition("[")[0], each.signature) == wanted
        )
        return min(names, default=None) if fused else None

    def _text(self, address: Value) -> str:
        text = self._memory.string(address)
        if not text or not text.isprintable():
            raise Unreadable("the name or signature of one of its cimports was not found")
        return text

    def _understood(self, message: str) -> None:
        self.checks_seen.append(message)
        self.helpers_used.update(self._walker.entered)


def _only(outcomes: set[Outcome]) -> Outcome:
    if len(outcomes) != 1:
        raise Unreadable("one of its import checks could not be followed to its end")
    return next(iter(outcomes))
