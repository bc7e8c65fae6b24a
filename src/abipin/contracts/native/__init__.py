"""The dynamic loader's contract: needed libraries, symbols and symbol versions."""

import re
from collections.abc import Collection, Iterable, Sequence

from msgspec.structs import replace

from abipin.contracts.base import Inspection, read_linked
from abipin.contracts.capabilities import (
    Confidence,
    DescribesSymbols,
    ExplainsErrors,
    LinksLibraries,
    ReadsPackages,
)
from abipin.contracts.linked import Linked
from abipin.contracts.native import claims, fit, names, needs
from abipin.contracts.native.offer import Libraries, libraries_in, programs_in, together
from abipin.contracts.native.own_needs import with_undefined
from abipin.contracts.native.variables import changed_symbols
from abipin.contracts.needs import Need, Needs, Unread
from abipin.errors import AbipinError
from abipin.findings import Finding
from abipin.packages.package import LocalPackage
from abipin.packages.snapshot import Snapshot
from abipin.specs import name_of

_OPENS_LIBRARIES = re.compile(rb"ctypes|cffi|dlopen|load_\w*lib")


def _may_preload(packages: Sequence[LocalPackage]) -> bool:
    """Whether importing the packages may load their libraries before a consumer asks for them."""
    if any(each.module_paths for each in packages):
        return True
    with_python = (each for each in packages if each.python_modules)
    files = (f for each in with_python for f in each.read_files(lambda p: p.endswith(".py")))
    return any(_OPENS_LIBRARIES.search(text) for _, text in files)


class Native(
    ReadsPackages[Libraries],
    LinksLibraries[Libraries],
    ExplainsErrors[Libraries],
    DescribesSymbols[Libraries],
):
    """Both sides are read from the files, on any host. The host's own libraries are never read."""

    name = needs.NAME
    version = 6
    offer_type = Libraries

    def package_needs(self, package: LocalPackage, linked: Linked) -> Needs:
        return needs.read_needs(linked)

    def offers(self, package: LocalPackage, inspection: Inspection) -> Libraries:
        parts = inspection.parts()
        seen = [each for each in (package, *parts) if not isinstance(each, AbipinError)]
        required = set(map(name_of, package.requires)) - {each.name for each in seen}
        linked = together(list(map(read_linked, seen)), map(name_of, package.requires))
        libraries, programs = tuple(libraries_in(linked)), tuple(programs_in(linked))
        is_in_site = any(not each.paths[0].startswith("/") for each in libraries)
        unbounded = (text for text in package.requires if name_of(text) == text)
        offer = Libraries(
            libraries,
            is_conda=bool(libraries or programs) and package.kind == "conda",
            has_modules=bool(package.module_paths),
            unseen=tuple(each.cause for each in parts if isinstance(each, AbipinError)),
            unbounded=tuple(unbounded) if libraries and package.kind == "wheel" else (),
            required=tuple(sorted(required)) if package.kind == "conda" else (),
            programs=programs,
            is_alone=is_in_site and package.kind == "wheel" and not package.requires,
            may_preload=not is_in_site or _may_preload(seen),
        )
        return with_undefined(offer, linked)

    def claim(self, need: Need, offer: Libraries, other_requirements: Collection[str]) -> int:
        return claims.claim(need, offer, other_requirements)

    def may_claim(self, need: Need, offer: Libraries) -> bool:
        return claims.may_claim(need, offer)

    def presume(
        self, need: Need, offers: Sequence[Libraries], confidence: Confidence
    ) -> bool | None:
        return claims.presume(need, offers, confidence)

    def fit(self, need: Need, offer: Libraries) -> Iterable[Finding]:
        return fit.fit(need, offer)

    def fit_all(self, needs: Sequence[Need], offer: Libraries) -> Iterable[tuple[Need, Finding]]:
        return fit.fit_all(needs, offer)

    def doubts(
        self, needs: Sequence[Need], built: Libraries, offer: Libraries
    ) -> Iterable[Finding]:
        return fit.third_libraries(needs, built, offer)

    def diff(self, old: Libraries, new: Libraries, private: bool) -> Iterable[Finding]:
        from abipin.contracts.native.diff import diff

        return diff(old, new, private)

    def describes(self, needs: Sequence[Need], offer: Libraries) -> bool:
        libraries = [each.variables for each in offer.libraries if each.variables]
        return any(need.symbol in variables for variables in libraries for need in needs)

    def symbol_changes(
        self, needs: Sequence[Need], built: Libraries, offer: Libraries
    ) -> Iterable[Finding]:
        symbols = sorted({need.symbol for need in needs})
        for before in built.libraries:
            if after := offer.find(before.name):
                yield from changed_symbols(symbols, before, after, "warning")

    def may_use(self, unread: Unread, offer: Libraries) -> bool:
        return not all(each.is_private for each in offer.libraries)

    def is_empty(self, offer: Libraries) -> bool:
        return all(each.is_private for each in offer.libraries)

    def has_binaries(self, offer: Libraries) -> bool:
        return bool(offer.libraries or offer.has_modules or offer.unseen)

    def has_library(self, library: str, offer: Libraries) -> bool:
        return (found := offer.find(library)) is not None and not found.error

    def is_named_after(self, package: str, library: str) -> bool:
        return names.is_named_after(package, library)

    def is_runtime(self, library: str) -> bool:
        return names.has_only_versioned_symbols(library)

    def is_of_the_system(self, library: str) -> bool:
        return names.is_of_the_system(library)

    def explain(self, error: str, taken: Needs, packages: Collection[str]) -> Finding | None:
        found = fit.explain(error)
        return found if found and fit.is_taken(found, taken) else None

    def culprit(self, error: str) -> str | None:
        found = fit.explain(error)
        return found.module if found else None

    def _decoded(self, snapshot: Snapshot) -> Libraries:
        return replace(super()._decoded(snapshot), label=snapshot.label, package=snapshot.name)
