"""From the bytes of an extension module to its needs, or to the reason why they are not known."""

import gc
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from itertools import islice

from msgspec.structs import replace

from abipin.binary.emulate.code import Code
from abipin.binary.emulate.walk import Walker
from abipin.binary.formats import open_image
from abipin.binary.image import Damaged, Unreadable
from abipin.contracts.cython.imports import NOT_A_TYPE, NOT_EXPORTED, ImportObserver, NeedsStrings
from abipin.contracts.needs import Need, Needs, Unread, imported_name, merge
from abipin.files import Contents, holds
from abipin.platforms import host_platform

_IMPORT, _GET_ATTRIBUTE = "PyImport_ImportModule", "PyObject_GetAttrString"
_CHECK_CAPSULE, _OPEN_CAPSULE = "PyCapsule_IsValid", "PyCapsule_GetPointer"
_FOR_STRINGS = ("PyBytes_FromStringAndSize", "PyModule_GetState")
_LANDMARKS = (_IMPORT, _GET_ATTRIBUTE, _CHECK_CAPSULE, _OPEN_CAPSULE)
_MESSAGES = {
    NOT_A_TYPE: (NOT_A_TYPE.encode(), b"Expected %zd from C header"),
    NOT_EXPORTED: (NOT_EXPORTED.encode(), b"has wrong signature (expected %"),
}
_CHECK_BEFORE_0_29 = b"%.200s.%.200s has the wrong size, try recompiling"
_TOO_OLD = "it was built with a Cython older than 0.29, whose import checks cannot be read"
_STARTS_TRIED = 4
_NAME_BEFORE_NUL = re.compile(rb"\0([\w.]+)")  # for reversed bytes


def read_module(
    data: Contents, module: str, platform: str | None = None, own_modules: Collection[str] = ()
) -> Needs:
    """Read a module's needs, but for those on `own_modules`. `platform` thins a universal one."""
    variant = variant_compiled_in(data, module)
    variants = (variant,) if variant else ()
    own = {*own_modules, *(imported_name(name, variants) for name in own_modules)}
    return replace(_needs(data, module, platform or host_platform(), own), variants=variants)


def _needs(data: Contents, module: str, platform: str, own_modules: Collection[str]) -> Needs:
    try:
        found = _read(data, platform, own_modules)
    except Damaged as problem:
        return Needs((), (module,), (Unread(module, str(problem)),))
    except Unreadable as problem:
        if not _checks_in(data):
            return Needs((), (module,))
        reason = _TOO_OLD if holds(data, _CHECK_BEFORE_0_29) else str(problem)
        return Needs((), (module,), (Unread(module, reason, _mentions(data), "cython"),))
    needs = (replace(need, used_by=(module,)) for need in found)
    return merge([Needs(tuple(needs), (module,))])


def _read(data: Contents, platform: str, own_modules: Collection[str]) -> list[Need]:
    image = open_image(data, platform)
    if not any(segment.executable for segment in image.segments):
        raise Damaged("it has no code")
    checks = _checks_in(image.data)
    if not checks:
        return []
    # No name holds the reading, so that it is freed before the collector would go through it.
    with _collector_paused():
        return _Reading(Code(image, (*_LANDMARKS, *_FOR_STRINGS)), own_modules).needs(checks)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Pause the garbage collector, which would take a fifth of the time and free nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _checks_in(data: Contents) -> set[str]:
    """The import checks that a module holds, by their messages. Cython omits unused ones."""
    return {
        check
        for check, messages in _MESSAGES.items()
        if any(holds(data, each) for each in messages)
    }


def _mentions(data: Contents) -> tuple[str, ...]:
    endings = set(_NAME_BEFORE_NUL.findall(data[::-1]))
    return tuple(sorted(name[::-1].decode() for name in endings))


class _Reading:
    """A walk through each function that imports a module, and proof that none missed a check."""

    def __init__(self, code: Code, own_modules: Collection[str]) -> None:
        self._code = code
        comparers = code.functions_at(code.uses(_CHECK_CAPSULE))
        helpers = code.functions_at(code.uses(*_LANDMARKS) | code.calls_to(comparers))
        self._landmarks: dict[int, set[int]] = defaultdict(set)
        for site in code.uses(_IMPORT, _GET_ATTRIBUTE, _OPEN_CAPSULE) | code.calls_to(helpers):
            self._landmarks[code.function_at(site)].add(site)
        self._walker = Walker(code)
        self._observer = ImportObserver(self._walker, helpers, own_modules)

    def needs(self, checks: set[str]) -> list[Need]:
        code, observer = self._code, self._observer
        for function in sorted(code.functions_at(code.uses(_IMPORT))):
            if not self._walker.visited >= self._landmarks[function]:  # else, from its caller
                self._read_function(function)
        if checks - set(observer.checks_seen):
            raise Unreadable("it holds one of Cython's import checks, but no use of it was found")
        self._require_passed(code.calls_to(observer.helpers_used))
        return observer.needs()

    def _read_function(self, function: int) -> None:
        """Try the ways through a function, the cheapest first."""
        problem = self._attempt(self._walk_near_landmarks, function)
        if isinstance(problem, NeedsStrings):
            problem = self._attempt(self._walk_strings_and_landmarks, function)
        elif problem:
            problem = self._attempt(self._walk, function)
        if problem:
            self._walk_with_strings(function)

    def _attempt(self, walk: Callable[[int], None], function: int) -> Unreadable | None:
        """Why the walk failed, if it did. What it has passed then counts for nothing."""
        passed = self._walker.visited.copy()
        try:
            walk(function)
        except Unreadable as problem:
            self._walker.visited = passed
            self._observer.start_over()
            return problem.with_traceback(None)
        return None

    def _walk_near_landmarks(self, function: int) -> None:
        """Skip what lies between the imports, which is most of a module's set-up.

        This raises where an import depends on what was skipped.
        """
        ahead, imports = self._landmarks[function].copy(), self._code.uses(_IMPORT)
        # Imports come first: the other landmarks may use what those have stored.
        for site in (*sorted(ahead & imports), *sorted(ahead - imports)):
            for start in islice(self._code.starts_before(site), _STARTS_TRIED):
                if site in ahead:
                    self._walker.walk_nearby(start, self._observer, until=ahead)
            if site in ahead:
                raise Unreadable(f"no short way leads to {site:#x}")

    def _walk_strings_and_landmarks(self, function: int) -> None:
        """Walk from the start only up to the first check, by which time the strings are made."""
        for root in self._follow_strings_to(function):
            self._walker.walk_function(root, self._observer, self._observer.until_next_check())
        self._walk_near_landmarks(function)

    def _walk(self, function: int) -> None:
        seen_before = len(self._observer.checks_seen)
        ahead = self._landmarks[function].copy()
        self._walker.walk_function(function, self._observer, until=ahead)
        if len(self._observer.checks_seen) > seen_before:
            self._require_passed(ahead)

    def _walk_with_strings(self, function: int) -> None:
        for root in self._follow_strings_to(function):
            self._walk(root)
        self._require_passed(self._landmarks[function])

    def _follow_strings_to(self, function: int) -> list[int]:
        """Where to walk from to pass the string table, which holds the names from Cython 3.2 on."""
        code = self._code
        builders, accessors = (code.functions_at(code.uses(name)) for name in _FOR_STRINGS)
        self._observer.follow_string_table(builders, accessors)
        return sorted(code.functions_at(code.calls_to([function])) or [function])

    def _require_passed(self, sites: set[int]) -> None:
        if missed := sites - self._walker.visited:
            raise Unreadable(f"its import code at {min(missed):#x} could not be reached")


def variant_compiled_in(binary: Contents, module: str) -> str | None:
    """The package that `module` lies in, but that the name it was compiled under leaves out."""
    parts = module.split(".")
    packages = (".".join(parts[:count]) for count in range(2, len(parts)))
    # Cython names a module's start-up code so in tracebacks, and never compresses that string.
    labels = {each: f"init {imported_name(module, [each])}\0".encode() for each in packages}
    return next((package for package, label in labels.items() if holds(binary, label)), None)
