"""What a dependent's own file says: what its binaries need, and what it was built with."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import msgspec
from packaging.version import Version

from abipin.artifacts.artifact import open_artifact
from abipin.artifacts.hosts import Host, host_of, host_package
from abipin.artifacts.http import download
from abipin.artifacts.settings import as_url
from abipin.auditing.model import Dependent, Locate
from abipin.cache import cache_get, cache_put
from abipin.compat.needs import ReadJob, all_unread, needs_key, read_apart, read_needs
from abipin.compat.workers import Workers, attempt
from abipin.config.model import Project, Provider
from abipin.contracts import chosen
from abipin.contracts.needs import Needs
from abipin.errors import AbipinError
from abipin.versions import version_or_none


class DependentInfo(msgspec.Struct, frozen=True):
    needs: Needs
    host: Host | None  # None where no environment is recorded


def known_reading(project: Project, dependent: Dependent) -> DependentInfo | None:
    """What an earlier run read of the same file."""
    if not (dependent.sha256 and project.may_decode(dependent.name)):
        return None
    return cache_get("readings", _key(project, dependent.sha256), DependentInfo)


def read_dependents(
    project: Project, dependents: Sequence[Dependent], locate: Locate, workers: Workers
) -> dict[Dependent, DependentInfo | AbipinError]:
    """Read each dependent. A file that was read before is not located or fetched again."""
    readings: dict[Dependent, DependentInfo | AbipinError] = {}
    jobs = {}
    for each in dependents:
        if known := known_reading(project, each):
            readings[each] = known
        elif isinstance(place := attempt(partial(_url_of, each, locate)), AbipinError):
            readings[each] = place
        else:
            jobs[each] = partial(_read, place, each, project)
    return readings | workers.run("Reading the dependents", jobs)


def _key(project: Project, sha256: str) -> str:
    return needs_key(chosen(project.contracts), sha256)


def _url_of(dependent: Dependent, locate: Locate) -> str:
    if Path(dependent.filename).name != dependent.filename:
        raise AbipinError(f"{dependent.filename}: not a plain file name", "index the channel again")
    return as_url(str(locate(dependent.subdir, dependent.filename)))


def _read(url: str, dependent: Dependent, project: Project) -> DependentInfo:
    artifact = open_artifact(download(url, dependent.filename, dependent.sha256))
    key, host = _key(project, artifact.sha256), host_of(artifact)
    if not project.may_decode(artifact.name):
        return DependentInfo(read_needs(artifact, project), host)
    if known := cache_get("readings", key, DependentInfo):
        return known
    if not artifact.module_paths:
        return cache_put("readings", key, DependentInfo(read_needs(artifact, project), host))
    try:
        [needs] = read_apart([ReadJob(str(artifact.path), contracts=project.contracts)])
    except AbipinError as error:
        return DependentInfo(all_unread(artifact.extension_modules, str(error)), host)
    return cache_put("readings", key, DependentInfo(needs, host))


def built_against(host: Host | None, provider: Provider) -> Version | None:
    """The version of the binaries, which may be later than the metapackage's."""
    return version_or_none(host_package(host, reversed(provider.names)).version)
