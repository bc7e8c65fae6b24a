"""The libraries, symbols and symbol versions that one release has lost since another."""

from collections.abc import Iterator

from msgspec.structs import replace

from abipin.contracts.native import names
from abipin.contracts.native.fit import SYMBOL_MISSING, VERSION_MISSING
from abipin.contracts.native.needs import SYMBOL
from abipin.contracts.native.offer import Libraries, Library
from abipin.contracts.native.variables import changed_symbols
from abipin.contracts.needs import Need
from abipin.findings import ADDED, LIBRARY_MISSING, RESTORE, Finding, Severity, unknown
from abipin.text import counted, some_of

# Older linkers export these from every library.
_LINKERS_OWN = frozenset(
    [
        "_init",
        "_fini",
        "_end",
        "_edata",
        "__bss_start",
        "__bss_start__",
        "__bss_end__",
        "_bss_end__",
        "__end__",
    ]
)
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


def _public(offer: Libraries) -> dict[str, Library]:
    """The libraries that a consumer could have linked to and loaded, by that name."""
    found = (offer.find(each.name) for each in offer.libraries if not each.is_private)
    return {each.name: each for each in found if each is not None}


def _compare(name: str, before: Library, new: Libraries, is_counted: bool) -> Iterator[Finding]:
    severity: Severity = "break" if is_counted else "info"
    after = new.find(name, ("/lib",) if f"/lib/{name}" in before.paths else ())
    if after is None:
        alike = some_of(sorted({each.name for each in new.alike(name)} - {name})) or None
        fix = "Restore it, or rebuild them and keep their pins below this release."
        cause = "Consumers that link to it fail to load: cannot open shared object file."
        yield Finding(LIBRARY_MISSING, severity, name, None, name, alike, cause, fix)
        return
    if error := before.error or after.error:
        yield unknown(name, f"It cannot be read: {error}.", "Build it again.")
        return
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
    is_elf = ".so" in name
    libraries = (name,) if is_elf and not version else ()
    scope = new.scope(
        Need("" if libraries else name, "", SYMBOL, version=version, libraries=libraries)
    )
    weak = set(before.weak_functions)
    for symbol in before.exports[version]:
        if symbol in _LINKERS_OWN or symbol[:1] == "#":
            continue
        if not any(each.defines(symbol, version) for each in scope):
            severity: Severity = "warning" if symbol in weak else "break"
            if not is_public or (names.is_of_the_runtime(symbol) and symbol in weak):
                severity = "info"
            cause = _CAUSES[severity]
            yield Finding(
                SYMBOL_MISSING, severity, name, symbol, version or None, None, cause, RESTORE
            )
