"""Cython's contract: the functions, variables and types that one module cimports from another."""

import re
from collections.abc import Collection, Iterable, Sequence

from msgspec.structs import replace

from abipin.contracts.base import Binary, Contract, Inspection, Package, Reach, Types
from abipin.contracts.cython import fit
from abipin.contracts.needs import Need, Needs, Unread
from abipin.contracts.snapshot import Snapshot
from abipin.findings import Finding


class Cython(Contract[Snapshot]):
    """Its offer is the snapshot's own fields. What is slow to load is imported on use."""

    name = "cython"
    version = 10
    imports = decodes = is_exact = True
    # Cython writes the same signatures for every platform, though sizes and modules may differ.
    portable_rules = ("signature-changed", "capi-missing", "function-removed")

    def needs(self, binary: Binary) -> Needs:
        from abipin.contracts.cython.reader import read_module

        return read_module(binary.data, binary.module, binary.platform, binary.own_modules)

    def offers(self, package: Package, inspection: Inspection) -> Snapshot:
        if inspection.depth == "names":
            shipped = sorted({*package.extension_modules, *package.python_modules})
            return Snapshot("", "", "", "", "", "", {}, tuple(shipped))
        from abipin.contracts.cython.offers import read_offers

        return read_offers(package, inspection)

    def claim(self, need: Need, offer: Snapshot, other_requirements: Collection[str]) -> int:
        return fit.claim(need, offer, other_requirements)

    def fit(self, need: Need, offer: Snapshot) -> Iterable[Finding]:
        return fit.fit(need, offer)

    def diff(self, old: Snapshot, new: Snapshot, private: bool) -> Iterable[Finding]:
        from abipin.contracts.cython.diff import diff

        return diff(old, new, private=private)

    def types_in_reach(self, needs: Sequence[Need], built: Snapshot, reach: Reach) -> Types:
        from abipin.contracts.cython.reach import types_in_reach

        return types_in_reach(needs, built, reach)

    def hazards(self, types: Types, built: Snapshot, offer: Snapshot) -> Iterable[Finding]:
        from abipin.contracts.cython.diff import hazards

        return hazards(types, built, offer)

    def may_use(self, unread: Unread, offer: Snapshot) -> bool:
        """Whether the provider's name is among the module's strings, as a cimported one is."""
        tops = (name for name in fit.packages_of(offer) if "." not in name)
        pattern = re.compile(rf"({'|'.join(map(re.escape, tops))})(\.|$)")
        return unread.mentions is None or any(map(pattern.search, unread.mentions))

    def varies_with_python(self, need: Need) -> bool:
        return need.kind == "type"  # its size does

    def is_empty(self, offer: Snapshot) -> bool:
        return not (offer.modules or offer.other_modules)

    def has_binaries(self, offer: Snapshot) -> bool:
        return bool(offer.pxds) or any(each.compiled for each in offer.modules.values())

    def explain(self, error: str, taken: Needs, packages: Collection[str]) -> Finding | None:
        return fit.explain(error, taken, packages)

    def culprit(self, error: str) -> str | None:
        return fit.culprit(error)

    def store(self, snapshot: Snapshot, offer: Snapshot) -> Snapshot:
        fields = ("modules", "other_modules", "pxds", "libraries")
        return replace(snapshot, **{name: getattr(offer, name) for name in fields})

    def load(self, snapshot: Snapshot) -> Snapshot:
        return snapshot
