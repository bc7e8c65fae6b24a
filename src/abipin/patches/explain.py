"""Why each rule did or did not touch one record."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from abipin.channel.repodata import SECTIONS, Record, Repodata, check_record
from abipin.errors import NotFoundError
from abipin.patches.conditions import COMPARISONS, HAS_KEYS
from abipin.patches.diff import entry_changes, signed_lines
from abipin.patches.globs import globs_of, literal_prefix
from abipin.patches.program import Program
from abipin.patches.rules import Clause, Rule
from abipin.platforms import file_key
from abipin.specs import name_of
from abipin.text import counted

# A rule that fails one of these is about other packages altogether.
_SELECTING_KEYS = ("name", "name_in", "artifact_in", *HAS_KEYS)
_FEW_RULES = 20  # up to here every rule is listed

Reasons = Mapping[tuple[str, str], str]  # by "subdir/filename" and rule id, why it is exempt


@dataclass(frozen=True)
class RuleOutcome:
    rule: str
    result: Literal["changed", "unchanged", "skipped"]
    reason: str = ""
    removed: tuple[str, ...] = ()
    added: tuple[str, ...] = ()


@dataclass(frozen=True)
class Explanation:
    file: str  # "subdir/filename"
    changed: bool
    outcomes: tuple[RuleOutcome, ...]
    other_rules: int  # those about other packages, which are left out if they are many


def explain_file(
    rules: Sequence[Rule], repodata: Iterable[tuple[str, Repodata]], file: str, exempt: Reasons
) -> list[Explanation]:
    """Explain `file`, a file name or "subdir/filename", in each subdir that lists it."""
    wanted_subdir, _, filename = file.rpartition("/")
    found, namesakes = [], []
    for subdir, records in repodata:
        for section in (records.get(name, {}) for name in SECTIONS):
            if filename in section and wanted_subdir.rpartition("/")[2] in ("", subdir):
                found.append(explain(rules, section[filename], subdir, filename, exempt))
            namesakes += [name for name in section if name[:3] == filename[:3] and name != filename]
    if not found:
        close = difflib.get_close_matches(filename, namesakes, n=1)
        hint = f"did you mean {close[0]}?" if close else "check the name and the subdir"
        raise NotFoundError(f"{file}: not in the repodata", hint)
    return found


def explain(
    rules: Sequence[Rule], record: Record, subdir: str, filename: str, exempt: Reasons
) -> Explanation:
    """What each rule does to one record, or why it does nothing."""
    check_record(record, file_key(subdir, filename))
    outcomes, current = [], record
    for rule in rules:
        program = Program(rule, subdir)
        if failed := program.failed_condition(current, filename):
            if len(rules) <= _FEW_RULES or _concerns(program, current, filename):
                fact = _fact(failed, current, subdir, filename)
                where = "" if rule.label else f" (line {failed.line})"
                reason = f"'{failed}'{where} does not hold: {fact}"
                outcomes.append(RuleOutcome(rule.id, "skipped", reason))
        elif why := exempt.get((file_key(subdir, filename), rule.id)):
            outcomes.append(RuleOutcome(rule.id, "skipped", f"the file is exempt from it. {why}"))
        elif (after := program.edited(current, filename)) != current:
            outcomes.append(RuleOutcome(rule.id, "changed", "", *entry_changes(current, after)))
            current = after
        else:
            reason = "every condition holds, but the actions find nothing to change"
            outcomes.append(RuleOutcome(rule.id, "unchanged", reason))
    return Explanation(
        file_key(subdir, filename), current != record, tuple(outcomes), len(rules) - len(outcomes)
    )


def explanation_lines(explanation: Explanation) -> list[str]:
    """An explanation as lines of text."""
    lines = [
        f"{explanation.file} is {'changed' if explanation.changed else 'not changed'} by the patch."
    ]
    for outcome in explanation.outcomes:
        lines.append(f"  {outcome.rule}: {outcome.reason or 'changes it'}")
        lines += [f"    {line}" for line in signed_lines(outcome.removed, outcome.added)]
    if explanation.other_rules:
        lines.append(f"  Not shown: {counted(explanation.other_rules, 'rule')} for other packages.")
    return lines


def _concerns(program: Program, record: Record, filename: str) -> bool:
    """Whether the rule names the package, or else selects by something that the record has."""
    selecting = [
        (clause.key, test)
        for clause, test in program.tests
        if clause.key in _SELECTING_KEYS and not program.is_faulty(clause)
    ]
    by_name = [test for key, test in selecting if key.startswith("name")]
    record = {**record, "track_features": str(record.get("track_features") or "")}
    return all(test(record, filename) for test in by_name or [test for _, test in selecting])


def _fact(clause: Clause, record: Record, subdir: str, filename: str) -> str:
    key = clause.key.removeprefix("not_")
    if key == "subdir_in":
        return f"the subdir is {subdir}"
    if key == "artifact_in":
        return f"the file name is {filename}"
    if key in ("has_depends", "has_constrains"):
        field = key.removeprefix("has_")
        names = tuple(name_of(literal_prefix(glob)) for glob in globs_of(clause.value))
        related = [entry for entry in record.get(field) or () if entry.startswith(names)]
        return f"{field} has {', '.join(map(repr, related)) or 'no such entry'}"
    if key not in record:
        key = key[:-3] if key[-3:] in ("_in", *COMPARISONS) else key.removeprefix("has_")
    return f"{key} is {record[key]!r}" if key in record else f"the record has no {key}"
