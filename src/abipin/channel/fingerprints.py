"""What each package file looked like when it was hashed, so that only changed ones are read again.

Fingerprints are compared for equality, never for order, so a wrong clock cannot hide a change.
"""

import os
from collections.abc import Mapping

import msgspec

from abipin.channel.repodata import Record

FINGERPRINTS_FILE = ".fingerprints"

Fingerprints = dict[str, tuple[str, str]]  # by file name, the fingerprint and the sha256


def fingerprint_of(status: os.stat_result) -> str:
    """A local file's fingerprint. Copying over a file can keep all of it but the ctime."""
    return f"{status.st_size} {status.st_ino} {status.st_mtime_ns} {status.st_ctime_ns}"


def fingerprints_in(text: bytes | None) -> Fingerprints:
    """The stored fingerprints; none if they are missing or damaged, which only costs time."""
    try:
        return msgspec.json.decode(text or b"{}", type=Fingerprints)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return {}


def is_unchanged(
    known: Mapping[str, tuple[str, str]], filename: str, fingerprint: str, record: Record
) -> bool:
    """Whether the file is as it was when it had the record's hash."""
    return known.get(filename) == (fingerprint, record.get("sha256"))
