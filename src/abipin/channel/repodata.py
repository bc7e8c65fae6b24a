"""Repodata and patch instructions, as plain dicts in conda's formats."""

from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import msgspec

from abipin.errors import AbipinError
from abipin.sources.compressed import damaged, read_json_text
from abipin.sources.repodata_v3 import v3_records

Record = dict[str, Any]
Repodata = dict[str, Any]
Instructions = dict[str, Any]

SECTIONS = ("packages", "packages.conda")
INSTRUCTIONS_FILE = "patch_instructions.json"
INSTRUCTIONS_VERSION = 1

_DECODE_ERRORS = (msgspec.DecodeError, RecursionError, UnicodeDecodeError)
_RECORD_DECODER = msgspec.json.Decoder(Record)


class _Essentials(msgspec.Struct, gc=False):
    name: str
    depends: list[str] | None = None
    constrains: list[str] | None = None
    extra_depends: dict[str, list[str]] | None = None


_Outline = TypedDict(
    "_Outline",
    {
        "info": Any,
        "packages": dict[str, msgspec.Raw],
        "packages.conda": dict[str, msgspec.Raw],
        "v3": Any,
    },
    total=False,
)
_InstructionsShape = TypedDict(
    "_InstructionsShape",
    {
        "patch_instructions_version": NotRequired[int],
        "packages": NotRequired[dict[str, dict[str, Any]]],
        "packages.conda": NotRequired[dict[str, dict[str, Any]]],
        "remove": NotRequired[list[str]],
        "revoke": NotRequired[list[str]],
    },
)


def no_instructions() -> Instructions:
    """Patch instructions that change nothing."""
    return {
        "patch_instructions_version": INSTRUCTIONS_VERSION,
        **{section: {} for section in SECTIONS},
        "remove": [],
        "revoke": [],
    }


def section_of(filename: str) -> str:
    """The key of repodata that a package file is listed under."""
    return "packages.conda" if filename.endswith(".conda") else "packages"


def records_of(repodata: Mapping[str, Any]) -> Iterator[tuple[str, Record]]:
    """Each file name with its record. Instructions have the same shape."""
    for section in SECTIONS:
        yield from repodata.get(section, {}).items()


def only_named(repodata: Repodata, names: Collection[str]) -> Repodata:
    """The records of the packages with these names."""
    files = {filename for filename, record in records_of(repodata) if record.get("name") in names}
    return only_files(repodata, files)


def changed_keys(before: Record, after: Record) -> Record:
    """The keys of a record that differ after a patch, with their new values."""
    return {key: value for key, value in after.items() if key not in before or before[key] != value}


def encode(document: Mapping[str, Any]) -> bytes:
    """JSON with sorted keys and an indent of two, as conda-forge writes instructions."""
    return msgspec.json.format(msgspec.json.encode(document, order="sorted"), indent=2) + b"\n"


def read_repodata(path: Path) -> Repodata:
    """Read a .json, .json.zst or .json.bz2 file, told apart by content."""
    repodata = _flat(_decode(read_json_text(path) or b"{}", dict[str, Any], path), path)
    try:
        for section in SECTIONS:
            msgspec.convert(repodata.get(section, {}), dict[str, _Essentials])
    except msgspec.ValidationError:  # which does not name the file
        for filename, record in records_of(repodata):
            check_record(record, f"{path}: {filename}")
    return repodata


def scan_repodata(path: Path) -> Repodata:
    """As `read_repodata`, but in far less memory: a record is decoded each time it is used."""
    outline: Repodata = _decode(read_json_text(path) or b"{}", _Outline, path)
    if outline.get("v3") or not outline.keys() & set(SECTIONS):
        return read_repodata(path)
    return outline | {key: _Undecoded(outline[key], path) for key in SECTIONS if key in outline}


def flattened(repodata: Repodata) -> Repodata:
    """The repodata with the records of its `v3` table among the others."""
    newer = v3_records(msgspec.convert(repodata.get("v3") or {}, dict[str, dict[str, Record]]))
    older = {key: value for key, value in repodata.items() if key != "v3"}
    return joined(older, newer) if newer else older


def base_url_of(repodata: Repodata) -> str:
    """Where it says that its packages are; empty if they are beside it."""
    info = repodata.get("info")
    return str(info.get("base_url") or "") if isinstance(info, dict) else ""


class _Undecoded(Mapping[str, Record]):
    def __init__(self, texts: dict[str, msgspec.Raw], path: Path) -> None:
        self._texts = texts
        self._path = path

    def __getitem__(self, filename: str) -> Record:
        try:
            return _RECORD_DECODER.decode(self._texts[filename])
        except _DECODE_ERRORS as error:
            raise damaged(f"{self._path}: {filename}", error) from None

    def __iter__(self) -> Iterator[str]:
        return iter(self._texts)

    def __len__(self) -> int:
        return len(self._texts)


def check_record(record: Any, where: str) -> None:
    """Raise unless a record has the fields that a solver needs, of the right types."""
    try:
        msgspec.convert(record, _Essentials)
    except msgspec.ValidationError as error:
        raise AbipinError(f"{where}: not a valid record ({error})", "index it again") from None


def read_instructions(path: Path) -> Instructions:
    """The patch instructions in a file that a user has named."""
    found = _decode(read_json_text(path), _InstructionsShape, path)
    if "patch_instructions_version" not in found:
        cause = f"{path}: not patch instructions, as it has no patch_instructions_version"
        raise AbipinError(cause, "check the path")
    return {**no_instructions(), **found}


def stored_patch(text: bytes | bytearray, where: Path | str) -> Instructions | None:
    """The patch in a channel's own file; None if that holds none, and so only the repodata tells.

    `conda index --write-shards` overwrites the file with a table by package name.
    """
    found = _decode(text, _InstructionsShape, where)
    return {**no_instructions(), **found} if found else None


def _flat(document: Repodata, path: Path) -> Repodata:
    """Every key is optional (CEP 36), but a file with none of them is some other JSON."""
    is_other = document and not document.keys() & {
        "info",
        "removed",
        "v3",
        "repodata_version",
        *SECTIONS,
    }
    if is_other or not all(isinstance(document.get(section, {}), dict) for section in SECTIONS):
        raise AbipinError(f"{path}: not repodata, as it has no table of packages", "check the path")
    try:
        return flattened(document)
    except msgspec.ValidationError as error:
        raise AbipinError(f"{path}: v3 is not valid ({error})", "index it again") from None


def _decode(data: bytes | bytearray, shape: Any, path: Path | str) -> Any:
    try:
        return msgspec.json.decode(data, type=shape)
    except _DECODE_ERRORS as error:
        raise damaged(path, error) from None


def joined(first: Repodata, second: Repodata) -> Repodata:
    """Two repodata of one subdir as one. Of two files with one name, the first's counts."""
    sections = {name: first.get(name, {}) | second.get(name, {}) for name in SECTIONS}
    return second | first | sections


def joined_by_subdir(channels: Iterable[Mapping[str, Repodata]]) -> dict[str, Repodata]:
    """Several channels as one. Of two files with one name, the earlier channel's counts."""
    total: dict[str, Repodata] = {}
    for channel in channels:
        for subdir, repodata in channel.items():
            total[subdir] = joined(total.get(subdir, {}), repodata)
    return dict(sorted(total.items()))


def only_files(document: Mapping[str, Any], filenames: Container[str]) -> Repodata:
    """The sections of repodata or of a patch, with only these files."""
    return {
        section: {
            name: each for name, each in document.get(section, {}).items() if name in filenames
        }
        for section in SECTIONS
    }


def entries_of(record: Record, keys: Iterable[str] = ("depends", "constrains")) -> list[str]:
    """The match specs under these keys of a record."""
    return [entry for key in keys for entry in record.get(key) or ()]


def optional_entries_of(record: Record) -> list[str]:
    """The match specs that a record has for those who ask for one of its extras (CEP 44)."""
    return [entry for group in (record.get("extra_depends") or {}).values() for entry in group]


def distinct_entries(repodata: Iterable[Repodata]) -> set[str]:
    """Every match spec that some record has."""
    found: set[str] = set()
    for record in (
        each for one in repodata for key in SECTIONS for each in one.get(key, {}).values()
    ):
        found.update(record.get("depends") or (), record.get("constrains") or ())
        if "extra_depends" in record:
            found.update(optional_entries_of(record))
    return found


def all_entries_of(record: Record) -> list[str]:
    """Every match spec of a record, be it a dependency, an optional one or a constraint."""
    return entries_of(record) + optional_entries_of(record)
