"""What the package files of a local channel say about themselves."""

import asyncio
import bz2
import functools
import hashlib
import shutil
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from abipin.channel.fingerprints import (
    FINGERPRINTS_FILE,
    Fingerprints,
    fingerprint_of,
    fingerprints_in,
    is_unchanged,
)
from abipin.channel.repodata import SECTIONS, Record, Repodata, flattened, records_of, section_of
from abipin.errors import AbipinError
from abipin.files import scratch_folder, sha256_of
from abipin.packages.archives import read_info
from abipin.sources.compressed import read_json_text
from abipin.sources.repodata_v3 import is_of_schema_3, needs_v3, with_plain_specs

UNPATCHED_FILE = "repodata_from_packages.json"
SERVED_FILE = "repodata.json"
RUN_EXPORTS_FILE = "run_exports.json"
INDEXED_AT = "indexed_timestamp"  # CEP 47


@dataclass(frozen=True)
class Listing:
    """One subdir, in the formats of repodata_from_packages.json and run_exports.json."""

    repodata: Repodata
    run_exports: dict[str, Any]
    fingerprints: Fingerprints = field(default_factory=dict)


def package_files(folder: Path) -> list[Path]:
    """The conda packages in a folder, without hidden ones."""
    found = (path for ending in ("*.conda", "*.tar.bz2") for path in folder.glob(ending))
    return sorted((p for p in found if not p.name.startswith(".") and p.is_file()), key=str)


def list_subdir(folder: Path, only_listed: bool = False) -> Listing:
    """List a subdir's packages, opening only those that changed since it was last indexed."""
    repodata: Repodata = {"info": {"subdir": folder.name}, "removed": [], "repodata_version": 1}
    run_exports: dict[str, Any] = {"info": {"subdir": folder.name, "version": 1}}
    for section in SECTIONS:
        repodata[section], run_exports[section] = {}, {}
    known_records = stored_records(folder / UNPATCHED_FILE)
    known_exports = stored_records(folder / RUN_EXPORTS_FILE)
    known = fingerprints_in(text_or_none(folder / FINGERPRINTS_FILE))
    known_at = (folder / FINGERPRINTS_FILE).stat().st_mtime_ns if known else 0
    fingerprints: Fingerprints = {}
    files = package_files(folder)
    if only_listed:
        listed = {*known_records, *listed_in(text_or_none(folder / SERVED_FILE))}
        files = [path for path in files if path.name in listed]
    for path in files:
        status = path.stat()
        record, exports = known_records.get(path.name, {}), known_exports.get(path.name)
        fingerprint = fingerprint_of(status)
        # Clocks tick coarsely, so a change in the tick of the last look may leave no trace.
        is_trusted = status.st_ctime_ns < known_at
        is_same = (is_trusted and is_unchanged(known, path.name, fingerprint, record)) or (
            record.get("size") == status.st_size
            and record.get("sha256") == _sha256(path.absolute(), fingerprint)
        )
        if not (exports and is_same):
            record, exports = msgspec.json.decode(_read(path.absolute(), fingerprint))
        repodata[section_of(path.name)][path.name] = as_packaged(record)
        run_exports[section_of(path.name)][path.name] = exports
        fingerprints[path.name] = fingerprint, record["sha256"]
    return Listing(repodata, run_exports, fingerprints)


def as_packaged(record: Record) -> Record:
    """The record without what its indexer has added, spelt as it is read back once served."""
    packaged = {key: value for key, value in record.items() if key != INDEXED_AT}
    return with_plain_specs(packaged) if needs_v3(packaged) else packaged


def stored_records(path: Path) -> dict[str, Record]:
    """The records of an index file; none if it is missing or damaged, so that it heals."""
    return records_in(text_or_none(path))


def text_or_none(path: Path) -> bytes | None:
    """A JSON file's text; None if it is absent or damaged."""
    try:
        return bytes(read_json_text(path))
    except AbipinError:
        return None


def document_in(text: bytes | None) -> Repodata:
    """The JSON object in `text`; an empty one if it is missing or damaged."""
    try:
        return msgspec.json.decode(text or b"{}", type=Repodata)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return {}


def repodata_in(text: bytes | None) -> Repodata:
    """As `document_in`, with every record in one of the two sections."""
    try:
        repodata = flattened(document_in(text))
        msgspec.convert([repodata.get(name, {}) for name in SECTIONS], list[dict[str, Record]])
    except (TypeError, msgspec.ValidationError):
        return {}
    return repodata


def listed_in(served: bytes | None) -> set[str]:
    """The files that served repodata has, or names as removed."""
    repodata = repodata_in(served)
    return {*dict(records_of(repodata)), *repodata.get("removed", ())}


def records_in(text: bytes | None) -> dict[str, Record]:
    """The records in the text of repodata, by file name."""
    return dict(records_of(repodata_in(text)))


@functools.cache
def _sha256(path: Path, fingerprint: str) -> str:
    return sha256_of(path)


@functools.cache
def _read(path: Path, fingerprint: str) -> bytes:
    """A package's record and run exports, as JSON. The fingerprint keys the cache."""
    from rattler import RepoDataRecord
    from rattler.exceptions import ExtractError, IoError

    try:
        _check_whole(path)
        record = msgspec.json.decode(
            asyncio.run(RepoDataRecord.from_package_archive(path)).to_json()
        )
        run_exports = _run_exports(path)
    except (ExtractError, IoError, OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        cause = str(error).partition("\n")[0]
        raise AbipinError(
            f"{path}: not a readable conda package ({cause})", "replace or remove the file"
        ) from None
    for key in ("fn", "url", "channel"):
        record.pop(key, None)
    with path.open("rb") as stream:
        md5 = hashlib.file_digest(stream, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    record = {"depends": [], **record, "md5": md5}
    index = document_in(read_info(path, "info/index.json"))
    if is_of_schema_3(index):  # which rattler's record leaves out
        record["schema_version"] = index["schema_version"]
    return msgspec.json.encode([record, {"run_exports": run_exports}])


def _check_whole(path: Path) -> None:
    """Raise for a cut-off package, of which rattler would read only the metadata."""
    if path.suffix == ".conda":
        with zipfile.ZipFile(path) as archive:
            if member := archive.testzip():
                raise zipfile.BadZipFile(f"{member} fails its checksum")
    else:
        with bz2.open(path) as stream:
            while stream.read(1 << 20):
                pass


def _run_exports(path: Path) -> Any:
    from rattler import RunExportsJson
    from rattler.exceptions import ExtractError

    try:
        return msgspec.json.decode(RunExportsJson.from_package_archive(path).to_json())
    except ExtractError as error:
        if "is missing" in str(error):
            return {}
        raise


def listing_of(subdir: str, packages: Iterable[Path]) -> Listing:
    """What an index would say about a subdir that holds only these packages."""
    with scratch_folder() as scratch:
        (scratch / subdir).mkdir()
        for path in packages:
            shutil.copyfile(path, scratch / subdir / path.name)
        return list_subdir(scratch / subdir)
