"""Repodata's `v3` table (CEP 48), whose records only newer clients see.

abipin reads them as if they stood among the others, and puts them back when it indexes.
"""

import re
from collections.abc import Callable, Iterable
from typing import Any

from abipin.specs import why_invalid

_SECTION_OF = {"tar.bz2": "packages", "conda": "packages.conda"}
_FIELD = r"""(version|build)=["']?((?<=["'])[^"']+|[^"',\]]+)["']?"""
_BRACKETED = re.compile(rf"([\w.-]+)\[{_FIELD}(?:, ?{_FIELD})?\]")
_SPACED = re.compile(r"([\w.-]+) ([^\s\[]+)(?: ([^\s\[]+))?")
_IN_V3_FORM = re.compile(r"[\w.-]+(\[.+\])?")
_NEWER_FIELD = re.compile(r"[\[,] *(when|extras|flags) *=")  # CEP 43, 44 and 45
_SPEC_KEYS = ("depends", "constrains")


def plain_spec(entry: str) -> str:
    """`name[version=V,build=B]` as `name V B`. One with a condition or extras stays as it is."""
    if not (found := _BRACKETED.fullmatch(entry)):
        return entry
    fields = {found[2]: found[3], found[4]: found[5]}
    version = fields.get("version", "*").replace(" ", "")
    return " ".join(filter(None, (found[1], version, fields.get("build"))))


def _bracketed_spec(entry: str) -> str:
    """The one spelling that `v3` allows: a bare name, or a name and fields in brackets."""
    if found := _SPACED.fullmatch(entry):
        build = f',build="{found[3]}"' if found[3] else ""
        return f'{found[1]}[version="{found[2]}"{build}]'
    if _IN_V3_FORM.fullmatch(entry) or why_invalid(entry):
        return entry
    from rattler import MatchSpec

    return str(MatchSpec(entry).to_canonical_string())


def is_of_schema_3(record: dict[str, Any]) -> bool:
    """Whether a package says that older clients cannot read it (CEP 43)."""
    version = record.get("schema_version")
    return isinstance(version, int) and version >= 3


def needs_v3(record: dict[str, Any]) -> bool:
    """Whether a record has to be kept from older clients, which crash on it or misread it."""
    if is_of_schema_3(record) or record.get("extra_depends") or record.get("flags"):
        return True
    entries = (str(entry) for key in _SPEC_KEYS for entry in record.get(key) or ())
    return any("[" in entry and _NEWER_FIELD.search(entry) for entry in entries)


def with_plain_specs(record: dict[str, Any]) -> dict[str, Any]:
    """The record as `v3_records` gives it back, once it is served under `v3`."""
    return _respelt(record, lambda entry: plain_spec(_bracketed_spec(entry)))


def v3_records(v3: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """By section and file name, the conda packages in a `v3` table, with plain specs."""
    return {
        section: {f"{stem}.{ending}": _respelt(each, plain_spec) for stem, each in table.items()}
        for ending, section in _SECTION_OF.items()
        if (table := v3.get(ending))
    }


def with_v3(repodata: dict[str, Any], v3: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """The repodata with some records moved to `v3`: those that need it, and those that `v3` has."""
    moved, tables = dict(repodata), dict(v3)
    for ending, section in _SECTION_OF.items():
        records, there = repodata.get(section, {}), {f"{s}.{ending}" for s in v3.get(ending, ())}
        newer = {name for name, each in records.items() if name in there or needs_v3(each)}
        if newer or there:
            moved[section] = {name: each for name, each in records.items() if name not in newer}
            tables[ending] = {
                name.removesuffix(f".{ending}"): _respelt(records[name], _bracketed_spec)
                for name in newer
            }
    if not tables:
        return repodata
    return moved | {"v3": tables, "info": _announcing(repodata.get("info", {}), tables)}


def _announcing(info: dict[str, Any], v3: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """`info` with the counts by which an older client tells its user what it cannot see."""
    listed = [record for table in v3.values() for record in table.values()]
    times = [each["indexed_timestamp"] for each in listed if each.get("indexed_timestamp")]
    counts = {"oldest": min(times, default=None), "newest": max(times, default=None)}
    revisions = info.get("repodata_revisions") or {}
    revision = (revisions.get("v3") or {}) | counts | {"n_packages": len(listed)}
    return info | {"repodata_revisions": revisions | {"v3": revision}}


def _respelt(record: dict[str, Any], spell: Callable[[str], str]) -> dict[str, Any]:
    def in_lists(table: dict[str, Any], keys: Iterable[str]) -> dict[str, Any]:
        listed = (key for key in keys if isinstance(table.get(key), list))
        return table | {key: [spell(str(entry)) for entry in table[key]] for key in listed}

    if isinstance(extras := record.get("extra_depends"), dict):
        record = record | {"extra_depends": in_lists(extras, extras)}
    return in_lists(record, _SPEC_KEYS)
