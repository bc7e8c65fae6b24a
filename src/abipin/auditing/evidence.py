"""What a dependent's own file says: what its binaries need, and what it was built with."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import msgspec

from abipin.artifacts.artifact import Artifact, open_artifact
from abipin.artifacts.hosts import Host, host_of
from abipin.artifacts.http import download
from abipin.artifacts.settings import as_url
from abipin.auditing.model import Dependent, Locate
from abipin.cache import cache_get, cache_put
from abipin.compat.needs import ReadJob, all_unread, needs_key, read_apart, read_needs
from abipin.compat.workers import Workers, attempt
from abipin.config.model import Project
from abipin.contracts import chosen
from abipin.contracts.needs import Needs
from abipin.errors import AbipinError


class DependentInfo(msgspec.Struct, frozen=True):
    needs: Needs
    host: Host | None  # None where no environment is recorded


def known_reading(project: Project, dependent: Dependent) -> DependentInfo | None:
    """What an earlier run read of the same file."""
    if not (dependent.sha256 and project.may_decode(dependent.name)):
        return None
    return cache_get("readings", reading_key(project, dependent.sha256), DependentInfo)


def read_dependents(
    project: Project, dependents: Sequence[Dependent], locate: Locate, workers: Workers
) -> dict[Dependent, DependentInfo | AbipinError]:
    """Read each dependent. A file that was read before is not located or fetched again."""
    readings: dict[Dependent, DependentInfo | AbipinError] = {}
    unread = []
    for each in dependents:
        if known := known_reading(project, each):
            readings[each] = known
        elif isinstance(place := attempt(partial(_url_of, each, locate)), AbipinError):
            readings[each] = place
        else:
            unread.append((each, place))
    found = workers.run_batched("Reading the dependents", unread, partial(_read_batch, project))
    return readings | {each: info for (each, _), info in found.items()}


def reading_key(project: Project, sha256: str) -> str:
    return needs_key(chosen(project.contracts), sha256)


def _url_of(dependent: Dependent, locate: Locate) -> str:
    if Path(dependent.filename).name != dependent.filename:
        raise AbipinError(f"{dependent.filename}: not a plain file name", "index the channel again")
    return as_url(str(locate(dependent.subdir, dependent.filename)))


def _read_batch(
    project: Project, batch: Sequence[tuple[Dependent, str]]
) -> list[DependentInfo | AbipinError]:
    """Fetch each file from its URL, and decode the modules of them all in one child process."""
    opened = [attempt(partial(_open, project, *each)) for each in batch]
    waiting = [each for each in opened if isinstance(each, Artifact)]
    jobs = [ReadJob(str(each.path), contracts=project.contracts) for each in waiting]
    results = iter(read_apart(jobs))
    return [
        _decoded(project, each, next(results)) if isinstance(each, Artifact) else each
        for each in opened
    ]


def _open(project: Project, dependent: Dependent, url: str) -> DependentInfo | Artifact:
    """What the file says, or the file itself if it has modules to decode."""
    artifact = open_artifact(download(url, dependent.filename, dependent.sha256))
    key, host = reading_key(project, artifact.sha256), host_of(artifact)
    if not project.may_decode(artifact.name):
        return DependentInfo(read_needs(artifact, project), host)
    if known := cache_get("readings", key, DependentInfo):
        return known
    if not artifact.module_paths:
        return cache_put("readings", key, DependentInfo(read_needs(artifact, project), host))
    return artifact


def _decoded(project: Project, artifact: Artifact, needs: Needs | AbipinError) -> DependentInfo:
    host = host_of(artifact)
    if isinstance(needs, AbipinError):
        return DependentInfo(all_unread(artifact.extension_modules, str(needs)), host)
    return cache_put("readings", reading_key(project, artifact.sha256), DependentInfo(needs, host))
