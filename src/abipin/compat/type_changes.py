"""Changes that no import notices, in the types that a consumer has compiled in."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from abipin.cache import cache_get, cache_key, cache_put
from abipin.compat.judge import Fit
from abipin.compat.origins import Origins, Since, concluded
from abipin.compat.release_reader import ReleaseReader, SnapshotRequest
from abipin.contracts import capable, chosen, import_failures
from abipin.contracts.capabilities import ComparesTypes, Reach, Types
from abipin.contracts.needs import Need, Needs
from abipin.contracts.types.compare import change_text
from abipin.errors import AbipinError
from abipin.findings import ABI_RULES, NOT_COMPARED, Finding
from abipin.packages.snapshot import Snapshot
from abipin.sources.catalog import Candidate

_FORMAT = 6  # of the cached findings


@dataclasses.dataclass(frozen=True)
class CompiledTypes:
    """Compares the types that one consumer cimports, since the release it was built against."""

    taken: Needs
    origins: Origins
    reader: ReleaseReader
    changes: Callable[[Needs, Candidate, Candidate, Reach], list[Finding]]  # `type_changes`

    def applied(self, candidate: Candidate, fit: Fit, is_admitted: bool) -> Fit:
        """The fit with a release that meets its needs, after its types have been compared."""
        try:
            since = self._since(candidate, fit, "named")
            if changes := concluded(since, self.origins):
                return compared(fit.bound_by(changes))
            if is_admitted:
                return compared(fit)
            # What a `void *` may hide is reason not to widen a pin, but too little to narrow one.
            since = self._since(candidate, fit, "opaque")
        except AbipinError as error:
            return not_compared(fit, error.cause)
        fix = "keep it out of the pin"
        notes = {
            each.subject: replace(each, severity="info", cause=cause, fix=fix)
            for origin, found in since.items()
            for each in found
            for cause in [f"a `void *` may hide this: {each.cause}, since {origin.version}"]
        }
        fit = compared(fit.with_findings([*fit.findings, *notes.values()]))
        return dataclasses.replace(fit, is_doubted=bool(notes))

    def _since(self, candidate: Candidate, fit: Fit, reach: Reach) -> Since:
        taken = self.taken.loaded_with(fit.version)
        if fit.release == self.origins.recorded:
            return {}
        if not self.origins.recorded and not self._reaches_any(taken, candidate, reach):
            return {}  # which spares looking for its origins
        return self.origins.changes_since(
            fit.release, lambda origin: self.changes(taken, origin, candidate, reach)
        )

    def _reaches_any(self, taken: Needs, candidate: Candidate, reach: Reach) -> bool:
        declared = self.reader.read(SnapshotRequest.of_types(candidate, taken))
        return any(
            each.types_in_reach(taken.of(each.name), _offer(each, declared, taken), reach)
            for each in capable(ComparesTypes, taken.contracts)
        )


def type_changes(
    taken: Needs, built: Candidate, release: Candidate, reach: Reach, reader: ReleaseReader
) -> list[Finding]:
    """What has changed in `release` since `built`, as warnings. Raises if one cannot be read."""
    if built.version == release.version:
        return []
    hashes = [file.sha256 for each in (built, release) for file in each.files]
    if not all(hashes):
        return list(_compare(taken, built, release, reach, reader))
    contracts = [(each.name, each.version) for each in chosen(taken.contracts)]
    key = cache_key(
        _FORMAT, contracts, hashes, len(built.files), built.settings, taken.needs, reach
    )
    if (known := cache_get("types", key, list[Finding])) is not None:
        return known
    return cache_put("types", key, list(_compare(taken, built, release, reach, reader)))


def _compare(
    taken: Needs, built: Candidate, release: Candidate, reach: Reach, reader: ReleaseReader
) -> Iterator[Finding]:
    request = SnapshotRequest.of_types(built, taken)
    before = reader.read(request)
    for contract in capable(ComparesTypes, taken.contracts):
        old = _offer(contract, before, taken)
        if not (types := contract.types_in_reach(taken.of(contract.name), old, reach)):
            continue  # which spares reading the other release
        modules = request.modules.union(contract.declaring_modules(old))
        after = reader.read(SnapshotRequest(release, request.contracts, "declared", modules))
        new = _offer(contract, after, taken)
        failures = import_failures(before) | import_failures(after)
        if unread := min(failures.keys() & {module for module, _ in types}, default=None):
            raise AbipinError(f"{unread} could not be read: {failures[unread]}")
        found = list(contract.type_changes(types, old, new))
        in_reach = partial(contract.types_in_reach, built=old, reach=reach)
        through = _reached_through(found, taken.of(contract.name), in_reach)
        for each in found:
            way = f", reached through {through[each]}" if each in through else ""
            what = f": {change_text(each.old, each.new)}" if each.old and each.new else ""
            cause = f"{each.rule} in {each.subject}{way}{what}"
            yield replace(each, severity="warning", cause=cause)


def _reached_through(
    changes: Sequence[Finding], needs: Sequence[Need], in_reach: Callable[[Sequence[Need]], Types]
) -> dict[Finding, str]:
    """The first need that leads to each change, unless that is a need itself, or a constant."""
    if not changes:
        return {}
    nameless = [replace(need, symbol="", signature=None) for need in needs]
    direct = {*in_reach(nameless), *((need.module, need.symbol) for need in needs)}
    left = [each for each in changes if (each.module, each.symbol) not in direct]
    through: dict[Finding, str] = {}
    for need in needs:
        if len(through) >= len(left):
            break
        reached = in_reach([need])
        through = {e: need.symbol for e in left if (e.module, e.symbol) in reached} | through
    return through


def _offer(contract: ComparesTypes[Any], release: Snapshot, taken: Needs) -> Any:
    """The release's offer. Raises unless that declares the modules of the classes in use."""
    if (offer := contract.load(release)) is None:
        raise AbipinError(f"the snapshot of {release.label} says nothing of {contract.name}")
    needs, failures = taken.of(contract.name), import_failures(release)
    if unread := min(failures.keys() & {need.module for need in needs}, default=None):
        raise AbipinError(f"{unread} of {release.label} could not be read: {failures[unread]}")
    homes = {need.module for need in needs if need.kind == "type"}
    if lacking := homes.difference(contract.declaring_modules(offer)):
        raise AbipinError(f"{release.label} ships no declarations of {min(lacking)}")
    return offer


def compared(fit: Fit) -> Fit:
    """The fit, marked as one whose types were compared, unless some others of them were not."""
    return dataclasses.replace(fit, types_compared=fit.types_compared is not False)


def not_compared(fit: Fit, why: str) -> Fit:
    """The fit with a note that its types were not compared, and why."""
    cause = f"its types were not compared: {why}"
    note = Finding(NOT_COMPARED, "info", None, cause=cause, fix="test the pair")
    fit = fit.with_findings(dict.fromkeys([*fit.findings, note]))
    return dataclasses.replace(fit, types_compared=False)


def is_noted_change(finding: Finding) -> bool:
    """Whether a finding is of a changed type that keeps a release out of the range, and no more."""
    return finding.severity == "info" and finding.rule in ABI_RULES
