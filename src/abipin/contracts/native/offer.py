"""The shared libraries that a provider ships, and what each exports."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import msgspec

from abipin.binary.linkage import Import, Linkage
from abipin.contracts.linked import Linked, file_name
from abipin.contracts.native import names
from abipin.contracts.native.loader import CONDA_LIBRARIES, Loader, Place, Process
from abipin.contracts.needs import Need

_MAX_FORWARDS = 16


class Library(msgspec.Struct, frozen=True, omit_defaults=True, dict=True):
    """One shared library. With an `error`, nothing is known of its content."""

    paths: tuple[str, ...]  # its own, then those of the links to it
    soname: str | None = None
    needed: tuple[str, ...] = ()
    exports: dict[str, tuple[str, ...]] = {}  # the next four are as in Linkage
    old_exports: tuple[str, ...] = ()
    weak_functions: tuple[str, ...] = ()
    reexported: tuple[str, ...] = ()
    has_version_table: bool = True
    is_module: bool = False
    error: str | None = None
    variables: dict[str, str] | None = None  # as in Linkage, like the next five
    weak_objects: tuple[str, ...] = ()
    search_path: tuple[str, ...] | None = None
    has_runpath: bool = False
    forwarded: dict[str, Import] = {}
    unnamed: tuple[str, ...] = ()
    # What it needs and the package does not give it. One with no name is a version.
    undefined: tuple[Import, ...] = ()

    @property
    def name(self) -> str:
        """What a binary that is linked to it asks for."""
        return self.soname or file_name(self.paths[0])

    @property
    def is_private(self) -> bool:
        """Whether no other package can be expected to link to it."""
        return self.is_module or names.is_renamed(self.name) or "/.dylibs/" in self.paths[0]

    @property
    def is_internal(self) -> bool:
        """Whether it lies in a private package, or is a plug-in in a folder of its own."""
        path = self.paths[0]
        if path.startswith("/"):
            return self.soname is None and path.count("/") > 2 and not path.endswith(".dll")
        return any(part.startswith("_") for part in path.split("/"))

    @property
    def export_count(self) -> int:
        """How many symbols it exports."""
        return sum(map(len, self.exports.values()))

    @cached_property
    def copies(self) -> frozenset[str]:
        """Its weak and unique exports, of which a consumer mostly has its own."""
        return frozenset((*self.weak_functions, *self.weak_objects))

    def answers_to(self, name: str) -> bool:
        """Whether this is its soname, or the name of its file or of a link to it."""
        return name == self.soname or name in map(file_name, self.paths)

    def defines(self, symbol: str, version: str | None) -> bool:
        """Whether glibc binds a reference to it. A definition without a version serves any."""
        if version:
            return symbol in self._by_version(version) or symbol in self._by_version("")
        return symbol in self._reachable

    def lacks_version(self, version: str) -> bool:
        """Whether the loader refuses it for that. One that defines no version gets a warning."""
        is_enforced = len(self.exports) > 1 or not self.has_version_table
        return is_enforced and version not in self.exports

    @cached_property
    def families(self) -> frozenset[str]:
        """The namespaces and prefixes of what it exports, but for copies of others' templates."""
        return frozenset(map(names.family, self._reachable - self.copies))

    @cached_property
    def _reachable(self) -> frozenset[str]:
        """The symbols that a reference without a version finds."""
        if not self.old_exports:
            return frozenset().union(*self.exports.values())
        old = set(self.old_exports)
        pairs = ((name, version) for version, each in self.exports.items() for name in each)
        return frozenset(name for name, version in pairs if f"{name}@{version}" not in old)

    @cached_property
    def _sets(self) -> dict[str, frozenset[str]]:
        return {}

    def _by_version(self, version: str) -> frozenset[str]:
        if version not in self._sets:
            self._sets[version] = frozenset(self.exports.get(version, ()))
        return self._sets[version]


class Libraries(msgspec.Struct, frozen=True, omit_defaults=True, dict=True):
    """The libraries of one release, with those of the packages that it was split into."""

    libraries: tuple[Library, ...] = ()
    is_conda: bool = False
    has_modules: bool = False
    unseen: tuple[str, ...] = ()  # why each such package that could not be read could not
    unbounded: tuple[str, ...] = ()  # a wheel's requirements that admit any version
    required: tuple[str, ...] = ()  # the packages that a conda package requires, but for its parts
    label: str = ""  # filled in from the snapshot, like the next
    package: str = ""
    programs: tuple[Library, ...] = ()  # those that export symbols, as to their plug-ins
    is_alone: bool = False  # whether it is a wheel that requires nothing
    may_preload: bool = True  # whether its Python code may open its libraries by their paths

    @cached_property
    def loader(self) -> Loader:
        """The search among its libraries."""
        paths = {each.paths[0]: each.paths for each in self.libraries}
        return Loader(self._by_path, paths, "conda" if self.is_conda else "wheel")

    def at(self, path: str) -> Library:
        """The library or program with this path of its own."""
        return self._by_path[path]

    def place(self, name: str, folders: Sequence[str] = ()) -> Place | None:
        """Where a consumer with a search path of `folders` gets a library from."""
        if found := self.loader.search(name, (*folders, CONDA_LIBRARIES)):
            return found
        if files := self.loader.files_named(name):
            # Python code often loads the libraries in site-packages before anything asks for them.
            is_searched = self.is_conda and folders
            return next((e for e in files if not (is_searched and e.path.startswith("/"))), None)
        # One that is loaded already answers to its soname. A path to its folder needs the file.
        loaded = (each for each in self.loader.answering_to(name) if not each.path.startswith("/"))
        return next((each for each in loaded if each.folder not in folders), None)

    def find(self, name: str, folders: Sequence[str] = ()) -> Library | None:
        """The library that the loader opens for `name`, on a search path of `folders`."""
        place = self.place(name, folders)
        return self.at(place.path) if place else None

    def is_missed(self, place: Place, folders: Sequence[str]) -> bool:
        """Whether a search path is meant for a library in site-packages, and does not lead to it.

        It is meant for it if it leads next to its folder, and nothing else would load it.
        """
        if self.may_preload or place.path.startswith("/") or place.folder in folders:
            return False
        own = posixpath.dirname(place.path)
        near = posixpath.dirname(place.folder) if "/" in own else place.folder
        return any(f"{each}/".startswith(f"{near}/") for each in folders)

    def has(self, name: str) -> bool:
        """Whether a library has this file name or soname."""
        return bool(self.loader.answering_to(name))

    def homes_of(self, name: str) -> list[str]:
        """The packages that it requires and that a library is named after."""
        return [each for each in self.required if names.is_named_after(each, name)]

    def has_lost(self, name: str, user: Library) -> bool:
        """Whether it lacks a library that only it could bring: one that extends `user`'s name."""
        own = names.stem(user.name)
        if self.has(name) or self.unseen or names.is_of_the_system(name) or not own:
            return False
        relatives = (each for each in self.required if own in each or each in names.stem(name))
        is_known = self.is_conda or self.is_alone  # a wheel's requirements are not kept
        return is_known and names.stem(name).startswith(own) and not any(relatives)

    def alike(self, name: str) -> list[Library]:
        """The public libraries that differ from `name` only in their version."""
        return self._by_stem.get(names.stem(name), [])

    def scope(self, need: Need) -> Sequence[Library]:
        """The provider's libraries in which the loader looks for a symbol."""
        if not (need.module or need.libraries):  # so it counts on what was loaded for all to see
            return self._public
        if need.module and not need.version:  # PE and Mach-O search only the one that is named
            return self.with_reexported(need.module)
        if not need.module:
            return self.loaded_with(need.libraries)
        return self.loaded_with((need.module, *(need.loading.beside if need.loading else ())))

    def global_scope(self, need: Need) -> Sequence[Library]:
        """As `scope`, and for a plug-in the programs that may open it, with their libraries."""
        if need.loading and need.loading.is_plug_in and self.programs:
            return [*self._hosts, *self.scope(need)]
        return self.scope(need)

    def loaded_with(self, linked: tuple[str, ...]) -> Sequence[Library]:
        """Those of these libraries that it has, and all of its own that they load."""
        if linked not in self._scopes:
            process = self.loader.load(filter(None, map(self.place, linked)))
            self._scopes[linked] = self.loaded_in(process)
        return self._scopes[linked]

    def loaded_in(self, process: Process) -> list[Library]:
        """The libraries in a process of its `loader`."""
        return [self.at(path) for path in process.loaded]

    def with_reexported(self, name: str) -> Sequence[Library]:
        """A library, and those whose exports count as its own."""
        if name not in self._scopes:
            found: dict[str, Library] = {}
            pending = [name]
            while pending:
                each = self.find(pending.pop(0))
                if each is not None and each.paths[0] not in found:
                    found[each.paths[0]] = each
                    pending += each.reexported
            self._scopes[name] = list(found.values())
        return self._scopes[name]

    def binds(self, symbol: str, version: str | None, scope: Iterable[Library]) -> bool:
        """Whether the loader finds a symbol in these libraries, or where they forward it to."""
        return any(each.defines(symbol, version) and self._leads_on(each, symbol) for each in scope)

    def _leads_on(self, library: Library, symbol: str) -> bool:
        for _ in range(_MAX_FORWARDS):
            if symbol not in library.forwarded:
                return True
            symbol, name, _version = library.forwarded[symbol]
            target = self.find(name)
            if target is None:
                return not self.has_lost(name, library)
            if not (target.error or target.defines(symbol, None)):
                return False
            library = target
        return False

    @cached_property
    def _scopes(self) -> dict[object, list[Library]]:
        return {}

    @cached_property
    def _public(self) -> list[Library]:
        return [each for each in self.libraries if not each.is_private]

    @cached_property
    def _hosts(self) -> list[Library]:
        places = (self.loader.place_of(each.paths[0]) for each in self.programs)
        return self.loaded_in(self.loader.load(places))

    @cached_property
    def _by_path(self) -> dict[str, Library]:
        return {each.paths[0]: each for each in (*self.programs, *self.libraries)}

    @cached_property
    def _by_stem(self) -> dict[str, list[Library]]:
        found = defaultdict(list)
        for library in (each for each in self.libraries if not each.is_private):
            for stem in {
                names.stem(name) for name in (library.name, *map(file_name, library.paths))
            }:
                found[stem].append(library)
        return dict(found)


def libraries_of(packages: Sequence[Linked], requirements: Iterable[str]) -> tuple[Library, ...]:
    """The libraries of packages that are installed together, and that require `requirements`."""
    return tuple(libraries_in(together(packages, requirements)))


def together(packages: Sequence[Linked], requirements: Iterable[str]) -> Linked:
    """Packages that are installed together, and that require `requirements`, as one."""
    first = packages[0]
    modules = {path: name for each in packages for path, name in each.modules.items()}
    whole = Linked(first.kind, first.platform, modules)
    for each in packages:
        whole.binaries |= each.binaries
        whole.links |= each.links
        whole.unread |= each.unread
    # A link may lead into a package that this one requires, as those of conda-forge's BLAS do.
    stems = tuple(filter(None, (name.removeprefix("lib") for name in requirements)))
    for target in set(whole.links.values()) - {*whole.links, *whole.binaries, *whole.unread}:
        if re.search(r"\.(so|dylib)\b", target) and names.stem(file_name(target)).startswith(stems):
            whole.unread[target] = f"it is a link to {file_name(target)}, of another package"
    return whole


def programs_in(linked: Linked) -> Iterator[Library]:
    """The programs that export symbols of their own, which plug-ins may count on."""
    for path, linkage in sorted(linked.binaries.items()):
        if linkage.is_program and linkage.search_path is not None:
            program = _library((path,), linkage, is_module=False)
            own = (name for each in program.exports.values() for name in each)
            if any(name not in program.copies and not names.is_the_linkers(name) for name in own):
                yield msgspec.structs.replace(program, variables=None)


def libraries_in(linked: Linked) -> Iterator[Library]:
    """The binaries that another may link to."""
    for path, (own, *links) in sorted(linked.paths_to().items()):
        paths, is_module = (own, *sorted(links)), path in linked.modules
        linkage = linked.binaries.get(path)
        if linkage is None:
            if not is_module:
                yield Library(paths, error=linked.unread[path])
        # Nothing links to a program, or to a module that gives no name to link by.
        elif not linkage.is_program and (linkage.soname or not is_module):
            yield _library(paths, linkage, is_module)


def _library(paths: tuple[str, ...], linkage: Linkage, is_module: bool) -> Library:
    return Library(
        paths,
        linkage.soname,
        tuple(linkage.needed),
        {version: tuple(sorted(each)) for version, each in linkage.exports.items()},
        tuple(sorted(linkage.old_exports)),
        tuple(sorted(linkage.weak_functions)),
        tuple(linkage.reexported),
        linkage.has_version_table,
        is_module,
        variables=None if linkage.variables is None else dict(linkage.variables),
        weak_objects=tuple(sorted(linkage.weak_objects)),
        search_path=None if linkage.search_path is None else tuple(linkage.search_path),
        has_runpath=linkage.has_runpath,
        forwarded=dict(linkage.forwarded),
        unnamed=tuple(linkage.unnamed),
    )
