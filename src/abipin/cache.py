"""abipin's cache folder. Every entry can be made again, so a damaged one is only a miss."""

import contextlib
import hashlib
import os
import re
import shutil
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from abipin import __version__
from abipin.files import locked, scratch_folder, write_atomic
from abipin.text import without_logins

T = TypeVar("T")

# ABIPIN_CACHE_DIR may name a folder that holds other things too, so only these are ours.
_OF_SEPARATE_ENTRIES = (
    *("downloads", "metadata", "listings", "repodata", "snapshots", "needs", "interop"),
    *("headers", "tools", "scratch", "proofs", "readings", "sources"),
    *("offers", "hosts", "builds", "built", "built-from", "consumers", "trials"),
)
# Other programs' caches, whose files refer to each other.
_WHOLE = ("uv", "pip", "micromamba", "rattler", "conda-pkgs", "import-packages")
_OWN_ENTRY = re.compile(
    r"([0-9a-f]{12}|[0-9a-f]{32}|[0-9a-f]{64})(\.lock)?|(abipin-\w{8}|pruned-\d+|index-(test)?pypi)"
)
RATTLER_REPODATA = "rattler/repodata"
_HEADER_BYTES = 1 << 16  # where its files name their URL
AREAS = sorted((*_OF_SEPARATE_ENTRIES, *_WHOLE))


def cache_root() -> Path:
    if chosen := os.environ.get("ABIPIN_CACHE_DIR"):
        return Path(chosen).absolute()
    import platformdirs

    return platformdirs.user_cache_path("abipin")


def is_offline() -> bool:
    return os.environ.get("ABIPIN_OFFLINE", "0") not in ("", "0")


def cache_key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def cache_get(area: str, key: str, kind: type[T], max_age: float | None = None) -> T | None:
    path = cache_root() / area / key
    try:
        if max_age is not None and time.time() - path.stat().st_mtime > max_age:
            return None
        stored = path.read_bytes()
        if stored[:4] != _checksum(stored[4:]):
            return None
        return msgspec.msgpack.decode(stored[4:], type=kind)
    except (OSError, msgspec.DecodeError):
        return None


def cache_put(area: str, key: str, value: T) -> T:
    path = cache_root() / area / key
    encoded = msgspec.msgpack.encode(value)
    if not write_atomic(path, _checksum(encoded) + encoded):
        path.touch()
    return value


def _checksum(data: bytes) -> bytes:
    """A checksum that also fails for the entries of another version of abipin."""
    return zlib.crc32(data, zlib.crc32(__version__.encode())).to_bytes(4)


@dataclass(frozen=True)
class Area:
    name: str
    entries: int
    bytes: int


def usage() -> list[Area]:
    folders = (cache_root() / name for name in AREAS)
    return [
        Area(folder.name, sum(1 for _ in folder.iterdir()), _measure(folder)[0])
        for folder in folders
        if folder.is_dir()
    ]


def prune(older_than_days: float) -> int:
    """Remove the entries that nothing has been written to for that long; returns their bytes."""
    root = cache_root()
    entries = [entry for name in _OF_SEPARATE_ENTRIES for entry in (root / name).glob("*")]
    entries = [entry for entry in entries if _OWN_ENTRY.fullmatch(entry.name)]
    # In a folder that is shared with others, a cache of uv or pip may be the user's own.
    if entries and all(path.name in (*AREAS, "locks") for path in root.glob("*")):
        entries += [root / name for name in _WHOLE if (root / name).exists()]
    freed = 0
    for entry in entries:
        size, written = _measure(entry)
        if time.time() - written >= older_than_days * 86400:
            _remove(entry)
            freed += size
    return freed


def _measure(path: Path) -> tuple[int, float]:
    """The size of an entry, and when it was last written to."""
    size, written = 0, 0.0
    # Unlike rglob, os.walk passes over a folder that goes away.
    below = (Path(top, name) for top, folders, files in os.walk(path) for name in folders + files)
    for each in (path, *below):
        with contextlib.suppress(FileNotFoundError):  # another run may be at work
            status = each.lstat()
            size += 0 if each.is_dir() else status.st_size
            written = max(written, status.st_mtime)
    return size, written


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        # Renamed first, so that an interruption cannot leave half an entry that looks whole.
        doomed = cache_root() / "scratch" / f"pruned-{time.monotonic_ns()}"
        doomed.parent.mkdir(exist_ok=True)
        shutil.rmtree(path.rename(doomed), ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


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
        for path in (cache_root() / RATTLER_REPODATA).glob("*.*") if private else ():
            with contextlib.suppress(OSError):
                with path.open("rb") as stream:
                    head = stream.read(_HEADER_BYTES)
                if any(url in head for url in private):
                    path.unlink()
