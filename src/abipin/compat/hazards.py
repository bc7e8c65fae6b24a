"""Changes that no import notices, in the types that a consumer uses."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from abipin.cache import cache_get, cache_key, cache_put
from abipin.compat.pair import Fit
from abipin.compat.snapshots import Candidate, modules_to_import
from abipin.contracts import chosen
from abipin.contracts.base import Reach
from abipin.contracts.needs import Needs
from abipin.findings import ABI_RULES, Finding

NOT_COMPARED = "not-compared"


def hazards(taken: Needs, built: Candidate, release: Candidate, reach: Reach) -> list[Finding]:
    """What has changed in `release` since `built`, as `info`. Raises if either cannot be read."""
    hashes = [file.sha256 for each in (built, release) for file in each.files]
    if not all(hashes):
        return list(_compare(taken, built, release, reach))
    contracts = [(each.name, each.version) for each in chosen(taken.contracts)]
    key = cache_key(contracts, hashes, len(built.files), built.settings, taken.needs, reach)
    if (known := cache_get("hazards", key, list[Finding])) is not None:
        return known
    return cache_put("hazards", key, list(_compare(taken, built, release, reach)))


def _compare(taken: Needs, built: Candidate, release: Candidate, reach: Reach) -> Iterator[Finding]:
    wanted, contracts = modules_to_import(taken), taken.contracts
    before = built.declarations(wanted, contracts)
    for contract in chosen(contracts):
        old, needs = contract.load(before), taken.of(contract.name)
        types = () if old is None else contract.types_in_reach(needs, old, reach)
        if not types:
            continue  # which spares reading the other release
        new = contract.load(release.declarations(wanted | before.pxds.keys(), contracts))
        for each in () if new is None else contract.hazards(types, old, new):
            cause = f"it imports, but may crash: {each.rule} in {each.subject} since {before.label}"
            yield replace(each, severity="info", cause=cause, fix="keep it out of the pin")


def is_hazard(finding: Finding) -> bool:
    """Whether a finding on a pair is one of `hazards`, which no declared break has made grave."""
    return finding.severity == "info" and finding.rule in ABI_RULES


def with_hazards(fit: Fit, found: Iterable[Finding]) -> Fit:
    return fit.with_findings([*fit.findings, *found])
