"""What a dependent's own file says: what its binaries need, and what it was built with."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import msgspec

from abipin.abi.needs import READER_VERSION, Needs
from abipin.artifacts.artifact import open_artifact
from abipin.artifacts.cache import cache_key, recall, remember
from abipin.artifacts.download import download
from abipin.artifacts.settings import as_url
from abipin.audit.host import recorded_host
from abipin.audit.isolated import Binary, all_unread, read_apart
from abipin.audit.values import Dependent, Locate
from abipin.audit.workers import Trouble, Workers, attempt
from abipin.errors import AbipinError

# Raise it with every change to what a reading holds: it is part of the cache key.
_READING_VERSION = 1


class Reading(msgspec.Struct, frozen=True):
    needs: Needs
    host: dict[str, str] | None  # package to version; None where no environment is recorded


def read_dependents(
    dependents: Sequence[Dependent], locate: Locate, workers: Workers
) -> dict[Dependent, Reading | Trouble]:
    """A file that was read before is not located or fetched again."""
    readings: dict[Dependent, Reading | Trouble] = {}
    jobs = {}
    for each in dependents:
        if known := each.sha256 and recall("readings", _key(each.sha256), Reading):
            readings[each] = known
        elif isinstance(place := attempt(partial(_url_of, each, locate)), Trouble):
            readings[each] = place
        else:
            jobs[each] = partial(_read, place, each.filename, each.sha256)
    for each, reading in workers.run("reading dependents", jobs).items():
        readings[each] = reading
    return readings


def _url_of(dependent: Dependent, locate: Locate) -> str:
    if Path(dependent.filename).name != dependent.filename:
        raise AbipinError(f"{dependent.filename}: not a plain file name; index the channel again")
    return as_url(str(locate(dependent.subdir, dependent.filename)))


def _read(url: str, filename: str, sha256: str | None) -> Reading:
    artifact = open_artifact(download(url, filename, sha256))
    if known := recall("readings", _key(artifact.sha256), Reading):
        return known
    host = recorded_host(artifact.path) if artifact.kind == "conda" else None
    if not artifact.extension_modules:
        return remember("readings", _key(artifact.sha256), Reading(Needs(), host))
    try:
        [needs] = read_apart([Binary(str(artifact.path))])
    except AbipinError as error:
        return Reading(all_unread(artifact.extension_modules, str(error)), host)
    return remember("readings", _key(artifact.sha256), Reading(needs, host))


def _key(sha256: str) -> str:
    return cache_key(_READING_VERSION, READER_VERSION, sha256)
