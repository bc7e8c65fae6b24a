"""What abipin.toml accepts: matching findings, and noticing the entries that match none."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from msgspec.structs import replace
from packaging.version import Version

from abipin.cache import cache_key
from abipin.config.model import Acceptance, Break, Project
from abipin.config.promises import breaks_between
from abipin.contracts.public import is_of_a_name
from abipin.findings import ABI_RULES, LISTED_BROKEN, UNKNOWN, Finding, Severity
from abipin.gates.spelling import may_have
from abipin.packages.snapshot import Snapshot
from abipin.text import some_of, suggest
from abipin.versions import version_or_none

STALE = "stale-acceptance"
UNSEEN = "unseen-break"
UNMATCHED = "unmatched-symbol"


def accept(
    project: Project,
    version: Version,
    compared_with: Sequence[str],
    findings: Sequence[Finding],
    releases: Sequence[Snapshot] = (),
) -> list[Finding]:
    """`findings` with the accepted ones marked, and a warning for each entry that is stale.

    A declared symbol has to be one that a finding is about, or that one of `releases` has.
    """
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
        judged += [*_unseen(list(in_play), findings, releases), *_stale(acceptances, findings)]
    if reason := project.line(version).broken.get(version):
        severity: Severity = "warning" if any(each.blocks for each in judged) else "break"
        cause = f"abipin.toml lists {version} as broken, which no other entry overrides: {reason}"
        fix = "Release the repair under a new version, or take this one off the list."
        judged.append(Finding(LISTED_BROKEN, severity, None, cause=cause, fix=fix))
    return judged


def _covers(declared: Break, finding: Finding) -> bool:
    if is_of_a_name(finding):
        # Its users are found by the name, so its module does not stand for it.
        return declared.names(finding.subject, None)
    return finding.rule in ABI_RULES and declared.names(finding.subject, finding.module)


def _matches(acceptance: Acceptance, finding: Finding) -> bool:
    return acceptance.rule == finding.rule and (
        not acceptance.symbols
        or any(
            fnmatchcase(finding.subject, pattern) or finding.module == pattern
            for pattern in acceptance.symbols
        )
    )


def _unseen(
    breaks: Sequence[Break], findings: Sequence[Finding], releases: Sequence[Snapshot]
) -> Iterator[Finding]:
    """A note of each declared break that no file shows. A maintainer knows more than files do."""
    changes = [finding for finding in findings if finding.rule in ABI_RULES]
    changed = {name for finding in changes for name in (finding.subject, finding.module)}
    for declared in breaks:
        if declared.kind == "boundary" and not any(each.severity != "info" for each in changes):
            cause = f"The boundary at {declared.version} holds, though no file shows the change."
            yield Finding(UNSEEN, "info", None, cause=cause)
        unseen = [symbol for symbol in declared.symbols if symbol not in changed]
        for symbol in list(unseen):
            if releases and not any(may_have(release, symbol) for release in releases):
                unseen.remove(symbol)
                cause = f"The break at {declared.version} lists it, and neither release has it."
                otherwise = "correct it, since a misspelt symbol limits no consumer"
                fix = suggest(symbol, (each.subject for each in changes), otherwise)
                yield Finding(
                    UNMATCHED, "warning", symbol, cause=cause, fix=fix[0].upper() + fix[1:]
                )
        if unseen:
            cause = f"The narrow break at {declared.version} holds, though no file shows a change."
            fix = "Check the spelling: a misspelt symbol limits no consumer."
            yield Finding(UNSEEN, "info", None, new=some_of(unseen), cause=cause, fix=fix)


def _stale(acceptances: Sequence[Acceptance], findings: Sequence[Finding]) -> Iterator[Finding]:
    for acceptance in acceptances:
        if not any(each.severity != "info" and _matches(acceptance, each) for each in findings):
            cause = f"{acceptance.rule} is accepted for {acceptance.versions}, and was not found."
            fix = "Narrow the entry in abipin.toml, or remove it."
            yield Finding(STALE, "warning", None, cause=cause, fix=fix)


def declarations_of(project: Project, version: Version) -> str:
    """A digest of all in abipin.toml that decides the gates' verdict on a release."""
    line, provider = project.line(version), project.provider
    name = project.line_name(version)
    breaks = [each for each in project.breaks if project.line_name(each.version) == name]
    accepted = [each for each in project.accepted if version in each.versions]
    headers = (*line.headers, *line.recipe.toolkit_wheels)
    of_line = (line.first, sorted(line.broken), line.sonames, headers)
    ignored = (*provider.ignored_modules, *provider.ignored_names)
    return cache_key(breaks, accepted, of_line, project.interop, ignored)
