"""Indexing a channel so that its readers never see a wrong state.

rattler's own indexer serves unpatched repodata before it patches, takes patches only from a
package in the channel, and can drop them. So rattler reads the records, and this writes the files.
"""

import re
import stat
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol

from abipin.channel.apply import apply_instructions
from abipin.channel.fingerprints import FINGERPRINTS_FILE, fingerprints_in
from abipin.channel.records import (
    INDEXED_AT,
    RUN_EXPORTS_FILE,
    SERVED_FILE,
    UNPATCHED_FILE,
    Listing,
    document_in,
    list_subdir,
    package_files,
    records_in,
    repodata_in,
    text_or_none,
)
from abipin.channel.repodata import (
    INSTRUCTIONS_FILE,
    SECTIONS,
    Instructions,
    Record,
    Repodata,
    encode,
    no_instructions,
    only_files,
    read_repodata,
    records_of,
    section_of,
    stored_patch,
)
from abipin.files import locked, replacing
from abipin.packages.archives import zstd
from abipin.platforms import NOARCH
from abipin.sources.compressed import read_json_text
from abipin.sources.repodata_v3 import with_v3

COMPRESSED_FILE = "repodata.json.zst"
_SERVED_FILES = (SERVED_FILE, COMPRESSED_FILE)
LOCK_FILE = ".index.lock"
# What other indexers write. Clients prefer some of these, and they would go stale.
_OTHER_INDEXES = re.compile(
    r"(current_)?repodata[\w.]*\.(zst|bz2|jlap)|current_repodata\.json|run_exports\.json\.(zst|bz2)"
    r"|index\.html"
)
_CHANNEL_DATA = "channeldata.json"  # likewise, at the top
_PATCHED_KEYS = ("depends", "constrains", "track_features", "revoked", "license")


class IndexStore(Protocol):
    """Where a channel's index files are kept: a folder, or a bucket."""

    def names(self, subdir: str) -> Iterable[str]:
        """The names of the files in a subdir."""

    def read(self, subdir: str, name: str) -> bytes | None:
        """A file's JSON text; None if it is missing or damaged."""

    def write(self, subdir: str, name: str, text: bytes) -> None:
        """Replace a file of a subdir, whole or not at all."""

    def delete(self, subdir: str, name: str) -> None:
        """Remove a file of a subdir."""


@dataclass(frozen=True)
class SubdirIndex:
    """What one subdir should serve, and what that is made from."""

    subdir: str
    listing: Listing
    instructions: Instructions
    live: bytes | None = None  # what it serves now
    stored: bytes | None = None  # its unpatched repodata now

    @cached_property
    def unpatched(self) -> Repodata:
        """The listing with the time that each file was first indexed, which never changes."""
        known = (records_in(self.stored), records_in(self.live))
        now = time.time_ns() // 1_000_000

        def stamped(filename: str, record: Record) -> Record:
            earlier = (each[filename] for each in known if filename in each)
            same = [each for each in earlier if each.get("sha256") in (None, record["sha256"])]
            times = [each[INDEXED_AT] for each in same if each.get(INDEXED_AT)] if same else [now]
            return record | {INDEXED_AT: times[0]} if times else record

        repodata = self.listing.repodata
        return repodata | {
            section: {name: stamped(name, each) for name, each in repodata[section].items()}
            for section in SECTIONS
        }

    @cached_property
    def sources(self) -> dict[str, bytes]:
        """By name, the files that the served repodata is made from."""
        # Instructions first: a run that is killed after them is completed by any later run.
        return {
            INSTRUCTIONS_FILE: encode({**no_instructions(), **self.instructions}),
            RUN_EXPORTS_FILE: encode(self.listing.run_exports),
            UNPATCHED_FILE: encode(self.unpatched),
        }

    @cached_property
    def served(self) -> Repodata:
        """The patched repodata, with the keys that others have added, such as `signatures`."""
        ours, live = apply_instructions(self.unpatched, self.instructions), repodata_in(self.live)
        info = live["info"] if isinstance(live.get("info"), dict) else {}
        version = live.get("repodata_version", ours.get("repodata_version", 1))
        return live | ours | {"info": info | ours.get("info", {}), "repodata_version": version}

    def text_of(self, repodata: Repodata) -> bytes:
        """Repodata as it is served: `v3` has what needs it, and what another indexer put there."""
        v3 = document_in(self.live).get("v3") if repodata_in(self.live) else None
        return encode(with_v3(repodata, v3 or {}))

    def is_in(self, store: IndexStore) -> bool:
        """Whether the store has this index already, so that nothing has to be written."""
        held = (store.read(self.subdir, name) == text for name, text in self.sources.items())
        return all(held) and _serves(store, self.subdir, self.text_of(self.served))


def subdir_index(
    store: IndexStore, subdir: str, listing: Listing, instructions: Instructions
) -> SubdirIndex:
    """The index that a subdir should have, for these packages and this patch."""
    live, stored = (store.read(subdir, name) for name in (SERVED_FILE, UNPATCHED_FILE))
    return SubdirIndex(subdir, listing, instructions, live, stored)


def write_index(store: IndexStore, indexes: Iterable[SubdirIndex]) -> bool:
    """Bring the store up to date, in an order that is safe to stop at; say whether it changed."""
    pending = [each for each in indexes if not each.is_in(store)]
    pending.sort(key=lambda each: (each.subdir == NOARCH, each.subdir))
    if pending:
        for name in pending[0].sources:
            for each in pending:
                if store.read(each.subdir, name) != each.sources[name]:
                    store.write(each.subdir, name, each.sources[name])
    if len(pending) > 1:
        # Subdirs cannot change together, so all are patched before any lists a new package.
        for each in reversed(pending):
            live = records_in(store.read(each.subdir, SERVED_FILE))
            _serve(store, each.subdir, each.text_of(each.served | only_files(each.served, live)))
    if pending and _CHANNEL_DATA in store.names(""):
        store.delete("", _CHANNEL_DATA)
    for each in pending:
        _serve(store, each.subdir, each.text_of(each.served))
    return bool(pending)


def write_fingerprints(store: IndexStore, indexes: Iterable[SubdirIndex]) -> None:
    """Store what spares the next run the hashing. No client reads it, so it is no change."""
    for each in indexes:
        if fingerprints_in(store.read(each.subdir, FINGERPRINTS_FILE)) != each.listing.fingerprints:
            store.write(each.subdir, FINGERPRINTS_FILE, encode(each.listing.fingerprints))


def _serve(store: IndexStore, subdir: str, text: bytes) -> None:
    """Replace the repodata. Its variants never disagree, as clients fall back on the plain file."""
    if not _serves(store, subdir, text):
        for name in list(filter(_OTHER_INDEXES.fullmatch, store.names(subdir))):
            store.delete(subdir, name)
        for name in _SERVED_FILES:
            store.write(subdir, name, text)


def _serves(store: IndexStore, subdir: str, text: bytes) -> bool:
    others = {*filter(_OTHER_INDEXES.fullmatch, store.names(subdir))} - {*_SERVED_FILES}
    return not others and all(store.read(subdir, name) == text for name in _SERVED_FILES)


def index_channel(
    folder: Path,
    instructions: Mapping[str, Instructions] | None = None,
    only_listed: bool = False,
) -> bool:
    """Index and patch the packages in `folder`; say whether anything changed.

    A subdir that `instructions` does not name keeps its stored ones. To undo a patch, pass
    `no_instructions()` for its subdir.
    """
    given, store = instructions or {}, _FolderStore(folder)

    def indexes() -> Iterator[SubdirIndex]:
        for subdir in {*_subdirs(folder), *given}:
            listing = list_subdir(folder / subdir, only_listed)
            patch = (
                given[subdir]
                if subdir in given
                else kept_instructions(folder / subdir, listing.repodata)
            )
            yield subdir_index(store, subdir, listing, patch)

    opened = [_open_to_all(path) for path in _public_paths(folder, _subdirs(folder))]
    current = list(indexes())
    is_current = all(each.is_in(store) for each in current)
    if not is_current:
        with locked(folder / LOCK_FILE):
            current = list(indexes())
            write_index(store, current)
    write_fingerprints(store, current)
    return any(opened) or not is_current


@dataclass
class _FolderStore:
    folder: Path

    def names(self, subdir: str) -> list[str]:
        return [path.name for path in (self.folder / subdir).glob("*")]

    def read(self, subdir: str, name: str) -> bytes | None:
        return text_or_none(self.folder / subdir / name)

    def write(self, subdir: str, name: str, text: bytes) -> None:
        with replacing(self.folder / subdir / name) as stream:
            stream.write(zstd.compress(text) if name == COMPRESSED_FILE else text)
            for public in (self.folder, self.folder / subdir, Path(stream.name)):
                _open_to_all(public)

    def delete(self, subdir: str, name: str) -> None:
        (self.folder / subdir / name).unlink(missing_ok=True)


def unpatched_repodata(folder: Path, only_listed: bool = False) -> dict[str, Repodata]:
    """By subdir, the records of the packages that are on disk now. Writes nothing."""
    return {
        subdir: list_subdir(folder / subdir, only_listed).repodata for subdir in _subdirs(folder)
    }


def served_repodata(folder: Path) -> dict[str, Repodata]:
    """By subdir, the repodata that the folder serves; empty where it is missing or damaged."""
    store = _FolderStore(folder)
    return {subdir: repodata_in(store.read(subdir, SERVED_FILE)) for subdir in _subdirs(folder)}


def stored_instructions(folder: Path, only_listed: bool = False) -> dict[str, Instructions]:
    """By subdir, the instructions that `index_channel(folder)` would keep."""
    return {
        subdir: kept_instructions(folder / subdir, repodata)
        for subdir, repodata in unpatched_repodata(folder, only_listed).items()
    }


def _subdirs(folder: Path) -> list[str]:
    from rattler import Subdir

    present = {str(subdir) for subdir in Subdir.all() if (folder / str(subdir)).is_dir()}
    return sorted(present | {"noarch"})


def kept_instructions(folder: Path, unpatched: Repodata) -> Instructions:
    """The patch in force for the `unpatched` records of one subdir's folder."""
    path = folder / INSTRUCTIONS_FILE
    if path.exists() and (stored := stored_patch(read_json_text(path), path)):
        return stored
    if (folder / SERVED_FILE).exists():
        return instructions_behind(read_repodata(folder / SERVED_FILE), unpatched)
    return no_instructions()


def instructions_behind(served: Repodata, unpatched: Repodata) -> Instructions:
    """The patch that is in force where none is stored, as after another indexer's run."""
    instructions = {**no_instructions(), "remove": sorted(served.get("removed", ()))}
    for filename, record in records_of(unpatched):
        live = served.get(section_of(filename), {}).get(filename)
        if live and live.get("sha256") in (None, record["sha256"]):
            differing = (key for key in _PATCHED_KEYS if live.get(key) != record.get(key))
            changes = {key: live.get(key) for key in differing if live.get(key) or record.get(key)}
            if changes:
                instructions[section_of(filename)][filename] = changes
    return instructions


def _public_paths(folder: Path, subdirs: list[str]) -> list[Path]:
    paths = [folder]
    for place in (folder / subdir for subdir in subdirs):
        paths += [place, *package_files(place), *place.glob("*.json"), place / COMPRESSED_FILE]
    return paths


def _open_to_all(path: Path) -> bool:
    """Make a path readable to all, as rattler-build's are not; say whether it changed."""
    try:
        mode = stat.S_IMODE(path.stat().st_mode)
        wanted = mode | (0o055 if path.is_dir() else 0o044)
        if wanted != mode:
            path.chmod(wanted)
    except FileNotFoundError:  # not written yet, or being replaced by another run
        return False
    return wanted != mode
