"""What the cache holds, and removing from it: by age, and down to its size limit."""

import contextlib
import os
import re
import shutil
import stat
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from abipin.cache import cache_root
from abipin.errors import AbipinError
from abipin.files import write_atomic

DEFAULT_LIMIT = "20GB"

# ABIPIN_CACHE_DIR may name a folder that holds other things too, so only these are ours.
_OF_SEPARATE_ENTRIES = (
    *("downloads", "metadata", "listings", "repodata", "snapshots", "needs", "interop"),
    *("headers", "tools", "scratch", "proofs", "readings", "sources", "python-sources", "answers"),
    *("mentions", "diagnoses"),
    *("offers", "hosts", "types", "builds", "built", "built-from", "consumers", "trials"),
)
# Other programs' caches, whose files refer to each other.
_WHOLE = ("uv", "pip", "micromamba", "rattler", "conda-pkgs", "import-packages")
_OWN_ENTRY = re.compile(
    r"([0-9a-f]{12}|[0-9a-f]{32}|[0-9a-f]{64})(\.lock)?|(abipin-\w{8}|pruned-\d+|index-(test)?pypi)"
)
AREAS = sorted((*_OF_SEPARATE_ENTRIES, *_WHOLE))

_IN_USE = "locks/in-use"
_BEGAN_EMPTY = "locks/began-empty"
_ESTIMATE = "locks/size"  # the cache's size, and when that was last measured
_ESTIMATE_MAX_AGE = 86400


@dataclass(frozen=True)
class Area:
    name: str
    entries: int
    bytes: int


class _Measured(NamedTuple):
    path: Path
    bytes: int
    written: float
    used: float


def usage() -> list[Area]:
    """How many entries and bytes each area of the cache has."""
    folders = (cache_root() / name for name in AREAS)
    return [
        Area(
            folder.name, sum(p.suffix != ".lock" for p in folder.iterdir()), _measure(folder).bytes
        )
        for folder in folders
        if folder.is_dir()
    ]


def size_limit() -> int | None:
    """The cache's limit in bytes; None if it has none."""
    text = os.environ.get("ABIPIN_CACHE_LIMIT", "").strip() or DEFAULT_LIMIT
    if text.lower() == "none":
        return None
    if not (size := re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt])(i?)b?", text.lower())):
        raise AbipinError(f"ABIPIN_CACHE_LIMIT: '{text}' is not a size", "write 5GB, 500MB or none")
    return int(float(size[1]) * (1024 if size[3] else 1000) ** ("kmgt".index(size[2]) + 1))


def prune(older_than_days: float) -> int:
    """Remove what was written that long ago, or is over the limit. Returns its bytes."""
    oldest, entries = time.time() - older_than_days * 86400, list(map(_measure, _own_entries()))
    old = [each for each in entries if each.written <= oldest]
    for each in old:
        _remove(each.path)
    return sum(each.bytes for each in old) + _trim([e for e in entries if e.written > oldest])


@contextlib.contextmanager
def cache_within_limit() -> Iterator[None]:
    """Keep others from trimming the cache during the block, and trim it afterwards.

    Measuring a large cache takes seconds, so between measurements its growth is taken to be the
    disk's.
    """
    root, limit = cache_root(), size_limit()
    is_new = not any(root.glob("*"))
    with _in_use(root) as is_alone:
        if is_new:
            with contextlib.suppress(OSError):
                (root / _BEGAN_EMPTY).touch()
        free = _free_bytes(root)
        try:
            yield
        finally:
            growth = max(0, free - _free_bytes(root))
            with contextlib.suppress(OSError):  # a cache that cannot be trimmed is still a cache
                if limit is not None and _may_exceed(limit, growth) and is_alone():
                    _trim(list(map(_measure, _own_entries())))


@contextlib.contextmanager
def _in_use(root: Path) -> Iterator[Callable[[], bool]]:
    """Hold a shared lock. Gives a function that makes it exclusive, if nobody else holds it."""
    if sys.platform == "win32":  # which itself refuses to remove what is open
        yield lambda: True
        return
    import fcntl

    def is_alone() -> bool:
        with contextlib.suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        return False

    with contextlib.ExitStack() as stack:
        lock = -1
        with contextlib.suppress(OSError):
            (root / _IN_USE).parent.mkdir(parents=True, exist_ok=True)
            lock = stack.enter_context((root / _IN_USE).open("ab+")).fileno()
            fcntl.flock(lock, fcntl.LOCK_SH)
        yield lambda: lock >= 0 and is_alone()


def _free_bytes(root: Path) -> int:
    with contextlib.suppress(OSError):
        return shutil.disk_usage(root).free
    return 0


def _may_exceed(limit: int, growth: int) -> bool:
    """Add the growth to the estimate, and say whether the cache has to be measured."""
    try:
        size, measured = map(int, (cache_root() / _ESTIMATE).read_text().split())
    except (OSError, ValueError):
        return True
    if growth:
        _note(size + growth, measured)
    is_stale = growth > 0 and time.time() - measured > _ESTIMATE_MAX_AGE
    return is_stale or size + growth > limit


def _note(size: int, measured: float) -> None:
    write_atomic(cache_root() / _ESTIMATE, f"{size} {int(measured)}\n", durable=False)


def _trim(entries: list[_Measured]) -> int:
    """Keep the most recently used entries that fit in the limit. Returns the bytes removed."""
    limit, kept, freed = size_limit(), 0, 0
    for entry in sorted(entries, key=lambda each: each.used, reverse=True):
        if limit is None or kept + entry.bytes <= limit:
            kept += entry.bytes
        else:
            _remove(entry.path)
            freed += entry.bytes
    _note(kept, time.time())
    return freed


def foreign_entries() -> list[str]:
    """What shows that the cache's folder is shared. In one that began empty, a file does not."""
    began_empty = (cache_root() / _BEGAN_EMPTY).exists()
    others = (path for path in cache_root().glob("*") if path.is_dir() or not began_empty)
    return sorted({path.name for path in others} - {*AREAS, "locks"})


def _own_entries() -> list[Path]:
    root = cache_root()
    entries = [entry for name in _OF_SEPARATE_ENTRIES for entry in (root / name).glob("*")]
    entries = [entry for entry in entries if _OWN_ENTRY.fullmatch(entry.name)]
    # In a folder that is shared with others, a cache of uv or pip may be the user's own.
    if entries and not foreign_entries():
        entries += [root / name for name in _WHOLE if (root / name).exists()]
    return entries


def _measure(path: Path) -> _Measured:
    """The names of a file share its size, as installers link one file into many environments."""
    size, written, read = 0.0, 0.0, 0.0
    for status in _statuses(path):
        written = max(written, status.st_mtime)
        if not stat.S_ISDIR(status.st_mode):  # which this very walk reads
            size += status.st_size / (status.st_nlink or 1)
            read = max(read, status.st_atime)
    return _Measured(path, round(size), written, max(written, read))


def _statuses(path: Path) -> Iterator[os.stat_result]:
    """Those of a file, or of a folder and all in it. Another run may remove some meanwhile."""
    # Unlike rglob, os.walk passes over a folder that goes away.
    below = (f"{top}/{name}" for top, folders, files in os.walk(path) for name in folders + files)
    for each in (str(path), *below):
        with contextlib.suppress(FileNotFoundError):
            yield os.lstat(each)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        # Renamed first, so that an interruption cannot leave half an entry that looks whole.
        doomed = cache_root() / "scratch" / f"pruned-{time.monotonic_ns()}"
        doomed.parent.mkdir(exist_ok=True)
        shutil.rmtree(path.rename(doomed), ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
