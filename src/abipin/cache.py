"""abipin's cache folder. Every entry can be made again, so a damaged one is only a miss."""

import contextlib
import hashlib
import os
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from abipin import __version__
from abipin.files import locked, scratch_folder, write_atomic
from abipin.text import without_logins

T = TypeVar("T")

RATTLER_REPODATA = "rattler/repodata"
_HEADER_BYTES = 1 << 16  # where its files name their URL


def cache_root() -> Path:
    """The cache folder: ABIPIN_CACHE_DIR, or else the user's."""
    if chosen := os.environ.get("ABIPIN_CACHE_DIR"):
        return Path(chosen).absolute()
    import platformdirs

    return platformdirs.user_cache_path("abipin")


def is_offline() -> bool:
    """Whether the user has asked that nothing be fetched from another machine."""
    return os.environ.get("ABIPIN_OFFLINE", "0") not in ("", "0")


def cache_key(*parts: object) -> str:
    """A file name for the entry that these values identify."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def cache_get(area: str, key: str, kind: type[T], max_age: float | None = None) -> T | None:
    """A cached value; None if it is absent, damaged, or older than `max_age` seconds."""
    path = cache_root() / area / key
    try:
        if max_age is not None and time.time() - path.stat().st_mtime > max_age:
            return None
        stored = memoryview(path.read_bytes())
        if stored[:4] != _checksum(stored[4:]):
            return None
        return msgspec.msgpack.decode(stored[4:], type=kind)
    except (OSError, msgspec.DecodeError):
        return None


def cache_put(area: str, key: str, value: T) -> T:
    """Store a value, and return it."""
    path = cache_root() / area / key
    encoded = msgspec.msgpack.encode(value)
    if not write_atomic(path, _checksum(encoded) + encoded, durable=False):
        path.touch()
    return value


def _checksum(data: bytes | memoryview) -> bytes:
    """A checksum that also fails for the entries of another version of abipin."""
    return zlib.crc32(data, zlib.crc32(__version__.encode())).to_bytes(4)


def cached_folder(area: str, key: str, fill: Callable[[Path], None]) -> Path:
    """A folder in the cache, which `fill` fills on first use. It is there whole or not at all."""
    folder = cache_root() / area / key
    with locked(folder.with_suffix(".lock")):
        if not folder.is_dir():
            with scratch_folder(folder.parent) as scratch:
                (scratch / area).mkdir()
                fill(scratch / area)
                (scratch / area).rename(folder)
    return folder


@contextlib.contextmanager
def leaving_no_login(channel_urls: Iterable[str]) -> Iterator[None]:
    """Afterwards, remove what rattler has cached of the channels whose URLs hold a secret."""
    private = [url.encode() for url in channel_urls if without_logins(url) != url]
    try:
        yield
    finally:
        if private:
            for path in (cache_root() / RATTLER_REPODATA).glob("*.*"):
                with contextlib.suppress(OSError):
                    with path.open("rb") as stream:
                        head = stream.read(_HEADER_BYTES)
                    if any(url in head for url in private):
                        path.unlink()
