"""Asking Cython's import checks what they want.

Compilers inline those checks, clone them and fold their constants in, so their arguments cannot be
read off a call. What survives is how they behave towards Python's C API. A probe supposes that the
provider has given some answer, and notes the error that would follow: the message of a type that is
too small holds the size expected, and what follows from one too large is the check mode.
"""

import struct
from typing import Literal, NamedTuple

from abipin.binary.emulate.memory import Value
from abipin.binary.emulate.walk import PathEnds, Walker

# The functions that format a message, and how many arguments they take before the `...`.
_FORMATTERS = {"PyErr_Format": 2, "PyErr_WarnFormat": 3, "PyOS_snprintf": 3}
_OF_NO_CONSEQUENCE = (
    *("PyErr_Occurred", "PyModule_GetName", "_Py_Dealloc", "Py_DecRef", "Py_IncRef"),
    *("_Py_DecRef", "_Py_IncRef", "_Py_DecRefShared", "_Py_MergeZeroLocalRefcount"),
)
_TYPE_OBJECT_BYTES = 448
_TP_DICT_AFTER_HEADER = 248


class ProbeOutcome(NamedTuple):
    kind: Literal["passes", "error", "warning", "compares"]
    message: str = ""
    values: tuple[Value, ...] = ()  # a message's arguments, or a capsule's name and signature


PASSES = ProbeOutcome("passes")


def header_bytes(walker: Walker) -> int:
    """The size of PyObject, which is larger in a free-threaded Python."""
    return 32 if "_Py_DecRefShared" in walker.memory.symbols.values() else 16


def type_object(
    header: int, metatype: int, size: int = 0, itemsize: int = 0, dict_: int = 0
) -> bytes:
    """The bytes of a made-up PyTypeObject with these sizes."""
    fields = bytearray(_TYPE_OBJECT_BYTES)
    struct.pack_into("<Q16xQQ", fields, header - 8, metatype, size, itemsize)
    struct.pack_into("<Q", fields, header + _TP_DICT_AFTER_HEADER, dict_)
    return bytes(fields)


class Prober:
    """Each question is about the call of PyObject_GetAttrString at which the walker stands."""

    thorough = False

    def __init__(self, walker: Walker) -> None:
        self._walker, self._memory = walker, walker.memory
        self.header = header_bytes(walker)
        self.metatype = self._memory.allocate(content=b"\xff" * _TYPE_OBJECT_BYTES)
        self._not_a_metatype = self._memory.allocate(content=bytes(_TYPE_OBJECT_BYTES))
        self._outcomes: set[ProbeOutcome] = set()
        self._answer: Value = None
        self._attributes: dict[str, int] = {}
        self._is_type = self._has_capsule = True
        self._capsule_name: Value = None

    def given_no_type(self) -> set[ProbeOutcome]:
        """How the check ends if the attribute that it looks up is not a type."""
        self._is_type, self._attributes = False, {}
        return self._given(type_object(self.header, self._not_a_metatype))

    def given_type(self, size: int, itemsize: int = 0) -> set[ProbeOutcome]:
        """How the check ends if the provider's type has these sizes."""
        self._is_type, self._attributes = True, {"__basicsize__": size, "__itemsize__": itemsize}
        return self._given(type_object(self.header, self.metatype, size, itemsize))

    def given_exports(self, *, has_capsule: bool) -> set[ProbeOutcome]:
        """How the check ends if it looks in the provider's table of exports."""
        self._has_capsule, self._attributes, self._capsule_name = has_capsule, {}, None
        return self._given(b"")

    def enters(self, function: int) -> bool:
        """Follow every call that a check makes."""
        return True

    def call(self, name: str) -> Value:
        """Give the result of a call to one of Python's functions, or end the check there."""
        first = self._walker.argument(0)
        if name in _FORMATTERS:
            raise self._ending(self._message(name))
        if name == "PyCapsule_IsValid":
            compared = (self._capsule_name, self._walker.argument(1))
            raise self._ending(ProbeOutcome("compares", values=compared))
        if name in _OF_NO_CONSEQUENCE:
            return 0
        if name in ("PyDict_GetItemString", "PyDict_GetItemStringRef") and first == self._answer:
            return self._look_up(by_reference=name.endswith("Ref"))
        # From here on, the limited API's way to look at a type.
        if name == "Py_TYPE":
            return self.metatype
        if name == "PyType_GetFlags":
            return 0xFFFF_FFFF if self._is_type else 0
        if name == "PyLong_AsSsize_t" and isinstance(number := self._memory.meaning(first), int):
            return number
        if name == "PyObject_GetAttrString" and first == self._answer:
            attribute = self._memory.string(self._walker.argument(1))
            if attribute in self._attributes:
                return self._memory.allocate(self._attributes[attribute])
        raise self._ending(PASSES)

    def _given(self, content: bytes) -> set[ProbeOutcome]:
        self._outcomes = set()
        self._answer = self._memory.allocate(content=content)
        if self._walker.suppose(self._answer, self):
            self._outcomes.add(PASSES)
        return self._outcomes

    def _look_up(self, *, by_reference: bool) -> int:
        self._capsule_name = self._walker.argument(1)
        capsule = self._memory.allocate() if self._has_capsule else 0
        if not by_reference:
            return capsule
        self._memory.store(self._walker.argument(2), 8, capsule)
        return int(self._has_capsule)

    def _message(self, formatter: str) -> ProbeOutcome:
        fixed = _FORMATTERS[formatter]
        message = self._memory.string(self._walker.argument(fixed - 1)) or ""
        values = (self._walker.variadic(fixed, index) for index in range(message.count("%")))
        return ProbeOutcome(
            "error" if formatter == "PyErr_Format" else "warning", message, (*values,)
        )

    def _ending(self, outcome: ProbeOutcome) -> PathEnds:
        self._outcomes.add(outcome)
        return PathEnds()
