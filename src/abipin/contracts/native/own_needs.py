"""Whether a provider's libraries load themselves, with what they need of each other."""

from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from abipin.binary.linkage import Import, Linkage
from abipin.contracts.linked import Linked
from abipin.contracts.native import names
from abipin.contracts.native.loader import CONDA_LIBRARIES, Lookup, Place, library_name
from abipin.contracts.native.offer import Libraries, Library
from abipin.contracts.needs import Loading
from abipin.findings import LIBRARY_MISSING, Finding
from abipin.text import readable

SYMBOL_MISSING, VERSION_MISSING = "symbol-missing", "symbol-version-missing"

_LINK_IT = "Define the symbol, or link to the library that does."


def with_undefined(offer: Libraries, linked: Linked) -> Libraries:
    """The offer, with what each library needs and does not get from those that it loads."""
    if all(each.is_private for each in offer.libraries):
        return offer
    hosts = (
        each for path, each in linked.binaries.items() if each.is_program or path in linked.modules
    )
    hosted = {name for each in hosts for symbols in each.exports.values() for name in symbols}
    libraries = []
    for each in offer.libraries:
        linkage = None if each.is_module else linked.binaries.get(each.paths[0])
        undefined = _undefined(each, linkage, offer, hosted) if linkage else ()
        libraries.append(replace(each, undefined=tuple(undefined)))
    return replace(offer, libraries=tuple(libraries))


def _undefined(
    library: Library, linkage: Linkage, offer: Libraries, hosted: Collection[str]
) -> Iterator[Import]:
    process = offer.loader.load([offer.loader.place_of(library.paths[0])])
    loaded = offer.loaded_in(process)
    if any(each.error for each in loaded):
        return
    own = {entry: library_name(entry) for entry in linkage.needed}
    own = {entry: name for entry, name in own.items() if _is_own(name, offer)}
    for entry, version in linkage.needed_versions:
        named = [each for each in loaded if entry in own and each.answers_to(own[entry])]
        if named and all(each.lacks_version(version) for each in named):
            yield Import("", own[entry], version)
    # What another package's library defines cannot be told from here.
    others = (name for name in process.lookups if not offer.has(name))
    is_closed = ".so" in library.name and all(map(names.has_only_versioned_symbols, others))
    for symbol, entry, version in linkage.imports:
        if entry in own:
            scope = loaded if version else offer.with_reexported(own[entry])
            if not offer.binds(symbol, version, scope):
                yield Import(symbol, own[entry], version)
        elif is_closed and not entry:
            is_bound = symbol in hosted or offer.binds(symbol, None, loaded)
            if not (is_bound or names.is_of_the_runtime(symbol)):
                yield Import(symbol)


def _is_own(name: str, offer: Libraries) -> bool:
    """Whether the provider has a library, and no other package is expected to have it too."""
    is_anothers = names.is_of_the_system(name) or offer.homes_of(name)
    return offer.has(name) and not is_anothers


def faults_of_public(offer: Libraries) -> Iterator[Finding]:
    """What stops any public library from loading, whatever links to it."""
    loading = Loading(inherited=(CONDA_LIBRARIES,) if offer.is_conda else ())
    found: dict[Finding, None] = {}
    for library in offer.libraries:
        place = offer.place(library.name, (CONDA_LIBRARIES,))
        if place and not (library.is_private or library.is_internal):
            is_site = not library.paths[0].startswith("/")
            if place.path == library.paths[0] and (is_site or _is_linkable(place, library)):
                found |= dict.fromkeys(faults(offer, place, loading))
    return iter(found)


def _is_linkable(place: Place, library: Library) -> bool:
    """Whether it lies where conda packages link to. A plug-in elsewhere counts on its host."""
    return place.folder == CONDA_LIBRARIES or library.search_path is None


def faults(offer: Libraries, place: Place, loading: Loading) -> Iterator[Finding]:
    """What the loader refuses when it opens one of the provider's libraries for a consumer."""
    process = offer.loader.load([place], loading.inherited)
    lookups = (each for name, each in process.lookups.items() if name not in loading.beside)
    if missing := [finding for each in lookups for finding in _not_found(offer, each)]:
        yield from missing
        return
    scope = offer.loaded_with(loading.beside)
    for library in offer.loaded_in(process):
        versions = {(each.library, each.version) for each in library.undefined if not each.name}
        for each in library.undefined:
            if each.name and (each.library, each.version) in versions:
                continue
            if _is_unbound(offer, library, each, scope, loading):
                yield undefined_in(library, each)


def _not_found(offer: Libraries, lookup: Lookup) -> Iterator[Finding]:
    user = offer.at(lookup.user)
    if lookup.is_astray and _is_own(lookup.name, offer):
        home = offer.loader.answering_to(lookup.name)[0].path
        if home.startswith("/") or not offer.may_preload:
            cause = f"its search path does not lead to {home.removeprefix('/')}"
            fix = "Give it a search path that leads there, such as $ORIGIN."
        else:
            return
    elif offer.has_lost(lookup.name, user):
        cause, fix = "that is not in the package", "Ship it, or require the package that does."
    else:
        return
    cause = f"{user.name} needs {lookup.name}, and {cause}"
    yield Finding(LIBRARY_MISSING, "break", user.name, lookup.name, cause=cause, fix=fix)


def _is_unbound(
    offer: Libraries, library: Library, wanted: Import, scope: Sequence[Library], loading: Loading
) -> bool:
    """Whether nothing else in the consumer's process makes up for it."""
    if not wanted.name or (wanted.library and not wanted.version):
        return True
    if offer.binds(wanted.name, wanted.version, scope):
        return False
    if wanted.library:
        return True
    family = names.family(wanted.name)
    if loading.defined is None or family in loading.defined:
        return False
    if offer.unseen or not all(map(offer.has, loading.beside)):
        return False
    if offer.binds(wanted.name, None, offer.libraries):  # then another's program may load that
        return loading.is_in_program
    # One that is named otherwise may be of the C library, which was not linked to.
    return not names.is_unlike(wanted.name, library.families, library.export_count)


def undefined_in(library: Library, wanted: Import) -> Finding:
    """The finding for a symbol or a version that a library needs and does not get."""
    if not wanted.name:
        cause = f"{library.name} needs version {wanted.version}, which {wanted.library} lacks"
        fix = "Build the two together."
        return Finding(VERSION_MISSING, "break", library.name, wanted.version, cause=cause, fix=fix)
    where = f"{wanted.library} lacks it" if wanted.library else "links to no library that has it"
    cause = f"{library.name} needs {readable(wanted.name)}, and {where}"
    return Finding(SYMBOL_MISSING, "break", library.name, wanted.name, cause=cause, fix=_LINK_IT)
