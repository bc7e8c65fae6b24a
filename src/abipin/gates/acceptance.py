"""What abipin.toml accepts: matching findings, noticing stale entries, and advising new ones."""

import dataclasses
import json
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from msgspec.structs import replace
from packaging.version import Version

from abipin.cache import cache_key
from abipin.config.model import Acceptance, Break, Project
from abipin.config.promises import breaks_between, promise
from abipin.findings import ABI_RULES, UNKNOWN, Finding, Severity
from abipin.versions import version_or_none

STALE = "stale-acceptance"
LISTED_BROKEN = "listed-broken"
PLACEHOLDER_REASON = "SAY WHY"


# With more symbols than this, nearly every consumer is hit, and a boundary is the honest entry.
MAX_NARROW_SYMBOLS = 100
_OF_TYPES = ("type-missing", "type-size-changed", "vtable-changed", "layout-changed")
_REASON = f'reason = "{PLACEHOLDER_REASON}"'


def accept(
    project: Project, version: Version, compared_with: Sequence[str], findings: Sequence[Finding]
) -> list[Finding]:
    """`findings` with the accepted ones marked, and a warning for each entry that is stale."""
    declared = {
        other: breaks_between(project, version, version_or_none(other) or version)
        for other in compared_with
    }
    acceptances = [each for each in project.accepted if version in each.versions]
    judged = []
    for finding in findings:
        entries = [
            each for each in declared.get(finding.baseline or "", ()) if _covers(each, finding)
        ]
        reasons = [each.reason for each in entries]
        reasons += [each.reason for each in acceptances if _matches(each, finding)]
        is_open = finding.severity == "info" or not reasons
        judged.append(finding if is_open else replace(finding, accepted=True, reason=reasons[0]))
    in_play = dict.fromkeys(each for entries in declared.values() for each in entries)
    if not any(finding.rule == UNKNOWN for finding in findings):  # else it may only be unseen
        judged += _stale(list(in_play), acceptances, findings)
    if any(finding.reason == PLACEHOLDER_REASON for finding in judged):
        cause = f"An entry's reason is still '{PLACEHOLDER_REASON}', and the report will show that."
        judged.append(Finding(STALE, "warning", None, cause=cause, fix="Write the reason."))
    if reason := project.line(version).broken.get(version):
        severity: Severity = "warning" if any(each.blocks for each in judged) else "break"
        cause = f"abipin.toml lists it as broken, which no other entry overrides: {reason}"
        fix = "Release the repair under a new version, or take this one off the list."
        judged.append(Finding(LISTED_BROKEN, severity, None, cause=cause, fix=fix))
    return judged


def _covers(declared: Break, finding: Finding) -> bool:
    return finding.rule in ABI_RULES and declared.names(finding.subject, finding.module)


def _matches(acceptance: Acceptance, finding: Finding) -> bool:
    return acceptance.rule == finding.rule and (
        not acceptance.symbols
        or any(
            fnmatchcase(finding.subject, pattern) or finding.module == pattern
            for pattern in acceptance.symbols
        )
    )


def _stale(
    breaks: Sequence[Break], acceptances: Sequence[Acceptance], findings: Sequence[Finding]
) -> Iterator[Finding]:
    changes = [finding for finding in findings if finding.rule in ABI_RULES]
    changed = {name for finding in changes for name in (finding.subject, finding.module)}
    for declared in breaks:
        if declared.kind == "boundary" and not any(each.severity != "info" for each in changes):
            yield _stale_entry(f"The boundary at {declared.version} separates no change.")
        elif unused := [symbol for symbol in declared.symbols if symbol not in changed]:
            cause = f"The narrow break at {declared.version} lists symbols that did not change."
            yield _stale_entry(cause, ", ".join(unused))
    for acceptance in acceptances:
        if not any(each.severity != "info" and _matches(acceptance, each) for each in findings):
            cause = f"{acceptance.rule} is accepted for {acceptance.versions}, and was not found."
            yield _stale_entry(cause)


def _stale_entry(cause: str, symbols: str | None = None) -> Finding:
    fix = "Narrow the entry in abipin.toml, or remove it."
    return Finding(STALE, "warning", None, new=symbols, cause=cause, fix=fix)


def advise(project: Project, version: Version, findings: Sequence[Finding]) -> str | None:
    if any(each.rule == LISTED_BROKEN for each in findings):  # which no entry would override
        return None
    blocking = [each for each in findings if each.blocks]
    return "\n\n".join(_entries(project, version, blocking)) or None


def _entries(project: Project, version: Version, blocking: Sequence[Finding]) -> Iterator[str]:
    changes = [each for each in blocking if each.rule in ABI_RULES]
    for other in dict.fromkeys(each.baseline for each in changes):
        earlier, later = sorted((version, version_or_none(other or "") or version))
        yield _break_entry(project, earlier, later, [c for c in changes if c.baseline == other])
    for rule in dict.fromkeys(each.rule for each in blocking if each.rule not in ABI_RULES):
        yield "\n".join(
            [
                "# The pins stay as they are, and the finding stays in the report.",
                "[[accepted]]",
                f'rule = "{rule}"',
                f'versions = "=={version}"',
                _REASON,
            ]
        )


def _break_entry(
    project: Project, earlier: Version, later: Version, changes: Sequence[Finding]
) -> str:
    # A break is declared at the final release, which covers its pre-releases.
    at = Version(later.base_version) if later.is_prerelease else later
    if earlier.is_prerelease and Version(earlier.base_version) == at:
        at = later
    symbols = sorted({each.subject for each in changes})
    hits_a_module = any(each.symbol is None for each in changes)
    if len(symbols) <= MAX_NARROW_SYMBOLS and not hits_a_module:
        effect = [
            f"# run_exports stay at {promise(project, later).conda}. Only the consumers that use",
            "# these symbols are patched.",
        ]
        if any(each.rule in _OF_TYPES for each in changes):
            effect.append("# One that cimports anything from a module uses every class in it.")
        kind = ['kind = "narrow"', "symbols = [", *(f"    {_quoted(s)}," for s in symbols), "]"]
    else:
        effect = _boundary_effect(project, earlier, later, at)
        kind = ['kind = "boundary"']
    return "\n".join([*effect, "[[breaks]]", f'version = "{at}"', *kind, _REASON])


def _boundary_effect(project: Project, earlier: Version, later: Version, at: Version) -> list[str]:
    if project.line_name_or_none(earlier) != project.line_name_or_none(later):
        return ["# The two releases are in different lines, so the pins already keep them apart."]
    split = dataclasses.replace(project, breaks=(*project.breaks, Break(at, "boundary", "")))
    return [
        f"# {earlier} would export {promise(split, earlier).conda} instead of "
        f"{promise(project, earlier).conda},",
        f"# and {later} would export {promise(split, later).conda}.",
        f"# Consumers that were built before {at} are patched to stay below it.",
    ]


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)  # a JSON string is a TOML string too


def declarations_of(project: Project, version: Version) -> str:
    """A digest of all in abipin.toml that decides the gates' verdict on a release."""
    line, provider = project.line(version), project.provider
    name = project.line_name(version)
    breaks = [each for each in project.breaks if project.line_name(each.version) == name]
    accepted = [each for each in project.accepted if version in each.versions]
    of_line = (line.first, sorted(line.broken), line.sonames, line.headers)
    return cache_key(breaks, accepted, of_line, project.interop, provider.ignored_modules)
