"""The shared libraries that a provider ships, and what each exports."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import msgspec

from abipin.contracts.linked import Linked, file_name
from abipin.contracts.native import names
from abipin.contracts.native.needs import folder_of
from abipin.contracts.needs import Need

_CONDA_LIBRARIES = "/lib"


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
    variables: dict[str, str] | None = None  # as in Linkage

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
        return frozenset(map(names.family, self._reachable.difference(self.weak_functions)))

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

    def find(self, name: str, folders: Sequence[str] = ()) -> Library | None:
        """The library that the loader opens for `name`, on a search path of `folders`."""
        if found := self._by_file_name.get(name):
            kind = "conda" if self.is_conda else "wheel"
            places = {folder_of(path, kind): library for path, library in reversed(found)}
            for folder in (*folders, _CONDA_LIBRARIES):
                if folder in places:
                    return places[folder]
            # Python code often loads the libraries in site-packages before anything asks for them.
            usable = (lib for path, lib in found if not (folders and path.startswith("/")))
            return next(usable, None) if self.is_conda else found[0][1]
        library = self._by_soname.get(name)
        if library is None or library.paths[0].startswith("/"):
            return None
        # One that is loaded already answers to its soname. A path to its folder needs the file.
        kind = "conda" if self.is_conda else "wheel"
        return None if folder_of(library.paths[0], kind) in folders else library

    def has(self, name: str) -> bool:
        """Whether a library has this file name or soname."""
        return name in self._by_file_name or name in self._by_soname

    def alike(self, name: str) -> list[Library]:
        """The public libraries that differ from `name` only in their version."""
        return self._by_stem.get(names.stem(name), [])

    def scope(self, need: Need) -> list[Library]:
        """The libraries in which the loader looks for a symbol."""
        key = (need.module, need.libraries, bool(need.version))
        if key not in self._scopes:
            self._scopes[key] = self._scope(*key)
        return self._scopes[key]

    def _scope(self, library: str, linked: Sequence[str], is_versioned: bool) -> list[Library]:
        if not (library or linked):  # so it counts on what was loaded for all to see
            return [each for each in self.libraries if not each.is_private]
        found: dict[int, Library] = {}
        pending = [library] if library else list(linked)
        while pending:
            each = self.find(pending.pop(0))
            if each is not None and id(each) not in found:
                found[id(each)] = each
                # ELF searches every loaded library. PE and Mach-O search the one that is named.
                pending += each.needed if is_versioned or not library else each.reexported
        return list(found.values())

    @cached_property
    def _scopes(self) -> dict[object, list[Library]]:
        return {}

    @cached_property
    def _by_file_name(self) -> dict[str, list[tuple[str, Library]]]:
        found = defaultdict(list)
        for library in self.libraries:
            for path in library.paths:
                found[file_name(path)].append((path, library))
        return dict(found)

    @cached_property
    def _by_soname(self) -> dict[str, Library]:
        return {each.soname: each for each in reversed(self.libraries) if each.soname}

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
    return tuple(_libraries(whole))


def _libraries(linked: Linked) -> Iterator[Library]:
    for path, (own, *links) in sorted(linked.paths_to().items()):
        paths, is_module = (own, *sorted(links)), path in linked.modules
        linkage = linked.binaries.get(path)
        if linkage is None:
            if not is_module:
                yield Library(paths, error=linked.unread[path])
        # Nothing links to a program, or to a module that gives no name to link by.
        elif not linkage.is_program and (linkage.soname or not is_module):
            yield Library(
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
            )
