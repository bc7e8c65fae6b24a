"""The contract of C and C++ headers: the types behind a library's symbols."""

from collections.abc import Collection, Iterable, Sequence

from abipin.contracts.base import Inspection
from abipin.contracts.capabilities import DescribesSymbols
from abipin.contracts.headers.offer import HeaderFiles, header_files
from abipin.contracts.needs import Need
from abipin.errors import AbipinError
from abipin.findings import Finding
from abipin.packages.package import LocalPackage


class Headers(DescribesSymbols[HeaderFiles]):
    """A binary shows nothing of its headers, so this judges the symbols that the loader binds."""

    name = "headers"
    version = 2
    offer_type = HeaderFiles
    is_in_outline = False
    declares_types = True

    def offers(self, package: LocalPackage, inspection: Inspection) -> HeaderFiles:
        parts = (each for each in inspection.parts() if not isinstance(each, AbipinError))
        return header_files([package, *parts])

    def claim(self, need: Need, offer: HeaderFiles, other_requirements: Collection[str]) -> int:
        return 0

    def fit(self, need: Need, offer: HeaderFiles) -> Iterable[Finding]:
        return ()

    def diff(self, old: HeaderFiles, new: HeaderFiles, private: bool) -> Iterable[Finding]:
        if not old.texts:
            return ()
        from abipin.contracts.headers.diff import diff

        return diff(old, new, private)

    def describes(self, needs: Sequence[Need], offer: HeaderFiles) -> bool:
        return bool(offer.texts)

    def symbol_changes(
        self, needs: Sequence[Need], built: HeaderFiles, offer: HeaderFiles
    ) -> Iterable[Finding]:
        from abipin.contracts.headers.diff import reached_changes

        return reached_changes({need.symbol for need in needs}, built, offer)

    def is_empty(self, offer: HeaderFiles) -> bool:
        return not offer.texts

    def has_binaries(self, offer: HeaderFiles) -> bool:
        return False
