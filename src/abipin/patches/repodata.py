"""Repodata and patch instructions, as plain dicts in conda's formats."""

import bz2
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import msgspec
import zstandard

from abipin.errors import AbipinError
from abipin.files import as_utf8

Record = dict[str, Any]
Repodata = dict[str, Any]
Instructions = dict[str, Any]

SECTIONS = ("packages", "packages.conda")
INSTRUCTIONS_FILE = "patch_instructions.json"
INSTRUCTIONS_VERSION = 1
# Decompressed. conda-forge's largest subdir is under a third of this.
MAX_REPODATA_BYTES = 2 << 30

_CHUNK_BYTES = 1 << 20
# zstd can expand a piece some 30,000 times, so small pieces keep the limit exact enough.
_ZSTD_PIECE_BYTES = 1 << 12
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_BZ2_MAGIC = b"BZh"

_Instructions = TypedDict(
    "_Instructions",
    {
        "patch_instructions_version": int,
        "packages": NotRequired[dict[str, dict[str, Any]]],
        "packages.conda": NotRequired[dict[str, dict[str, Any]]],
        "remove": NotRequired[list[str]],
        "revoke": NotRequired[list[str]],
    },
)


def no_instructions() -> Instructions:
    return {
        "patch_instructions_version": INSTRUCTIONS_VERSION,
        **{section: {} for section in SECTIONS},
        "remove": [],
        "revoke": [],
    }


def section_of(filename: str) -> str:
    return "packages.conda" if filename.endswith(".conda") else "packages"


def records_of(repodata: Mapping[str, Any]) -> Iterator[tuple[str, Record]]:
    """Each file name with its record. Instructions have the same shape."""
    for section in SECTIONS:
        yield from repodata.get(section, {}).items()


def changed_keys(before: Record, after: Record) -> Record:
    return {key: value for key, value in after.items() if key not in before or before[key] != value}


def encode(document: Mapping[str, Any]) -> bytes:
    """JSON with sorted keys and an indent of two, as conda-forge writes instructions."""
    return msgspec.json.format(msgspec.json.encode(document, order="sorted"), indent=2) + b"\n"


def read_repodata(path: Path) -> Repodata:
    """A .json, .json.zst or .json.bz2 file, told apart by content."""
    repodata = decode(read_bytes(path), dict[str, Any], path)
    check_sections(repodata, path)
    for filename, record in records_of(repodata):
        if not isinstance(record, dict) or not isinstance(record.get("name"), str):
            raise AbipinError(f"{path}: the record {filename} has no name; index the channel again")
    return dict(repodata)


def read_instructions(path: Path) -> Instructions:
    return {**no_instructions(), **decode(read_bytes(path), _Instructions, path)}


def check_sections(repodata: Mapping[str, Any], path: Path) -> None:
    present = [repodata[section] for section in SECTIONS if section in repodata]
    if not present or not all(isinstance(section, dict) for section in present):
        raise AbipinError(f"{path}: not repodata, as it has no table of packages; check the path")


def decode(data: bytes | bytearray, shape: Any, path: Path) -> Any:
    try:
        return msgspec.json.decode(data, type=shape)
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        raise damaged(path, error) from None


def damaged(path: Path, error: Exception) -> AbipinError:
    return AbipinError(f"{path}: truncated or damaged ({error}); download or write it again")


def read_bytes(path: Path, limit: int = MAX_REPODATA_BYTES) -> bytes | bytearray:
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
