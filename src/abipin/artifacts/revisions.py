"""Repodata's `v3` table (CEP 48), whose records only newer clients see.

abipin reads them as if they stood among the others, and puts them back when it indexes.
"""

import re
from collections.abc import Callable
from typing import Any

_SECTION_OF = {"tar.bz2": "packages", "conda": "packages.conda"}
_FIELD = r"""(version|build)=["']?((?<=["'])[^"']+|[^"',\]]+)["']?"""
_BRACKETED = re.compile(rf"([\w.-]+)\[{_FIELD}(?:, ?{_FIELD})?\]")
_SPACED = re.compile(r"([\w.-]+) ([^\s\[]+)(?: ([^\s\[]+))?")


def plain_spec(entry: str) -> str:
    """`name[version=V,build=B]` as `name V B`. One with a condition or extras stays as it is."""
    if not (found := _BRACKETED.fullmatch(entry)):
        return entry
    fields = {found[2]: found[3], found[4]: found[5]}
    version = fields.get("version", "*").replace(" ", "")
    return " ".join(filter(None, (found[1], version, fields.get("build"))))


def _bracketed_spec(entry: str) -> str:
    if not (found := _SPACED.fullmatch(entry)):
        return entry
    build = f',build="{found[3]}"' if found[3] else ""
    return f'{found[1]}[version="{found[2]}"{build}]'


def v3_records(v3: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """By section and file name, the conda packages in a `v3` table, with plain specs."""
    return {
        section: {f"{stem}.{ending}": _respelt(each, plain_spec) for stem, each in table.items()}
        for ending, section in _SECTION_OF.items()
        if (table := v3.get(ending))
    }


def with_v3(repodata: dict[str, Any], v3: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """The repodata with its records of the files that `v3` names moved there."""
    moved, tables = dict(repodata), dict(v3)
    for ending in v3.keys() & _SECTION_OF.keys():
        records = moved[_SECTION_OF[ending]] = dict(repodata.get(_SECTION_OF[ending], {}))
        tables[ending] = {
            stem: _respelt(records.pop(f"{stem}.{ending}"), _bracketed_spec)
            for stem in v3[ending]
            if f"{stem}.{ending}" in records
        }
    if revision := repodata.get("info", {}).get("repodata_revisions", {}).get("v3"):
        listed = [record for table in tables.values() for record in table.values()]
        times = [each["indexed_timestamp"] for each in listed if each.get("indexed_timestamp")]
        counts = {"oldest": min(times, default=None), "newest": max(times, default=None)}
        revisions = repodata["info"]["repodata_revisions"]
        revisions = revisions | {"v3": revision | counts | {"n_packages": len(listed)}}
        moved["info"] = repodata["info"] | {"repodata_revisions": revisions}
    return moved | {"v3": tables}


def _respelt(record: dict[str, Any], spell: Callable[[str], str]) -> dict[str, Any]:
    keys = (key for key in ("depends", "constrains") if isinstance(record.get(key), list))
    return record | {key: [spell(str(entry)) for entry in record[key]] for key in keys}
