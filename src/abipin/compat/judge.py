"""The one judge of a pair: does this consumer fit this release?"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from packaging.utils import canonicalize_name
from packaging.version import Version

from abipin.contracts import CONTRACTS, capable, chosen, offers_in
from abipin.contracts.capabilities import ImportsProvider, LinksLibraries
from abipin.contracts.names import LooksUpNames
from abipin.contracts.needs import Need, Needs, families, is_under, unmet_extras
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
from abipin.packages.build_record import Host
from abipin.packages.package import Package
from abipin.packages.requirements import Pins
from abipin.packages.snapshot import Snapshot
from abipin.platforms import NOARCH, is_same_platform, python_fits
from abipin.sources.catalog import Candidate
from abipin.text import some_of
from abipin.versions import release_version


@dataclass(frozen=True, eq=False)
class Consumer:
    """A built package, with what has been read of it."""

    package: Package
    needs: Needs
    read_host: Callable[[], Host | None] = lambda: None  # may download, so it is asked late
    python: str | None = None  # the one that it is to be installed for, if the user chose

    @cached_property
    def host(self) -> Host | None:
        """What it was built with; None where that is not recorded."""
        return self.read_host()

    @cached_property
    def pins(self) -> Pins:
        """Its requirements, on every package."""
        return self.package.pins(self.python)

    @cached_property
    def contracts(self) -> frozenset[str]:
        """The contracts that a release has to be read under, to tell what it takes from that."""
        unread = {each.contract for each in self.needs.unread}
        importing = (each.name for each in capable(ImportsProvider) if None in unread)
        return frozenset((*self.needs.contracts, *filter(None, unread), *importing))

    def others_than(self, names: Iterable[str]) -> set[str]:
        """The packages that it requires besides these."""
        return self.pins.required.difference(map(canonicalize_name, names))


@dataclass(frozen=True)
class Fit:
    """The verdict on one consumer with one release."""

    provider: str  # the name of the release's package
    version: str  # the release's version
    verdict: Verdict  # what becomes of the pair
    findings: tuple[Finding, ...] = ()  # each one's `cause` is the error that a user would see
    yanked: bool = False  # whether the release is yanked
    confirmed: Verdict | None = None  # what a real import gave, if one was tried
    # By contract, how many needs were compared.
    checked: Mapping[str, int] = field(default_factory=lambda: _counts(()), hash=False)
    build: str | None = None  # of a conda package
    # Those of its findings that no import can overrule: declarations, and changed types.
    binding: tuple[Finding, ...] = ()
    is_doubted: bool = False  # whether it is kept out of a range, though it is `ok`
    # Whether the types that it has compiled in were compared; None if that question did not arise.
    types_compared: bool | None = None

    @classmethod
    def of(cls, provider: str, version: str, findings: Iterable[Finding]) -> "Fit":
        """The fit with the verdict that follows from these findings."""
        findings = tuple(findings)
        return cls(provider, version, verdict_of(findings), findings)

    @property
    def release(self) -> Version:
        """Its version, to be compared with others."""
        return release_version(self.version)

    @property
    def has_compared(self) -> bool:
        """Whether any need was compared. Without one, `ok` says nothing."""
        return any(self.checked.values())

    def with_findings(self, findings: Iterable[Finding]) -> "Fit":
        """The fit with these findings in place of its own, and with their verdict."""
        findings = tuple(findings)
        return replace(self, verdict=verdict_of(findings), findings=findings)

    def bound_by(self, findings: Sequence[Finding]) -> "Fit":
        """The fit with more findings, which stand whatever a real import gives."""
        if not findings:
            return self
        fit = self.with_findings([*self.findings, *findings])
        return replace(fit, binding=(*self.binding, *findings))

    @property
    def breaks(self) -> bool:
        """Whether it fails or is risky."""
        return self.verdict in BREAKING


def unreadable(candidate: Candidate, error: AbipinError) -> Fit:
    """The verdict with a release that could not be read."""
    cause = f"{candidate.name} {candidate.version} could not be read: {error.cause}"
    doubt = unknown(None, cause, error.fix or "give a saved snapshot")
    return Fit.of(candidate.name, candidate.version, [doubt])


def judge(
    consumer: Consumer, taken: Needs, release: Snapshot, witness: Snapshot | None = None
) -> Fit:
    """Make the checks of an import and of the loader on paper, for the needs on one provider.

    Where no module has to be imported for them, an outline of the release will do. `witness` is
    the release that the consumer was built against, if that has been read.
    """
    name, version = release.name, release.version
    loaded = taken.loaded_with(version)
    comparable, compared, doubt = _comparable(consumer.package, loaded, release)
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
    # An import does not start the consumer's commands, so it cannot clear them.
    of_commands = {f for need, f in comparable if need.guard and need.guard.is_of_command}
    binding = tuple(each for each in by_symbol.values() if each in of_commands)
    fit = Fit(name, version, "ok", checked=_counts(compared), binding=binding)
    return fit.with_findings([*by_symbol.values(), *_not_checked(consumer, release)])


def _counts(compared: Iterable[Need]) -> dict[str, int]:
    counts = Counter(need.contract for need in compared)
    return {each.name: counts[each.name] for each in CONTRACTS}


def _doubts(taken: Needs, witness: Snapshot, release: Snapshot) -> Iterator[Finding]:
    for contract, built in offers_in(witness, capable(LinksLibraries, taken.contracts)):
        if (offer := contract.load(release)) is not None:
            yield from contract.doubts(taken.of(contract.name), built, offer)


def _unattributed(doubtful: Sequence[Need], provider: str) -> Iterator[Finding]:
    if doubtful:
        symbols = some_of([need.dotted if need.guard else need.symbol for need in doubtful], 3)
        use = "imports" if doubtful[0].guard else "needs of one of its libraries"
        cause = (
            f"no release of {provider} that was read has {symbols}, which "
            f"{doubtful[0].used_by[0]} {use}"
        )
        yield unknown(None, cause, "check against the release that it was built with too")


def _comparable(
    consumer: Package, taken: Needs, release: Snapshot
) -> tuple[list[tuple[Need, Finding]], list[Need], Finding | None]:
    """The findings that hold for the consumer's platform and Python, the needs that were
    compared, and any doubt that is left."""
    platforms = (release.platform, consumer.platform)
    is_own_platform = NOARCH in platforms or is_same_platform(*platforms)
    judged, compared, theirs, ours = [], [], None, None
    is_own_python = python_fits(release.python, consumer.python, consumer.or_later)
    for contract, offer in offers_in(release, chosen(taken.contracts)):
        needs = comparable = taken.of(contract.name)
        if isinstance(contract, ImportsProvider) and not is_own_python:
            comparable = [need for need in needs if not contract.varies_with_python(need)]
        found = list(contract.fit_all(comparable, offer))
        # Names are much the same on every platform, so only one that is lacking leaves a doubt.
        if not is_own_platform and (found or not isinstance(contract, LooksUpNames)):
            theirs, ours = release.platform, consumer.platform
        elif len(comparable) < len(needs):
            theirs, ours = f"Python {release.python}", f"Python {consumer.python}"
        compared += comparable
        judged += [(n, f) for n, f in found if is_own_platform or f.rule in contract.portable_rules]
    if theirs is None:
        return judged, compared, None
    cause = f"{release.filename} is for {theirs}, and the consumer for {ours}"
    return judged, compared, unknown(None, cause, f"give a file or a snapshot for {ours}")


def _not_checked(consumer: Consumer, release: Snapshot) -> Iterator[Finding]:
    for contract in chosen(consumer.contracts):
        if contract.load(release) is None:
            cause = f"the snapshot of {release.label} says nothing of the {contract.name} contract"
            yield Finding(NOT_CHECKED, "warning", None, cause=cause, fix="save the snapshot again")


def _of_any_variant(judged: list[tuple[Need, Finding]], variants: Iterable[str]) -> list[Finding]:
    """The findings, unless the consumer has a variant without any, which it may choose."""
    users = {user for need, _ in judged for user in need.used_by}
    for family in families(variants):
        for variant in family:
            others = [other for other in family if other != variant]
            if users and all(is_under(user, others) for user in users):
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
