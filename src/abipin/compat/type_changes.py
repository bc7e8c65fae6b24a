"""Changes that no import notices, in the types that a consumer has compiled in."""

from collections.abc import Iterator

from msgspec.structs import replace

from abipin.cache import cache_get, cache_key, cache_put
from abipin.compat.release_reader import ReleaseReader, SnapshotRequest
from abipin.contracts import capable, chosen, offers_in
from abipin.contracts.capabilities import ComparesTypes, Reach
from abipin.contracts.needs import Needs
from abipin.findings import ABI_RULES, REBUILD, Finding
from abipin.sources.catalog import Candidate


def type_changes(
    taken: Needs, built: Candidate, release: Candidate, reach: Reach, reader: ReleaseReader
) -> list[Finding]:
    """What has changed in `release` since `built`, as warnings. Raises if one cannot be read."""
    hashes = [file.sha256 for each in (built, release) for file in each.files]
    if not all(hashes):
        return list(_compare(taken, built, release, reach, reader))
    contracts = [(each.name, each.version) for each in chosen(taken.contracts)]
    key = cache_key(contracts, hashes, len(built.files), built.settings, taken.needs, reach)
    if (known := cache_get("types", key, list[Finding])) is not None:
        return known
    return cache_put("types", key, list(_compare(taken, built, release, reach, reader)))


def _compare(
    taken: Needs, built: Candidate, release: Candidate, reach: Reach, reader: ReleaseReader
) -> Iterator[Finding]:
    request = SnapshotRequest.of_types(built, taken)
    before = reader.read(request)
    for contract, old in offers_in(before, capable(ComparesTypes, taken.contracts)):
        if not (types := contract.types_in_reach(taken.of(contract.name), old, reach)):
            continue  # which spares reading the other release
        modules = request.modules.union(contract.declaring_modules(old))
        after = reader.read(SnapshotRequest(release, request.contracts, "declared", modules))
        if (new := contract.load(after)) is None:
            continue
        for each in contract.type_changes(types, old, new):
            cause = f"it imports, but may crash: {each.rule} in {each.subject} since {before.label}"
            yield replace(each, severity="warning", cause=cause, fix=REBUILD)


def is_noted_change(finding: Finding) -> bool:
    """Whether a finding is of a changed type that keeps a release out of the range, and no more."""
    return finding.severity == "info" and finding.rule in ABI_RULES
