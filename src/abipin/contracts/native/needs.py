"""What a package's binaries take from libraries that it does not hold itself."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from msgspec.structs import replace

from abipin.binary.linkage import Linkage
from abipin.contracts.linked import Linked, file_name
from abipin.contracts.native import names
from abipin.contracts.needs import Need, Needs, Unread

NAME = "native"
LIBRARY, VERSION, SYMBOL = "library", "symbol-version", "symbol"

# Paths below site-packages start there. In a conda package it lies this deep in the prefix.
_CONDA_SITE = "/lib/python/site-packages"


def read_needs(linked: Linked) -> Needs:
    """The libraries, symbols and versions that a package's binaries need from outside it."""
    package = _Loader(linked)
    users = defaultdict(list)
    for path, linkage in linked.binaries.items():
        for need in package.needs_of(path, linkage):
            users[need].append(linked.label(path))
    needs = (replace(need, used_by=tuple(by)) for need, by in users.items())
    unread = (Unread(linked.label(path), reason) for path, reason in linked.unread.items())
    return Needs(tuple(needs), unread=tuple(unread))


def folder_of(path: str, kind: str) -> str:
    """The folder that a file is installed in, as `Need.folders` names it."""
    site = _CONDA_SITE if kind == "conda" else ""
    return posixpath.dirname(path if path.startswith("/") else posixpath.join(site, path))


class _Loader:
    """Follows each binary's libraries through the package, as the loader would."""

    def __init__(self, linked: Linked) -> None:
        self._linked = linked
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for path, paths in linked.paths_to().items():
            soname = linked.binaries[path].soname if path in linked.binaries else None
            for name in {*map(file_name, paths), *filter(None, [soname])}:
                self._by_name[name].append(path)
        self._loaded = {path: self._closure(path) for path in linked.binaries}
        self._exports = cache(self._read_exports)

    def needs_of(self, path: str, linkage: Linkage) -> Iterator[Need]:
        folders = self._folders(path, linkage)
        for library in filter(self._is_wanted, linkage.needed):
            yield Need(library, "", LIBRARY, folders=folders)
        for library, version in linkage.needed_versions:
            if self._is_wanted(library):
                yield Need(library, version, VERSION)
        for name, library, version in linkage.imports:
            if library and self._is_wanted(library):
                yield Need(library, name, SYMBOL, version=version or None)
        if loose := {each.name for each in linkage.imports if not each.library}:
            yield from self._without_library(path, loose)

    def _without_library(self, path: str, symbols: set[str]) -> Iterator[Need]:
        """The needs for symbols that may come from any library in the process."""
        scope = self._scope(path)
        for other in scope:
            symbols = symbols - self._exports(other)
        needed = (name for each in scope for name in self._linked.binaries[each].needed)
        others = {name for name in needed if name not in self._by_name}
        libraries = tuple(sorted(n for n in others if not names.has_only_versioned_symbols(n)))
        is_linked = any(map(self._is_wanted, libraries))
        links_python = any(name.startswith("libpython") for name in libraries)
        if is_linked or not libraries:
            for symbol in symbols:
                is_pythons = symbol.startswith(("Py", "_Py")) and not links_python
                if not (is_pythons or (not is_linked and names.is_of_the_runtime(symbol))):
                    yield Need("", symbol, SYMBOL, libraries=libraries)

    def _scope(self, path: str) -> set[str]:
        """The package's binaries that are in the process when this one is loaded."""
        binaries = self._linked.binaries
        loaders = [other for other, loaded in self._loaded.items() if path in loaded]
        scope = set().union(*(self._loaded[other] for other in loaders))
        if loaders == [path] and not binaries[path].is_program:  # it may be a program's plug-in
            scope |= {
                other
                for other, linkage in binaries.items()
                if linkage.is_program and self._hosts(other, path)
            }
        return scope

    def _hosts(self, program: str, plug_in: str) -> bool:
        imports = self._linked.binaries[plug_in].imports
        return any(each.name in self._exports(program) for each in imports if not each.library)

    def _closure(self, path: str) -> set[str]:
        binaries, loaded, pending = self._linked.binaries, {path}, [path]
        while pending:
            for name in binaries[pending.pop()].needed:
                found = {each for each in self._by_name.get(name, ()) if each in binaries} - loaded
                loaded |= found
                pending += found
        return loaded

    def _read_exports(self, path: str) -> frozenset[str]:
        return frozenset().union(*self._linked.binaries[path].exports.values())

    def _is_wanted(self, library: str) -> bool:
        return library not in self._by_name and not names.is_given(library, self._linked.kind)

    def _folders(self, path: str, linkage: Linkage) -> tuple[str, ...]:
        """Where its search path leads, as far as that is relative to the file."""
        home = folder_of(path, self._linked.kind) or "."
        entries = (each.replace("${ORIGIN}", "$ORIGIN") for each in linkage.search_path)
        relative = (home + each[7:] for each in entries if each.startswith("$ORIGIN"))
        return tuple(sorted(set(map(posixpath.normpath, relative))))
