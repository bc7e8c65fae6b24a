"""Whether a consumer's needs fit one release: the dynamic loader's checks, made on paper."""

import re
from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace
from packaging.version import Version

from abipin.contracts.native import names
from abipin.contracts.native.loader import CONDA_LIBRARIES, Place
from abipin.contracts.native.needs import LIBRARY, SYMBOL, VERSION
from abipin.contracts.native.offer import Libraries
from abipin.contracts.native.own_needs import SYMBOL_MISSING as SYMBOL_MISSING
from abipin.contracts.native.own_needs import VERSION_MISSING, faults
from abipin.contracts.needs import Loading, Need, Needs
from abipin.findings import LIBRARY_MISSING, REBUILD, TRY_CONFIRM, Finding, unknown
from abipin.text import readable, some_of
from abipin.versions import version_order

_ANOTHER_RELEASE = "choose a release whose libraries load"

_LOADER_ERRORS = {
    LIBRARY_MISSING: r"(?P<library>[^\s:/]+)(: cannot open shared object file| => not found)",
    VERSION_MISSING: r"(?P<library>[^\s:/]+): version [`'](?P<symbol>[^']+)' not found",
    SYMBOL_MISSING: r"(undefined symbol: |: symbol )(?P<symbol>[\w.$]+)",
}


def fit_all(needs: Sequence[Need], offer: Libraries) -> Iterator[tuple[Need, Finding]]:
    """The first causes: a missing library or version stands for all that it would have brought."""
    lacking: set[tuple[str, str | None]] = set()
    for kind in (LIBRARY, VERSION, SYMBOL):
        for need in (each for each in needs if each.kind == kind):
            if lacking and _follows_from(need, lacking):
                continue
            for finding in fit(need, offer):
                yield need, finding
                if kind != SYMBOL:
                    lacking.add((need.module, need.symbol or None))


def _follows_from(need: Need, lacking: Collection[tuple[str, str | None]]) -> bool:
    is_library_lost = any((each, None) in lacking for each in (need.module, *need.libraries))
    return is_library_lost or (need.module, need.version) in lacking


def fit(need: Need, offer: Libraries) -> Iterator[Finding]:
    """What the loader would refuse of one need."""
    is_wheel = not (offer.is_conda or offer.required)
    if is_wheel and names.is_usually_installed(need.module) and not offer.has(need.module):
        return
    if need.kind == SYMBOL:
        yield from _fit_symbol(need, offer)
        return
    is_by_path = need.loading and need.loading.is_by_path
    place = (offer.loader.search if is_by_path else offer.place)(need.module, need.folders)
    if place is None:
        yield _missing(need, offer)
        return
    library = offer.at(place.path)
    if library.error:
        cause = f"{offer.label} has it, but it cannot be read: {library.error}"
        yield unknown(need.module, cause, TRY_CONFIRM)
    elif need.kind == LIBRARY:
        yield from _fit_library(need, offer, place)
    elif library.lacks_version(need.symbol):
        cause = f"{_users(need)} version {need.symbol} of {need.module}, which {offer.label} lacks"
        yield Finding(VERSION_MISSING, "break", need.module, need.symbol, cause=cause, fix=REBUILD)


def _missing(need: Need, offer: Libraries) -> Finding:
    alike = sorted({each.paths[0].lstrip("/") for each in offer.alike(need.module)})
    instead = f"; it has {some_of(alike, 3)}" if alike else ""
    cause = f"{_users(need)} {need.module}, which {offer.label} does not provide{instead}"
    if (homes := offer.homes_of(need.module)) and not alike:
        cause += f", unless it has moved to {homes[0]}, which that requires"
        return unknown(need.module, cause, f"check against {homes[0]}, or pass --confirm")
    missing = Finding(LIBRARY_MISSING, "break", need.module, cause=cause, fix=REBUILD)
    return _unless_unseen(offer, missing)


def _fit_library(need: Need, offer: Libraries, place: Place) -> Iterator[Finding]:
    """What stops a library that the provider has from being loaded for this consumer."""
    preloaded = "unless Python code loads that first"
    if offer.is_missed(place, need.folders):
        cause = (
            f"{_users(need)} {need.module}, and looks in {some_of(need.folders, 2)}, but "
            f"{offer.label} has it as {place.path}, so it is not found {preloaded}"
        )
        yield unknown(need.module, cause, TRY_CONFIRM)
        return
    loading, is_in_site = need.loading or Loading(), not place.path.startswith("/")
    is_searched = place.folder in need.folders
    if not is_searched:  # whatever else finds it may find its own needs too
        loading = replace(loading, inherited=(*loading.inherited, place.folder, CONDA_LIBRARIES))
    for fault in faults(offer, place, loading):
        cause = f"{_users(need)} {need.module}, which does not load in {offer.label}: {fault.cause}"
        if not (is_in_site and fault.rule == LIBRARY_MISSING):
            yield replace(fault, cause=cause, fix=_ANOTHER_RELEASE)
        elif is_searched:
            yield unknown(need.module, f"{cause}, {preloaded}", TRY_CONFIRM)


def _fit_symbol(need: Need, offer: Libraries) -> Iterator[Finding]:
    if offer.binds(need.symbol, need.version, offer.global_scope(need)):
        return
    scope = offer.scope(need)
    family = names.family(need.symbol)
    homes = [each.name for each in scope if need.module or family in each.families]
    library = need.module or next(iter(homes or [each.name for each in scope]), None)
    if unread := next((each for each in scope if each.error), None):
        cause = f"{offer.label} has it, but it cannot be read: {unread.error}"
        yield unknown(unread.name, cause, TRY_CONFIRM)
        return
    shown = readable(need.symbol) + (f", version {need.version}" if need.version else "")
    cause = f"{_users(need)} a symbol that {library or offer.label} lacks: {shown}"
    if target := next(
        (e.forwarded[need.symbol] for e in scope if need.symbol in e.forwarded), None
    ):
        cause += f", which it forwards to {target.name} in {target.library}"
    found = Finding(
        SYMBOL_MISSING, "break", library, need.symbol, need.version, None, cause, REBUILD
    )
    yield _unless_unseen(offer, found)


def _unless_unseen(offer: Libraries, finding: Finding) -> Finding:
    """A doubt in place of the finding, where what is missing may be in a package not read."""
    if not offer.unseen:
        return finding
    cause = f"{finding.cause}, unless a package that comes with it does: {offer.unseen[0]}"
    return unknown(finding.module, cause, "make that package available, or check against it")


def _users(need: Need) -> str:
    return f"{some_of(need.used_by, 1)} need{'s' if len(need.used_by) == 1 else ''}"


def third_libraries(needs: Sequence[Need], built: Libraries, offer: Libraries) -> Iterator[Finding]:
    """A doubt for each third package's library that `offer` needs older than `built` did.

    An installer would bring the right one, but only if a requirement told it which that is.
    """
    linked = Need("", "", SYMBOL, libraries=tuple(sorted({each.module for each in needs})))
    before = {names.stem(name): name for each in built.scope(linked) for name in each.needed}
    for name in sorted({name for each in offer.scope(linked) for name in each.needed}):
        then = before.get(names.stem(name), name)
        if offer.has(name) or _release_of(name) >= _release_of(then):
            continue
        for package in (each for each in offer.unbounded if names.is_named_after(each, name)):
            cause = (
                f"{offer.label} needs it of a third package, {package}, and admits any release of "
                f"that, while {built.label} needs {then}"
            )
            yield unknown(name, cause, f"pin {package} to a release that has it")


def _release_of(library: str) -> Version:
    return version_order(library.partition(".so.")[2])[0]


def explain(error: str) -> Finding | None:
    """The finding for one of the loader's errors, whoever's library it is about."""
    for rule, pattern in _LOADER_ERRORS.items():
        if found := re.search(pattern, error):
            library, symbol = (found.groupdict().get(part) for part in ("library", "symbol"))
            shown = error.replace(symbol, readable(symbol)) if symbol else error
            return Finding(rule, "break", library, symbol, cause=shown, fix=REBUILD)
    return None


def is_taken(finding: Finding, taken: Needs) -> bool:
    """Whether a finding of `explain` is about one of these needs."""
    return any(
        need.symbol == finding.symbol if finding.module is None else need.module == finding.module
        for need in taken.needs
    )
