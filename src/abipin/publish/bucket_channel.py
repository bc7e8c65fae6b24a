"""A conda channel in an S3 bucket, indexed and patched without downloading what it lists."""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from abipin.artifacts.archives import CONDA_SUFFIXES
from abipin.artifacts.cache import cache_key, cache_root
from abipin.artifacts.listing import ListedFile
from abipin.artifacts.platforms import NOARCH
from abipin.channel.apply import apply_instructions
from abipin.channel.index import SERVED_FILE
from abipin.channel.records import RUN_EXPORTS_FILE, UNPATCHED_FILE, Listing
from abipin.errors import AbipinError
from abipin.files import replacing, scratch_folder, write_atomic
from abipin.manifest import Entry, Manifest
from abipin.patches.repodata import (
    INSTRUCTIONS_FILE,
    SECTIONS,
    Instructions,
    Repodata,
    encode,
    no_instructions,
    records_of,
)
from abipin.publish.bucket import Bucket
from abipin.publish.reading import channel_listing, sha256_of_chunks
from abipin.publish.records import joined, listing_of
from abipin.publish.staging import Held
from abipin.publish.targets import OwnedChannel

_IN_SUBDIR = re.compile(r"(noarch|[a-z]+-[a-z0-9_]+)/([^/\\]+)")
# Clients prefer these to repodata.json, and they could not be replaced in the same step.
_OTHER_INDEXES = re.compile(r"(current_)?repodata[\w.]*\.(zst|bz2|jlap)|current_repodata\.json")


class BucketChannel(OwnedChannel):
    def __init__(self, bucket: Bucket, read_url: str | None, label: str | None = None) -> None:
        self._bucket = bucket
        self._path = f"label/{label}/" if label else ""
        self._listings: dict[str, Listing] = {}
        self.url = f"{(read_url or bucket.url).rstrip('/')}/{self._path}".rstrip("/")

    def listing(self, names: Sequence[str], platforms: Sequence[str]) -> list[ListedFile]:
        with scratch_folder() as copy:
            for subdir in {*platforms, NOARCH}:
                if served := self._bucket.read(self._key(subdir, SERVED_FILE)):
                    write_atomic(copy / subdir / SERVED_FILE, served)
            return channel_listing(copy.as_uri(), names, platforms)

    def hashes(self, entries: Sequence[Entry]) -> dict[str, str]:
        held = {
            f"{subdir}/{filename}": record["sha256"]
            for subdir in {entry.platform for entry in entries}
            for filename, record in records_of(self._listing(subdir).repodata)
        }
        return {entry.key: held[entry.key] for entry in entries if entry.key in held}

    def require_login(self) -> None:
        self._bucket.require_login()

    def store(self, held: Held) -> None:
        subdir = held.entry.platform
        before = self._listing(subdir)
        self._bucket.upload(self._path + held.entry.key, held.path)
        self._listings[subdir] = _with_packages(before, subdir, [held.path])

    def read_back(self, entry: Entry) -> str:
        return self._bucket.consume(self._path + entry.key, sha256_of_chunks)

    def refresh(self, manifest: Manifest) -> None:
        self.serve({})

    def unpatched(self, platforms: Sequence[str]) -> dict[str, Repodata]:
        return {subdir: self._listing(subdir).repodata for subdir in self._subdirs()}

    def locate(self, subdir: str, filename: str) -> Path:
        key = self._key(subdir, filename)
        version = cache_key(self._bucket.url, key, self._bucket.objects[key]["ETag"])
        path = cache_root() / "downloads" / version / filename
        if not path.is_file() or path.stat().st_size != self._bucket.objects[key]["Size"]:
            self._bucket.consume(key, functools.partial(_save, path))
        return path

    def instructions(self) -> dict[str, Instructions]:
        return {subdir: self._instructions(subdir) for subdir in self._subdirs()}

    def serve(self, instructions: Mapping[str, Instructions]) -> bool:
        subdirs = sorted({*self._subdirs(), *instructions}, key=lambda name: (name == NOARCH, name))
        patch = {name: instructions.get(name) or self._instructions(name) for name in subdirs}
        # Instructions first: a run that is killed after them is completed by any later run.
        changed = [self._write(name, INSTRUCTIONS_FILE, patch[name]) for name in subdirs]
        for subdir in subdirs:
            listing = self._listing(subdir)
            served = apply_instructions(listing.repodata, patch[subdir])
            for filename in filter(_OTHER_INDEXES.fullmatch, self._files(subdir)):
                self._bucket.delete(self._key(subdir, filename))
            changed += [
                self._write(subdir, RUN_EXPORTS_FILE, listing.run_exports),
                self._write(subdir, UNPATCHED_FILE, listing.repodata),
                self._write(subdir, SERVED_FILE, served),
            ]
        return any(changed)

    def _instructions(self, subdir: str) -> Instructions:
        stored = self._read(subdir, INSTRUCTIONS_FILE)
        if not stored and SERVED_FILE in self._files(subdir):
            raise AbipinError(
                f"{self.url}/{subdir} was indexed by another tool, so its patch is not known; "
                "run abipin publish --patches-only first"
            )
        return no_instructions() | stored

    def _listing(self, subdir: str) -> Listing:
        """The stored records that still hold, and new ones for what others have uploaded."""
        if subdir not in self._listings:
            files = self._files(subdir)
            sizes = {name: size for name, size in files.items() if name.endswith(CONDA_SUFFIXES)}
            repodata = self._read(subdir, UNPATCHED_FILE)
            exports = self._read(subdir, RUN_EXPORTS_FILE)
            sound = {
                name for name, each in records_of(repodata) if each.get("size") == sizes.get(name)
            } & dict(records_of(exports)).keys()
            kept = Listing(_only(repodata, sound), _only(exports, sound))
            unlisted = [self.locate(subdir, name) for name in sorted(sizes.keys() - sound)]
            self._listings[subdir] = _with_packages(kept, subdir, unlisted)
        return self._listings[subdir]

    def _places(self) -> Iterator[tuple[str, str, int]]:
        """The subdir, name and size of each of the channel's files."""
        for key, about in self._bucket.objects.items():
            if key.startswith(self._path) and (found := _IN_SUBDIR.fullmatch(key, len(self._path))):
                yield found[1], found[2], about["Size"]

    def _subdirs(self) -> list[str]:
        return sorted({NOARCH, *(subdir for subdir, _, _ in self._places())})

    def _files(self, subdir: str) -> dict[str, int]:
        return {name: size for place, name, size in self._places() if place == subdir}

    def _key(self, subdir: str, filename: str) -> str:
        return f"{self._path}{subdir}/{filename}"

    def _read(self, subdir: str, filename: str) -> dict[str, Any]:
        key = self._key(subdir, filename)
        try:
            return msgspec.json.decode(self._bucket.read(key) or b"{}", type=dict[str, Any])
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise AbipinError(
                f"{self._bucket.url}/{key}: is damaged ({error}); delete it and run again"
            ) from None

    def _write(self, subdir: str, filename: str, document: Mapping[str, Any]) -> bool:
        return self._bucket.write(self._key(subdir, filename), encode(document))


def _only(document: Mapping[str, Any], filenames: set[str]) -> Repodata:
    return {
        section: {
            name: each for name, each in document.get(section, {}).items() if name in filenames
        }
        for section in SECTIONS
    }


def _with_packages(listing: Listing, subdir: str, packages: Sequence[Path]) -> Listing:
    added = listing_of(subdir, packages)
    return Listing(
        joined(listing.repodata, added.repodata), joined(listing.run_exports, added.run_exports)
    )


def _save(path: Path, chunks: Iterator[bytes]) -> None:
    with replacing(path) as stream:
        stream.writelines(chunks)
