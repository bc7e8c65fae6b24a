"""Which of an environment's packages each need of an installed consumer is on."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from msgspec.structs import replace
from packaging.utils import canonicalize_name

from abipin.compat.attribution.across_releases import claim, may_use
from abipin.compat.judge import Consumer
from abipin.contracts import contract_named
from abipin.contracts.capabilities import LinksLibraries
from abipin.contracts.names import LooksUpNames
from abipin.contracts.needs import Need, Needs, Unread
from abipin.packages.installed import InstalledPackage
from abipin.packages.package import LocalPackage
from abipin.packages.snapshot import Snapshot

Shares = dict[InstalledPackage | None, Needs]  # under None, what no installed package provides

_PROGRAM = re.compile(r"(Library/)?bin/[^/]+|lib/[^/]+")


def is_entry_point(package: LocalPackage, user: str) -> bool:
    """Whether it is a module, a program or a public library, and so no mere plug-in."""
    return user in package.extension_modules or bool(_PROGRAM.fullmatch(user))


def share_out(consumer: Consumer, outlines: Mapping[InstalledPackage, Snapshot]) -> Shares:
    """The consumer's needs by provider. `outlines` has every installed package's outline."""
    return _Sharing(consumer, outlines).shares()


class _Sharing:
    def __init__(self, consumer: Consumer, outlines: Mapping[InstalledPackage, Snapshot]) -> None:
        package = consumer.package
        assert isinstance(package, InstalledPackage)
        self._package, self._needs, self._required = package, consumer.needs, consumer.pins.required
        self._outlines = {other: each for other, each in outlines.items() if other is not package}
        self._declared = [o for o in self._outlines if canonicalize_name(o.name) in self._required]
        # By contract and module or library. It is None where no package has that.
        self._owners: dict[tuple[str, str], InstalledPackage | None] = {}
        # By contract and top-level package, the offers of those that have modules in it.
        self._sharers: dict[tuple[str, str], dict[InstalledPackage, Any]] = {}

    def shares(self) -> Shares:
        found: dict[InstalledPackage | None, list[Need]] = defaultdict(list)
        # A library's own need goes first: it has the search path, which its symbols then follow.
        for need in sorted(
            self._needs.needs, key=lambda each: (not each.module, bool(each.symbol))
        ):
            if need.guard:
                if owner := self._of_name(need):
                    found[owner].append(need)
            elif need.module:
                found[self._of_module(need)].append(need)
            elif owner := self._of_loose_symbol(need):
                found[owner].append(need)
        providers = dict.fromkeys([*filter(None, found), *self._declared])
        unread = {each: self._unread_on([each]) for each in providers}
        shares: Shares = {
            each: replace(self._needs, needs=tuple(found.get(each, ())), unread=unread[each])
            for each in sorted(providers, key=lambda each: each.name)
            if each in found or unread[each]
        }
        shared = {each for own in unread.values() for each in own}
        rest = tuple(each for each in self._unread_on(self._outlines) if each not in shared)
        if None in found or rest:
            shares[None] = replace(self._needs, needs=tuple(found.get(None, ())), unread=rest)
        return shares

    def _unread_on(self, providers: Iterable[InstalledPackage]) -> tuple[Unread, ...]:
        """The unread modules that may need something of a compiled one of `providers`."""
        if not self._needs.unread:
            return ()
        outlines = [self._outlines[each] for each in providers if each.binary_paths]
        return tuple(u for u in self._needs.unread if any(may_use(u, each) for each in outlines))

    def _of_name(self, need: Need) -> InstalledPackage | None:
        """The package that has, or has lost, a name. One that is not installed is not judged."""
        contract = contract_named(need.contract)
        assert isinstance(contract, LooksUpNames)
        key = (need.contract, need.module.partition(".")[0])
        if key not in self._sharers:
            offers = ((each, contract.load(outline)) for each, outline in self._outlines.items())
            self._sharers[key] = {
                e: o for e, o in offers if o and contract.shares_namespace(need, o)
            }
        sharers = self._sharers[key]
        ranks = {
            each: contract.claim(need, offer, self._others(each)) for each, offer in sharers.items()
        }
        owner = max(filter(ranks.__getitem__, ranks), key=ranks.__getitem__, default=None)
        if owner is None:
            near = (each for each in self._brought if each in sharers)
            lost = (e for e in near if contract.may_have_lost(need, sharers[e], self._others(e)))
            owner = max(lost, key=lambda each: bool(each.module_paths), default=None)
        return None if need.is_partial and owner not in self._brought else owner

    def _others(self, provider: InstalledPackage) -> set[str]:
        return self._required - {canonicalize_name(provider.name)}

    @cached_property
    def _brought(self) -> list[InstalledPackage]:
        """The packages that it requires, itself or through a metapackage."""
        names = {name for e in self._declared if not e.modules for name in e.pins().required}
        return [*self._declared, *(e for e in self._outlines if canonicalize_name(e.name) in names)]

    def _of_module(self, need: Need) -> InstalledPackage | None:
        key = (need.contract, need.module)
        if key not in self._owners:
            self._owners[key] = self._with_best_claim(need)
        return self._owners[key]

    def _with_best_claim(self, need: Need) -> InstalledPackage | None:
        """The package with the best claim: of equals, a compiled and required one."""
        # What only a plug-in misses is not the fault of a stranger with a similar library.
        is_optional = not need.symbol and not self._is_essential(need)
        ranks = {}
        for each, outline in self._outlines.items():
            name = canonicalize_name(each.name)
            rank, is_required = (
                claim(need, outline, self._required - {name}),
                name in self._required,
            )
            if rank and (is_required or not is_optional or self._is_met(need, each)):
                ranks[each] = (rank, bool(each.module_paths), is_required)
        return max(ranks, key=ranks.__getitem__, default=None)

    def _of_loose_symbol(self, need: Need) -> InstalledPackage | None:
        """The package that has, or should have, a symbol that names no library."""
        keys = {name: (need.contract, name) for name in need.libraries}
        homes = {name: self._owners.get(key) for name, key in keys.items()}
        linked = list(filter(None, dict.fromkeys(homes.values()))) if homes else self._declared
        if owner := next((each for each in linked if claim(need, self._outlines[each], ())), None):
            return owner
        is_library_lost = any(homes[name] is None and keys[name] in self._owners for name in homes)
        contract = contract_named(need.contract)
        if is_library_lost or not homes or not isinstance(contract, LinksLibraries):
            return None
        anywhere = replace(need, libraries=())
        lost = [
            home
            for name, home in homes.items()
            if home and not contract.has_library(name, contract.load(self._outlines[home]))
        ]
        if havers := [each for each, seen in self._outlines.items() if claim(anywhere, seen, ())]:
            # One that has it in a library of another name will have to have it in the right one.
            return next((each for each in lost if each in havers), None)
        # A library that is gone took its symbols with it, and the others are not to blame.
        return None if lost else self._suspect(need, contract, homes)

    def _suspect(
        self, need: Need, contract: LinksLibraries[Any], homes: dict[str, InstalledPackage | None]
    ) -> InstalledPackage | None:
        """The linked package that ought to have a symbol which no installed one has."""
        suspects = []
        for each in filter(None, dict.fromkeys(homes.values())):
            # The other installed libraries have been seen to lack it.
            own = replace(need, libraries=tuple(n for n in homes if homes[n] in (each, None)))
            offer = contract.load(self._outlines[each])
            if contract.presume(own, [offer], "strong"):
                # With no library to go by, only a likeness of names makes a claim possible.
                suspects.append((contract.may_claim(replace(need, libraries=()), offer), each))
        is_alike, best = max(suspects, key=lambda each: each[0], default=(False, None))
        # A plain library may be a plug-in, whose program has the symbol.
        return best if is_alike or self._is_essential(need) else None

    def _is_essential(self, need: Need) -> bool:
        return any(is_entry_point(self._package, user) for user in need.used_by)

    def _is_met(self, need: Need, provider: InstalledPackage) -> bool:
        contract = contract_named(need.contract)
        return not any(contract.fit(need, contract.load(self._outlines[provider])))
