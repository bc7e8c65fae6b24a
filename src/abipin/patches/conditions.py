"""The conditions under `if`, each compiled once into a test of a record and its file name."""

import operator
from collections.abc import Callable
from typing import Any

from abipin.channel.repodata import Record
from abipin.patches.bounds import pep440
from abipin.patches.globs import any_matcher, globs_of, matcher
from abipin.patches.rules import REMOVE_IT, Clause, ClauseError
from abipin.text import suggest

Test = Callable[[Record, str], object]

COMPARISONS = {f"_{name}": getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")}
INTEGER_FIELDS = ("build_number", "timestamp")
RECORD_FIELDS = (
    *("name", "version", "build", "subdir", *INTEGER_FIELDS, "size", "md5", "sha256", "arch"),
    *("platform", "noarch", "license", "license_family", "features", "track_features"),
    *("depends", "constrains", "legacy_bz2_md5", "legacy_bz2_size", "python_site_packages_path"),
)
HAS_KEYS = ("has_depends", "has_constrains", "has_track_features")
CONDITION_KEYS = frozenset(
    [field + suffix for field in RECORD_FIELDS for suffix in ("", "_in", *COMPARISONS)]
    + [*HAS_KEYS, "artifact_in"]
)


def compile_condition(clause: Clause, subdir: str) -> Test:
    """The function that tests a record against one clause of a rule's `if`."""
    key = clause.key.removeprefix("not_")
    test = _test(key, clause.value, subdir)
    return test if key == clause.key else lambda record, filename: not test(record, filename)


def compile_for(record: Record, clause: Clause, subdir: str) -> Test:
    """Compile a condition for a record that has a field named like one, such as `built_in`."""
    key = clause.key.removeprefix("not_")
    if key == "version" or key not in record:
        return compile_condition(clause, subdir)
    holds = bool(matcher(str(clause.value))(str(record[key]))) == (key == clause.key)
    return lambda record, filename: holds


def is_version_glob(value: str) -> bool:
    """Whether a `version` condition is a pattern, and not a version."""
    return not set(value).isdisjoint("*?[]()")


def _test(key: str, value: Any, subdir: str) -> Test:
    if key == "version" and not is_version_glob(_version_text(value)):
        return _comparison("version", operator.eq, value)
    if key == "subdir_in":
        holds = any_matcher(globs_of(value))(subdir)
        return lambda record, filename: holds
    if key == "artifact_in":
        matches = any_matcher(globs_of(value))
        return lambda record, filename: matches(filename)
    if key in HAS_KEYS:
        return _has(key.removeprefix("has_"), globs_of(value))
    if key[-3:] in COMPARISONS:
        return _comparison(key[:-3], COMPARISONS[key[-3:]], value)
    field = key.removesuffix("_in")
    fits = matcher(str(value)) if field == key else any_matcher(globs_of(value))
    return lambda record, filename: fits(str(_field(record, field)))


def _has(field: str, globs: list[str]) -> Test:
    matchers = [matcher(glob) for glob in globs]
    if field == "track_features":
        return lambda record, filename: all(any(map(m, features_of(record))) for m in matchers)
    if len(matchers) == 1:
        return lambda record, filename: any(map(matchers[0], record.get(field) or ()))
    return lambda record, filename: all(any(map(m, record.get(field) or ())) for m in matchers)


def _comparison(field: str, compare: Callable[[Any, Any], bool], value: Any) -> Test:
    if field == "version":
        version = pep440(_version_text(value))
        return lambda record, filename: compare(pep440(str(_field(record, field))), version)
    if field in INTEGER_FIELDS:
        number = _integer(value)
        if field == "timestamp":
            return lambda record, filename: compare(_integer(record.get(field, 0)), number)
        return lambda record, filename: compare(_integer(_field(record, field)), number)

    def compare_raw(record: Record, filename: str) -> bool:
        try:
            return compare(_field(record, field), value)
        except TypeError:
            problem = (
                f"{record[field]!r} and {value!r} have no order; give a value of the same type"
            )
            raise ClauseError(problem) from None

    return compare_raw


def features_of(record: Record) -> list[str]:
    """The names in a record's `features`."""
    features = record.get("track_features", "")
    if not isinstance(features, str):
        shown = "null" if features is None else "not text"
        raise ClauseError(f"track_features is {shown}; keep the record out by an earlier condition")
    return features.split()


def _field(record: Record, field: str) -> Any:
    if field in record:
        return record[field]
    if field in RECORD_FIELDS:
        raise ClauseError(f"the record has no {field}; keep it out by an earlier condition")
    raise ClauseError(f"unknown key '{field}'; {suggest(field, CONDITION_KEYS, REMOVE_IT)}")


def _version_text(value: Any) -> str:
    if not isinstance(value, str):
        raise ClauseError(f"YAML read the version as {value}, which is not text; quote it")
    return value


def _integer(value: Any) -> int:
    try:
        return int(value)
    except (TypeError, ValueError, OverflowError):
        raise ClauseError(f"{value!r} is not an integer; write a whole number") from None
