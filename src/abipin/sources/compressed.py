"""Reading a channel's JSON files: plain, zstd or bzip2, told apart by content."""

import bz2
import codecs
from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import Path
from typing import BinaryIO

from abipin.errors import AbipinError
from abipin.packages.archives import zstd

# Decompressed. conda-forge's largest subdir is under a third of this.
MAX_REPODATA_BYTES = 2 << 30

_CHUNK_BYTES = 1 << 20
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_BZ2_MAGIC = b"BZh"


def damaged(path: Path | str, error: Exception) -> AbipinError:
    """The error for a file that cannot be decompressed or parsed."""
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
    return data[len(codecs.BOM_UTF8) :] if data.startswith(codecs.BOM_UTF8) else data


def _chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as stream:
        magic = stream.peek(len(_ZSTD_MAGIC))
        reader: BinaryIO | BufferedIOBase = stream
        if magic.startswith(_ZSTD_MAGIC):
            reader = zstd.ZstdFile(stream)
        elif magic.startswith(_BZ2_MAGIC):
            reader = bz2.BZ2File(stream)
        yield from iter(lambda: reader.read(_CHUNK_BYTES), b"")
