"""Cython's contract: the functions, variables and types that one module cimports from another."""

import re
from collections.abc import Collection, Iterable, Sequence

from msgspec.structs import replace

from abipin.contracts.base import Inspection
from abipin.contracts.capabilities import (
    Binary,
    ComparesTypes,
    ExplainsErrors,
    ImportsProvider,
    Reach,
    ReadsBinaries,
    Types,
)
from abipin.contracts.cython import fit
from abipin.contracts.cython.model import Module, Modules, Pxd
from abipin.contracts.needs import Need, Needs, Unread
from abipin.findings import Finding
from abipin.packages.package import LocalPackage
from abipin.packages.snapshot import Snapshot
from abipin.platforms import NOARCH


class Cython(
    ReadsBinaries[Modules],
    ImportsProvider[Modules],
    ComparesTypes[Modules],
    ExplainsErrors[Modules],
):
    """What is slow to load is imported on use."""

    name = "cython"
    version = 15
    offer_type = Modules
    decodes = True
    # Cython writes the same signatures for every platform, though sizes and modules may differ.
    portable_rules = ("signature-changed", "capi-missing", "function-removed")

    def needs(self, binary: Binary) -> Needs:
        from abipin.contracts.cython.reader import read_module

        return read_module(binary.data, binary.module, binary.platform, binary.own_modules)

    def offers(self, package: LocalPackage, inspection: Inspection) -> Modules:
        if inspection.depth == "names":
            shipped = sorted({*package.extension_modules, *package.python_modules})
            return Modules(other_modules=tuple(shipped))
        from abipin.contracts.cython.offers import read_offers

        return read_offers(package, inspection)

    def claim(self, need: Need, offer: Modules, other_requirements: Collection[str]) -> int:
        return fit.claim(need, offer, other_requirements)

    def fit(self, need: Need, offer: Modules) -> Iterable[Finding]:
        return fit.fit(need, offer)

    def diff(self, old: Modules, new: Modules, private: bool) -> Iterable[Finding]:
        from abipin.contracts.cython.diff import diff

        return diff(old, new, private=private)

    def types_in_reach(self, needs: Sequence[Need], built: Modules, reach: Reach) -> Types:
        from abipin.contracts.cython.header_texts import own_constants
        from abipin.contracts.cython.reach import types_in_reach

        called = {need.module for need in needs if need.kind != "type"}
        return {*types_in_reach(needs, built, reach), *own_constants(built, called)}

    def type_changes(self, types: Types, built: Modules, offer: Modules) -> Iterable[Finding]:
        from abipin.contracts.cython.diff import type_changes

        return type_changes(types, built, offer)

    def declaring_modules(self, offer: Modules) -> Collection[str]:
        return offer.pxds.keys()

    def failures(self, offer: Modules) -> dict[str, str]:
        parts: list[tuple[str, Module | Pxd]] = [*offer.pxds.items(), *offer.modules.items()]
        return {name: part.error for name, part in parts if part.error}

    def not_imported(self, offer: Modules) -> Collection[str]:
        return offer.other_modules

    def may_use(self, unread: Unread, offer: Modules) -> bool:
        """Whether the provider's name is among the module's strings, as a cimported one is."""
        if unread.mentions is None:
            return offer.platform != NOARCH  # pure Python has nothing to cimport
        tops = (name for name in fit.packages_of(offer) if "." not in name)
        pattern = re.compile(rf"({'|'.join(map(re.escape, tops))})(\.|$)")
        return any(map(pattern.search, unread.mentions))

    def varies_with_python(self, need: Need) -> bool:
        return need.kind == "type"  # its size does

    def is_empty(self, offer: Modules) -> bool:
        return not (offer.modules or offer.other_modules)

    def is_outdated(self, offer: Modules) -> bool:
        return not offer.is_detailed

    def has_binaries(self, offer: Modules) -> bool:
        return bool(offer.pxds) or any(each.compiled for each in offer.modules.values())

    def explain(self, error: str, taken: Needs, packages: Collection[str]) -> Finding | None:
        return fit.explain(error, taken, packages)

    def culprit(self, error: str) -> str | None:
        return fit.culprit(error)

    def _decoded(self, snapshot: Snapshot) -> Modules:
        identity = {"name": snapshot.name, "label": snapshot.label, "python": snapshot.python}
        identity |= {"version": snapshot.version, "platform": snapshot.platform}
        return replace(super()._decoded(snapshot), **identity)


def modules_of(snapshot: Snapshot) -> Modules:
    """What a release offers to Cython."""
    return Cython().load(snapshot) or Modules()
