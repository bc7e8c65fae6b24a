"""Indexing a local channel so that its readers never see a wrong state.

rattler's own indexer serves unpatched repodata before it patches, takes patches only from a
package in the channel, and can drop them. So rattler reads the records, and this writes the files.
"""

import stat
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import zstandard

from abipin.artifacts.compressed import read_json_text
from abipin.channel.apply import apply_instructions
from abipin.channel.records import (
    RUN_EXPORTS_FILE,
    UNPATCHED_FILE,
    list_subdir,
    package_files,
    stored_records,
)
from abipin.errors import AbipinError
from abipin.files import locked, replacing
from abipin.patches.repodata import (
    INSTRUCTIONS_FILE,
    SECTIONS,
    Instructions,
    Repodata,
    encode,
    no_instructions,
    read_instructions,
    read_repodata,
    records_of,
    section_of,
)

SERVED_FILE = "repodata.json"
COMPRESSED_FILE = "repodata.json.zst"
LOCK_FILE = ".index.lock"
# Other indexers write these. Clients prefer some of them, and they would go stale.
_FOREIGN_FILES = (
    *("repodata_shards.msgpack.zst", "repodata.json.bz2", "repodata.jlap"),
    *("current_repodata.json", "current_repodata.json.zst", "current_repodata.json.bz2"),
    *(name + ending for name in (UNPATCHED_FILE, RUN_EXPORTS_FILE) for ending in (".zst", ".bz2")),
)
_PATCHED_KEYS = ("depends", "constrains", "track_features", "revoked")


@dataclass(frozen=True)
class _Plan:
    """What one subdir should hold."""

    folder: Path
    sources: dict[str, bytes]  # by file name: what the served repodata is made from
    served: Repodata

    def is_done(self) -> bool:
        return all(
            _holds(self.folder / name, data) for name, data in self.sources.items()
        ) and _serves(self.folder, encode(self.served))


def index_channel(folder: Path, instructions: Mapping[str, Instructions] | None = None) -> bool:
    """Index and patch the packages in `folder`; say whether anything changed.

    A subdir that `instructions` does not name keeps its stored ones. To undo a patch, pass
    `no_instructions()` for its subdir.
    """
    subdirs = sorted({*_subdirs(folder), *(instructions or ())}, key=_noarch_last)
    opened = [_open_to_all(path) for path in _public_paths(folder, subdirs)]
    if not _pending(folder, subdirs, instructions or {}):
        return any(opened)
    with locked(folder / LOCK_FILE):
        subdirs = sorted({*_subdirs(folder), *subdirs}, key=_noarch_last)
        _carry_out(_pending(folder, subdirs, instructions or {}))
    return True


def unpatched_repodata(folder: Path) -> dict[str, Repodata]:
    """By subdir, the records of the packages that are on disk now. Writes nothing."""
    return {subdir: list_subdir(folder / subdir).repodata for subdir in _subdirs(folder)}


def stored_instructions(folder: Path) -> dict[str, Instructions]:
    """By subdir, the instructions that `index_channel(folder)` would keep."""
    return {
        subdir: _kept_instructions(folder / subdir, repodata)
        for subdir, repodata in unpatched_repodata(folder).items()
    }


def _subdirs(folder: Path) -> list[str]:
    from rattler import Subdir

    present = {str(subdir) for subdir in Subdir.all() if (folder / str(subdir)).is_dir()}
    return sorted(present | {"noarch"})


def _noarch_last(subdir: str) -> tuple[bool, str]:
    return subdir == "noarch", subdir


def _pending(folder: Path, subdirs: list[str], given: Mapping[str, Instructions]) -> list[_Plan]:
    plans = (_plan(folder / subdir, given.get(subdir)) for subdir in subdirs)
    return [plan for plan in plans if not plan.is_done()]


def _plan(folder: Path, instructions: Instructions | None) -> _Plan:
    listing = list_subdir(folder)
    if instructions is None:
        instructions = _kept_instructions(folder, listing.repodata)
    sources = {
        INSTRUCTIONS_FILE: encode({**no_instructions(), **instructions}),
        RUN_EXPORTS_FILE: encode(listing.run_exports),
        UNPATCHED_FILE: encode(listing.repodata),
    }
    return _Plan(folder, sources, apply_instructions(listing.repodata, instructions))


def _kept_instructions(folder: Path, unpatched: Repodata) -> Instructions:
    if (folder / INSTRUCTIONS_FILE).exists():
        return read_instructions(folder / INSTRUCTIONS_FILE)
    if (folder / SERVED_FILE).exists():
        return _instructions_behind(read_repodata(folder / SERVED_FILE), unpatched)
    return no_instructions()


def _instructions_behind(served: Repodata, unpatched: Repodata) -> Instructions:
    """The patch that is in force where none is stored, as after another indexer's run."""
    instructions = {**no_instructions(), "remove": sorted(served.get("removed", ()))}
    for filename, record in records_of(unpatched):
        live = served.get(section_of(filename), {}).get(filename)
        if live and live.get("sha256") == record["sha256"]:
            differing = (key for key in _PATCHED_KEYS if live.get(key) != record.get(key))
            changes = {key: live.get(key) for key in differing if live.get(key) or record.get(key)}
            if changes:
                instructions[section_of(filename)][filename] = changes
    return instructions


def _carry_out(plans: list[_Plan]) -> None:
    # Instructions first: a run that is killed after them is completed by any later run.
    for name in (INSTRUCTIONS_FILE, RUN_EXPORTS_FILE, UNPATCHED_FILE):
        for plan in plans:
            _write(plan.folder / name, plan.sources[name])
    if len(plans) > 1:
        # Subdirs cannot change together, so all are patched before any lists a new package.
        for plan in reversed(plans):
            _serve(plan.folder, _without_new_files(plan))
    for plan in plans:
        _serve(plan.folder, plan.served)


def _without_new_files(plan: _Plan) -> Repodata:
    live = stored_records(plan.folder / SERVED_FILE)
    return plan.served | {
        section: {name: record for name, record in plan.served[section].items() if name in live}
        for section in SECTIONS
    }


def _serve(folder: Path, repodata: Repodata) -> None:
    """Every variant that exists agrees at every moment: clients fall back on the plain file."""
    data = encode(repodata)
    if _serves(folder, data):
        return
    for name in (*_FOREIGN_FILES, COMPRESSED_FILE):
        (folder / name).unlink(missing_ok=True)
    _write(folder / SERVED_FILE, data)
    _write(folder / COMPRESSED_FILE, zstandard.compress(data))


def _serves(folder: Path, data: bytes) -> bool:
    return (
        _holds(folder / SERVED_FILE, data)
        and _holds(folder / COMPRESSED_FILE, data)
        and not any((folder / name).exists() for name in _FOREIGN_FILES)
    )


def _holds(path: Path, data: bytes) -> bool:
    try:
        return read_json_text(path) == data
    except AbipinError:
        return False


def _write(path: Path, data: bytes) -> None:
    if not _holds(path, data):
        with replacing(path) as stream:
            stream.write(data)
            for public in (path.parent.parent, path.parent, Path(stream.name)):
                _open_to_all(public)


def _public_paths(folder: Path, subdirs: list[str]) -> list[Path]:
    paths = [folder]
    for place in (folder / subdir for subdir in subdirs):
        paths += [place, *package_files(place), *place.glob("*.json"), place / COMPRESSED_FILE]
    return paths


def _open_to_all(path: Path) -> bool:
    """rattler-build writes packages that only their owner, and no web server, can read."""
    try:
        mode = stat.S_IMODE(path.stat().st_mode)
        wanted = mode | (0o055 if path.is_dir() else 0o044)
        if wanted != mode:
            path.chmod(wanted)
    except FileNotFoundError:  # not written yet, or being replaced by another run
        return False
    return wanted != mode
