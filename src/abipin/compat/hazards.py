"""Changes that no import notices, in the types that a consumer uses."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from msgspec.structs import replace
from packaging.version import Version

from abipin.cache import cache_get, cache_key, cache_put
from abipin.compat.pair import Fit
from abipin.compat.snapshots import Candidate, modules_to_import
from abipin.compat.workers import attempt
from abipin.config.model import Break, Project
from abipin.config.promises import breaks_between
from abipin.contracts import chosen
from abipin.contracts.base import Reach
from abipin.contracts.needs import Needs
from abipin.errors import AbipinError
from abipin.findings import ABI_RULES, REBUILD, Finding, unknown
from abipin.versions import version_or_none

NOT_COMPARED = "not-compared"


def hazards(
    taken: Needs,
    built: Candidate,
    release: Candidate,
    reach: Reach,
    declared: Sequence[Break] | None = None,
) -> list[Finding]:
    """What has changed in `release` since `built`, as `info`. Raises if either cannot be read.

    With `declared`, only what one of those breaks covers.
    """
    hashes = [file.sha256 for each in (built, release) for file in each.files]
    if not all(hashes):
        return list(_compare(taken, built, release, reach, declared))
    contracts = [(each.name, each.version) for each in chosen(taken.contracts)]
    key = cache_key(
        contracts, hashes, len(built.files), built.settings, taken.needs, reach, declared
    )
    if (known := cache_get("hazards", key, list[Finding])) is not None:
        return known
    return cache_put("hazards", key, list(_compare(taken, built, release, reach, declared)))


def _compare(
    taken: Needs,
    built: Candidate,
    release: Candidate,
    reach: Reach,
    declared: Sequence[Break] | None,
) -> Iterator[Finding]:
    wanted, contracts = modules_to_import(taken), taken.contracts
    before = built.declarations(wanted, contracts)
    for contract in chosen(contracts):
        old, needs = contract.load(before), taken.of(contract.name)
        types = () if old is None else contract.types_in_reach(needs, old, reach)
        if not any(_is_covered(f"{module}.{name}", module, declared) for module, name in types):
            continue  # which spares reading the other release
        new = contract.load(release.declarations(wanted | before.pxds.keys(), contracts))
        for each in () if new is None else contract.hazards(types, old, new):
            cause = f"it imports, but may crash: {each.rule} in {each.subject} since {before.label}"
            if _is_covered(each.subject, each.module, declared):
                yield replace(each, severity="info", cause=cause, fix="keep it out of the pin")


def is_hazard(finding: Finding) -> bool:
    """Whether a finding on a pair is one of `hazards`, which no declared break has made grave."""
    return finding.severity == "info" and finding.rule in ABI_RULES


def _is_covered(subject: str, module: str | None, declared: Sequence[Break] | None) -> bool:
    return declared is None or any(each.names(subject, module) for each in declared)


def breaks_crossed(project: Project, taken: Needs, one: Version, other: Version) -> list[Break]:
    """The declared breaks between two releases, if these needs can involve a type at all."""
    declared = breaks_between(project, one, other)
    return declared if declared and modules_to_import(taken) else []


def across_breaks(
    project: Project,
    fit: Fit,
    taken: Needs,
    built: Version,
    find: Callable[[Version], Candidate | None],
) -> Fit:
    """The fit with what declared breaks have done since the release that it was built with.

    `find` gives the release of a version, and is asked only if a break is crossed.
    """
    version = version_or_none(fit.version)
    if fit.verdict != "ok" or version is None:
        return fit
    if not (declared := breaks_crossed(project, taken, built, version)):
        return fit
    if (witness := find(built)) and (release := find(version)):
        return with_hazards(fit, declared_hazards(taken, declared, witness, release))
    cause = (
        f"a break is declared between {built}, which it was built with, and {version}, "
        f"and {version if witness else built} was not found to compare their types"
    )
    return with_hazards(fit, [Finding(NOT_COMPARED, "info", None, cause=cause)])


def declared_hazards(
    taken: Needs, declared: Sequence[Break], built: Candidate, release: Candidate
) -> list[Finding]:
    """The hazards that one of these breaks covers, as warnings, which make a pair risky."""
    reach: Reach = "untraced" if any(each.kind == "boundary" for each in declared) else "opaque"
    found = attempt(partial(hazards, taken, built, release, reach, declared))
    if isinstance(found, AbipinError):
        cause = f"a break is declared at {declared[0].version}, and its types were not compared"
        return [unknown(None, f"{cause}: {found.cause}", found.fix or "run this again")]
    return [replace(each, severity="warning", fix=REBUILD) for each in found]


def with_hazards(fit: Fit, found: Iterable[Finding]) -> Fit:
    return fit.with_findings([*fit.findings, *found])
