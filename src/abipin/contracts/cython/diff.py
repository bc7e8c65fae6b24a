"""What changed between two snapshots, for whatever was built against the older."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from abipin.contracts.capabilities import Types
from abipin.contracts.cython.changes import compare_declarations, not_in_detail
from abipin.contracts.cython.model import SPECIALISATION, Declaration, Module, Modules, Pxd
from abipin.contracts.cython.reach import with_cimported
from abipin.errors import AbipinError
from abipin.findings import ADDED, RESTORE, UNKNOWN, Finding, Severity, unknown
from abipin.packages.modules import is_private

# The kinds of declaration that an import looks for, each with the rule for one that it misses.
_IMPORTED = {
    "function": "function-removed",
    "variable": "function-removed",
    "class": "type-missing",
}


def diff(old: Modules, new: Modules, *, private: bool = False) -> list[Finding]:
    """List the changes. What only private modules reach is `info`, unless `private` counts it."""
    findings = [each for name in _interface(old) for each in _compare_module(old, new, name)]
    findings += [
        Finding(ADDED, "info", name, cause="The module is new.")
        for name in _interface(new)
        if not old.has_module(name) and name not in old.pxds
    ]
    hit_whole = {each.module for each in findings if each.blocks and each.symbol is None}
    if not private:
        # What a public .pxd cimports is compiled in with it, so it has to be readable too.
        needed = {n for each in (old, new) for n in _unreadable_behind_public(each)}
        findings = [
            _as_info(each) if is_private(each.module or "") and each.module not in needed else each
            for each in findings
        ]
    modules = _readable(old, new, (name for name in old.pxds if name not in hit_whole))
    counted = [name for name in modules if private or not is_private(name)]
    # Where an import notices the change, its finding has the real error.
    reported = {(each.rule, each.subject) for each in findings if each.blocks}
    changes = compare_declarations(old, new, modules, counted)
    findings += [each for each in changes if (each.rule, each.subject) not in reported]
    findings += _in_own_headers(old, new, counted)
    return [*findings, *not_in_detail(old, new)]


def type_changes(types: Types, built: Modules, other: Modules) -> list[Finding]:
    """The changes to these declarations that break what has them compiled in.

    Raises if none is found, and a header that they come from could not be read.
    """
    modules = _readable(built, other, sorted({module for module, _ in types}))
    changes = compare_declarations(built, other, modules, modules, only=types)
    breaks = [each for each in changes if each.severity == "break"]
    in_headers = _in_own_headers(built, other, modules, types)
    breaks += [each for each in in_headers if each.blocks]
    if in_headers and not breaks:
        doubt = in_headers[0]
        raise AbipinError(": ".join(filter(None, (doubt.module, doubt.cause))), doubt.fix)
    return breaks


def _in_own_headers(
    old: Modules, new: Modules, modules: Sequence[str], only: Types | None = None
) -> list[Finding]:
    """The changes in the package's own headers: of `only` those types, or behind private files.

    The headers that public files name are compared whole, under their own contract.
    """
    if not old.headers or old.headers == new.headers:
        return []
    from abipin.contracts.cython.externs import extern_changes, externs_of
    from abipin.contracts.cython.header_texts import path_of

    externs = {
        extern: module
        for extern, module in externs_of(old, modules, only).items()
        if path_of(extern.header, extern.module, old.headers)
        if only is not None or is_private(extern.module)
    }
    return list(extern_changes(externs, old.headers, new.headers, new.platform, is_whole=False))


def _readable(old: Modules, new: Modules, modules: Iterable[str]) -> list[str]:
    """Those modules whose .pxd can be read in both."""
    shared = (name for name in modules if name in old.pxds and name in new.pxds)
    return [name for name in shared if not (old.pxds[name].error or new.pxds[name].error)]


def _unreadable_behind_public(snapshot: Modules) -> list[str]:
    public = [name for name in snapshot.pxds if not is_private(name)]
    return [name for name in with_cimported(public, snapshot) if snapshot.pxds[name].error]


def _as_info(finding: Finding) -> Finding:
    rule = "import-fails" if finding.rule == UNKNOWN else finding.rule
    return replace(finding, rule=rule, severity="info")


def _interface(snapshot: Modules) -> list[str]:
    """The modules that a consumer can take something from at import or at compile time."""
    compiled = {name for name, module in snapshot.modules.items() if module.compiled}
    shims = {name for name, module in snapshot.modules.items() if module.capsules}
    declaring = {name for name, pxd in snapshot.pxds.items() if pxd.declarations or pxd.error}
    return sorted(compiled | shims | declaring)


def _compare_module(old: Modules, new: Modules, name: str) -> Iterator[Finding]:
    before, after = old.modules.get(name), new.modules.get(name)
    if before and not new.has_module(name):
        cause = "Consumers that use it fail with ModuleNotFoundError."
        yield Finding("module-missing", "break", name, cause=cause, fix=RESTORE)
        return
    declared = old.pxds.get(name, Pxd())
    if name not in new.pxds and (declared.declarations or declared.others):
        cause = "Its .pxd is gone, so its types were not compared, and nothing builds against it."
        yield Finding("module-missing", "break", name, cause=cause, fix="Ship the .pxd again.")
    yield from _lost_by_declaration(old, new, name)
    for snapshot in (old, new):
        if (pxd := snapshot.pxds.get(name)) and pxd.error:
            cause = f"{snapshot.label} has a .pxd that cannot be read ({pxd.error})."
            yield unknown(name, cause, "Fix the file, or add the module to ignored_modules.")
        if (module := snapshot.modules.get(name)) and module.error:
            fix = "Fix the import, add to import_requirements, or use a snapshot from its platform."
            yield unknown(name, f"It did not import from {snapshot.label}: {module.error}", fix)
            return
    if before and after is None and (before.capsules or name in old.pxds) and name in new.pxds:
        yield unknown(name, f"It is in {new.label} but was not imported.", "Check ignored_modules.")
    elif before:
        yield from _compare_capsules(name, before, after or Module(compiled=False))
        yield from _compare_types(old, new, name)


def _lost_by_declaration(old: Modules, new: Modules, name: str) -> Iterator[Finding]:
    """What a module that did not import had declared, and no longer has. A build needs no more."""
    before, after = old.modules.get(name), new.modules.get(name)
    if not (before and before.error and after and not after.error and name in old.pxds):
        return
    has = {*after.types, *(SPECIALISATION.sub("", each) for each in after.capsules or ())}
    cause = "Consumers that were built against its .pxd fail to import."
    for symbol, each in (old.pxds[name].declarations | old.pxds[name].others).items():
        if each.kind in _IMPORTED and not each.header and symbol not in has:
            yield Finding(_IMPORTED[each.kind], "break", name, symbol, cause=cause, fix=RESTORE)


def _compare_capsules(name: str, before: Module, after: Module) -> Iterator[Finding]:
    old, new = before.capsules or {}, after.capsules or {}
    if old and after.capsules is None:
        cause = "The module has no __pyx_capi__, so its consumers fail with AttributeError."
        fix = "Declare the functions in its .pxd again, or declare the break in abipin.toml."
        yield Finding(
            "capi-missing", "break", name, None, f"{len(old)} C symbols", "none", cause, fix
        )
        return
    for symbol, signature in old.items():
        if symbol not in new:
            cause = (
                "Consumers that use it fail with ImportError: does not export expected C symbol."
            )
            yield Finding(
                "function-removed", "break", name, symbol, signature, None, cause, RESTORE
            )
        elif (now := new[symbol]) != signature:
            cause = "Consumers that use it fail with TypeError: has wrong signature."
            yield Finding(
                "signature-changed", "break", name, symbol, signature, now, cause, RESTORE
            )
    for symbol in sorted(new.keys() - old.keys()):
        yield Finding(ADDED, "info", name, symbol, None, new[symbol])


def _cimportable_types(snapshot: Modules, name: str) -> dict[str, Declaration | None]:
    """The types that a .pxd places in this module; with no .pxd at all, each that it has."""
    if not snapshot.pxds:
        return dict.fromkeys(snapshot.modules[name].types)
    found: dict[str, Declaration | None] = {}
    for home, pxd in snapshot.pxds.items():
        for declared_as, declaration in pxd.declarations.items():
            module, _, symbol = (declaration.origin or f"{home}.{declared_as}").rpartition(".")
            if declaration.kind == "class" and module == name:
                found[symbol] = declaration
    return found


def _compare_types(old: Modules, new: Modules, name: str) -> Iterator[Finding]:
    offered = old.modules[name].types
    now = new.modules[name].types if name in new.modules else {}
    if offered:
        for symbol, declaration in _cimportable_types(old, name).items():
            if symbol not in offered:
                continue
            if symbol not in now:
                cause = "Consumers that cimport the module fail with AttributeError."
                yield Finding("type-missing", "break", name, symbol, cause=cause, fix=RESTORE)
                continue
            before, after = offered[symbol], now[symbol]
            growth = after.size - before.size
            if old.python != new.python:
                growth -= after.inherited - before.inherited
            if growth:
                severity, cause = _size_verdict(growth, declaration)
                sizes = f"{before.size} bytes", f"{after.size} bytes"
                yield Finding("type-size-changed", severity, name, symbol, *sizes, cause, RESTORE)


def _size_verdict(growth: int, declaration: Declaration | None) -> tuple[Severity, str]:
    """The severity and cause of a change of size. With no .pxd, no field is known to be used."""
    check_size = declaration and declaration.check_size
    if growth < 0 or check_size == "error":
        return "break", "Consumers that cimport it fail with ValueError: size changed."
    if check_size == "ignore":
        return "info", "It grew, which its declaration allows."
    cause = "Consumers import with a RuntimeWarning, and a cdef subclass can crash."
    return "break" if declaration else "warning", cause
