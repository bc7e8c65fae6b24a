"""Pairing each need of an installed package with the package that provides it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from msgspec.structs import replace
from packaging.utils import canonicalize_name

from abipin.compat.attribution import claim, may_use
from abipin.compat.pair import Consumer, Fit, judge
from abipin.compat.snapshots import modules_to_import, take_snapshot
from abipin.config.model import Provider
from abipin.contracts import contract_named
from abipin.contracts.base import Contract, Inspection
from abipin.contracts.native.needs import LIBRARY
from abipin.contracts.needs import Need, Needs, Unread
from abipin.contracts.snapshot import Snapshot
from abipin.doctor.environment import InstalledEnvironment, InstalledPackage
from abipin.doctor.unprovided import is_entry_point, unprovided
from abipin.findings import Finding

IMPORT_TIMEOUT = 120

Shares = dict[InstalledPackage, list[Need]]


@dataclass(frozen=True)
class Pair:
    """An installed consumer with one of its providers."""

    package: InstalledPackage
    provider: InstalledPackage | None  # None where nothing installed has what it needs
    consumer: Consumer
    taken: Needs
    fit: Fit


class Examination:
    """Finds the provider of each need, imports the providers, and has the pairs judged."""

    def __init__(
        self, environment: InstalledEnvironment, contracts: Sequence[Contract[Any]]
    ) -> None:
        self._environment, self._contracts = environment, contracts
        self._installed = {canonicalize_name(each.name) for each in environment.packages}
        # Stands for whatever has a module that no installer recorded, as in an editable install.
        self._nobody = InstalledPackage("its", "provider", environment.prefix, ())
        self.notes: list[Finding] = []  # of what is lacking and may be optional

    def pairs(self, consumers: dict[InstalledPackage, Consumer]) -> Iterator[Pair]:
        shares = {package: self._by_provider(package, each) for package, each in consumers.items()}
        wanted: dict[InstalledPackage, set[str]] = defaultdict(set)
        for by_provider in shares.values():
            for provider, needs in by_provider.items():
                wanted[provider] |= modules_to_import(Needs(tuple(needs)))
        snapshots = {each: self._imported(each, modules) for each, modules in wanted.items()}
        for package, consumer in consumers.items():
            unread = consumer.needs.unread
            for provider, needs in sorted(shares[package].items(), key=lambda each: each[0].name):
                own = self._may_use(consumer.needs.unread, [provider])
                unread = tuple(each for each in unread if each not in own)
                taken = replace(consumer.needs, needs=tuple(needs), unread=own)
                if provider is self._nobody:
                    yield from self._without_provider(package, consumer, taken, snapshots[provider])
                else:
                    fit = judge(
                        consumer, taken, provider.name, provider.version, snapshots[provider]
                    )
                    yield Pair(package, provider, consumer, taken, fit)
            others = [each for each in self._environment.packages if each is not package]
            if unread := self._may_use(unread, others):
                taken, nobody = Needs(unread=unread), self._nobody
                fit = judge(consumer, taken, nobody.name, nobody.version, self._outlines[nobody])
                yield Pair(package, None, consumer, taken, fit)

    def _without_provider(
        self, package: InstalledPackage, consumer: Consumer, taken: Needs, release: Snapshot
    ) -> Iterator[Pair]:
        """The pairs for what no installed package has. Unless it is required, it is optional."""
        nobody, is_lacking = self._nobody, bool(consumer.others_than(self._installed))
        libraries = tuple(need for need in taken.needs if not need.symbol)
        names = {need.module for need in libraries}
        if rest := tuple(need for need in taken.needs if need.module not in names):
            fit = judge(consumer, replace(taken, needs=rest), nobody.name, nobody.version, release)
            if is_lacking or (fit.verdict != "fails" and modules_to_import(taken)):
                yield Pair(package, None, consumer, replace(taken, needs=rest), fit)
        findings = list(unprovided(package, libraries, is_lacking))
        self.notes += [each for each in findings if each.severity == "info"]
        if grave := [each for each in findings if each.severity != "info"]:
            fit = Fit.of(nobody.name, nobody.version, grave)
            yield Pair(package, None, consumer, Needs(libraries), fit)

    def _may_use(
        self, unread: Iterable[Unread], providers: Sequence[InstalledPackage]
    ) -> tuple[Unread, ...]:
        """Those of the unread modules that may need something of a compiled one of `providers`."""
        outlines = [self._outlines[each] for each in providers if each.binary_paths]
        return tuple(u for u in unread if any(may_use(u, each) for each in outlines))

    def _by_provider(self, package: InstalledPackage, consumer: Consumer) -> Shares:
        others = [each for each in self._environment.packages if each is not package]
        required = consumer.others_than([])
        by_provider: Shares = defaultdict(list)
        owners: dict[tuple[str, str], InstalledPackage] = {}
        # A library's own need goes first: it has the search path, which its symbols then follow.
        for need in sorted(
            consumer.needs.needs, key=lambda each: (not each.module, bool(each.symbol))
        ):
            if not need.module:
                provider = self._of_loose_symbol(need, package, owners, others, required)
            elif (provider := owners.get((need.contract, need.module))) is None:
                provider = owners[need.contract, need.module] = self._best(
                    need, package, others, required
                )
            if provider is not None:
                by_provider[provider].append(need)
        for each in (each for each in others if canonicalize_name(each.name) in required):
            if self._may_use(consumer.needs.unread, [each]):
                by_provider.setdefault(each, [])
        return by_provider

    def _best(
        self,
        need: Need,
        package: InstalledPackage,
        others: Iterable[InstalledPackage],
        required: set[str],
    ) -> InstalledPackage:
        """The package with the best claim: of equals, a compiled and required one."""
        ranks = {}
        for each in others:
            name = canonicalize_name(each.name)
            if rank := claim(need, self._outlines[each], required - {name}):
                # What only a plug-in misses is not the fault of a stranger with a similar library.
                is_optional = not need.symbol and not any(
                    is_entry_point(package, u) for u in need.used_by
                )
                if name in required or not is_optional or self._is_met(need, each):
                    ranks[each] = (rank, bool(each.module_paths), name in required)
        return max(ranks, key=ranks.__getitem__, default=self._nobody)

    def _of_loose_symbol(
        self,
        need: Need,
        package: InstalledPackage,
        owners: dict[tuple[str, str], InstalledPackage],
        others: Sequence[InstalledPackage],
        required: set[str],
    ) -> InstalledPackage | None:
        """The package that has, or should have, a symbol that names no library."""
        homes = {name: owners.get((need.contract, name)) for name in need.libraries}
        linked = [each for each in dict.fromkeys(homes.values()) if each]
        if not need.libraries:
            linked = [each for each in others if canonicalize_name(each.name) in required]
        if owner := next((each for each in linked if claim(need, self._outlines[each], ())), None):
            return owner
        if self._nobody in linked or not need.libraries:
            return None
        anywhere = replace(need, libraries=())
        if havers := [each for each in others if claim(anywhere, self._outlines[each], ())]:
            # One that has it in a library of another name will have to have it in the right one.
            lost = (
                home
                for name, home in homes.items()
                if home in havers
                and not self._is_met(replace(need, module=name, symbol="", kind=LIBRARY), home)
            )
            return next(lost, None)
        contract = contract_named(need.contract)
        suspects = []
        for each in linked:
            # The other installed libraries have been seen to lack it.
            own = replace(need, libraries=tuple(n for n in homes if homes[n] in (each, None)))
            offer = contract.load(self._outlines[each])
            if contract.presume(own, [offer], "strong"):
                # With no library to go by, only a likeness of names makes a claim possible.
                suspects.append((contract.may_claim(anywhere, offer), each))
        is_alike, best = max(suspects, key=lambda each: each[0], default=(False, None))
        # A plain library may be a plug-in, whose program has the symbol.
        is_entry = any(is_entry_point(package, user) for user in need.used_by)
        return best if is_alike or is_entry else None

    def _is_met(self, need: Need, provider: InstalledPackage) -> bool:
        contract = contract_named(need.contract)
        return not any(contract.fit(need, contract.load(self._outlines[provider])))

    @cached_property
    def _outlines(self) -> dict[InstalledPackage, Snapshot]:
        packages = (*self._environment.packages, self._nobody)
        return {each: self._snapshot(each, (), self._contracts) for each in packages}

    def _imported(self, package: InstalledPackage, wanted: Collection[str]) -> Snapshot:
        """The outline, with what importing the wanted modules shows."""
        outline = self._outlines[package]
        if not wanted:
            return outline
        found = self._snapshot(package, wanted, [each for each in self._contracts if each.imports])
        return replace(found, contracts=outline.contracts | found.contracts)

    def declared_types(self, package: InstalledPackage, taken: Needs) -> Snapshot:
        """How an installed provider declares the types that these needs can reach."""
        inspection = Inspection(
            Provider(package.name), "declared", sorted(modules_to_import(taken))
        )
        importing = [each for each in self._contracts if each.imports]
        return take_snapshot(package, self._environment.python, inspection, importing)

    def _snapshot(
        self, package: InstalledPackage, wanted: Collection[str], contracts: Iterable[Contract[Any]]
    ) -> Snapshot:
        settings = Provider(package.name, ignored_modules=(), import_timeout=IMPORT_TIMEOUT)
        inspection = Inspection(
            settings, "wanted" if wanted else "names", wanted, [self._environment.as_it_is]
        )
        return take_snapshot(package, self._environment.python, inspection, contracts)
