"""Reading a channel's JSON files: plain, zstd or bzip2, told apart by content."""

import bz2
from collections.abc import Iterator
from pathlib import Path

import zstandard

from abipin.errors import AbipinError
from abipin.files import as_utf8

# Decompressed. conda-forge's largest subdir is under a third of this.
MAX_REPODATA_BYTES = 2 << 30

_CHUNK_BYTES = 1 << 20
# zstd can expand a piece some 30,000 times, so small pieces keep the limit exact enough.
_ZSTD_PIECE_BYTES = 1 << 12
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_BZ2_MAGIC = b"BZh"


def damaged(path: Path | str, error: Exception) -> AbipinError:
    return AbipinError(f"{path}: truncated or damaged ({error}); download or write it again")


def read_json_text(path: Path, limit: int = MAX_REPODATA_BYTES) -> bytes | bytearray:
    """The file's JSON text: decompressed, and without a byte order mark."""
    data = bytearray()
    try:
        for chunk in _chunks(path):
            data += chunk
            if len(data) > limit:
                raise AbipinError(f"{path}: holds more than the limit of {limit:,} bytes of JSON")
    except (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError) as error:
        raise AbipinError(f"{path}: cannot be read ({error.strerror}); check the path") from None
    except (OSError, EOFError, zstandard.ZstdError) as error:
        raise damaged(path, error) from None
    return data if data[:1] == b"{" else as_utf8(bytes(data))


def _chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as stream:
        magic = stream.peek(len(_ZSTD_MAGIC))
        if magic.startswith(_ZSTD_MAGIC):
            yield from _unzstd(iter(lambda: stream.read(_ZSTD_PIECE_BYTES), b""))
        else:
            reader = bz2.BZ2File(stream) if magic.startswith(_BZ2_MAGIC) else stream
            yield from iter(lambda: reader.read(_CHUNK_BYTES), b"")


def _unzstd(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Frame by frame, because zstandard's stream reader is silent about a cut-off frame."""
    decompressor = zstandard.ZstdDecompressor()
    frame = decompressor.decompressobj()
    for piece in pieces:
        while piece:
            if frame.eof:
                frame = decompressor.decompressobj()
            yield frame.decompress(piece)
            piece = frame.unused_data
    if not frame.eof:
        raise EOFError("the zstd stream ends early")
