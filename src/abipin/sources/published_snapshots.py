"""Snapshots that were published with a release, which spare their users the import."""

import os
import re
from collections.abc import Iterator

from abipin.cache import cache_get, cache_key, cache_put
from abipin.config.model import Provider
from abipin.errors import AbipinError, NotFoundError
from abipin.net import http
from abipin.net.urls import as_url, local_path
from abipin.packages.package import Package
from abipin.packages.snapshot import MAX_SNAPSHOT_BYTES, Snapshot, decode_snapshot, load_snapshot
from abipin.progress import caution

FOLDER = "snapshots"  # in a channel, beside its subdirs

_IN_OWN_INDEX = re.compile(r"(.+)/index/simple/[^/]+/[^/]+")
_IN_CHANNEL = re.compile(r"(.+)/[^/]+/[^/]+")


def snapshot_name(sha256: str) -> str:
    """The name of the published snapshot of the package file with this hash."""
    return f"{sha256}.json"


def published_snapshot(file: Package, settings: Provider) -> Snapshot | None:
    """The file's snapshot, from the first place that has it."""
    sha256 = file.sha256 or file.fetch().sha256
    if known := cache_get("snapshots", cache_key(FOLDER, sha256), Snapshot):
        return known
    for place, is_named in _places(file, settings):
        url = f"{place.rstrip('/')}/{snapshot_name(sha256)}"
        try:
            found = _read(url)
        except NotFoundError:
            continue
        except AbipinError as error:
            if is_named:  # of a place that was guessed, any answer may mean that it has none
                caution(f"passing over a published snapshot: {error.cause}")
            continue
        if found.sha256 == sha256:
            return cache_put("snapshots", cache_key(FOLDER, sha256), found)
        caution(f"passing over {url}: it is the snapshot of another file than {file.filename}")
    return None


def _places(file: Package, settings: Provider) -> Iterator[tuple[str, bool]]:
    """Those that the user or the project names, and then the channel that goes with the file."""
    for place in (*os.environ.get("ABIPIN_SNAPSHOTS", "").split(), *settings.snapshots):
        yield as_url(place.replace("{version}", file.version)), True
    if file.kind == "conda" and (channel := _IN_CHANNEL.fullmatch(file.location)):
        yield f"{channel[1]}/{FOLDER}", False
    elif root := _IN_OWN_INDEX.fullmatch(file.location):
        yield f"{root[1]}/channel/{FOLDER}", False


def _read(url: str) -> Snapshot:
    if (path := local_path(url)) is not None:
        if not path.exists():
            raise NotFoundError(f"{path}: no such file")
        return load_snapshot(path)

    def within_limit(chunks: Iterator[bytes]) -> bytes:
        data = bytearray()
        for chunk in chunks:
            data += chunk
            if len(data) > MAX_SNAPSHOT_BYTES:
                raise AbipinError(f"{url}: over the limit of {MAX_SNAPSHOT_BYTES:,} bytes")
        return bytes(data)

    return decode_snapshot(http.get(url, lambda answer: within_limit(http.chunks_of(answer))), url)
