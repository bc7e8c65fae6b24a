"""Where a channel already serves a pin that is as tight as a rule's, or tighter."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from abipin.channel.repodata import Record, Repodata, changed_keys, entries_of, records_of
from abipin.patches.actions import ACTIONS, expand, pin_arguments
from abipin.patches.engine import Engine, RecordChange, RuleStep
from abipin.patches.globs import listed
from abipin.patches.rules import ClauseError, Rule
from abipin.platforms import file_key
from abipin.specs import implies, name_of

# By key, the keys whose entries can meet one of its own. A constraint installs nothing.
_MET_BY = {"depends": ("depends",), "constrains": ("depends", "constrains")}

Entry = tuple[str, str]  # the key, and the match spec


class TightPin(NamedTuple):
    """A file whose served pin admits nothing that the rules' pin does not."""

    file: str  # "subdir/filename"
    served: Sequence[str]
    wanted: Sequence[str]

    def __str__(self) -> str:
        served, wanted = (" and ".join(map(repr, each)) for each in (self.served, self.wanted))
        return f"{self.file} is served with {served}, which is at least as tight as {wanted}"


def tight_among_changed(
    changed: Sequence[RecordChange], served: Mapping[str, Repodata]
) -> Iterator[TightPin]:
    """The files that the rules only tighten, and no further than is served."""
    for each in changed:
        record = served.get(each.subdir, {}).get(each.section, {}).get(each.filename)
        before, after = _entries(each.before), _entries(each.after)
        only_pins = changed_keys(each.before, each.after).keys() <= _MET_BY.keys()
        if record and only_pins and all(_is_met(entry, each.after) for entry in before):
            added = [entry for entry in after if entry not in before]
            yield from _if_met(added, record, file_key(each.subdir, each.filename))


def tight_among_matched(
    rules: Sequence[Rule], repodata: Mapping[str, Repodata]
) -> Iterator[TightPin]:
    """The files that a rule matches and leaves as they are, having the pin that it would write."""
    for subdir, records in repodata.items():
        engine = Engine(rules, subdir)
        engine.watch(set(rules))
        for filename, record in records_of(records):
            for step in engine.steps(filename, record):
                yield from _if_met(_wanted(step, subdir), record, file_key(subdir, filename))


def _entries(record: Record) -> list[Entry]:
    return [(key, spec) for key in _MET_BY for spec in entries_of(record, [key])]


def _meeting(entry: Entry, record: Record) -> list[str]:
    key, spec = entry
    return [each for each in entries_of(record, _MET_BY[key]) if name_of(each) == name_of(spec)]


def _is_met(entry: Entry, record: Record) -> bool:
    return implies(_meeting(entry, record), entry[1])


def _if_met(wanted: Sequence[Entry], record: Record, file: str) -> Iterator[TightPin]:
    if wanted and all(_is_met(entry, record) for entry in wanted):
        served = dict.fromkeys(each for entry in wanted for each in _meeting(entry, record))
        yield TightPin(file, list(served), [spec for _, spec in wanted])


def _wanted(step: RuleStep, subdir: str) -> list[Entry]:
    """The entries that a rule's actions would write; none if that cannot be told from its text."""
    wanted = []
    for action in step.rule.actions:
        verb, key = action.key.partition("_")[0], ACTIONS[action.key][1]
        if verb == "tighten" and (pin := pin_arguments(action.value))[2]:
            texts = [f"{pin[0]} <{pin[2]}"]
        elif verb in ("add", "replace") and key in _MET_BY:
            texts = listed(action.value["new"] if verb == "replace" else action.value)
        else:
            return []
        old = str(action.value["old"]) if verb == "replace" else None
        try:
            wanted += [(key, expand(text, step.before, subdir, old)) for text in texts]
        except ClauseError:
            return []
    return wanted
