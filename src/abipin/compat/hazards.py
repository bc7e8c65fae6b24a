"""Changes that no import notices, in the types that a consumer uses."""

import re
from collections.abc import Iterable, Sequence
from functools import partial

from msgspec.structs import replace
from packaging.version import Version

from abipin.compat.pair import Fit
from abipin.compat.snapshots import Candidate, modules_to_import
from abipin.compat.workers import attempt
from abipin.config.model import Break, Project
from abipin.config.promises import breaks_between
from abipin.contracts import chosen
from abipin.contracts.needs import Needs
from abipin.errors import AbipinError
from abipin.findings import REBUILD, Finding, unknown


def hazards(taken: Needs, built: Candidate, release: Candidate) -> list[Finding]:
    """What has changed in `release` since `built`, as `info`. Raises if either cannot be read."""
    wanted, contracts = modules_to_import(taken), taken.contracts
    before = built.declarations(wanted, contracts)
    after = release.declarations(wanted | before.pxds.keys(), contracts)
    found = []
    for contract in chosen(contracts):
        offers = contract.load(before), contract.load(after)
        for each in () if None in offers else contract.hazards(taken.of(contract.name), *offers):
            cause = f"it imports, but may crash: {each.rule} in {each.subject} since {before.label}"
            found.append(replace(each, severity="info", cause=cause, fix="keep it out of the pin"))
    return found


def breaks_in_reach(project: Project, taken: Needs, one: Version, other: Version) -> list[Break]:
    """The declared breaks between two releases that name something which these needs name."""
    declared = breaks_between(project, one, other)
    if not (declared and modules_to_import(taken)):
        return []
    # In a signature, Cython puts a type's module before its name.
    text = " ".join(f"{n.module} {n.symbol} {n.signature or ''}" for n in taken.needs)

    def is_named(symbol: str) -> bool:
        name = symbol.rpartition(".")[2]
        return name in text and bool(re.search(rf"(\b|_){re.escape(name)}(\b|_)", text))

    return [e for e in declared if e.kind == "boundary" or any(map(is_named, e.symbols))]


def declared_hazards(
    taken: Needs, declared: Sequence[Break], built: Candidate, release: Candidate
) -> list[Finding]:
    """The hazards that one of these breaks covers, as warnings, which make a pair risky."""
    found = attempt(partial(hazards, taken, built, release))
    if isinstance(found, AbipinError):
        cause = f"a break is declared at {declared[0].version}, and its types were not compared"
        return [unknown(None, f"{cause}: {found.cause}", found.fix or "run this again")]
    return [
        replace(each, severity="warning", fix=REBUILD)
        for each in found
        if any(entry.names(each.subject, each.module) for entry in declared)
    ]


def with_hazards(fit: Fit, found: Iterable[Finding]) -> Fit:
    return fit.with_findings([*fit.findings, *found])
