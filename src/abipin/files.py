"""Reading files as people save them, and writing files whole or not at all."""

import functools
import hashlib
import mmap
import os
import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from abipin.errors import FileError

REPLACE_DELAYS = (0.01, 0.05, 0.2, 0.5, 1.0, 2.0, 4.0) if sys.platform == "win32" else ()
_WORTH_REMEMBERING_BYTES = 1 << 20
_SETTLED_SECONDS = 2  # within a tick of the file system's clock, a change leaves no trace

# A file's bytes. A large one is mapped, so that only the parts that are read take memory.
Contents = bytes | mmap.mmap


def holds(contents: Contents, text: bytes) -> bool:
    """As `text in contents`, which a mapped file does not answer."""
    return contents.find(text, 0) >= 0


def mapped(stream: BinaryIO) -> Contents:
    """The contents of an open file, which stay readable after it is closed."""
    is_empty = not os.fstat(stream.fileno()).st_size
    return b"" if is_empty else mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)


def spooled(chunks: Iterable[bytes]) -> Contents:
    """The chunks joined in a temporary file, and not in memory."""
    import tempfile

    with tempfile.TemporaryFile() as stream:
        stream.writelines(chunks)
        stream.flush()
        return mapped(stream)


def sha256_of(path: Path) -> str:
    """The hash of a file. A large one that has not been touched since is not read again."""
    status = path.stat()
    if (
        status.st_size < _WORTH_REMEMBERING_BYTES
        or time.time() - status.st_ctime < _SETTLED_SECONDS
    ):
        return _sha256.__wrapped__(path, None)
    return _sha256(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@functools.lru_cache(maxsize=1024)
def _sha256(path: Path, state: object) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def read_text(path: Path, limit: int) -> str:
    """The text of a user's file of at most `limit` bytes, with LF line ends."""
    try:
        with path.open("rb") as stream:
            data = stream.read(limit + 1)
    except OSError as error:
        raise FileError(
            path, None, f"cannot be read ({error.strerror})", "check the path"
        ) from None
    if len(data) > limit:
        raise FileError(path, None, f"larger than the limit of {limit:,} bytes", "check the path")
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise FileError(path, line, "not UTF-8", "save the file as UTF-8") from None


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """A stream whose bytes take the place of `path` only if the block finishes.

    Unless `durable`, a power cut may damage the file, which its reader then has to notice.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        with partial.open("xb") as stream:
            yield stream
            if durable:
                stream.flush()
                os.fsync(stream.fileno())
        _replace(partial, path)
    except OSError as error:
        if error.errno is not None and error.filename in (None, str(partial)):
            error.filename, error.filename2 = str(path), None
        raise
    finally:
        partial.unlink(missing_ok=True)


def _replace(source: Path, target: Path) -> None:
    """Rename over `target`. Windows refuses while that is open, so wait there for its readers."""
    for delay in REPLACE_DELAYS:
        try:
            source.replace(target)
            return
        except PermissionError:
            time.sleep(delay)
    source.replace(target)


def write_atomic(path: Path, content: bytes | str, *, durable: bool = True) -> bool:
    """Write `path` unless it already holds `content`; say whether it changed."""
    data = content.encode() if isinstance(content, str) else content
    if path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data:
        return False
    with replacing(path, durable=durable) as stream:
        stream.write(data)
    return True


def copy_atomic(source: Path, target: Path) -> None:
    """Copy a file, so that the target is whole or as it was."""
    with source.open("rb") as reader, replacing(target) as writer:
        shutil.copyfileobj(reader, writer, 1 << 20)


@contextmanager
def locked(lock_file: Path) -> Iterator[None]:
    """Hold a lock between processes, which the OS drops if its holder is killed."""
    from filelock import FileLock

    lock_file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(lock_file):
        yield


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """A temporary folder, which is removed afterwards."""
    import tempfile

    if parent is not None:
        parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(
        prefix="abipin-", dir=parent, ignore_cleanup_errors=True
    ) as folder:
        yield Path(folder)
