"""What can be told from a rule's text alone."""

import re
from collections.abc import Iterator
from typing import Any

from abipin.patches.actions import (
    ACTIONS,
    VARIABLES,
    compile_action,
    expand,
    mentions,
    pin_arguments,
)
from abipin.patches.bounds import pep440
from abipin.patches.conditions import CONDITION_KEYS, HAS_KEYS, compile_condition
from abipin.patches.globs import OPTIONAL_TAIL, listed, literal_prefix, matcher
from abipin.patches.lint.problems import Problem, error, warning
from abipin.patches.rules import REMOVE_IT, Clause, ClauseError, Rule, wrong_time_unit
from abipin.specs import can_be_met, name_of, why_invalid
from abipin.text import suggest

_ARGUMENTS = {
    "replace": ("old", "new"),
    "rename": ("old", "new"),
    "relax": ("name", "max_pin"),
    "tighten": ("name", "max_pin", "upper_bound"),
    "loosen": ("name", "max_pin", "upper_bound"),
}
_SAMPLE = {"name": "sample", "version": "1.2.3", "build": "h0_0", "build_number": 0}


def check_rule(rule: Rule) -> Iterator[Problem]:
    """The problems that a rule has by itself."""
    for stray in rule.strays:
        yield _unknown(rule, stray, ("if", "then"))
    for clause in rule.conditions:
        yield from _check_condition(rule, clause)
    for clause in rule.actions:
        yield from _check_action(rule, clause)
    yield from _check_reach(rule)
    if not any(clause.key in ("timestamp_lt", "timestamp_le") for clause in rule.conditions):
        message = "the rule will also patch future builds; add timestamp_lt, in milliseconds"
        yield warning(rule, rule.line, "no-timestamp", message)
    if not rule.actions:
        yield warning(rule, rule.line, "changes-nothing", "the rule has no action; add one")


def _check_reach(rule: Rule) -> Iterator[Problem]:
    """Warn of an action on an entry that the condition on the same package does not select."""
    made = []
    for action in rule.actions:
        verb, _, field = action.key.partition("_")
        entries = action.value if isinstance(action.value, dict) else {}
        old, new = (str(entries.get(key, "")) for key in ("old", "new"))
        conditions = (each for each in rule.conditions if each.key == f"has_{field}")
        globs = [str(glob) for each in conditions for glob in listed(each.value)]
        globs = [glob for glob in globs if name_of(literal_prefix(glob)) == name_of(old)]
        is_plain = verb == "replace" and old and literal_prefix(old) == old and "$" not in old
        if is_plain and globs and old not in made and not any(matcher(g)(old) for g in globs):
            message = (
                f"has_{field} asks for '{globs[0]}', so a record that has only '{old}' is not "
                f"patched; write '{name_of(old)}{OPTIONAL_TAIL}'"
            )
            yield warning(rule, action.line, "action-out-of-reach", message)
        made.append(new)


def _check_condition(rule: Rule, clause: Clause) -> Iterator[Problem]:
    key = clause.key.removeprefix("not_")
    if key not in CONDITION_KEYS:
        negation = clause.key.removesuffix(key)
        yield _unknown(rule, clause, [negation + known for known in CONDITION_KEYS])
        return
    takes_list = key.endswith("_in") or key in HAS_KEYS
    if isinstance(clause.value, list) and not takes_list:
        fix = f"use {clause.key}_in" if f"{key}_in" in CONDITION_KEYS else "give one"
        yield error(rule, clause.line, "wrong-type", f"{clause.key} takes one value; {fix}")
        return
    problems = [p for item in listed(clause.value) for p in _check_operand(rule, clause, key, item)]
    yield from problems
    try:
        compile_condition(clause, "noarch")
    except ClauseError as fault:
        if not problems:
            yield error(rule, clause.line, "bad-value", f"{clause.key}: {fault}")


def _check_operand(rule: Rule, clause: Clause, key: str, value: Any) -> Iterator[Problem]:
    if isinstance(value, bool | dict | list) or value is None:
        message = f"YAML reads the value of {clause.key} as {value!r}; write text, and quote it"
        yield error(rule, clause.line, "wrong-type", message)
    elif key.startswith("version") and not isinstance(value, str):
        yield _read_as_number(rule, clause._replace(value=value))
    elif problem := wrong_time_unit(clause.key, value):
        yield error(rule, clause.line, "timestamp-unit", problem)
    elif key.startswith(("build_number", "timestamp")) and not _is_count(value):
        yield error(rule, clause.line, "wrong-type", f"{clause.key} takes a whole number")
    else:
        yield from _check_glob(rule, clause.line, str(value), expanded=False)


def _is_count(value: Any) -> bool:
    return str(value).isdecimal() or literal_prefix(str(value)) != str(value)


def _check_glob(rule: Rule, line: int, glob: str, expanded: bool) -> Iterator[Problem]:
    if "?(*)" in glob:
        message = f"'?(*)' matches only real brackets; write '{OPTIONAL_TAIL}'"
        yield warning(rule, line, "glob-typo", message)
    if not expanded and any(mentions(glob, name) for name in VARIABLES):
        message = f"variables are not expanded here, so '{glob}' is taken as it is"
        yield warning(rule, line, "not-expanded", message)


def _check_action(rule: Rule, clause: Clause) -> Iterator[Problem]:
    if clause.key not in ACTIONS:
        yield _unknown(rule, clause, ACTIONS)
        return
    verb = clause.key.partition("_")[0]
    if problems := list(_check_types(rule, clause, verb)):
        yield from problems
        return
    try:
        compile_action(clause)(dict(_SAMPLE), "noarch")
        if verb in ("relax", "tighten", "loosen"):
            yield from _check_bounds(rule, clause, verb)
        elif verb == "remove":
            for glob in listed(clause.value):
                yield from _check_glob(rule, clause.line, glob, expanded=False)
        elif verb in ("replace", "rename"):
            yield from _check_replacement(rule, clause)
        elif clause.key != "add_track_features":
            for text in listed(clause.value):
                yield from _check_entry(rule, clause.line, text)
    except ClauseError as fault:
        yield error(rule, clause.line, "bad-value", f"{clause.key}: {fault}")


def _check_types(rule: Rule, clause: Clause, verb: str) -> Iterator[Problem]:
    if verb not in _ARGUMENTS:
        if not all(isinstance(item, str) for item in listed(clause.value)):
            message = f"{clause.key} takes text or a list of texts, not {clause.value!r}; quote it"
            yield error(rule, clause.line, "wrong-type", message)
        return
    if not isinstance(clause.value, dict):
        message = f"{clause.key} takes a mapping of {', '.join(_ARGUMENTS[verb])}; indent them"
        yield error(rule, clause.line, "wrong-type", message)
        return
    for argument in (_argument(clause, key) for key in clause.value):
        if argument.key not in _ARGUMENTS[verb]:
            yield _unknown(rule, argument, _ARGUMENTS[verb])
        elif argument.key == "upper_bound" and isinstance(argument.value, float):
            yield _read_as_number(rule, argument)
        elif not isinstance(argument.value, str | None) and not _is_whole_bound(argument):
            yield error(rule, argument.line, "wrong-type", f"{argument.key} takes text; quote it")


def _is_whole_bound(argument: Clause) -> bool:
    return argument.key == "upper_bound" and type(argument.value) is int


def _check_replacement(rule: Rule, clause: Clause) -> Iterator[Problem]:
    old, new = _argument(clause, "old"), _argument(clause, "new")
    yield from _check_glob(rule, old.line, old.value, expanded=True)
    if clause.key.startswith("rename") or not mentions(new.value, "old"):
        yield from _check_entry(rule, new.line, new.value)
    elif literal_prefix(old.value) == old.value and "$" not in old.value:
        yield from _check_entry(rule, new.line, expand(new.value, _SAMPLE, "noarch", old.value))
    else:
        expand(new.value, _SAMPLE, "noarch", "sample")  # raises if a variable is unknown


def _check_entry(rule: Rule, line: int, text: str) -> Iterator[Problem]:
    entry = expand(text, _SAMPLE, "noarch")
    if reason := why_invalid(entry):
        yield error(rule, line, "invalid-spec", f"'{text}' is not a valid spec ({reason})")
    elif entry == text and not can_be_met(entry):
        yield error(rule, line, "impossible-spec", f"no version can meet '{text}'; fix its bounds")


def _check_bounds(rule: Rule, clause: Clause, verb: str) -> Iterator[Problem]:
    name, max_pin, bound = pin_arguments(clause.value)
    yield from _check_glob(rule, _argument(clause, "name").line, name, expanded=True)
    if max_pin is not None and not re.fullmatch(r"x(\.x)*", max_pin):
        message = f"max_pin is '{max_pin}'; write it like x.x"
        yield error(rule, _argument(clause, "max_pin").line, "bad-value", message)
    if bound is None:
        if verb == "tighten" and max_pin is None:
            raise ClauseError("there is no bound; give max_pin or upper_bound")
        return
    line = _argument(clause, "upper_bound").line
    if bound == "None" and verb == "loosen":
        if max_pin is not None:
            message = "with max_pin, the bound None is written as '<None.0a0'; remove one of them"
            yield error(rule, line, "bad-value", message)
        return
    pieces = expand(bound, _SAMPLE, "noarch").split(".")
    if not _is_version(".".join(pieces)):
        yield error(rule, line, "bad-value", f"upper_bound is '{bound}'; write a bare version")
    elif bound.endswith("a0"):
        message = f"the cap becomes '<{bound}.0a0', as 'a0' is added anyway; leave it out"
        yield warning(rule, line, "bound-capped-twice", message)
    elif len(pieces) > 2 and pieces[-1] != "0" and "$" not in bound:
        message = f"the cap '<{bound}.0a0' admits {bound}rc1; replace_depends can set '<{bound}a0'"
        yield warning(rule, line, "cap-admits-prereleases", message)


def _is_version(text: str) -> bool:
    try:
        pep440(text)
    except ClauseError:
        return False
    return True


def _argument(action: Clause, key: Any) -> Clause:
    return Clause(str(key), action.value[key], action.value.lines[key])


def _unknown(rule: Rule, clause: Clause, known: Any) -> Problem:
    message = f"unknown key '{clause.key}'; {suggest(clause.key, known, REMOVE_IT)}"
    return error(rule, clause.line, "unknown-key", message)


def _read_as_number(rule: Rule, clause: Clause) -> Problem:
    message = f"YAML reads {clause.key} as the number {clause.value}, not as written; quote it"
    return error(rule, clause.line, "version-as-number", message)
