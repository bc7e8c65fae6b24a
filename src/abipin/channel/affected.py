"""The files that a patch may make uninstallable, by way of the ones that it changes."""

from collections import defaultdict, deque
from collections.abc import Collection, Mapping
from itertools import product
from typing import NamedTuple

from abipin.channel.repodata import SECTIONS, Record, Repodata, optional_entries_of
from abipin.platforms import file_key
from abipin.specs import admits, admits_build, name_of, why_invalid


class RecordKey(NamedTuple):
    """Where a record is in repodata, and which package it is of."""

    subdir: str
    filename: str
    name: str

    @property
    def key(self) -> str:
        """The file as "subdir/filename"."""
        return file_key(self.subdir, self.filename)


class Affected(NamedTuple):
    files: list[RecordKey]  # all that could be installed with a changed one, nearest first
    bound: set[RecordKey]  # those that have no other file to choose
    sample: set[RecordKey]  # of each package that requires a changed file, the newest such file


def lets_in(entry: str, version: str, build: str | None = None) -> bool:
    """Whether a match spec admits a version, and the build if one is given."""
    if why_invalid(entry):
        return False
    return admits(entry, version) and (build is None or admits_build(entry, build))


def affected_by(
    touched: Collection[RecordKey],
    unpatched: Mapping[str, Repodata],
    patched: Mapping[str, Repodata],
) -> Affected:
    """Follow the patched requirements backwards from the `touched` files."""
    records, users = _graph(unpatched, patched)

    def is_admitted(entry: str, file: RecordKey) -> bool:
        record = records[file.name][file]
        release = str(record.get("version", "")), str(record.get("build", ""))
        return bool(why_invalid(entry)) or lets_in(entry, *release)

    found, waiting = dict.fromkeys(sorted(touched)), deque(sorted(touched))
    followed: dict[str, list[RecordKey]] = {}
    direct: list[RecordKey] = []
    while waiting:
        needed = waiting.popleft()
        entries = users[needed.name]
        for entry in [each for each in entries if is_admitted(each, needed)]:
            followed[entry] = entries.pop(entry)
            fresh = [file for file in followed[entry] if file not in found]
            direct += fresh if needed in touched else []
            found |= dict.fromkeys(fresh)
            waiting += fresh
    choices = {
        entry: {file for file in records[name_of(entry)] if is_admitted(entry, file)}
        for entry in followed
    }
    bound = set(touched)
    while stuck := [entry for entry, files in choices.items() if _is_stuck(files, bound)]:
        for entry in stuck:
            bound.update(followed[entry])
            del choices[entry]
    direct.sort(key=lambda file: str(records[file.name][file].get("timestamp", "")).zfill(16))
    sample = {(file.subdir, file.name): file for file in direct}
    return Affected(list(found), bound, set(sample.values()))


def _graph(
    unpatched: Mapping[str, Repodata], patched: Mapping[str, Repodata]
) -> tuple[dict[str, dict[RecordKey, Record]], dict[str, dict[str, list[RecordKey]]]]:
    """By package, its unpatched records, and the files that have each requirement on it."""
    records: dict[str, dict[RecordKey, Record]] = defaultdict(dict)
    by_entry: dict[str, list[RecordKey]] = defaultdict(list)
    for subdir, section in product(unpatched, SECTIONS):
        after = patched[subdir].get(section, {})
        for filename, record in unpatched[subdir].get(section, {}).items():
            file = RecordKey(subdir, filename, record["name"])
            records[file.name][file] = record
            served = after.get(filename, {})
            for entry in served.get("depends") or ():
                by_entry[entry].append(file)
            if "extra_depends" in served:
                for entry in optional_entries_of(served):
                    by_entry[entry].append(file)
    users: dict[str, dict[str, list[RecordKey]]] = defaultdict(dict)
    for entry, files in by_entry.items():
        users[name_of(entry)][entry] = files
    return records, users


def _is_stuck(choices: set[RecordKey], bound: set[RecordKey]) -> bool:
    """Whether on some platform every choice is bound. Those of noarch count on each."""
    for subdir in {file.subdir for file in choices & bound}:
        if all(file in bound for file in choices if file.subdir in (subdir, "noarch")):
            return True
    return False
