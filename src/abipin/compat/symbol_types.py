"""Changes that the loader does not notice, behind the symbols that a consumer needs."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import msgspec
from packaging.version import Version

from abipin.compat.judge import Consumer, Fit
from abipin.compat.release_reader import ReleaseReader, SnapshotRequest
from abipin.contracts import capable
from abipin.contracts.capabilities import DescribesSymbols, LinksLibraries
from abipin.contracts.needs import Needs
from abipin.errors import AbipinError
from abipin.findings import NOT_CHECKED, NOT_COMPARED, REBUILD, UNKNOWN, Finding, unknown
from abipin.packages.build_record import built_against
from abipin.sources.catalog import Candidate, Catalog
from abipin.sources.refs import nearest_file
from abipin.sources.split_packages import files_beside, files_listed
from abipin.versions import release_version, same_version

_TRIES_FROM_EACH_END = 3


class SymbolTypes:
    """Compares what one consumer's symbols reach, since the release that it was built against."""

    def __init__(
        self,
        consumer: Consumer,
        taken: Needs,
        catalog: Catalog,
        reader: ReleaseReader,
        loads_with: Callable[[Candidate], bool],
    ) -> None:
        self._consumer, self._catalog, self._reader = consumer, catalog, reader
        self._loads_with = loads_with
        linking = capable(LinksLibraries, taken.contracts)
        self._needs = [need for each in linking for need in taken.of(each.name) if need.symbol]
        self._recorded = built_against(consumer.host, catalog.project.provider)

    def applied(self, candidate: Candidate, fit: Fit) -> Fit:
        """The fit with a release that it loads with, after each contract has compared it."""
        if self._needs:
            for contract in capable(DescribesSymbols, self._catalog.project.contracts):
                fit = self._under(contract, candidate, fit)
        return fit

    def _under(self, contract: DescribesSymbols[Any], candidate: Candidate, fit: Fit) -> Fit:
        try:
            offer = self._offer(contract, candidate)
            if offer is None or not contract.describes(self._needs, offer):
                return fit  # which spares fetching another release
            is_own = fit.release == self._recorded
            origins = [candidate] if is_own else self._origins
            offers = [(each, self._offer(contract, each)) for each in origins]
        except AbipinError as error:
            return _noted(fit, error.cause)
        since = {
            origin: list(contract.symbol_changes(self._needs, built, offer))
            for origin, built in offers
            if built is not None and contract.describes(self._needs, built)
        }
        if not since:
            why = "the release that it was built with was not found, or has no headers"
            return _noted(fit, why) if contract.declares_types else fit
        fit = fit.bound_by(_concluded(since))
        is_seen = all(each.rule != NOT_CHECKED for found in since.values() for each in found)
        if contract.declares_types and is_seen:
            return replace(fit, checked={**fit.checked, contract.name: len(self._needs)})
        return fit

    def _offer(self, contract: DescribesSymbols[Any], candidate: Candidate) -> Any:
        is_read = contract.name in self._consumer.contracts
        contracts = self._consumer.contracts if is_read else frozenset([contract.name])
        offer = contract.load(self._reader.read(SnapshotRequest(candidate, contracts)))
        if contract.declares_types and offer is not None and contract.is_empty(offer):
            for holder in self._development_packages(candidate):
                offer = contract.load(self._reader.read(SnapshotRequest(holder, contracts)))
                if not contract.is_empty(offer):
                    break
        return offer

    def _development_packages(self, candidate: Candidate) -> Iterator[Candidate]:
        """This release of each package that the consumer's build had in the provider's version
        and under a like name, as it has zlib with libzlib."""
        file, host = candidate.files[0], self._consumer.host or {}
        selection = replace(self._catalog.selection, platform=self._consumer.package.platform)
        stem = file.name.removeprefix("lib")
        for name, each in host.items():
            is_alike = name != file.name and stem in name and each.version
            if is_alike and release_version(each.version) == self._recorded:
                listed = files_beside(file, name) or files_listed(file, name, selection)
                same = [other for other in listed if same_version(other.version, file.version)]
                twins = [other for other in same if other.build == file.build]
                if found := nearest_file(twins or same, selection):
                    yield replace(candidate, files=(found,))

    @cached_property
    def _origins(self) -> list[Candidate]:
        """The release that it records, or else the oldest and newest that it may have had."""
        package = self._consumer.package
        if self._recorded:
            return list(filter(None, [self._catalog.find(self._recorded, package)]))
        files = self._catalog.files()
        with contextlib.suppress(AbipinError):
            files += self._catalog.around(package)
        pins, built = self._consumer.pins.on(*self._catalog.names), package.uploaded
        out = {
            release_version(file.version)
            for file in files
            if not (built and file.uploaded and file.uploaded > built)
        }
        versions = sorted(each for each in out if self._catalog.admits(pins, each))
        ends = (next(self._matching(each), None) for each in (versions, reversed(versions)))
        return list(dict.fromkeys(filter(None, ends)))

    def _matching(self, versions: Iterable[Version]) -> Iterator[Candidate]:
        for version in itertools.islice(versions, _TRIES_FROM_EACH_END):
            found = self._catalog.find(version, self._consumer.package)
            if found and self._loads_with(found):
                yield found


def doubted_unless_compared(fit: Fit) -> Fit:
    """The fit with a release that the pin shuts out. That it loads is no reason to let it in."""
    declaring = (each for each in capable(DescribesSymbols) if each.declares_types)
    if fit.verdict != "ok" or any(fit.checked.get(each.name) for each in declaring):
        return fit
    if not any(each.rule in (NOT_COMPARED, NOT_CHECKED) for each in fit.findings):
        cause = "no header shows its types, so it is left out of the range"
        note = Finding(NOT_COMPARED, "info", None, cause=cause, fix="test the pair")
        fit = fit.with_findings([*fit.findings, note])
    return replace(fit, is_doubted=True)


def _concluded(since: dict[Candidate, list[Finding]]) -> Sequence[Finding]:
    """Risky if there is a change since every origin, and unknown if since only some."""
    changed = {
        origin: changes
        for origin, found in since.items()
        if (changes := [each for each in found if each.rule not in (UNKNOWN, NOT_CHECKED)])
    }
    if not changed:
        return list(dict.fromkeys(each for found in since.values() for each in found))
    origin, changes = changed.popitem()
    label = f"{origin.name} {origin.version}"
    if len(changed) + 1 < len(since):
        cause = f"it may crash if it was built with {label}: {changes[0].cause}"
        return [unknown(None, cause, "pin the release that it was built with")]
    return [
        msgspec.structs.replace(
            each, cause=f"it loads, but may crash: {each.cause}, since {label}", fix=REBUILD
        )
        for each in changes
    ]


def _noted(fit: Fit, why: str) -> Fit:
    cause = f"its types were not compared: {why}"
    fix = "check against the release that it was built with too"
    note = Finding(NOT_COMPARED, "info", None, cause=cause, fix=fix)
    return fit.with_findings(dict.fromkeys([*fit.findings, note]))
