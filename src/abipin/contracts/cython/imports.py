"""Following Cython's import code: which module each check is about, and what it expects."""

import re
from collections.abc import Collection
from typing import NamedTuple

from msgspec.structs import replace

from abipin.binary.emulate.memory import MODULE_STATE, SKIPPED, Value, is_skipped, refuse_skipped
from abipin.binary.emulate.walk import NOWHERE, PathEnds, Walker
from abipin.binary.image import Unreadable
from abipin.contracts.cython.probes import PASSES, ProbeOutcome, Prober, type_object
from abipin.contracts.cython.tables import StringTable, import_list
from abipin.contracts.needs import Need, SizeCheck

NOT_A_TYPE = "%.200s.%.200s is not a type object"
NOT_EXPORTED = "%.200s does not export expected C "
_SIZE_CHANGED = "size changed, may indicate binary incompatibility"
_NOT_FOUND = "the name or signature of one of its cimports was not found"

_PYTHONS_OWN = ("builtins", "__builtin__")
_MAX_TYPE_BYTES = 1 << 31


class NeedsStrings(Unreadable):
    """A cimport's signature is no constant, so it may lie in the string table."""


class _ImportedModule(NamedTuple):
    name: str | None


class _Type(NamedTuple):
    need: Need


class _Attribute(NamedTuple):
    of: Need


class ImportObserver:
    """Collects needs from the walks through one library."""

    thorough = True

    def __init__(self, walker: Walker, helpers: set[int], own_modules: Collection[str]) -> None:
        """`helpers` are the functions that may hold part of a check."""
        self._walker, self._memory = walker, walker.memory
        self._helpers, self._ignored = helpers, {*own_modules, *_PYTHONS_OWN}
        self._prober = Prober(walker)
        self._table: StringTable | None = None
        self._needs: set[Need] = set()
        self._with_vtable: set[Need] = set()
        self._aliases: set[Need] = set()
        self._listed: set[Value] = set()  # modules whose whole import list has been read
        self._tried: set[int] = set()
        self._accessors: set[int] = set()
        self._size_rules: dict[object, tuple[SizeCheck, int | None]] = {}
        self._until_check: set[int] = set()
        self.checks_seen: list[str] = []  # the message of each check that was understood
        self.helpers_used: set[int] = set()

    def start_over(self) -> None:
        """Get ready for another way through the same code."""
        self._tried.clear()

    def until_next_check(self) -> set[int]:
        """An `until` that ends a walk as soon as it has understood a check."""
        self._until_check = {NOWHERE}
        return self._until_check

    def follow_string_table(self, builders: set[int], accessors: set[int]) -> None:
        """From now on, go through the making of the strings too, which takes far longer.

        `builders` are the functions that may make them, and `accessors` give the module's state.
        """
        self._accessors = accessors
        self._walker.finishes_idle_loops = True
        self._table = StringTable(self._walker, self._prober.header, self._prober.metatype)
        self._helpers = self._helpers | builders
        self.start_over()

    def needs(self) -> list[Need]:
        """The needs that the import code has shown so far."""
        return [
            replace(need, vtable=need in self._with_vtable, alias=self._alias_of(need))
            for need in self._needs
        ]

    def enters(self, function: int) -> bool:
        """Whether a call to this function is worth following."""
        given = [self._memory.meaning(self._walker.argument(index)) for index in (0, 1)]
        if function in self._accessors:
            return True
        if function not in self._helpers:  # without optimisation, macros are functions
            return self._table is not None and self._table.is_among(given)
        # Each attempt goes through a helper once, or the calls in it would count as never reached.
        is_new = function not in self._tried
        if function in self.helpers_used and not is_new and self._is_of_no_interest(given[0]):
            return False
        if is_skipped(self._walker.argument(0)):
            return True
        self._tried.add(function)
        return (
            is_new or function in self.helpers_used or isinstance(given[0], _ImportedModule | _Type)
        )

    def call(self, name: str) -> Value:
        """Note a call to one of Python's functions, and give its result."""
        first, second = self._walker.argument(0), self._walker.argument(1)
        if name in ("PyErr_Format", "PyErr_SetString"):
            raise PathEnds  # no import follows an error, and its NULLs would mislead
        if name == "PyImport_ImportModule":
            return self._memory.allocate(_ImportedModule(self._memory.string(first)))
        if name == "PyObject_GetAttrString":
            if self._memory.string(second) != "__pyx_capi__":
                return self._read_type()
            self._read_capsules(first)
        elif name in ("PyObject_GetItem", "PyObject_GetAttr"):
            return self._attribute_of(first)
        elif name == "PyCapsule_GetPointer":
            self._open_capsule(first, second)
        elif name == "PyModule_GetState":
            return MODULE_STATE
        elif name in ("memcpy", "memmove", "__memcpy_chk"):
            self._memory.copy(first, second, self._walker.argument(2))
            return first
        return self._table.call(name) if self._table else None

    def _attribute_of(self, owner: Value) -> Value:
        if isinstance(meaning := self._memory.meaning(owner), _Type):
            return self._memory.allocate(_Attribute(meaning.need))
        return SKIPPED if is_skipped(owner) else None

    def _open_capsule(self, capsule: Value, name: Value) -> None:
        refuse_skipped(capsule, name)
        if isinstance(meaning := self._memory.meaning(capsule), _Attribute) and name == 0:
            self._with_vtable.add(meaning.of)

    def _is_of_no_interest(self, meaning: object) -> bool:
        return isinstance(meaning, _ImportedModule) and meaning.name in self._ignored

    def _read_type(self) -> Value:
        refusals = self._prober.given_type(0)
        if not any(_SIZE_CHANGED in outcome.message for outcome in refusals):
            # With the limited API, the sizes of Python's own types are not checked.
            refusals = self._prober.given_no_type()
            if not any(outcome.message == NOT_A_TYPE for outcome in refusals):
                return None
        values = (*_only(refusals).values, None, None, None)
        module, symbol, size = self._text(values[0]), self._text(values[1]), values[2]
        self._understood(NOT_A_TYPE)
        if module in self._ignored:
            return None
        if self._walker.has_skipped:  # a check that is inlined may take a number from any register
            entered = self._walker.entered
            refuse_skipped(*entered[0].arguments if entered else [SKIPPED])
        if not size or size > _MAX_TYPE_BYTES:
            raise Unreadable(f"the size that it expects of {module}.{symbol} was not found")
        if (asked := self._question(size, values[:2])) not in self._size_rules:
            alignment = self._alignment(size)
            if alignment is None and self._size_check(size) != "ignore":
                raise Unreadable(f"its check of {module}.{symbol} refuses the size that it expects")
            self._size_rules[asked] = (self._size_check(2 * size), alignment)
        check, alignment = self._size_rules[asked]
        need = Need(module, symbol, "type", size=size, check=check, alignment=alignment)
        self._needs.add(need)
        # The type stands for its own dictionary too, which is where its vtable is looked up.
        itself = self._memory.allocate(_Type(need))
        content = type_object(self._prober.header, self._prober.metatype, size, dict_=itself)
        return self._memory.allocate(_Type(need), content)

    def _question(self, size: int, names: tuple[Value, ...]) -> object:
        """All that a type check's rules can depend on: its place, and its arguments but names."""
        if not self._walker.entered:
            return object()
        numbers = (
            None if value in names or self._memory.is_object(value) else value
            for call in self._walker.entered
            for value in call.arguments
        )
        return (self._walker.resume, size, *numbers)

    def _size_check(self, size: int, itemsize: int = 0) -> SizeCheck:
        """What the check makes of a type of that size."""
        outcomes = self._prober.given_type(size, itemsize)
        # Where the check is inlined, a path that passes it goes on to other errors.
        outcome = _only({each if _SIZE_CHANGED in each.message else PASSES for each in outcomes})
        return "ignore" if outcome == PASSES else "warn" if outcome.kind == "warning" else "error"

    def _alignment(self, size: int) -> int | None:
        """How many bytes short a type with one-byte items may be: Cython takes those as padding."""
        found, tried = None, 8  # no object is aligned less than its pointers
        try:
            while size % tried == 0 and self._size_check(size - tried, itemsize=1) == "ignore":
                found, tried = tried, 2 * tried
        except Unreadable:  # only types with items are concerned, and less is stricter
            pass
        return found

    def _read_capsules(self, owner: Value) -> None:
        outcome = _only(self._prober.given_exports(has_capsule=True))
        if outcome.kind != "compares":
            return  # the module's own exports
        module = self._memory.meaning(owner)
        if not isinstance(module, _ImportedModule) or not module.name:
            raise Unreadable("the module behind one of its cimports was not found")
        self._understood(NOT_EXPORTED)
        if module.name in self._ignored or owner in self._listed:
            return
        absent = _only(self._prober.given_exports(has_capsule=False))
        found = self._aliases if absent == PASSES else self._needs
        kind = "function" if absent == PASSES else self._capsule_kind(absent)
        for name, signature in self._capsules(owner, *outcome.values):
            found.add(Need(module.name, name, kind, signature))

    def _capsule_kind(self, absent: ProbeOutcome) -> str:
        words = absent.message.removeprefix(NOT_EXPORTED).split() or [""]
        word = self._memory.string(absent.values[-2]) if words == ["%.8s", "%.200s"] else words[0]
        if word not in ("function", "variable"):
            raise Unreadable("one of its cimports is neither a function nor a variable")
        return "function" if word == "function" else "variable"

    def _capsules(self, owner: Value, name: Value, signature: Value) -> list[tuple[str, str]]:
        if signature is None:
            raise NeedsStrings(_NOT_FOUND)
        packed = self._memory.meaning(signature)
        compared = (self._text(name), self._text(signature))
        if not isinstance(packed, bytes):
            return [compared]
        listed = import_list(packed)
        if compared not in listed:
            raise Unreadable("a list of cimports in its string table is not valid")
        self._listed.add(owner)
        return listed

    def _alias_of(self, need: Need) -> str | None:
        """The newer name of a fused function: Cython 3.3 tries `name[double]` first."""
        fused = re.fullmatch(r"__pyx_fuse_\d+(?:_\d+)*(\w+)", need.symbol)
        wanted = (need.module, fused and fused[1], need.signature)
        names = (
            each.symbol
            for each in self._aliases
            if (each.module, each.symbol.partition("[")[0], each.signature) == wanted
        )
        return min(names, default=None) if fused else None

    def _text(self, address: Value) -> str:
        text = self._memory.string(address) if address else None
        if not text or not text.isprintable():
            raise Unreadable(_NOT_FOUND)
        return text

    def _understood(self, message: str) -> None:
        self.checks_seen.append(message)
        self._until_check.clear()
        self.helpers_used.update(call.function for call in self._walker.entered)


def _only(outcomes: set[ProbeOutcome]) -> ProbeOutcome:
    if len(outcomes) != 1:
        raise Unreadable("one of its import checks could not be followed to its end")
    return next(iter(outcomes))
