"""The actions under `then`.

Each one edits a draft of the record by setting keys. It never changes a list in place, so a draft
is a shallow copy.
"""

import string
from collections.abc import Callable
from typing import Any

from abipin.channel.repodata import Record
from abipin.patches import bounds
from abipin.patches.bounds import successor
from abipin.patches.conditions import features_of
from abipin.patches.globs import any_matcher, globs_of, listed, literal_prefix, matcher
from abipin.patches.rules import REMOVE_IT, Clause, ClauseError
from abipin.text import suggest

_FIELDS = ("name", "version", "build", "build_number")
_VERSION_PIECES = ("major_version", "minor_version", "patch_version")
VARIABLES = (*_FIELDS, "subdir", *_VERSION_PIECES, "next_version")

RecordEdit = Callable[[Record, str], None]  # takes the draft and the subdir

MAX_ENTRY_CHARACTERS = 10_000  # "${old}${old}" doubles an entry each time


def expand(text: str, record: Record, subdir: str, old: str | None = None) -> str:
    """Fill in a text's variables. One that mentions none is kept, even with a stray `$`."""
    if "$" not in text:
        return text
    given = {"subdir": subdir} if old is None else {"subdir": subdir, "old": old}
    mentioned = [name for name in (*VARIABLES, *given) if mentions(text, name)]
    if not mentioned:
        return text
    values = {name: given[name] if name in given else _value(name, record) for name in mentioned}
    try:
        return string.Template(text).substitute(values)
    except KeyError as error:
        raise ClauseError(f"'{text}' has the unknown variable {error}; write $$ for a $") from None
    except ValueError:
        raise ClauseError(f"'{text}' has a malformed variable; write $$ for a $") from None


def mentions(text: str, name: str) -> bool:
    """Whether a rule's text uses the placeholder $name."""
    return f"${name}" in text or f"${{{name}}}" in text


def _value(name: str, record: Record) -> str:
    field = name if name in _FIELDS else "version"
    if field not in record:
        raise ClauseError(f"${name} needs the record's {field}, which is missing; index it again")
    if name in _FIELDS:
        return str(record[name])
    pieces = str(record["version"]).split(".")
    if name in _VERSION_PIECES:
        return [*pieces, "0", "0"][_VERSION_PIECES.index(name)]
    return ".".join([*pieces[:-1], successor(pieces[-1], record["version"])])


def compile_action(clause: Clause) -> RecordEdit:
    """The function that does one clause of a rule's `then` to a record."""
    if clause.key not in ACTIONS:
        raise ClauseError(
            f"unknown action '{clause.key}'; {suggest(clause.key, ACTIONS, REMOVE_IT)}"
        )
    compile_edit, field = ACTIONS[clause.key]
    return compile_edit(field, clause.value)


def pin_arguments(value: Any) -> tuple[str, str | None, str | None]:
    """An action's name, max_pin and upper_bound."""
    name = _argument(value, "name")
    max_pin, upper_bound = value.get("max_pin"), value.get("upper_bound")
    return (
        name,
        None if max_pin is None else str(max_pin),
        None if upper_bound is None else str(upper_bound),
    )


def _add(field: str, value: Any) -> RecordEdit:
    additions = _texts(value)

    def add(draft: Record, subdir: str) -> None:
        entries = list(draft.get(field) or ())
        for text in additions:
            if (entry := expand(text, draft, subdir)) not in entries:
                entries.append(entry)
        draft[field] = entries

    return add


def _remove(field: str, value: Any) -> RecordEdit:
    matches = any_matcher(globs_of(value))

    def remove(draft: Record, subdir: str) -> None:
        if doomed := set(filter(matches, draft.get(field) or ())):
            draft[field] = entries = list(draft[field])
            for entry in doomed:
                entries.remove(entry)

    return remove


def _reset(field: str, value: Any) -> RecordEdit:
    texts = _texts(value)

    def reset(draft: Record, subdir: str) -> None:
        draft[field] = [expand(text, draft, subdir) for text in texts]

    return reset


def _replace(field: str, value: Any) -> RecordEdit:
    old, new = _argument(value, "old"), _argument(value, "new")

    def replace(draft: Record, subdir: str) -> None:
        matches = matcher(expand(old, draft, subdir))
        if not any(map(matches, draft.get(field) or ())):
            return
        draft[field] = entries = list(draft[field])
        for entry in entries:  # over the live list: a deletion skips the next entry
            if matches(entry) and (result := expand(new, draft, subdir, entry)) != entry:
                if len(result) > MAX_ENTRY_CHARACTERS:
                    raise ClauseError(f"an entry grew beyond {MAX_ENTRY_CHARACTERS:,} characters")
                if result in entries:
                    entries.remove(entry)
                else:
                    entries[entries.index(entry)] = result

    return replace


def _rename(field: str, value: Any) -> RecordEdit:
    old, new = _argument(value, "old"), _argument(value, "new")

    def rename(draft: Record, subdir: str) -> None:
        old_name, new_name = expand(old, draft, subdir), expand(new, draft, subdir)
        _edit_first(draft, field, old_name, lambda entry: new_name + entry[len(old_name) :])

    return rename


def _relax(field: str, value: Any) -> RecordEdit:
    name, max_pin, _ = pin_arguments(value)

    def relax(draft: Record, subdir: str) -> None:
        wanted = expand(name, draft, subdir)
        _edit_first(draft, field, wanted, lambda entry: bounds.relaxed(entry, max_pin))

    return relax


def _repin(
    change: Callable[[str, str | None, str | None], str],
) -> Callable[[str, Any], RecordEdit]:
    def compile_edit(field: str, value: Any) -> RecordEdit:
        name, max_pin, upper_bound = pin_arguments(value)

        def repin(draft: Record, subdir: str) -> None:
            glob = expand(name, draft, subdir)
            matches, prefix = matcher(glob), literal_prefix(glob)
            bound = upper_bound and expand(upper_bound, draft, subdir)
            entries = list(draft.get(field) or ())
            named = [
                (position, bounds.first_field(entry))
                for position, entry in enumerate(entries)
                if entry.startswith(prefix)
            ]
            for _, chosen in named:  # k entries of one name each change k times
                for position, entry_name in named:
                    if entry_name == chosen and matches(chosen):
                        entries[position] = change(entries[position], max_pin, bound)
                        draft[field] = entries

        return repin

    return compile_edit


def _add_features(field: str, value: Any) -> RecordEdit:
    words = [word for text in _texts(value) for word in text.split()]

    def add_features(draft: Record, subdir: str) -> None:
        present = [] if draft.get(field) is None else features_of(draft)
        draft[field] = " ".join(present + words)

    return add_features


def _remove_features(field: str, value: Any) -> RecordEdit:
    matches = any_matcher(globs_of(value))

    def remove_features(draft: Record, subdir: str) -> None:
        if draft.get(field) is not None:
            draft[field] = (
                " ".join(word for word in features_of(draft) if not matches(word)) or None
            )

    return remove_features


def _edit_first(draft: Record, field: str, name: str, change: Callable[[str], str]) -> None:
    entries = draft.get(field) or []
    for position, entry in enumerate(entries):
        if bounds.first_field(entry) == name:
            draft[field] = [*entries[:position], change(entry), *entries[position + 1 :]]
            return


def _texts(value: Any) -> list[str]:
    if not all(isinstance(item, str) for item in listed(value)):
        raise ClauseError(f"{value!r} is not text or a list of texts; quote it")
    return listed(value)


def _argument(value: Any, key: str) -> str:
    if not isinstance(value, dict) or key not in value:
        raise ClauseError(f"'{key}' is missing; write a mapping that has it")
    if not isinstance(text := value[key], str):
        raise ClauseError(f"'{key}' is {text!r}, which is not text; quote it")
    return text


_LIST_VERBS = {
    "add": _add,
    "remove": _remove,
    "reset": _reset,
    "replace": _replace,
    "rename": _rename,
}
# By key: how to compile the action, and the field that it edits.
ACTIONS: dict[str, tuple[Callable[[str, Any], RecordEdit], str]] = {
    **{
        f"{verb}_{field}": (compile_edit, field)
        for verb, compile_edit in _LIST_VERBS.items()
        for field in ("depends", "constrains")
    },
    "add_track_features": (_add_features, "track_features"),
    "remove_track_features": (_remove_features, "track_features"),
    "relax_exact_depends": (_relax, "depends"),
    "tighten_depends": (_repin(bounds.tightened), "depends"),
    "loosen_depends": (_repin(bounds.loosened), "depends"),
}
