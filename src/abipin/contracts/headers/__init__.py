"""The contract of C and C++ headers: the types behind a library's symbols."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from msgspec.structs import replace

from abipin.config.model import Project
from abipin.contracts.base import Inspection
from abipin.contracts.capabilities import DescribesSymbols
from abipin.contracts.headers.offer import HeaderFiles, Source, header_files
from abipin.contracts.needs import Need
from abipin.errors import AbipinError
from abipin.findings import Finding
from abipin.packages.package import LocalPackage, Package
from abipin.packages.snapshot import Snapshot
from abipin.sources.refs import Selection


class Headers(DescribesSymbols[HeaderFiles]):
    """A binary shows nothing of its headers, so this judges the symbols that the loader binds."""

    name = "headers"
    version = 5
    offer_type = HeaderFiles
    is_in_outline = False
    declares_types = True

    def offers(self, package: LocalPackage, inspection: Inspection) -> HeaderFiles:
        parts = (each for each in inspection.parts() if not isinstance(each, AbipinError))
        return header_files([package, *parts])

    def locate(self, snapshot: Snapshot, file: Package, selection: Selection) -> None:
        if (offer := self.load(snapshot)) and offer.texts:
            source = Source(file, selection.channels, tuple(_toolkit(file, selection.project)))
            snapshot.loaded[self.name] = replace(offer, source=source)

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

    def lacks_types(self, offer: HeaderFiles) -> bool:
        return not offer.texts or offer.names_no_export

    def symbol_changes(
        self, needs: Sequence[Need], built: HeaderFiles, offer: HeaderFiles
    ) -> Iterable[Finding]:
        from abipin.contracts.headers.diff import reached_changes

        return reached_changes({need.symbol for need in needs}, built, offer)

    def is_empty(self, offer: HeaderFiles) -> bool:
        return not offer.texts

    def has_binaries(self, offer: HeaderFiles) -> bool:
        return False


def _toolkit(file: Package, project: Project) -> Iterator[str]:
    """The header wheels of the line that a wheel is named for, by an ending such as `-cu12`."""
    ending = re.search(r"-[a-z]+(\d+)$", file.name)
    if ending and file.kind == "wheel":
        for each in filter(None, (project, project.builtin)):
            if line := each.lines.get(ending[1]):
                major = int(ending[1])
                yield from (f"pypi:{name}>={major},<{major + 1}" for name in line.headers)
