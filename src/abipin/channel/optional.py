"""Dependencies that hold only under a condition (CEP 43), or on request (CEP 44)."""

from functools import cache

import rattler

from abipin.channel.affected import lets_in
from abipin.channel.repodata import Record, entries_of, optional_entries_of
from abipin.specs import name_of, why_invalid


@cache
def condition_of(entry: str) -> str | None:
    """The `when` of a match spec, if it has one."""
    if "when" not in entry or why_invalid(entry):
        return None
    return rattler.MatchSpec(entry).condition


def made_mandatory(before: Record, after: Record) -> list[str]:
    """The packages that only some users of a file got before its patch, and that all get now."""
    named = {*map(name_of, (*entries_of(before, ["depends"]), *optional_entries_of(before)))}
    return sorted(_mandatory(after) & (named - _mandatory(before)))


def is_kept_out_where_needed(record: rattler.RepoDataRecord, name: str, version: str) -> bool:
    """Whether the file needs `name` only under conditions, and excludes the version under each.

    Where none holds, the file does not use that package, so the two may be installed together.
    """
    needed = {condition_of(entry) for entry in record.depends if name_of(entry) == name}
    pins = (entry for entry in (*record.depends, *record.constrains) if name_of(entry) == name)
    excluding = {condition_of(pin) for pin in pins if not lets_in(pin, *version.split(" "))}
    return bool(needed) and None not in needed and needed <= excluding


def _mandatory(record: Record) -> set[str]:
    return {name_of(entry) for entry in entries_of(record, ["depends"]) if not condition_of(entry)}
