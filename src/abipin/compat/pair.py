"""The one judge of a pair: does this consumer fit this release?"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace
from packaging.utils import canonicalize_name

from abipin.contracts import CONTRACTS
from abipin.contracts.base import Contract
from abipin.contracts.needs import Need, Needs, Unread, families, is_under, unmet_extras
from abipin.contracts.snapshot import Snapshot
from abipin.errors import AbipinError
from abipin.findings import (
    BREAKING,
    NOT_CHECKED,
    TRY_CONFIRM,
    Finding,
    Verdict,
    unknown,
    verdict_of,
)
from abipin.platforms import NOARCH, python_fits


@dataclass(frozen=True)
class Consumer:
    """A built package, as far as it matters to the judge."""

    name: str
    platform: str
    python: str | None  # None where any will do
    or_later: bool
    needs: Needs
    requirements: tuple[str, ...] = ()  # the packages that it requires, by name

    def others_than(self, provider_names: Iterable[str]) -> set[str]:
        """The packages that it requires besides the provider's."""
        own = set(map(canonicalize_name, provider_names))
        return {name for name in map(canonicalize_name, self.requirements) if name not in own}


@dataclass(frozen=True)
class Fit:
    """The verdict on one consumer with one release."""

    provider: str
    version: str
    verdict: Verdict
    findings: tuple[Finding, ...] = ()  # each one's `cause` is the error that a user would see
    yanked: bool = False
    confirmed: Verdict | None = None  # what a real import gave, if one was tried

    @classmethod
    def of(cls, provider: str, version: str, findings: Iterable[Finding]) -> "Fit":
        findings = tuple(findings)
        return cls(provider, version, verdict_of(findings), findings)

    @property
    def breaks(self) -> bool:
        return self.verdict in BREAKING


def claim(need: Need, release: Snapshot, other_requirements: Collection[str]) -> int:
    """How surely a need is on this provider; 0 if it is someone else's."""
    contract = _contract(need.contract)
    offer = contract.load(release)
    return 0 if offer is None else contract.claim(need, offer, other_requirements)


def may_use(unread: Unread, release: Snapshot) -> bool:
    """Whether a module that could not be read may need something of this provider."""
    if unread.contract is None:
        return True
    offer = _contract(unread.contract).load(release)
    return offer is None or _contract(unread.contract).may_use(unread, offer)


def taken_from(
    consumer: Consumer, provider_names: Iterable[str], releases: Sequence[Snapshot]
) -> Needs:
    """The consumer's needs that are on this provider, by what any of its `releases` holds."""
    needs = consumer.needs
    others = consumer.others_than([*provider_names, *(each.name for each in releases)])
    return replace(
        needs,
        needs=tuple(n for n in needs.needs if any(claim(n, each, others) for each in releases)),
        unread=tuple(u for u in needs.unread if any(may_use(u, each) for each in releases)),
    )


def judge(
    consumer: Consumer, taken: Needs, name: str, version: str, release: Snapshot | AbipinError
) -> Fit:
    """Judge the needs `taken` from a provider against one release, or say why it was not seen.

    Where `taken` has no needs, an outline of the release will do.
    """
    if isinstance(release, AbipinError):
        cause = f"{name} {version} could not be read: {release.cause}"
        return Fit.of(name, version, [unknown(None, cause, release.fix or "give a saved snapshot")])
    loaded = taken.loaded_with(version)
    comparable, doubt = _comparable(consumer, loaded, release)
    findings = _of_any_variant(comparable, loaded.variants)
    if doubt and not any(each.blocks for each in findings):
        findings = [doubt]
    findings += [
        unknown(each.module, f"cannot be read: {each.reason}", TRY_CONFIRM)
        for each in loaded.unread
    ]
    if loaded.variants != taken.variants and verdict_of(findings) == "ok":
        findings += _refusal(loaded, release)
    # Two of the consumer's modules may want different things of one symbol; the worst is kept.
    by_symbol: dict[tuple[str | None, str | None], Finding] = {}
    for finding in sorted(findings, key=lambda finding: not finding.blocks):
        by_symbol.setdefault((finding.module, finding.symbol), finding)
    return Fit.of(name, version, [*by_symbol.values(), *_not_checked(consumer, release)])


def is_comparable(consumer: Consumer, need: Need, release: Snapshot) -> bool:
    """Whether the release's Python is near enough to the consumer's to settle this need."""
    is_own_python = python_fits(release.python, consumer.python, consumer.or_later)
    return is_own_python or not _contract(need.contract).varies_with_python(need)


def _comparable(
    consumer: Consumer, taken: Needs, release: Snapshot
) -> tuple[list[tuple[Need, Finding]], Finding | None]:
    """The findings that hold for the consumer's platform and Python, and any doubt that is left."""
    is_own_platform = (
        NOARCH in (release.platform, consumer.platform) or release.platform == consumer.platform
    )
    judged, theirs, ours = [], None, None
    for need in taken.needs:
        contract = _contract(need.contract)
        offer = contract.load(release)
        if offer is None:
            continue
        if not is_own_platform:
            theirs, ours = release.platform, consumer.platform
        if is_comparable(consumer, need, release):
            found = contract.fit(need, offer)
            judged += [
                (need, f) for f in found if is_own_platform or f.rule in contract.portable_rules
            ]
        elif is_own_platform:
            theirs, ours = f"Python {release.python}", f"Python {consumer.python}"
    if theirs is None:
        return judged, None
    cause = f"{release.filename} is for {theirs}, and {consumer.name} for {ours}"
    return judged, unknown(None, cause, f"give a file or a snapshot for {ours}")


def _not_checked(consumer: Consumer, release: Snapshot) -> Iterator[Finding]:
    for name in sorted({need.contract for need in consumer.needs.needs}):
        if _contract(name).load(release) is None:
            cause = f"the snapshot of {release.label} says nothing of the {name} contract"
            yield Finding(NOT_CHECKED, "warning", None, cause=cause, fix="save the snapshot again")


def _contract(name: str) -> Contract[Any]:
    return next(each for each in CONTRACTS if each.name == name)


def _of_any_variant(judged: list[tuple[Need, Finding]], variants: Iterable[str]) -> list[Finding]:
    """The findings, unless the consumer has a variant without any, which it may choose."""
    users = {user for need, _ in judged for user in need.used_by}
    for family in families(variants) if users else ():
        for variant in family:
            others = [other for other in family if other != variant]
            if all(is_under(user, others) for user in users):
                cause = f"this variant fits, but not {', '.join(others)}"
                return [unknown(variant, f"{cause}, and it chooses when imported", TRY_CONFIRM)]
    return [finding for _, finding in judged]


def _refusal(taken: Needs, snapshot: Snapshot) -> Iterator[Finding]:
    """A doubt where the consumer's extras exclude the release, which it may enforce on import."""
    if ranges := unmet_extras(taken.requires, snapshot.name, snapshot.version):
        cause = (
            f"its binaries fit, but it asks for {snapshot.name} {' or '.join(ranges)}, "
            f"and may refuse {snapshot.version} when it is imported"
        )
        yield unknown(taken.variants[0], cause, TRY_CONFIRM)
