"""Finding the few rules that can touch a record, without trying the others.

Each rule is filed under triggers: globs for a name, a file name or an entry, of which a record
must match one. A rule is passed over only where trying it could neither change the record nor
abort, so the result is that of trying every rule, errors included.
"""

import sys
from collections import defaultdict
from collections.abc import Container, Sequence

from abipin.channel.repodata import Record
from abipin.patches.actions import ACTIONS
from abipin.patches.conditions import COMPARISONS, INTEGER_FIELDS, is_version_glob
from abipin.patches.globs import OPTIONAL_TAIL, GlobIndex, globs_of, literal_prefix
from abipin.patches.program import Program
from abipin.patches.rules import Clause, Rule

Trigger = tuple[str, str]  # what is looked at, and the glob

_USUAL_FIELDS = frozenset(("name", "version", "build", "build_number", "subdir"))
# Conditions that cannot abort on a usual record.
_SAFE_KEYS = frozenset(
    [field + suffix for field in _USUAL_FIELDS for suffix in ("", "_in")]
    + [field + suffix for field in INTEGER_FIELDS for suffix in COMPARISONS]
    + ["has_depends", "has_constrains", "artifact_in"]
)
_LOOKED_AT = {
    "name": "name",
    "name_in": "name",
    "artifact_in": "filename",
    "has_depends": "depends",
    "has_constrains": "constrains",
}


class Shortlist:
    """A `watched` rule is listed for a record that it matches, even if it cannot change it."""

    def __init__(self, programs: Sequence[Program], watched: Container[Rule] = ()) -> None:
        filed = defaultdict(list)
        self._always: set[int] = set()
        for number, program in enumerate(programs):
            triggers = _triggers(program, program.rule in watched)
            if triggers is None:
                self._always.add(number)
            for place, glob in triggers or ():
                filed[place].append((glob, number))
        self._by_name = GlobIndex(filed["name"])
        self._by_filename = GlobIndex(filed["filename"])
        self._by_depends = GlobIndex(filed["depends"]).__getitem__
        self._by_constrains = GlobIndex(filed["constrains"]).__getitem__
        self._names_suffice = not any(filed[place] for place in filed if place != "name")
        self._with_features = {number for _, number in filed["track_features"]}
        keys = {c.key.removeprefix("not_") for program in programs for c in program.rule.conditions}
        self._special_keys = {
            key for key in keys if key[-3:] in ("_in", *COMPARISONS) or key.startswith("has_")
        }
        self._usual_shapes: dict[tuple[str, ...], bool] = {}

    def is_usual(self, record: Record) -> bool:
        """Whether the shortlist holds for this record. Any other must meet every rule."""
        shape = tuple(record)
        usual = self._usual_shapes.get(shape)
        if usual is None:
            usual = _USUAL_FIELDS.issubset(shape) and self._special_keys.isdisjoint(shape)
            self._usual_shapes[shape] = usual
        return usual and type(record["build_number"]) is type(record.get("timestamp", 0)) is int

    def candidates(self, record: Record, filename: str) -> set[int]:
        """The positions in `programs` of the rules that may touch the record."""
        if self._names_suffice:
            return self._always.union(self._by_name[record["name"]])
        found = self._always.union(
            self._by_name[record["name"]],
            self._by_filename.search(filename),
            *filter(None, map(self._by_depends, record.get("depends") or ())),
        )
        if constrains := record.get("constrains"):
            found.update(*map(self._by_constrains, constrains))
        if "track_features" in record:
            found |= self._with_features
        return found


def _triggers(program: Program, is_watched: bool) -> list[Trigger] | None:
    """The rule's most selective triggers; None if it must be tried on every record."""
    choices = []
    for clause, test in program.tests:
        if program.is_faulty(clause) or not _is_safe(clause):
            break
        if clause.key.endswith("subdir_in") and not test({}, ""):
            return []
        if (triggers := _condition_triggers(clause)) is not None:
            if triggers and triggers[0][0] == "name" and _selectivity(triggers) > 2:
                return triggers
            choices.append(triggers)
    else:
        if not is_watched and (triggers := _action_triggers(program)) is not None:
            choices.append(triggers)
    return max(choices, key=_selectivity, default=None)


def _is_safe(clause: Clause) -> bool:
    key = clause.key.removeprefix("not_")
    return key in _SAFE_KEYS and (key != "version" or is_version_glob(clause.value))


def _condition_triggers(clause: Clause) -> list[Trigger] | None:
    if clause.key not in _LOOKED_AT:
        return None
    globs = [str(clause.value)] if clause.key == "name" else globs_of(clause.value)
    if clause.key.startswith("has_"):  # all must match, so any one will do
        if not globs:
            return None
        globs = [max(globs, key=lambda glob: len(literal_prefix(glob)))]
    return [(_LOOKED_AT[clause.key], glob) for glob in globs]


def _action_triggers(program: Program) -> list[Trigger] | None:
    """The entries that the actions look for; None if one acts without finding any."""
    triggers = []
    for clause in program.rule.actions:
        globs = None if program.is_faulty(clause) else _wanted_entries(clause)
        if globs is None:
            return None
        triggers += [(ACTIONS[clause.key][1], glob) for glob in globs]
    return triggers


def _wanted_entries(action: Clause) -> list[str] | None:
    verb = action.key.partition("_")[0]
    if verb == "remove":
        return ["*"] if action.key == "remove_track_features" else globs_of(action.value)
    if verb in ("add", "reset"):
        return None
    # These arguments are expanded, and so can abort, before any entry is found.
    eager = [text for key, text in action.value.items() if (verb, key) != ("replace", "new")]
    if any("$" in str(text) for text in eager):
        return None
    wanted = action.value["old" if verb in ("replace", "rename") else "name"]
    if wanted.count(OPTIONAL_TAIL) > 1:  # may be over the limit, which aborts
        return None
    if verb == "replace":
        return [wanted]
    prefix = literal_prefix(wanted)
    return [prefix + (OPTIONAL_TAIL if prefix == wanted else "*")]


def _selectivity(triggers: list[Trigger]) -> int:
    """How few records the triggers match, by the length of their fixed start."""
    globs = (glob for place, glob in triggers if place != "track_features")
    return min((len(literal_prefix(glob)) for glob in globs), default=sys.maxsize)
