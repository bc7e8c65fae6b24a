"""The dynamic loader's search for libraries, as ld.so(8) describes it, within one package.

A consumer's binaries and a provider's are both followed with it. Folders are named as `folder_of`
names them.
"""

import posixpath
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from abipin.contracts.linked import file_name

CONDA_LIBRARIES = "/lib"
# Paths below site-packages start there. In a conda package it lies this deep in the prefix.
_CONDA_SITE = "/lib/python/site-packages"
_ANY_CONDA_SITE = re.compile(r"^/lib/python[\d.]+t?/site-packages")
_ORIGIN = re.compile(r"\$(ORIGIN|\{ORIGIN\})(?=/|$)")
_CONDA_PLACEHOLDER = "_placehold"  # in a path that the installer will make lead into the prefix


class Loadable(Protocol):
    """What the search reads of a binary. `Linkage` explains each."""

    @property
    def soname(self) -> str | None: ...
    @property
    def needed(self) -> Sequence[str]: ...
    @property
    def search_path(self) -> Sequence[str] | None: ...
    @property
    def has_runpath(self) -> bool: ...


class Place(NamedTuple):
    """A binary, and the folder that it was opened in, which is its $ORIGIN even through a link."""

    path: str
    folder: str


@dataclass(frozen=True)
class Lookup:
    """The search for one library. It is made once in a process, for the first binary that asks."""

    name: str
    user: str
    folders: tuple[str, ...]  # in the order of the search
    inherited: tuple[str, ...]  # the RPATHs that the library's own searches will use too
    is_by_path: bool  # whether it is asked for by its path, so that no other file will do
    # Whether the package has it, and the search is known not to lead there.
    is_astray: bool = False


@dataclass
class Process:
    """What is loaded. All of it is in the scope in which ELF's symbols are looked up."""

    loaded: dict[str, None] = field(default_factory=dict)  # paths, in the order of loading
    lookups: dict[str, Lookup] = field(default_factory=dict)  # by the library's name


def folder_of(path: str, kind: str) -> str:
    """The folder that a file is installed in. It starts with a slash outside a wheel's site."""
    site = _CONDA_SITE if kind == "conda" else ""
    return posixpath.dirname(path if path.startswith("/") else posixpath.join(site, path)) or "."


def library_name(entry: str) -> str:
    """The file name in a DT_NEEDED entry. A path that leads to no package is left whole."""
    is_in_a_package = _ORIGIN.match(entry) or _CONDA_PLACEHOLDER in entry
    return posixpath.basename(entry) if is_in_a_package else entry


class Loader:
    """Finds the libraries of one package. `paths` has each file's own path and its links'."""

    def __init__(
        self, binaries: Mapping[str, Loadable], paths: Mapping[str, Sequence[str]], kind: str
    ) -> None:
        self._binaries, self._kind = binaries, kind
        self._by_file_name: dict[str, list[Place]] = defaultdict(list)
        self._by_soname: dict[str, list[Place]] = defaultdict(list)
        for own, all_paths in paths.items():
            for path in all_paths:
                self._by_file_name[file_name(path)].append(Place(own, folder_of(path, kind)))
            if own in binaries and (soname := binaries[own].soname):
                self._by_soname[soname].append(self.place_of(own))

    def place_of(self, path: str) -> Place:
        """A binary that is opened by its own path."""
        return Place(path, folder_of(path, self._kind))

    def files_named(self, name: str) -> Sequence[Place]:
        """The files and links with this name, wherever they lie."""
        return self._by_file_name.get(name, ())

    def answering_to(self, name: str) -> Sequence[Place]:
        """What serves for the name once something has loaded it: such files, or else sonames."""
        return self.files_named(name) or self._by_soname.get(name, ())

    def search(self, name: str, folders: Iterable[str]) -> Place | None:
        """The file with this name in the first of the folders that has one."""
        files = self.files_named(name)
        return next((each for folder in folders for each in files if each.folder == folder), None)

    def load(self, roots: Iterable[Place], inherited: Sequence[str] = ()) -> Process:
        """Load binaries one after another, each with all that it needs, breadth first.

        `inherited` is the RPATH of whatever opens them. A library that no path leads to is loaded
        all the same, since code may have opened it before, and its lookup says so.
        """
        process = Process()
        for root in roots:
            pending = deque([(root, tuple(inherited), True)])
            while pending:
                place, rpath, is_known = pending.popleft()
                if place.path not in process.loaded and place.path in self._binaries:
                    process.loaded[place.path] = None
                    pending += self._look_up(process, place, rpath, is_known)
        return process

    def rpath_of(self, place: Place) -> tuple[str, ...]:
        """The folders that a binary hands down to all that it loads. A RUNPATH hands down none."""
        binary = self._binaries[place.path]
        return () if binary.has_runpath else _expanded(binary.search_path or (), place.folder)

    def _look_up(
        self, process: Process, place: Place, inherited: tuple[str, ...], is_known: bool
    ) -> list[tuple[Place, tuple[str, ...], bool]]:
        """Search for what one binary needs. Returns what is found, with the RPATH that it gets."""
        binary, found = self._binaries[place.path], list[Place]()
        inherited = tuple(dict.fromkeys((*self.rpath_of(place), *inherited)))
        folders = inherited
        if binary.has_runpath:
            folders = _expanded(binary.search_path or (), place.folder)
        is_known = is_known and self._is_known(binary.search_path)
        for entry in binary.needed:
            name, is_by_path = library_name(entry), bool(_ORIGIN.match(entry))
            if name in process.lookups:
                continue
            own = _expanded([posixpath.dirname(entry)], place.folder) if is_by_path else folders
            hit, others = self.search(name, own), self.answering_to(name)
            is_loaded = any(each.path in process.loaded for each in self._by_soname.get(name, ()))
            is_searched = is_known and _CONDA_PLACEHOLDER not in entry and not is_loaded
            is_astray = is_searched and hit is None and bool(others)
            process.lookups[name] = Lookup(name, place.path, own, inherited, is_by_path, is_astray)
            if not is_loaded:
                found += [hit] if hit else others
        return [(each, inherited, is_known) for each in found]

    def _is_known(self, search_path: Sequence[str] | None) -> bool:
        """Whether all its folders are known. In conda, an absolute one may be anywhere."""
        if search_path is None:
            return False
        is_absolute = any(each.startswith("/") for each in search_path)
        has_variable = any("$" in _ORIGIN.sub("", each) for each in search_path)
        return not (has_variable or (is_absolute and self._kind == "conda"))


def _expanded(entries: Iterable[str], origin: str) -> tuple[str, ...]:
    """The folders among the entries that are relative to the binary. The rest are the host's."""
    relative = (
        origin.rstrip("/") + each[found.end() :] or "/"
        for each in entries
        if (found := _ORIGIN.match(each))
    )
    folders = (_ANY_CONDA_SITE.sub(_CONDA_SITE, posixpath.normpath(each)) for each in relative)
    return tuple(dict.fromkeys(folders))
