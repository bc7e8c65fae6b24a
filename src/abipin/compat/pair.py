"""The one judge of a pair: does this consumer fit this release?"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from packaging.utils import canonicalize_name

from abipin.contracts import CONTRACTS, chosen
from abipin.contracts.needs import Need, Needs, families, is_under, unmet_extras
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
from abipin.text import some_of


@dataclass(frozen=True)
class Consumer:
    """A built package, as far as it matters to the judge."""

    name: str
    platform: str
    python: str | None  # None where any will do
    or_later: bool
    needs: Needs
    requirements: tuple[str, ...] = ()  # the packages that it requires, by name

    @cached_property
    def contracts(self) -> set[str]:
        """The contracts that a release has to be read under, to tell what it takes from that."""
        unread = {each.contract for each in self.needs.unread}
        named = self.needs.contracts | {name for name in unread if name}
        return named | {each.name for each in CONTRACTS if each.imports and None in unread}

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
    # By contract, how many needs were compared.
    checked: Mapping[str, int] = field(default_factory=lambda: _counts(()), hash=False)
    build: str | None = None  # of a conda package

    @classmethod
    def of(cls, provider: str, version: str, findings: Iterable[Finding]) -> "Fit":
        findings = tuple(findings)
        return cls(provider, version, verdict_of(findings), findings)

    @property
    def has_compared(self) -> bool:
        return any(self.checked.values())

    def with_findings(self, findings: Iterable[Finding]) -> "Fit":
        findings = tuple(findings)
        return replace(self, verdict=verdict_of(findings), findings=findings)

    @property
    def breaks(self) -> bool:
        return self.verdict in BREAKING


def only_loads(taken: Needs) -> bool:
    """Whether meeting these needs shows no more than that the binaries load."""
    return not all(each.is_exact for each in chosen(taken.contracts))


def judge(
    consumer: Consumer,
    taken: Needs,
    name: str,
    version: str,
    release: Snapshot | AbipinError,
    witness: Snapshot | None = None,
) -> Fit:
    """Judge the needs `taken` from a provider against one release, or say why it was not seen.

    Where no module has to be imported for them, an outline of the release will do. `witness` is
    the release that the consumer was built against, if that has been read.
    """
    if isinstance(release, AbipinError):
        cause = f"{name} {version} could not be read: {release.cause}"
        return Fit.of(name, version, [unknown(None, cause, release.fix or "give a saved snapshot")])
    loaded = taken.loaded_with(version)
    comparable, compared, doubt = _comparable(consumer, loaded, release)
    findings = _of_any_variant(comparable, loaded.variants)
    if doubt and not any(each.blocks for each in findings):
        findings = [doubt]
    findings += [
        unknown(each.module, f"cannot be read: {each.reason}", TRY_CONFIRM)
        for each in loaded.unread
    ]
    findings += _unattributed(loaded.doubtful, name)
    if witness and not findings:
        findings += _doubts(loaded, witness, release)
    if loaded.variants != taken.variants and verdict_of(findings) == "ok":
        findings += _refusal(loaded, release)
    # Two of the consumer's modules may want different things of one symbol; the worst is kept.
    by_symbol: dict[tuple[str | None, str | None], Finding] = {}
    for finding in sorted(findings, key=lambda finding: not finding.blocks):
        by_symbol.setdefault((finding.module, finding.symbol), finding)
    fit = Fit(name, version, "ok", checked=_counts(compared))
    return fit.with_findings([*by_symbol.values(), *_not_checked(consumer, release)])


def _counts(compared: Iterable[Need]) -> dict[str, int]:
    counts = Counter(need.contract for need in compared)
    return {each.name: counts[each.name] for each in CONTRACTS}


def _doubts(taken: Needs, witness: Snapshot, release: Snapshot) -> Iterator[Finding]:
    for contract in chosen(taken.contracts):
        offers = contract.load(witness), contract.load(release)
        needs = taken.of(contract.name)
        yield from () if None in offers else contract.doubts(needs, *offers)


def _unattributed(doubtful: Sequence[Need], provider: str) -> Iterator[Finding]:
    if doubtful:
        symbols = some_of([need.symbol for need in doubtful], 3)
        cause = (
            f"no release of {provider} that was read has {symbols}, which "
            f"{doubtful[0].used_by[0]} needs of one of its libraries"
        )
        yield unknown(None, cause, "check against the release that it was built with too")


def _comparable(
    consumer: Consumer, taken: Needs, release: Snapshot
) -> tuple[list[tuple[Need, Finding]], list[Need], Finding | None]:
    """The findings that hold for the consumer's platform and Python, the needs that were
    compared, and any doubt that is left."""
    is_own_platform = (
        NOARCH in (release.platform, consumer.platform) or release.platform == consumer.platform
    )
    judged, compared, theirs, ours = [], [], None, None
    for contract in chosen(taken.contracts):
        offer = contract.load(release)
        if offer is None:
            continue
        needs = taken.of(contract.name)
        comparable = needs
        if not python_fits(release.python, consumer.python, consumer.or_later):
            comparable = [need for need in needs if not contract.varies_with_python(need)]
        if not is_own_platform:
            theirs, ours = release.platform, consumer.platform
        elif len(comparable) < len(needs):
            theirs, ours = f"Python {release.python}", f"Python {consumer.python}"
        compared += comparable
        found = contract.fit_all(comparable, offer)
        judged += [(n, f) for n, f in found if is_own_platform or f.rule in contract.portable_rules]
    if theirs is None:
        return judged, compared, None
    cause = f"{release.filename} is for {theirs}, and {consumer.name} for {ours}"
    return judged, compared, unknown(None, cause, f"give a file or a snapshot for {ours}")


def _not_checked(consumer: Consumer, release: Snapshot) -> Iterator[Finding]:
    for contract in chosen(consumer.contracts):
        if contract.load(release) is None:
            cause = f"the snapshot of {release.label} says nothing of the {contract.name} contract"
            yield Finding(NOT_CHECKED, "warning", None, cause=cause, fix="save the snapshot again")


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
