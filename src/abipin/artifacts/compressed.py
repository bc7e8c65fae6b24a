"""Reading a channel's JSON files: plain, zstd or bzip2, told apart by content."""

import bz2
import sys
from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import Path
from typing import BinaryIO

from abipin.errors import AbipinError
from abipin.files import as_utf8

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd

# Decompressed. conda-forge's largest subdir is under a third of this.
MAX_REPODATA_BYTES = 2 << 30

_CHUNK_BYTES = 1 << 20
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_BZ2_MAGIC = b"BZh"


def damaged(path: Path | str, error: Exception) -> AbipinError:
    return AbipinError(f"{path}: truncated or damaged ({error})", "download or write it again")


def read_json_text(path: Path, limit: int = MAX_REPODATA_BYTES) -> bytes | bytearray:
    """The file's JSON text: decompressed, and without a byte order mark."""
    data = bytearray()
    try:
        for chunk in _chunks(path):
            data += chunk
            if len(data) > limit:
                raise AbipinError(f"{path}: holds more than the limit of {limit:,} bytes of JSON")
    except (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError) as error:
        raise AbipinError(f"{path}: cannot be read ({error.strerror})", "check the path") from None
    except (OSError, EOFError, zstd.ZstdError) as error:
        raise damaged(path, error) from None
    if not data and path.suffix in (".zst", ".bz2") and not path.stat().st_size:
        raise damaged(path, EOFError("it is empty"))
    return data if data[:1] == b"{" else as_utf8(bytes(data))


def _chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as stream:
        magic = stream.peek(len(_ZSTD_MAGIC))
        reader: BinaryIO | BufferedIOBase = stream
        if magic.startswith(_ZSTD_MAGIC):
            reader = zstd.ZstdFile(stream)
        elif magic.startswith(_BZ2_MAGIC):
            reader = bz2.BZ2File(stream)
        yield from iter(lambda: reader.read(_CHUNK_BYTES), b"")
