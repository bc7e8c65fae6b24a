"""What the cache holds, and making it smaller."""

import contextlib
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

from abipin.artifacts.cache import cache_root

# ABIPIN_CACHE_DIR may name a folder that holds other things too, so only these are ours.
_OF_SEPARATE_ENTRIES = (
    *("downloads", "metadata", "listings", "repodata", "snapshots", "needs", "interop"),
    *("headers", "tools", "scratch", "proofs", "readings", "sources"),
    *("builds", "built", "built-from", "consumers", "trials"),
)
# Other programs' caches, whose files refer to each other.
_WHOLE = ("uv", "pip", "micromamba", "rattler", "conda-pkgs", "import-packages")
AREAS = sorted((*_OF_SEPARATE_ENTRIES, *_WHOLE))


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
    entries += [root / name for name in _WHOLE if (root / name).exists()]
    freed = 0
    for entry in entries:
        size, written = _measure(entry)
        if time.time() - written >= older_than_days * 86400:
            _remove(entry)
            freed += size
    return freed


def _measure(path: Path) -> tuple[int, float]:
    """Its size, and when it was last written to."""
    size, written = 0, 0.0
    for each in (path, *path.rglob("*")):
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
