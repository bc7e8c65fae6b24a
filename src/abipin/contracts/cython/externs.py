"""Changes in the C headers behind `cdef extern`, which no .pxd shows."""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from abipin.contracts.cython.changes import COMPILED_IN, offered_once
from abipin.contracts.cython.declarations import Declarations
from abipin.contracts.cython.extern_reader import Extern, Externs, read_externs
from abipin.contracts.cython.header_texts import Texts
from abipin.contracts.cython.model import Modules
from abipin.contracts.cython.successors import Key
from abipin.contracts.headers.reader import is_of_another_system
from abipin.contracts.headers.release_constants import describes_the_release
from abipin.contracts.headers.renames import under_old_names
from abipin.contracts.types.compare import Change, changes
from abipin.contracts.types.model import Declared, Interface, Member, reachable
from abipin.errors import AbipinError
from abipin.findings import RESTORE, Finding, unknown
from abipin.text import some_of
from abipin.toolchain.front_end import TARGETS

_SAME_LAYOUTS = {"win-arm64": "win-64"}
_RESERVED = re.compile(r"reserved|(\b|_)pad(ding)?\d*$", re.I)
_NOT_FOUND = re.compile(r"'(.+)' file not found")
_INTEGER = re.compile(r"u?int(\d+)_t")


def externs_of(
    release: Modules, modules: Sequence[str], only: Collection[Key] | None = None
) -> dict[Extern, str]:
    """The externs that these modules offer and reach, or `only` those, each with its module."""
    declarations = Declarations(release)
    offered = offered_once(declarations, modules)
    roots = [
        each for module, each in offered.values() if only is None or (module, each.name) in only
    ]
    found = {}
    for each in sorted(declarations.closure(roots), key=lambda each: each.key):
        own = each.declaration
        if own.header and own.header != "*" and own.kind != "class":
            c_name = release.pxds[each.module].c_names.get(each.name, each.name)
            extern = Extern(each.module, each.name, c_name, own.header, own.kind != "constant")
            found[extern] = offered.get(each.key, each.key)[0]
    for module in modules:
        pxd = release.pxds[module]
        for name, header in pxd.macros.items():
            if only is None or (module, name) in only:
                found[Extern(module, name, pxd.c_names.get(name, name), header, False)] = module
    return found


def extern_changes(
    externs: Mapping[Extern, str], before: Texts, after: Texts, platform: str, *, is_whole: bool
) -> Iterator[Finding]:
    """What these externs were under the headers `before`, and are not under those `after`.

    `is_whole` says that every header which they name should be there, or be the system's.
    """
    if not externs or before == after:
        return
    platform = _SAME_LAYOUTS.get(platform, platform)
    if platform not in TARGETS:
        cause = f"The headers behind `cdef extern` differ, and cannot be read for {platform}."
        yield unknown(None, cause, "Compare the packages for Linux, and accept this.")
        return
    try:
        old, new = (read_externs(list(externs), texts, platform) for texts in (before, after))
    except AbipinError as error:
        headers = some_of(sorted({each.header for each in externs}))
        yield unknown(
            None, f"{headers} may have changed, and was not read: {error.cause}", error.fix
        )
        return
    yield from _findings(externs, old, new)
    for path, error_text in sorted((old.errors | new.errors).items()):
        # One that has the same text on both sides hides no change, nor does another system's.
        has_changed = path in before and before[path] != after.get(path)
        lacks = _NOT_FOUND.findall(error_text)
        if has_changed and not any(is_of_another_system(each, platform) for each in lacks):
            cause = f"It has changed, and does not parse: {error_text}."
            yield unknown(path.removeprefix("include/"), cause, "Compare it by hand.")
    for header in sorted(old.absent | new.absent if is_whole else new.absent - old.absent):
        cause = "A .pxd names this header, which was not found. Its types were not compared."
        yield unknown(header, cause, "Ship it, or add the wheel that has it to the line's headers.")


def _findings(externs: Mapping[Extern, str], old: Externs, new: Externs) -> Iterator[Finding]:
    earlier, later = old.interface, under_old_names(old.interface, new.interface)
    # A type is reported under its own name where the .pxd has that, and else under an alias.
    by_key = {e.key: e for e in sorted(externs, key=lambda each: each.c_name not in earlier)}
    through = reachable(earlier, by_key)
    unparsed = old.errors | new.errors  # what the front end recovers from an error is a guess
    sure = [
        k for k in through if k in later and not {earlier[k].where, later[k].where} & {*unparsed}
    ]
    first: dict[tuple[Extern, str], Change] = {}
    for change in _changes(earlier, later, sure):
        first.setdefault((by_key[through[change.key]], change.rule), change)
    for (extern, rule), change in first.items():
        name = earlier[change.key].name
        inside = "" if name in (extern.name, extern.c_name) else f"{name}: "
        sides = inside + change.before, inside + change.after
        cause = f"It has changed in {extern.header}. {COMPILED_IN}"
        yield Finding(rule, "break", externs[extern], extern.name, *sides, cause, RESTORE)


def _changes(old: Interface, new: Interface, keys: Iterable[str]) -> Iterator[Change]:
    for key in keys:
        before, after = old[key], new[key]
        if before.kind == "constant" and describes_the_release(before, old):
            continue
        # An alias of another type than before is as good as that type's layout.
        if before.text != after.text and before.text in old and after.text in new:
            before, after = old[before.text], new[after.text]
        before, after = _without_spare_room(before, after)
        yield from changes({key: before}, {key: after}, [key])


def _without_spare_room(old: Declared, new: Declared) -> tuple[Declared, Declared]:
    """Both records without the reserved fields, and without the new fields that take no new room.

    Those lie in reserved bytes, or are further members of a union. The sizes are still compared.
    """
    spare = [_bits_of(each) for each in old.fields if _RESERVED.search(each.name)]
    used = tuple(each for each in old.fields if not _RESERVED.search(each.name))
    names, now = {each.name for each in used}, {each.name for each in new.fields}
    shared = {each.place for each in used if each.name in now}
    alternatives = {_owner(each) for each in new.fields if each.place in shared}
    alternatives -= {"", *map(_owner, old.fields)}

    def counts(field: Member) -> bool:
        if field.name in names:
            return True
        is_in_union = field.place in shared or _owner(field) in alternatives
        is_spare = _RESERVED.search(field.name) or any(field.place in bits for bits in spare)
        return not (is_in_union or is_spare)

    return replace(old, fields=used), replace(new, fields=tuple(filter(counts, new.fields)))


def _owner(field: Member) -> str:
    """The member with a nameless type that holds a field, such as `a` for `a.b`."""
    return field.name.rpartition(".")[0]


def _bits_of(field: Member) -> range:
    """The bits that a reserved field takes. A type whose size is not plain counts as a byte."""
    type_, _, width = field.type.rpartition(":")
    if not (type_ and width.isdigit()):
        integer = _INTEGER.match(field.type)
        each = 64 if "*" in field.type else int(integer[1]) if integer else 8
        width = str(each * math.prod(map(int, re.findall(r"\[(\d+)\]", field.type))))
    return range(field.place or 0, (field.place or 0) + int(width))
