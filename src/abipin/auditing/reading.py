"""What a dependent's own file says: what its binaries need, and what it was built with."""

from collections.abc import Sequence
from functools import partial

import msgspec

from abipin.cache import cache_get, cache_put
from abipin.compat.needs import ReadJob, all_unread, needs_key, read_apart, read_needs
from abipin.config.model import Project
from abipin.contracts import chosen
from abipin.contracts.needs import Needs
from abipin.errors import AbipinError
from abipin.packages.build_record import Host, host_of
from abipin.packages.package import Artifact, Package
from abipin.workers import Workers, attempt


class Reading(msgspec.Struct, frozen=True):
    """What was read of one file."""

    needs: Needs
    host: Host | None  # None where no environment is recorded


def known_reading(project: Project, dependent: Package) -> Reading | None:
    """What an earlier run read of the same file."""
    if not (dependent.sha256 and project.may_decode(dependent.name)):
        return None
    return cache_get("readings", reading_key(project, dependent.sha256), Reading)


def read_dependents(
    project: Project, dependents: Sequence[Package], workers: Workers
) -> dict[Package, Reading | AbipinError]:
    """Read each dependent. A file that was read before is not located or fetched again."""
    readings: dict[Package, Reading | AbipinError] = {}
    unread = []
    for each in dependents:
        if known := known_reading(project, each):
            readings[each] = known
            continue
        try:
            unread.append(
                (each, Package(each.kind, each.name, "", each.filename, each.location, each.sha256))
            )
        except AbipinError as error:
            readings[each] = error
    # A worker may be another machine, so it is sent no more than where each file is.
    files = [file for _, file in unread]
    found = workers.run_batched("Reading the dependents", files, partial(_read_batch, project))
    return readings | {each: found[file] for each, file in unread}


def reading_key(project: Project, sha256: str) -> str:
    """The cache key of the reading of the file with this hash."""
    return needs_key(chosen(project.contracts), sha256)


def _read_batch(project: Project, batch: Sequence[Package]) -> list[Reading | AbipinError]:
    """Fetch each file from its URL, and decode the modules of them all in one child process."""
    opened = [attempt(partial(_open, project, each)) for each in batch]
    waiting = [each for each in opened if isinstance(each, Artifact)]
    jobs = [ReadJob(str(each.path), contracts=project.contracts) for each in waiting]
    results = iter(read_apart(jobs))
    return [
        _decoded(project, each, next(results)) if isinstance(each, Artifact) else each
        for each in opened
    ]


def _open(project: Project, dependent: Package) -> Reading | Artifact:
    """What the file says, or the file itself if it has modules to decode."""
    artifact = dependent.fetch()
    artifact.pins()  # which raises if they are not valid
    key, host = reading_key(project, artifact.sha256), host_of(artifact)
    if not project.may_decode(artifact.name):
        return Reading(read_needs(artifact, project), host)
    if known := cache_get("readings", key, Reading):
        return known
    if not artifact.module_paths:
        return cache_put("readings", key, Reading(read_needs(artifact, project), host))
    return artifact


def _decoded(project: Project, artifact: Artifact, needs: Needs | AbipinError) -> Reading:
    host = host_of(artifact)
    if isinstance(needs, AbipinError):
        return Reading(all_unread(artifact.extension_modules, str(needs)), host)
    return cache_put("readings", reading_key(project, artifact.sha256), Reading(needs, host))
