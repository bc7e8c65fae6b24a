"""Applying patch instructions to repodata, with the same result as conda-index."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from abipin.channel.repodata import INSTRUCTIONS_VERSION, SECTIONS, Instructions, Record, Repodata
from abipin.errors import AbipinError

REVOKED_MARKER = "package_has_been_revoked"


def apply_instructions(repodata: Repodata, instructions: Instructions) -> Repodata:
    """The patched repodata. Neither argument changes; untouched records are shared, not copied."""
    version = instructions.get("patch_instructions_version", INSTRUCTIONS_VERSION)
    if version > INSTRUCTIONS_VERSION:
        raise AbipinError(f"patch instructions of version {version} are too new", "upgrade abipin")
    # One copy for both twins: conda-index lets them share lists, which shows when both are revoked.
    instructions = _copy(instructions)
    patched = {**repodata, **{name: dict(repodata[name]) for name in SECTIONS if name in repodata}}
    named = [*instructions.get("packages", ()), *instructions.get("packages.conda", ())]
    for filename in (*named, *instructions.get("revoke", ())):
        for records, name in _with_twin(patched, filename):
            records[name] = _copy(records[name])

    for filename, changes in instructions.get("packages", {}).items():
        for records, name in _with_twin(patched, filename):
            _merge(records[name], changes)
    for filename, changes in instructions.get("packages.conda", {}).items():
        if filename in patched.get("packages.conda", ()):
            _merge(patched["packages.conda"][filename], changes)
    return _revoke_and_remove(patched, instructions)


def _revoke_and_remove(patched: Repodata, instructions: Instructions) -> Repodata:
    for filename in instructions.get("revoke", ()):
        for records, name in _with_twin(patched, filename):
            records[name]["revoked"] = True
            records[name].setdefault("depends", []).append(REVOKED_MARKER)
    removed = list(patched.get("removed", ()))
    for filename in instructions.get("remove", ()):
        for records, name in _with_twin(patched, filename):
            del records[name]
            removed.append(name)
    return {**patched, "removed": sorted(removed)}


def _copy(document: dict[str, Any]) -> dict[str, Any]:
    """A deep copy, in a tenth of the time of `copy.deepcopy`."""
    copied: dict[str, Any] = msgspec.to_builtins(document)
    return copied


def _with_twin(repodata: Repodata, filename: str) -> Iterator[tuple[dict[str, Record], str]]:
    """Where the file is listed. A .tar.bz2 name also stands for its .conda twin."""
    names = (filename, filename.replace(".tar.bz2", ".conda"))
    for section, name in zip(SECTIONS, names, strict=True):
        if name in repodata.get(section, ()):
            yield repodata[section], name


def _merge(target: dict[str, Any], changes: Mapping[str, Any]) -> None:
    if target == changes:
        return
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(target.get(key), dict):
            _merge(target[key], value)
        elif value is None and key in target:
            del target[key]
        else:
            target[key] = value


def apply_by_subdir(
    repodata: Mapping[str, Repodata], instructions: Mapping[str, Instructions]
) -> dict[str, Repodata]:
    """Each subdir's repodata with that subdir's patch applied."""
    return {
        subdir: apply_instructions(records, instructions.get(subdir, {}))
        for subdir, records in repodata.items()
    }
