"""From the bytes of an extension module to its needs, or to the reason why they are not known."""

import re

from msgspec.structs import replace

from abipin.abi.binary import elf, macho, pe
from abipin.abi.binary.code import Code
from abipin.abi.binary.image import ARM64, X86_64, Damaged, Image, Unreadable
from abipin.abi.binary.imports import NOT_A_TYPE, NOT_EXPORTED, ImportObserver
from abipin.abi.binary.walk import Walker
from abipin.abi.needs import Need, Needs, Unread, merge
from abipin.artifacts.platforms import host_platform

_IMPORT, _GET_ATTRIBUTE = "PyImport_ImportModule", "PyObject_GetAttrString"
_CHECK_CAPSULE, _OPEN_CAPSULE = "PyCapsule_IsValid", "PyCapsule_GetPointer"
_MAKE_BYTES = "PyBytes_FromStringAndSize"
_LANDMARKS = (_IMPORT, _GET_ATTRIBUTE, _CHECK_CAPSULE, _OPEN_CAPSULE)
_NAME_BEFORE_NUL = re.compile(rb"\0([\w.]{2,})")  # for reversed bytes


def read_module(data: bytes, module: str, platform: str | None = None) -> Needs:
    """`platform` chooses among the parts of a universal binary."""
    try:
        found = _read(data, platform or host_platform())
    except Damaged as problem:
        return Needs((), (module,), (Unread(module, str(problem)),))
    except Unreadable as problem:
        if not _checks_in(data):
            return Needs((), (module,))
        return Needs((), (module,), (Unread(module, str(problem), _mentions(data)),))
    needs = (replace(need, used_by=(module,)) for need in found)
    return merge([Needs(tuple(needs), (module,))])


def _read(data: bytes, platform: str) -> list[Need]:
    image = _open(data, platform)
    checks = _checks_in(image.data)
    if not checks:
        return []
    code = Code(image, (*_LANDMARKS, _MAKE_BYTES))
    return _Reading(code, checks).needs()


def _open(data: bytes, platform: str) -> Image:
    if data[:4] in macho.UNIVERSAL:
        data = macho.thin(data, X86_64 if platform.endswith("-64") else ARM64)
    for magic, kind in ((elf.MAGIC, elf.Elf), (pe.MAGIC, pe.Pe), (macho.MAGIC, macho.MachO)):
        if data.startswith(magic):
            return kind(data)
    raise Damaged("it is not ELF, PE or 64-bit Mach-O")


def _checks_in(data: bytes) -> set[str]:
    """Cython links a check into a module only if it is used, and its message with it."""
    return {message for message in (NOT_A_TYPE, NOT_EXPORTED) if message.encode() in data}


def _mentions(data: bytes) -> tuple[str, ...]:
    endings = set(_NAME_BEFORE_NUL.findall(data[::-1]))
    return tuple(sorted(name[::-1].decode() for name in endings))


class _Reading:
    def __init__(self, code: Code, checks: set[str]) -> None:
        self._code, self._checks = code, checks
        checkers = code.functions_at(code.uses(_CHECK_CAPSULE))
        helpers = code.functions_at(code.uses(*_LANDMARKS) | code.calls_to(checkers))
        self._landmarks = code.uses(*_LANDMARKS[:2], _OPEN_CAPSULE) | code.calls_to(helpers)
        has_capsules = NOT_EXPORTED in checks
        if has_capsules:  # from Cython 3.2 their names are in the string table
            helpers |= code.functions_at(code.uses(_MAKE_BYTES))
        self._walker = Walker(code)
        self._observer = ImportObserver(self._walker, helpers, has_capsules=has_capsules)

    def needs(self) -> list[Need]:
        code, observer = self._code, self._observer
        for function in sorted(code.functions_at(code.uses(_IMPORT))):
            try:
                self._walk(function)
            except Unreadable:
                # What it lacks, such as the string table, may be set up by its caller.
                callers = code.functions_at(code.calls_to([function]))
                if not callers:
                    raise
                for caller in sorted(callers):
                    self._walk(caller)
                self._require_passed(self._landmarks_in(function))
        if self._checks - set(observer.checks_seen):
            raise Unreadable("it holds one of Cython's import checks, but no use of it was found")
        self._require_passed(code.calls_to(observer.helpers_used))
        return observer.needs()

    def _walk(self, function: int) -> None:
        seen_before = len(self._observer.checks_seen)
        ahead = self._landmarks_in(function)
        self._walker.walk_function(function, self._observer, until=ahead)
        if len(self._observer.checks_seen) > seen_before:
            self._require_passed(ahead)

    def _landmarks_in(self, function: int) -> set[int]:
        return {site for site in self._landmarks if self._code.function_at(site) == function}

    def _require_passed(self, sites: set[int]) -> None:
        if missed := sites - self._walker.visited:
            raise Unreadable(f"its import code at {min(missed):#x} could not be reached")
