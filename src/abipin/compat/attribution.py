"""Which of a consumer's needs are on one provider."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from msgspec.structs import replace

from abipin.compat.pair import Consumer
from abipin.compat.workers import attempt
from abipin.contracts import chosen, contract_named
from abipin.contracts.base import Contract, Testimony
from abipin.contracts.needs import Need, Needs, Unread
from abipin.contracts.snapshot import Snapshot

Standing = Literal["exact"] | Testimony


@dataclass(frozen=True)
class Witness:
    """Another release of the provider, and how surely the consumer was built against it."""

    outline: Callable[[], Snapshot]
    standing: Standing


@dataclass(frozen=True)
class Attribution:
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
    witnesses: Iterable[Witness] = (),
) -> Attribution:
    """The needs that `releases` claim. Witnesses are read for as long as others may be theirs."""
    needs = consumer.needs
    others = consumer.others_than([*provider_names, *(each.name for each in releases)])
    shares = [_Share(each, needs, others) for each in chosen(needs.contracts)]
    for release in releases:
        for share in shares:
            share.hear(release)
    testimony: Standing = "none"
    best, fitting, remaining = None, set(), iter(witnesses)
    while any(share.is_open for share in shares) and (witness := next(remaining, None)):
        found = attempt(witness.outline)
        if not isinstance(found, Snapshot):
            continue
        asked = [share for share in shares if share.is_open]
        heard = [share for share in asked if share.hear(found)]
        # One that does not meet what is known to be the provider's says nothing of the rest.
        if heard == asked and all(share.is_met_by(found) for share in asked):
            fitting.add(found.version)
            if testimony == "none" and witness.standing != "none":
                testimony, best = witness.standing, found
            if testimony == "weak" and len(fitting) > 1:
                testimony = "strong"
            is_independent = all(found.sha256 != each.sha256 for each in releases)
            is_settled = is_independent and not any(share.is_suspect for share in asked)
            if testimony == "exact" or (testimony == "strong" and is_settled):
                break
    if testimony == "none" and (asked := [share for share in shares if share.is_open]):
        fitting |= {r.version for r in releases if all(share.is_met_by(r) for share in asked)}
        testimony = "weak" if len(fitting) > 1 else "none"
    doubtful = [
        need for share in shares if testimony != "exact" for need in share.settle(testimony)
    ]
    taken = {need for share in shares for need in share.taken}
    unread = tuple(u for u in needs.unread if any(may_use(u, each) for each in releases))
    claimed = tuple(need for need in needs.needs if need in taken)
    return Attribution(replace(needs, needs=claimed, unread=unread, doubtful=tuple(doubtful)), best)


class _Share:
    """One contract's needs, sorted into the provider's and the rest as releases are read."""

    def __init__(self, contract: Contract[Any], needs: Needs, others: Collection[str]) -> None:
        self._contract, self._others = contract, others
        self._offers: list[Any] = []
        self._rest = needs.of(contract.name)
        self.taken: list[Need] = []

    @property
    def is_open(self) -> bool:
        return any(map(self._may_be_taken, self._rest))

    @property
    def is_suspect(self) -> bool:
        """Whether a need is left that would not be someone else's without any witness."""
        left = filter(self._may_be_taken, self._rest)
        return any(self._contract.presume(n, self._offers, "none") is not False for n in left)

    def hear(self, release: Snapshot) -> bool:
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

    def is_met_by(self, release: Snapshot) -> bool:
        offer = self._contract.load(release)
        return offer is not None and not any(self._contract.fit_all(self.taken, offer))

    def settle(self, testimony: Testimony) -> list[Need]:
        """Take what the contract presumes to be the provider's. Returns what stays in doubt."""
        doubtful = []
        for need in filter(self._may_be_taken, self._rest):
            presumed = self._contract.presume(need, self._offers, testimony)
            if presumed is None:
                doubtful.append(need)
            elif presumed:
                self.taken.append(need)
        return doubtful

    def _may_be_taken(self, need: Need) -> bool:
        return any(self._contract.may_claim(need, offer) for offer in self._offers)
