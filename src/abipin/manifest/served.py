"""A conda package as a channel serves it: its own record, and the patch instruction on top."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

PIN_KEYS = ("depends", "constrains")

Pin = tuple[str, str]  # one of PIN_KEYS, and a match spec


@dataclass(frozen=True)
class ServedFile:
    """One package file of a channel that abipin patches."""

    record: Mapping[str, Any]  # unpatched
    instruction: Mapping[str, Any]  # the keys that the patch replaces
    is_removed: bool = False


@dataclass(frozen=True)
class ManifestContext:
    """The project that opens a manifest, and the channels that the manifest describes."""

    names: tuple[str, ...] = ()  # of the provider's packages
    files: Callable[[], Mapping[str, ServedFile]] = dict  # by "subdir/filename"


def pins_of(record: Mapping[str, Any]) -> list[Pin]:
    """A record's `depends` and `constrains`, in their order."""
    return [(key, spec) for key in PIN_KEYS for spec in record.get(key) or ()]


def instruction_digest(instruction: Mapping[str, Any]) -> str:
    """The digest by which a manifest knows an instruction. It is stored, so it may never change."""
    return hashlib.sha256(msgspec.json.encode(instruction, order="sorted")).hexdigest()
