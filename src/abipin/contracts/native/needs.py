"""What a package's binaries take from libraries that it does not hold itself."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

from msgspec.structs import replace

from abipin.contracts.linked import Linked
from abipin.contracts.native import names
from abipin.contracts.native.loader import CONDA_LIBRARIES, Loader, Process, library_name
from abipin.contracts.needs import Loading, Need, Needs, Unread

NAME = "native"
LIBRARY, VERSION, SYMBOL = "library", "symbol-version", "symbol"


def read_needs(linked: Linked) -> Needs:
    """The libraries, symbols and versions that a package's binaries need from outside it."""
    package = _Package(linked)
    users: dict[Need, dict[str, None]] = defaultdict(dict)
    beside: dict[Need, frozenset[str]] = {}
    for path in linked.binaries:
        shared = package.always_beside(path)
        for need in package.needs_of(path):
            users[need][linked.label(path)] = None
            if need.version:  # it has to be found for each of its users
                beside[need] = beside.get(need, shared) & shared
    needs = []
    for need, by in users.items():
        others = beside.get(need, frozenset()) - {need.module}
        loading = Loading(beside=tuple(sorted(others))) if others else need.loading
        needs.append(replace(need, used_by=tuple(by), loading=loading))
    unread = (Unread(linked.label(path), reason) for path, reason in linked.unread.items())
    return Needs(tuple(needs), unread=tuple(unread))


@dataclass(frozen=True)
class _Start:
    """A binary that no other of the package loads, and the process that it ends up in."""

    path: str
    process: Process
    outside: frozenset[str]  # the libraries of others in it, but for the C and C++ runtimes


class _Package:
    """Loads each of a package's programs, modules and plug-ins, to see what they ask of others."""

    def __init__(self, linked: Linked) -> None:
        self._linked, self._binaries = linked, linked.binaries
        self._loader = Loader(linked.binaries, linked.paths_to(), linked.kind)
        self._exports, self._families = cache(self._read_exports), cache(self._read_families)
        self._programs = [path for path, each in linked.binaries.items() if each.is_program]
        alone = {path: self._loader.load([self._loader.place_of(path)]) for path in self._binaries}
        below = {
            other
            for path, process in alone.items()
            for other in process.loaded
            if path not in alone[other].loaded
        }
        self._starts: dict[str, list[_Start]] = defaultdict(list)  # by each binary that they load
        for path in (each for each in alone if each not in below):
            start = self._start(path, alone[path])
            for other in alone[path].loaded:
                self._starts[other].append(start)

    def always_beside(self, path: str) -> frozenset[str]:
        """The libraries of others that are loaded whenever this binary is."""
        outside = [start.outside for start in self._starts[path]]
        return frozenset.intersection(*outside) if outside else frozenset()

    def needs_of(self, path: str) -> Iterator[Need]:
        """What one binary needs from outside the package."""
        linkage = self._binaries[path]
        wanted = {entry: library_name(entry) for entry in linkage.needed}
        wanted = {entry: name for entry, name in wanted.items() if self._is_wanted(name)}
        for name in wanted.values():
            yield from (self._library(name, start) for start in self._starts[path])
        for entry, version in linkage.needed_versions:
            if entry in wanted:
                yield Need(wanted[entry], version, VERSION)
        for symbol, entry, version in linkage.imports:
            if entry in wanted:
                yield Need(wanted[entry], symbol, SYMBOL, version=version or None)
        if loose := {each.name for each in linkage.imports if not each.library}:
            yield from self._without_library(path, loose)

    def _start(self, path: str, process: Process) -> _Start:
        if host := self._host_of(path):
            places = [self._loader.place_of(each) for each in (host, path)]
            process = self._loader.load(places, self._loader.rpath_of(places[0]))
        outside = (name for name in process.lookups if not self._loader.answering_to(name))
        return _Start(
            path, process, frozenset(n for n in outside if not names.has_only_versioned_symbols(n))
        )

    def _host_of(self, path: str) -> str | None:
        """The package's program that exports most of what a binary needs, if any exports some."""
        if self._binaries[path].is_program:
            return None
        loose = {each.name for each in self._binaries[path].imports if not each.library}
        given = {each: len(loose & self._exports(each)) for each in self._programs}
        return max(filter(given.__getitem__, given), key=given.__getitem__, default=None)

    def _library(self, name: str, start: _Start) -> Need:
        lookup, linkage = start.process.lookups.get(name), self._binaries[start.path]
        if lookup is None or linkage.search_path is None:  # only ELF's search is followed
            return Need(name, "", LIBRARY)
        # A conda program, Python for one, has an RPATH that serves whatever it opens.
        is_hosted = self._linked.kind == "conda" and not linkage.is_program
        loading = Loading(
            beside=tuple(sorted(start.outside - {name})),
            inherited=(*lookup.inherited, CONDA_LIBRARIES) if is_hosted else lookup.inherited,
            defined=tuple(sorted(frozenset().union(*map(self._families, start.process.loaded)))),
            is_by_path=lookup.is_by_path,
            is_in_program=linkage.is_program,
        )
        return Need(name, "", LIBRARY, folders=lookup.folders, loading=loading)

    def _without_library(self, path: str, symbols: set[str]) -> Iterator[Need]:
        """The needs for symbols that may come from any library in the process."""
        starts = self._starts[path]
        for other in {path}.union(*(each.process.loaded for each in starts)):
            symbols = symbols - self._exports(other)
        libraries = tuple(sorted(frozenset().union(*(each.outside for each in starts))))
        is_linked = any(map(self._is_wanted, libraries))
        links_python = any(name.startswith("libpython") for name in libraries)
        loading = self._as_plug_in(path, starts, libraries)
        if is_linked or not libraries:
            for symbol in symbols:
                is_pythons = symbol.startswith(("Py", "_Py")) and not links_python
                if not (is_pythons or (not is_linked and names.is_of_the_runtime(symbol))):
                    yield Need("", symbol, SYMBOL, libraries=libraries, loading=loading)

    def _as_plug_in(
        self, path: str, starts: Iterable[_Start], libraries: Iterable[str]
    ) -> Loading | None:
        if not all(self._is_plug_in(each.path) for each in starts):
            return None
        direct = set(map(library_name, self._binaries[path].needed))
        return Loading(is_plug_in=True, indirect=tuple(n for n in libraries if n not in direct))

    def _is_plug_in(self, path: str) -> bool:
        """Whether a program opens it, as it has no soname or lies where no linker looks."""
        linkage = self._binaries[path]
        if linkage.is_program or path in self._linked.modules:
            return False
        is_apart = path.startswith("/") and self._loader.place_of(path).folder != CONDA_LIBRARIES
        return linkage.soname is None or is_apart

    def _read_exports(self, path: str) -> frozenset[str]:
        return frozenset().union(*self._binaries[path].exports.values())

    def _read_families(self, path: str) -> frozenset[str]:
        linkage = self._binaries[path]
        own = self._exports(path).difference(linkage.weak_functions, linkage.weak_objects)
        return frozenset(map(names.family, own))

    def _is_wanted(self, library: str) -> bool:
        is_own = self._loader.answering_to(library)
        return not is_own and not names.is_given(library, self._linked.kind)
