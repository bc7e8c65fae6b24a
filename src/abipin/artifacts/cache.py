"""abipin's cache folder. Every entry can be made again, so a damaged one is only a miss."""

import hashlib
import os
import time
import zlib
from pathlib import Path
from typing import TypeVar

import msgspec

from abipin.files import write_atomic

Value = TypeVar("Value")


def cache_root() -> Path:
    if chosen := os.environ.get("ABIPIN_CACHE_DIR"):
        return Path(chosen).absolute()
    import platformdirs

    return platformdirs.user_cache_path("abipin")


def is_offline() -> bool:
    return os.environ.get("ABIPIN_OFFLINE", "0") not in ("", "0")


def cache_key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def recall(area: str, key: str, kind: type[Value], max_age: float | None = None) -> Value | None:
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


def remember(area: str, key: str, value: Value) -> Value:
    path = cache_root() / area / key
    encoded = msgspec.msgpack.encode(value)
    if not write_atomic(path, _checksum(encoded) + encoded):
        path.touch()
    return value


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4)
