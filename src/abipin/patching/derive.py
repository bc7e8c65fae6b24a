"""Writing an audit as repodata rules in conda-forge's YAML language, or as pip constraints."""

import glob
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from abipin.auditing.model import (
    DEPENDENCY_MISSING,
    NOTHING_FITS,
    Audit,
    Counts,
    DerivedRule,
    Judgement,
    rules_text,
)
from abipin.auditing.targets import AuditTarget
from abipin.channel.repodata import Record, Repodata, records_of
from abipin.errors import NetworkError
from abipin.findings import Finding
from abipin.patching.rule_text import comment, rule_text
from abipin.pins.comparison import TOO_LOOSE
from abipin.pins.edits import Edit, edited_entries
from abipin.pins.limits import Evidence
from abipin.platforms import file_key
from abipin.report.judgements import counts_text
from abipin.text import and_more, counted

_EVIDENCE: dict[Evidence, str] = {
    "binary": "Evidence: the binaries.",
    "host": "Evidence: the recorded host environment.",
    "date": "A GUESS from the build date: nothing better was available.",
}
# Ways to single out a rule's files among their namesakes, the plainest first.
_SELECTORS = ((), ("version",), ("version", "build_number"), ("artifact",))
_FILES_PER_REASON = 4
# For files that have no timestamp: 1973, the earliest that is plainly in milliseconds.
_EARLIEST_LIMIT = 10**11
_UNDATED = (
    "A file with no timestamp counts as 0, so this timestamp_lt (1973) spares any later build."
)


@dataclass(frozen=True)
class _Sibling:
    """A namesake of a dependent, as a rule sees it."""

    fields: Mapping[str, str]
    timestamp: int
    record: Record
    edits: Sequence[Edit]  # those that it should get

    def comes_out_right(self, edits: Sequence[Edit], is_target: bool) -> bool:
        """Whether the edits give a target exactly its own, and leave any other file alone."""
        for key in ("depends", "constrains"):
            before = list(dict.fromkeys(self.record.get(key) or ()))
            after = edited_entries(before, key, self.edits)
            outcomes = [(before, after)] if is_target else [(before, before), (after, after)]
            if any(edited_entries(start, key, edits) != end for start, end in outcomes):
                return False
        return True


def derive_rules(
    audit: Audit, repodata: Mapping[str, Repodata], *, is_whole: bool = True
) -> tuple[DerivedRule, ...]:
    """Few rules that change exactly the files that need it. `repodata` is what was audited.

    Unless that is the whole channel's, a rule names its files, so as to match no unseen one.
    """
    affected = [each for each in audit.judgements if each.edits]
    files = _siblings(affected, repodata) if affected else {}
    selectors = _SELECTORS if is_whole else _SELECTORS[-1:]
    return tuple(
        rule for group in _groups(affected, files) for rule in _rules(group, files, selectors)
    )


def constraints_text(audit: Audit, packages: Sequence[str]) -> str:
    """The audit as a pip constraints file."""
    lines = []
    for judgement in audit.judgements:
        if judgement.limits and judgement.dependent.kind == "wheel":
            lines.append(comment(f"{judgement.dependent.filename}: {judgement.reason}"))
            lines += [f"{package}{judgement.limits.pep440}\n" for package in packages]
    return "".join(lines)


def unresolved_findings(audit: Audit) -> list[Finding]:
    """What is left once the rules or constraints are in force."""
    findings = [
        finding
        for each in audit.judgements
        for finding in each.findings
        if finding.rule != TOO_LOOSE and not (finding.rule == DEPENDENCY_MISSING and each.edits)
    ]
    wheels = [each for each in audit.judgements if each.dependent.kind == "wheel" and each.limits]
    versions = {version for each in wheels for version in each.fits}
    limits = [each.limits for each in wheels if each.limits]
    if versions and not any(all(version in each for each in limits) for version in versions):
        cause = "No release fits all of these wheels at once, so pip cannot meet the constraints."
        fix = "Derive them for one environment's wheels at a time."
        findings.append(Finding(NOTHING_FITS, "break", audit.provider, cause=cause, fix=fix))
    return findings


def _siblings(affected: list[Judgement], repodata: Mapping[str, Repodata]) -> dict[str, _Sibling]:
    names = {each.dependent.name for each in affected}
    edits = {each.key: each.edits for each in affected}
    files = {}
    for subdir, records in repodata.items():
        for filename, record in records_of(records):
            if record["name"] in names:
                fields = {key: str(record.get(key)) for key in ("name", "version", "build_number")}
                fields |= {"subdir": subdir, "artifact": filename}
                key, timestamp = file_key(subdir, filename), record.get("timestamp")
                timestamp = int(timestamp) if isinstance(timestamp, int | float) else 0
                files[key] = _Sibling(fields, timestamp, record, edits.get(key, ()))
    return files


def _groups(affected: list[Judgement], files: Mapping[str, _Sibling]) -> list[list[Judgement]]:
    """Group the files that can share a rule: the same edits, on the same kind of evidence."""
    alike = defaultdict(list)
    for judgement in affected:
        alike[judgement.evidence, judgement.edits].append(judgement)
    groups: list[list[Judgement]] = []
    for members in alike.values():
        if group := next((each for each in groups if _can_join(each, members, files)), None):
            group += members
        else:
            groups.append(members)
    return groups


def _can_join(
    group: list[Judgement], others: list[Judgement], files: Mapping[str, _Sibling]
) -> bool:
    ours, theirs = ({(each.evidence, each.limits) for each in side} for side in (group, others))
    if ours.isdisjoint(theirs):
        return False
    joined = [*group, *others]
    edits = _edits_of(joined)
    return all(files[each.key].comes_out_right(edits, True) for each in joined)


def _edits_of(group: list[Judgement]) -> list[Edit]:
    return list(dict.fromkeys(edit for judgement in group for edit in judgement.edits))


def _rules(
    group: list[Judgement], files: Mapping[str, _Sibling], selectors: Sequence[Sequence[str]]
) -> Iterator[DerivedRule]:
    keys = tuple(sorted(each.key for each in group))
    edits = _edits_of(group)
    if conditions := _exact_conditions(set(keys), edits, files, selectors):
        document = {"if": conditions, "then": [_action(edit) for edit in edits]}
        comments = [
            *_comments(group),
            *[_UNDATED] * (conditions["timestamp_lt"] == _EARLIEST_LIMIT),
        ]
        yield DerivedRule(rule_text(document, comments), group[0].evidence, keys)
        return
    # One file name in two subdirs, which need different things.
    for subdir in sorted({each.dependent.platform for each in group}):
        yield from _rules(
            [each for each in group if each.dependent.platform == subdir], files, selectors
        )


def _exact_conditions(
    keys: set[str],
    edits: Sequence[Edit],
    files: Mapping[str, _Sibling],
    selectors: Sequence[Sequence[str]],
) -> dict[str, Any] | None:
    targets = [files[key] for key in keys]
    before = max(_EARLIEST_LIMIT, *(file.timestamp + 1 for file in targets))
    at_risk = [
        file
        for key, file in files.items()
        if key not in keys and file.timestamp < before and not file.comes_out_right(edits, False)
    ]
    for selector in selectors:
        fields = ("name", "subdir", *selector)
        values = {field: {file.fields[field] for file in targets} for field in fields}
        if not any(all(file.fields[each] in values[each] for each in fields) for file in at_risk):
            return {**dict(map(_condition, values, values.values())), "timestamp_lt": before}
    return None


def _condition(field: str, values: set[str]) -> tuple[str, Any]:
    patterns = [glob.escape(value) for value in sorted(values)]
    if field == "build_number" and all(map(str.isdecimal, values)):
        return "build_number_in", sorted(map(int, values))
    is_one_name = field == "name" and len(values) == 1
    return ("name", patterns[0]) if is_one_name else (f"{field}_in", patterns)


def _action(edit: Edit) -> dict[str, Any]:
    if edit.old is None:
        return {f"add_{edit.key}": edit.new}
    return {f"replace_{edit.key}": {"old": glob.escape(edit.old), "new": edit.new}}


def _comments(group: list[Judgement]) -> Iterator[str]:
    is_source = group[0].evidence == "binary" and not any(e.taken.is_compiled for e in group)
    yield "Evidence: the Python source." if is_source else _EVIDENCE[group[0].evidence]
    by_reason = defaultdict(list)
    for judgement in group:
        by_reason[f"{judgement.reason} {judgement.builds_note}".rstrip()].append(judgement.key)
    for reason, keys in by_reason.items():
        if len(keys) > 1:
            yield f"For each of these {len(keys):,} files:"
        yield from (*keys[:_FILES_PER_REASON], *and_more(keys, _FILES_PER_REASON))
        yield f"  {reason}"


@dataclass(frozen=True)
class Derived:
    """An audit as a file: repodata rules for a channel, or pip constraints for wheels."""

    provider: str
    filename: str
    text: str
    rules: tuple[DerivedRule, ...]
    findings: list[Finding]  # what the file cannot settle
    summary: str
    has_pins: bool  # if not, the text is only a comment
    counts: Counts
    not_compared: list[str]


def derive_patch(target: AuditTarget, audit: Audit) -> Derived:
    """Write an audit down. Raises if evidence was out of reach, as a cap could then be missing."""
    if audit.out_of_reach:
        raise NetworkError(f"nothing was written: {audit.out_of_reach[0]}")
    rules = derive_rules(audit, target.repodata, is_whole=target.is_whole)
    if target.repodata:
        name, text = f"{audit.provider}-derived.yaml", rules_text(rules)
    else:
        name, text = "constraints.txt", constraints_text(audit, target.project.provider.names)
    findings, counts = unresolved_findings(audit), audit.counts
    pinned = sum(1 for each in audit.judgements if each.limits)
    summary = _why_empty(audit)
    if text:
        made = f"Derived {counted(len(rules), 'rule')}" if rules else "Derived constraints"
        dependents = f"{counted(len(audit.judgements), 'dependent')} of {audit.provider}"
        summary = f"{made} to tighten the pins of {pinned:,} of {dependents}."
        if left := len(findings):
            summary += f" That leaves {counted(left, 'problem')} unsettled."
    has_pins, text = bool(text), text or comment(summary)
    return Derived(
        audit.provider, name, text, rules, findings, summary, has_pins, counts, audit.not_compared
    )


def _why_empty(audit: Audit) -> str:
    if not audit.judgements:
        return f"Nothing needs {audit.provider}."
    if audit.counts.fitting == len(audit.judgements):
        return f"No pin on {audit.provider} has to change."
    dependents = counted(len(audit.judgements), "dependent")
    return f"No pin on {audit.provider} is tightened. {dependents}: {counts_text(audit)}."
