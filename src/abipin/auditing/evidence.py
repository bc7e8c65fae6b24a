"""What a dependent's own file says: what its binaries need, and what it was built with."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import msgspec
import yaml
from packaging.version import Version

from abipin.artifacts import archives
from abipin.artifacts.artifact import open_artifact
from abipin.artifacts.http import download
from abipin.artifacts.settings import as_url
from abipin.auditing.model import Dependent, Locate
from abipin.cache import cache_get, cache_put
from abipin.compat.needs import NOT_DECODED, ReadJob, all_unread, needs_key, read_apart
from abipin.compat.workers import Workers, attempt
from abipin.config.model import Project, Provider
from abipin.contracts.needs import Needs
from abipin.errors import AbipinError
from abipin.specs import name_of
from abipin.versions import version_or_none

MAX_RECIPE_BYTES = 8 << 20
MAX_RECIPE_DEPTH = 100

_RATTLER_BUILD = "info/recipe/rendered_recipe.yaml"
_CONDA_BUILD = "info/recipe/meta.yaml"
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # every scalar stays text, 1.10 too
_RECORDED_VERSION = re.compile(r"[^ =]+[ =]+(\d[\w.!+]*)(?:[ =]|$)")


class DependentInfo(msgspec.Struct, frozen=True):
    needs: Needs
    host: dict[str, str] | None  # package to version; None where no environment is recorded


def read_dependents(
    project: Project, dependents: Sequence[Dependent], locate: Locate, workers: Workers
) -> dict[Dependent, DependentInfo | AbipinError]:
    """Read each dependent. A file that was read before is not located or fetched again."""
    readings: dict[Dependent, DependentInfo | AbipinError] = {}
    jobs = {}
    for each in dependents:
        decode = project.may_decode(each.name)
        key = needs_key(each.sha256) if decode and each.sha256 else None
        if key and (known := cache_get("readings", key, DependentInfo)):
            readings[each] = known
        elif isinstance(place := attempt(partial(_url_of, each, locate)), AbipinError):
            readings[each] = place
        else:
            jobs[each] = partial(_read, place, each.filename, each.sha256, decode)
    return readings | workers.run("Reading the dependents", jobs)


def _url_of(dependent: Dependent, locate: Locate) -> str:
    if Path(dependent.filename).name != dependent.filename:
        raise AbipinError(f"{dependent.filename}: not a plain file name", "index the channel again")
    return as_url(str(locate(dependent.subdir, dependent.filename)))


def _read(url: str, filename: str, sha256: str | None, decode: bool) -> DependentInfo:
    artifact = open_artifact(download(url, filename, sha256))
    if decode and (known := cache_get("readings", needs_key(artifact.sha256), DependentInfo)):
        return known
    host = recorded_host(artifact.path) if artifact.kind == "conda" else None
    if not decode:
        return DependentInfo(all_unread(artifact.extension_modules, NOT_DECODED), host)
    if not artifact.extension_modules:
        return cache_put("readings", needs_key(artifact.sha256), DependentInfo(Needs(), host))
    try:
        [needs] = read_apart([ReadJob(str(artifact.path))])
    except AbipinError as error:
        return DependentInfo(all_unread(artifact.extension_modules, str(error)), host)
    return cache_put("readings", needs_key(artifact.sha256), DependentInfo(needs, host))


class _ResolvedPackage(msgspec.Struct):
    name: str
    version: str


class _ResolvedEnvironment(msgspec.Struct):
    resolved: list[_ResolvedPackage]


class _Finalized(msgspec.Struct):
    host: _ResolvedEnvironment | str = ""  # null is text too


class _RattlerBuildRecipe(msgspec.Struct):
    finalized_dependencies: _Finalized


class _Requirements(msgspec.Struct):
    host: list[str] | str = ""
    build: list[str] | str = ""


class _CondaBuildRecipe(msgspec.Struct):
    requirements: _Requirements


def recorded_host(package: Path) -> dict[str, str] | None:
    """Package to version, which is empty where only the name is recorded; None with no record."""
    recipes = {
        member.name: member.read()
        for member in archives.members(package, info_only=True)
        if member.name in (_RATTLER_BUILD, _CONDA_BUILD) and member.size <= MAX_RECIPE_BYTES
    }
    try:
        if _RATTLER_BUILD in recipes:
            return _rattler_build_host(_load(recipes[_RATTLER_BUILD]))
        return _conda_build_host(_load(recipes.get(_CONDA_BUILD, b"")))
    except (yaml.YAMLError, msgspec.ValidationError):
        return None


def built_against(host: Mapping[str, str] | None, provider: Provider) -> Version | None:
    """The version of the binaries, which may be later than the metapackage's."""
    versions = (version_or_none((host or {}).get(name, "")) for name in reversed(provider.names))
    return next(filter(None, versions), None)


def _rattler_build_host(recipe: object) -> dict[str, str]:
    host = msgspec.convert(recipe, _RattlerBuildRecipe).finalized_dependencies.host
    return {} if isinstance(host, str) else {each.name: each.version for each in host.resolved}


def _conda_build_host(recipe: object) -> dict[str, str]:
    """The host environment of a meta.yaml, or its build one where it has no host section."""
    requirements = msgspec.convert(recipe, _CondaBuildRecipe).requirements
    entries = requirements.host or requirements.build
    if isinstance(entries, str):
        return {}
    versions = {name_of(entry): _RECORDED_VERSION.match(entry) for entry in entries}
    return {name: found[1] if found else "" for name, found in versions.items()}


def _load(text: bytes) -> object:
    """Parse YAML, after checking its depth, since libyaml recurses until the stack ends."""
    depth = 0
    for event in yaml.parse(text, _LOADER):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_RECIPE_DEPTH:
            raise yaml.YAMLError("nested too deeply")
    return yaml.load(text, _LOADER)
