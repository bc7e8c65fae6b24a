"""The libraries, symbols and symbol versions that one release has lost since another."""

import posixpath
from collections.abc import Iterator

from msgspec.structs import replace

from abipin.contracts.native import names
from abipin.contracts.native.loader import CONDA_LIBRARIES
from abipin.contracts.native.offer import Libraries, Library
from abipin.contracts.native.own_needs import SYMBOL_MISSING, VERSION_MISSING, faults_of_public
from abipin.contracts.native.variables import changed_symbols
from abipin.findings import ADDED, LIBRARY_MISSING, RESTORE, Finding, Severity, unknown
from abipin.text import counted, some_of

_CAUSES: dict[Severity, str] = {
    "break": "Consumers that use it fail to load, with an undefined symbol.",
    "warning": "It was inline or a template. Consumers fail to load unless they have a copy.",
    "info": "It belongs to the C++ runtime, or to a private library or version.",
}


def diff(old: Libraries, new: Libraries, private: bool) -> Iterator[Finding]:
    """The libraries, symbols and symbol versions that a release has lost or gained."""
    before, after = _public(old), _public(new)
    changes = [
        finding
        for name, library in before.items()
        for finding in _compare(name, library, new, private or not library.is_internal)
    ]
    changes += _new_faults(old, new)
    is_blind = not (old.libraries or old.has_modules)
    if unseen := (old.unseen * is_blind or new.unseen * any(each.blocks for each in changes)):
        cause = f"Its libraries may be in a package that could not be read: {unseen[0]}."
        yield unknown(None, cause, "Make that package available, or compare its own releases.")
    else:
        yield from changes
    for name in after.keys() - before.keys():
        yield Finding(ADDED, "info", name, cause="The library is new.")
        if error := after[name].error:
            yield unknown(name, f"It cannot be read: {error}.", "Build it again.")


def _new_faults(old: Libraries, new: Libraries) -> Iterator[Finding]:
    """What stops the new release's libraries from loading, and did not stop the old one's."""
    known = {(each.module, each.symbol) for each in faults_of_public(old)}
    for each in faults_of_public(new):
        if (each.module, each.symbol) not in known:
            yield replace(each, cause=f"{each.cause}.")


def _moved(name: str, before: Library, after: Library, new: Libraries) -> Iterator[Finding]:
    """A library in site-packages that has left the folder to which consumers' paths lead."""
    then, now = ({posixpath.dirname(path) for path in each.paths} for each in (before, after))
    is_elf = after.search_path is not None
    if is_elf and not before.paths[0].startswith("/") and then.isdisjoint(now):
        cause = "It has moved. Consumers whose search path leads to its old folder fail to load"
        cause += ", unless they import the package first." if new.may_preload else "."
        severity: Severity = "warning" if new.may_preload else "break"
        paths = (before.paths[0], after.paths[0])
        yield Finding(LIBRARY_MISSING, severity, name, None, *paths, cause, "Move it back.")


def _public(offer: Libraries) -> dict[str, Library]:
    """The libraries that a consumer could have linked to and loaded, by that name."""
    found = (offer.find(each.name) for each in offer.libraries if not each.is_private)
    return {each.name: each for each in found if each is not None}


def _compare(name: str, before: Library, new: Libraries, is_counted: bool) -> Iterator[Finding]:
    severity: Severity = "break" if is_counted else "info"
    after = new.find(
        name, (CONDA_LIBRARIES,) if f"{CONDA_LIBRARIES}/{name}" in before.paths else ()
    )
    if after is None:
        alike = some_of(sorted({each.name for each in new.alike(name)} - {name})) or None
        fix = "Restore it, or rebuild them and keep their pins below this release."
        cause = "Consumers that link to it fail to load: cannot open shared object file."
        yield Finding(LIBRARY_MISSING, severity, name, None, name, alike, cause, fix)
        return
    if error := before.error or after.error:
        yield unknown(name, f"It cannot be read: {error}.", "Build it again.")
        return
    if is_counted:
        yield from _moved(name, before, after, new)
    for version, symbols in before.exports.items():
        is_public = is_counted and "PRIVATE" not in version.upper()
        if version and after.lacks_version(version):
            cause = "Consumers that use any of its symbols fail to load: version not found."
            held, level = counted(len(symbols), "symbol"), severity if is_public else "info"
            yield Finding(VERSION_MISSING, level, name, version, held, None, cause, RESTORE)
        else:
            yield from _lost(name, version, before, new, is_public)
            cause = "Consumers that use it load, and may then crash or go wrong."
            for each in changed_symbols(symbols, before, after, "break" if is_public else "info"):
                yield replace(each, cause=cause, fix=RESTORE)


def _lost(
    name: str, version: str, before: Library, new: Libraries, is_public: bool
) -> Iterator[Finding]:
    scope = new.loaded_with((name,)) if ".so" in name else new.with_reexported(name)
    weak, unnamed = before.copies, set(before.unnamed)
    for symbol in before.exports[version]:
        # An export with a name is linked to by that, so its ordinal is free to change.
        if names.is_the_linkers(symbol) or (symbol[:1] == "#" and symbol not in unnamed):
            continue
        if not new.binds(symbol, version, scope):
            severity: Severity = "warning" if symbol in weak else "break"
            if not is_public or (names.is_of_the_runtime(symbol) and symbol in weak):
                severity = "info"
            cause = _CAUSES[severity]
            yield Finding(
                SYMBOL_MISSING, severity, name, symbol, version or None, None, cause, RESTORE
            )
