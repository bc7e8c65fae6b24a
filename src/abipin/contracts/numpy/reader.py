"""The two numbers that a binary's `import_array` checks, read off the errors that it raises."""

import re

from abipin.binary.emulate.code import Code
from abipin.binary.emulate.memory import SOME_OBJECT, Value
from abipin.binary.emulate.walk import NOWHERE, Walker
from abipin.binary.formats import open_image
from abipin.binary.image import Unreadable, c_string
from abipin.contracts.capabilities import Binary
from abipin.contracts.needs import Need, Needs, Unread
from abipin.contracts.numpy.terms import ABI, ABI_OF_NUMPY_2, API, MODULE, OLD_LAYOUT
from abipin.files import Contents, holds

_ABI_OF_NUMPY_1 = 0x1000009
_SYMBOLS = {ABI: "NPY_ABI_VERSION", API: "NPY_API_VERSION", OLD_LAYOUT: "PyArray_Descr"}
_CHECK = b"module compiled against ABI version"
_NAMED_FLOOR = b"module was compiled against NumPy C-API version 0x%x (NumPy "
_MESSAGES = {ABI: _CHECK.decode(), API: "module (was )?compiled against (NumPy C-)?API version"}
# NumPy 2's headers name the floor in the message, which spares decoding.
_FLOORS = {
    "1.15": 0xC,
    "1.19": 0xD,
    "1.20": 0xE,
    "1.22": 0xF,
    "1.23": 0x10,
    "1.25": 0x11,
    "2.0": 0x12,
    "2.1": 0x13,
    "2.3": 0x14,
}
_IMPORT, _OPEN_CAPSULE = "PyImport_ImportModule", "PyCapsule_GetPointer"
_CALLS_OF_THE_CHECK = re.compile(
    rf"{_IMPORT}|{_OPEN_CAPSULE}|PyObject_GetAttrString|PyErr_\w+|_?Py_(Dealloc|DecRef)"
)


def read_binary(binary: Binary) -> Needs:
    """The ABI number and the API floor that a binary's `import_array` checks."""
    data = binary.data
    numbers, unread = {OLD_LAYOUT: _ABI_OF_NUMPY_1} if _is_old_pybind11(data) else {}, []
    if holds(data, _CHECK) and not _is_rusts_check(data):
        try:
            numbers |= _from_strings(data) or _from_code(binary)
        except Unreadable as problem:
            is_for_2 = holds(data, b"numpy._core._multiarray_umath\0")
            numbers[ABI] = ABI_OF_NUMPY_2 if is_for_2 else _ABI_OF_NUMPY_1
            unread.append(Unread(binary.module, f"its floor on NumPy is not known, as {problem}"))
    needs = (Need(MODULE, _SYMBOLS[kind], kind, hex(number)) for kind, number in numbers.items())
    return Needs(tuple(needs), unread=tuple(unread))


def _is_rusts_check(data: Contents) -> bool:
    """Whether the message is no C format. rust-numpy takes NumPy 1 and 2, and checks on use."""
    return not holds(data, _CHECK + b" 0x%") and holds(data, b"/src/npyffi/")


def _is_old_pybind11(data: Contents) -> bool:
    """Whether it has pybind11's copy of NumPy 1's structs, and not the code that tells 2 apart."""
    return holds(data, b"pybind11 numpy support requires numpy") and (
        not holds(data, b"NumpyVersion") or holds(data, b"built with PYBIND11_NUMPY_1_ONLY")
    )


def _from_strings(data: Contents) -> dict[str, int]:
    floors, place = [], -1
    while (place := data.find(_NAMED_FLOOR, place + 1)) >= 0:
        release = (c_string(data, place + len(_NAMED_FLOOR)) or "").partition(")")[0]
        if release not in _FLOORS:
            return {}
        floors.append(_FLOORS[release])
    has_older_code = holds(data, b"module compiled against API version")
    return {ABI: ABI_OF_NUMPY_2, API: max(floors)} if floors and not has_older_code else {}


def _from_code(binary: Binary) -> dict[str, int]:
    """The numbers of the strictest copy of the check that is called."""
    code = Code(open_image(binary.data, binary.platform), (_IMPORT, _OPEN_CAPSULE))
    functions = code.functions_at(code.uses(_IMPORT)) & code.functions_at(code.uses(_OPEN_CAPSULE))
    checks = {function: _ImportArray(code, function) for function in functions}
    if not (found := {function: each for function, each in checks.items() if each.numbers}):
        raise Unreadable("the code of import_array was not found")
    # A build without optimisation keeps the header's function even where nothing calls it.
    called = [
        each.numbers
        for function, each in found.items()
        if not (binary.is_module and each.is_alone) or code.calls_to([function])
    ]
    if any(len(numbers) < len(_MESSAGES) for numbers in called):
        raise Unreadable("the code of import_array could not be followed")
    if not called:
        return {}
    return {ABI: min(each[ABI] for each in called), API: max(each[API] for each in called)}


class _ImportArray:
    """Walks one function, and notes the number in each of `import_array`'s two errors."""

    thorough = True

    def __init__(self, code: Code, function: int) -> None:
        self.numbers: dict[str, int] = {}
        self.is_alone = True  # whether the function does nothing else
        self._walker, self._until = Walker(code), {NOWHERE}
        self._walker.walk_function(function, self, self._until)

    def call(self, name: str) -> Value:
        self.is_alone = self.is_alone and bool(_CALLS_OF_THE_CHECK.fullmatch(name))
        if name == "PyErr_Format":
            text = self._walker.memory.string(self._walker.argument(1)) or ""
            number = self._walker.variadic(2, 0)
            for kind, message in _MESSAGES.items():
                if number is not None and re.match(message, text):
                    self.numbers[kind] = number & 0xFFFF_FFFF
        if len(self.numbers) == len(_MESSAGES) and not self.is_alone:
            self._until.clear()
        return SOME_OBJECT if name in (_IMPORT, _OPEN_CAPSULE) else None

    def enters(self, function: int) -> bool:
        return False
