"""Which of a consumer's needs are on one provider."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from abipin.compat.attribution.witnesses import Nearness
from abipin.compat.judge import Consumer
from abipin.contracts import chosen, contract_named
from abipin.contracts.base import Contract
from abipin.contracts.capabilities import Confidence, LinksLibraries
from abipin.contracts.names import LooksUpNames
from abipin.contracts.needs import Guard, Need, Needs, Unread
from abipin.packages.snapshot import Snapshot

_NAME_WITNESSES = 2


@dataclass(frozen=True)
class Attribution:
    """A consumer's needs on one provider."""

    taken: Needs
    witness: Snapshot | None = None  # the likeliest release that it was built against, if read


def claim(need: Need, release: Snapshot, other_requirements: Collection[str]) -> int:
    """How surely a need is on this provider; 0 if it is someone else's."""
    contract = contract_named(need.contract)
    offer = contract.load(release)
    return 0 if offer is None else contract.claim(need, offer, other_requirements)


def may_use(unread: Unread, release: Snapshot) -> bool:
    """Whether a module that could not be read may need something of this provider."""
    if unread.contract is None:
        return True
    contract = contract_named(unread.contract)
    offer = contract.load(release)
    return offer is not None and contract.may_use(unread, offer)


def attribute(
    consumer: Consumer,
    provider_names: Iterable[str],
    releases: Sequence[Snapshot],
    witnesses: Iterable[tuple[Snapshot, Nearness]] = (),
) -> Attribution:
    """The needs that `releases` claim. Witnesses are read for as long as others may be theirs."""
    needs = consumer.needs
    names = [*provider_names, *(each.name for each in releases)]
    others = consumer.others_than(names)
    shares = [_Share(each, needs, others) for each in chosen(needs.contracts)]
    for release, share in itertools.product(releases, shares):
        share.add_release(release)
    witnesses, for_names = itertools.tee(witnesses)
    nearness, best = _consult(witnesses, shares, releases)
    doubtful = [need for share in shares if nearness != "exact" for need in share.resolve(nearness)]
    is_required = bool(consumer.pins.on(*names).depends)
    if is_required:
        doubtful += _find_lost_names(shares, (each for each, _ in for_names), releases)
    # A module that needs a package which is not required is an optional one.
    taken = {n for share in shares for n in share.taken if is_required or not n.is_partial}
    unread = tuple(u for u in needs.unread if any(may_use(u, each) for each in releases))
    claimed = tuple(need for need in needs.needs if need in taken)
    return Attribution(replace(needs, needs=claimed, unread=unread, doubtful=tuple(doubtful)), best)


def _find_lost_names(
    shares: Sequence["_Share"], witnesses: Iterator[Snapshot], releases: Sequence[Snapshot]
) -> list[Need]:
    """Take the modules that the provider had in a witness. Returns what stays in doubt."""
    judged = {each.version for each in releases}
    others = itertools.islice((e for e in witnesses if e.version not in judged), _NAME_WITNESSES)
    is_witnessed = len(judged) > 1
    while (asked := [s for s in shares if s.maybe_lost()]) and (witness := next(others, None)):
        for share in asked:
            is_witnessed |= share.add_release(witness)
    if is_witnessed:
        return []
    return [need for share in shares for need in share.maybe_lost(in_namespace=True)]


def _consult(
    witnesses: Iterator[tuple[Snapshot, Nearness]],
    shares: Sequence["_Share"],
    releases: Sequence[Snapshot],
) -> tuple[Nearness, Snapshot | None]:
    """Read witnesses until no need is left open. Returns how near the best one is, and that one."""
    nearness: Nearness = "none"
    best, fitting = None, set()
    while (asked := [s for s in shares if s.is_open]) and (next_one := next(witnesses, None)):
        witness, its_nearness = next_one
        answered = [share.add_release(witness) for share in asked]
        # One that does not meet what is known to be the provider's says nothing of the rest.
        if not (all(answered) and all(share.is_met_by(witness) for share in asked)):
            continue
        fitting.add(witness.version)
        if nearness == "none" and its_nearness != "none":
            nearness, best = its_nearness, witness
        if nearness == "weak" and len(fitting) > 1:
            nearness = "strong"
        is_independent = all(witness.sha256 != each.sha256 for each in releases)
        is_settled = is_independent and not any(share.is_suspect for share in asked)
        if nearness == "exact" or (nearness == "strong" and is_settled):
            return nearness, best
    if nearness == "none" and asked:
        fitting |= {r.version for r in releases if all(share.is_met_by(r) for share in asked)}
        nearness = "weak" if len(fitting) > 1 else "none"
    return nearness, best


class _Share:
    """One contract's needs, sorted into the provider's and the rest as releases are read."""

    def __init__(self, contract: Contract[Any], needs: Needs, others: Collection[str]) -> None:
        self._contract, self._others = contract, others
        self._offers: list[Any] = []
        self._rest = needs.of(contract.name)
        self.taken: list[Need] = []

    @property
    def is_open(self) -> bool:
        """Whether a need is left that another release may show to be the provider's."""
        return any(map(self._may_be_taken, self._rest))

    @property
    def is_suspect(self) -> bool:
        """Whether an open need looks like the provider's, or may, by what has been read so far."""
        left = filter(self._may_be_taken, self._rest)
        return any(self._presume(need, "none") is not False for need in left)

    def add_release(self, release: Snapshot) -> bool:
        """Take the needs that a release claims. False if its snapshot says nothing of them."""
        offer = self._contract.load(release)
        if offer is None:
            return False
        self._offers.append(offer)
        rest, self._rest = self._rest, []
        for need in rest:
            is_claimed = self._contract.claim(need, offer, self._others)
            (self.taken if is_claimed else self._rest).append(need)
        return True

    def maybe_lost(self, in_namespace: bool = False) -> list[Need]:
        """The unclaimed names that the provider may have had in another release.

        `in_namespace` keeps those that the consumer cannot do without, in a package of its.
        """
        contract, offers = self._contract, self._offers
        if not (isinstance(contract, LooksUpNames) and offers):
            return []

        def is_suspect(need: Need) -> bool:
            # A required provider that nothing is taken from may have lost what any module needs.
            asked = replace(need, guard=Guard()) if need.is_partial and not self.taken else need
            return contract.may_have_lost(asked, offers[0], self._others)

        lost = list(filter(is_suspect, self._rest))
        if in_namespace:
            return [
                n for n in lost if n.guard == Guard() and contract.shares_namespace(n, offers[0])
            ]
        return lost

    def is_met_by(self, release: Snapshot) -> bool:
        offer = self._contract.load(release)
        return offer is not None and not any(self._contract.fit_all(self.taken, offer))

    def resolve(self, confidence: Confidence) -> list[Need]:
        """Take what the contract presumes to be the provider's. Returns what stays in doubt."""
        doubtful = []
        for need in filter(self._may_be_taken, self._rest):
            presumed = self._presume(need, confidence)
            if presumed is None:
                doubtful.append(need)
            elif presumed:
                self.taken.append(need)
        return doubtful

    def _may_be_taken(self, need: Need) -> bool:
        contract = self._contract
        return isinstance(contract, LinksLibraries) and any(
            contract.may_claim(need, offer) for offer in self._offers
        )

    def _presume(self, need: Need, confidence: Confidence) -> bool | None:
        assert isinstance(self._contract, LinksLibraries)  # no other contract leaves a need open
        return self._contract.presume(need, self._offers, confidence)
