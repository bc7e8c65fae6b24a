"""Changes that the loader does not notice, behind the symbols that a consumer needs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from abipin.compat.judge import Consumer, Fit
from abipin.compat.origins import Origins, concluded
from abipin.compat.release_reader import ReleaseReader, SnapshotRequest
from abipin.compat.type_changes import compared, not_compared
from abipin.contracts import capable
from abipin.contracts.capabilities import DescribesSymbols, LinksLibraries
from abipin.contracts.needs import Needs
from abipin.errors import AbipinError
from abipin.findings import NOT_CHECKED, UNKNOWN, Finding
from abipin.sources.catalog import Candidate, Catalog
from abipin.sources.refs import nearest_file
from abipin.sources.split_packages import files_beside, files_listed
from abipin.versions import release_version, same_version


class SymbolTypes:
    """Compares what one consumer's symbols reach, since the release that it was built against."""

    def __init__(
        self,
        consumer: Consumer,
        taken: Needs,
        catalog: Catalog,
        reader: ReleaseReader,
        origins: Origins,
    ) -> None:
        self._consumer, self._catalog, self._reader = consumer, catalog, reader
        self._origins = origins
        linking = capable(LinksLibraries, taken.contracts)
        self._needs = [need for each in linking for need in taken.of(each.name) if need.symbol]

    def applied(self, candidate: Candidate, fit: Fit) -> Fit:
        """The fit with a release that it loads with, after each contract has compared it."""
        contracts = capable(DescribesSymbols, self._catalog.project.contracts)
        if self._needs:
            for contract in contracts:
                fit = self._under(contract, candidate, fit)
        if any(fit.checked.get(each.name) for each in contracts if each.declares_types):
            return compared(fit)
        return replace(fit, types_compared=False)

    def _under(self, contract: DescribesSymbols[Any], candidate: Candidate, fit: Fit) -> Fit:
        def compare(origin: Candidate) -> Sequence[Finding]:
            built = offer if origin.version == candidate.version else self._offer(contract, origin)
            if built is not None and contract.describes(self._needs, built):
                return list(contract.symbol_changes(self._needs, built, offer))
            if contract.declares_types:
                raise AbipinError(f"{origin.name} {origin.version} has no headers")
            return []

        try:
            offer = self._offer(contract, candidate)
            if offer is None or not contract.describes(self._needs, offer):
                return fit  # which spares fetching another release
            since = self._origins.changes_since(fit.release, compare)
        except AbipinError as error:
            return not_compared(fit, error.cause) if contract.declares_types else fit
        fit = fit.bound_by(concluded(since, self._origins))
        is_seen = all(each.rule not in (NOT_CHECKED, UNKNOWN) for f in since.values() for each in f)
        if contract.declares_types and is_seen:
            return replace(fit, checked={**fit.checked, contract.name: len(self._needs)})
        return fit

    def _offer(self, contract: DescribesSymbols[Any], candidate: Candidate) -> Any:
        is_read = contract.name in self._consumer.contracts
        contracts = self._consumer.contracts if is_read else frozenset([contract.name])
        offer = contract.load(self._reader.read(SnapshotRequest(candidate, contracts)))
        if offer is not None and contract.lacks_types(offer):
            for holder in self._development_packages(candidate):
                held = contract.load(self._reader.read(SnapshotRequest(holder, contracts)))
                if contract.tells_more(held, offer):
                    return held
        return offer

    def _development_packages(self, candidate: Candidate) -> Iterator[Candidate]:
        """This release of each package that the consumer's build had in the provider's version
        and under a like name, as it has zlib with libzlib."""
        file, host = candidate.files[0], self._consumer.host or {}
        selection = replace(self._catalog.selection, platform=self._consumer.package.platform)
        stem = file.name.removeprefix("lib")
        for name, each in host.items():
            is_alike = name != file.name and stem in name and each.version
            if is_alike and release_version(each.version) == self._origins.recorded:
                listed = files_beside(file, name) or files_listed(file, name, selection)
                same = [other for other in listed if same_version(other.version, file.version)]
                twins = [other for other in same if other.build == file.build]
                if found := nearest_file(twins or same, selection):
                    yield replace(candidate, files=(found,))
