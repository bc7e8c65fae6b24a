"""Where an action, following conda-forge's engine, does other than its author would expect."""

import functools
from collections.abc import Iterator

from abipin.channel.repodata import Record
from abipin.patches.actions import ACTIONS, RecordEdit, compile_action, expand, pin_arguments
from abipin.patches.bounds import first_field, loosens_wrongly
from abipin.patches.engine import RuleStep
from abipin.patches.globs import matcher
from abipin.patches.lint.problems import Problem, warning
from abipin.patches.rules import Clause, ClauseError, Rule
from abipin.specs import admits, name_of, why_invalid

Quirk = tuple[str, str]  # code and message

_LEFTOVER_CAUSES = {
    "replace": "skips the entry after one that it deletes",
    "rename": "stops after the first entry",
    "remove": "deletes only one of several equal entries",
}


def quirks_of(step: RuleStep, subdir: str, filename: str) -> Iterator[Problem]:
    """Replays a step one action at a time."""
    before = step.before
    for clause, edit in _edits(step.rule):
        after = step.after if clause is step.rule.actions[-1] else _edited(edit, before, subdir)
        for code, message in _quirks(clause, edit, before, after, subdir):
            yield warning(step.rule, clause.line, code, f"in {filename}, {clause.key} {message}")
        before = after


def may_overlook_entries(rule: Rule) -> bool:
    """Whether the rule can have a quirk in a record where its actions find no entry."""
    return any(clause.key.startswith("tighten") for clause in rule.actions)


@functools.lru_cache(maxsize=4096)
def _edits(rule: Rule) -> list[tuple[Clause, RecordEdit]]:
    return [(clause, compile_action(clause)) for clause in rule.actions]


def _edited(edit: RecordEdit, record: Record, subdir: str) -> Record:
    draft = record.copy()
    edit(draft, subdir)
    return draft


def _quirks(
    clause: Clause, edit: RecordEdit, before: Record, after: Record, subdir: str
) -> Iterator[Quirk]:
    verb, field = clause.key.partition("_")[0], ACTIONS[clause.key][1]
    if clause.key == "add_track_features":
        words = after[field].split()
        if len(set(words)) < len(words):
            yield "feature-added-twice", "repeats a feature; add not_has_track_features"
    elif verb in ("tighten", "loosen", "relax"):
        yield from _pin_quirks(verb, clause, before, after, subdir)
    elif verb in _LEFTOVER_CAUSES and field != "track_features" and after != before:
        may_have_skipped = verb != "replace" or len(after[field]) < len(before[field])
        if may_have_skipped and _has_more_to_do(edit, after, subdir):
            yield "entry-left-over", f"{_LEFTOVER_CAUSES[verb]}; write the action twice"


def _has_more_to_do(edit: RecordEdit, record: Record, subdir: str) -> bool:
    try:
        return _edited(edit, record, subdir) != record
    except ClauseError:
        return True


def _pin_quirks(
    verb: str, clause: Clause, before: Record, after: Record, subdir: str
) -> Iterator[Quirk]:
    name, max_pin, bound = pin_arguments(clause.value)
    name, bound = expand(name, before, subdir), bound and expand(bound, before, subdir)
    matches = name.__eq__ if verb == "relax" else matcher(name)
    for old, new in zip(before.get("depends") or (), after.get("depends") or (), strict=True):
        if not matches(first_field(old)):
            if verb == "tighten" and matches(name_of(old)):  # as with a condition in brackets
                yield "pin-skipped", f"does not read '{old}'; use add_constrains"
            continue
        if verb == "relax" and old == new and _is_exact(old):
            yield "pin-skipped", f"leaves '{old}' as it is; use replace_depends"
        elif verb == "loosen" and old.count(" ") < 3 and loosens_wrongly(old, max_pin, bound):
            yield "bounds-compared-as-text", f"makes '{new}' of '{old}'; use replace_depends"
        elif verb == "tighten" and "|" in old and old != new:
            yield "last-alternative-capped", f"caps only the end of '{old}'; use replace_depends"
        elif verb == "tighten" and bound and not why_invalid(new) and admits(new, bound):
            yield "pin-skipped", f"leaves '{new}', which admits {bound}; use replace_depends"


def _is_exact(entry: str) -> bool:
    version = entry.partition(" ")[2]
    return version.startswith("==") or (version[:1].isdigit() and "*" not in version)
