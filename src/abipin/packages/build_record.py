"""The host environment that a conda package records: what it was built against."""

import io
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

import msgspec
from packaging.version import Version

from abipin.cache import cache_get, cache_key, cache_put
from abipin.config.model import Provider
from abipin.packages import archives
from abipin.packages.package import Artifact
from abipin.specs import name_of
from abipin.versions import release_version

MAX_RECIPE_BYTES = 8 << 20
MAX_RECIPE_DEPTH = 100

_RATTLER_BUILD = "info/recipe/rendered_recipe.yaml"
_CONDA_BUILD = "info/recipe/meta.yaml"
_RECORDED = re.compile(r"[^ =]+[ =]+(\d[\w.!+]*)(?:[ =]([\w.+]+)?|$)")


class HostPackage(msgspec.Struct, frozen=True):
    version: str = ""  # empty where only the name is recorded
    build: str | None = None


Host = Mapping[str, HostPackage]


def host_of(artifact: Artifact) -> Host | None:
    """The packages that it was built with, by name; None where that is not recorded."""
    if artifact.kind != "conda":
        return None
    key = cache_key(artifact.sha256)
    known = cache_get("hosts", key, list[Host | None])
    return (known or cache_put("hosts", key, [recorded_host(artifact.path)]))[0]


def host_package(host: Host | None, names: Iterable[str]) -> HostPackage:
    """The record of the first of `names` that has a version; else an empty one."""
    records = ((host or {}).get(name) for name in names)
    return next((each for each in records if each and each.version), HostPackage())


def built_against(host: Host | None, provider: Provider) -> Version | None:
    """The version of the binaries, which may be later than the metapackage's."""
    version = host_package(host, reversed(provider.names)).version
    return release_version(version) if version else None


class _ResolvedPackage(msgspec.Struct):
    name: str
    version: str
    build: str | None = None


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


def recorded_host(package: Path) -> Host | None:
    """The host environment of a package file, or of the folder that it was unpacked into."""
    import yaml  # slow to import

    infos = _recipes_in(package) if package.is_dir() else archives.members(package, info_only=True)
    recipe = next((each for each in infos if each.name in (_RATTLER_BUILD, _CONDA_BUILD)), None)
    if recipe is None or recipe.size > MAX_RECIPE_BYTES:
        return None
    try:
        read = _rattler_build_host if recipe.name == _RATTLER_BUILD else _conda_build_host
        return read(_load(recipe.read()))
    except (yaml.YAMLError, msgspec.ValidationError):
        return None


def _recipes_in(folder: Path) -> Iterator[archives.Member]:
    def opened(path: Path) -> io.BytesIO:
        return io.BytesIO(path.read_bytes())

    for name in (_RATTLER_BUILD, _CONDA_BUILD):
        if (path := folder / name).is_file():
            yield archives.Member(folder, name, path.stat().st_size, partial(opened, path))


def _rattler_build_host(recipe: object) -> Host:
    host = msgspec.convert(recipe, _RattlerBuildRecipe).finalized_dependencies.host
    resolved = () if isinstance(host, str) else host.resolved
    return {each.name: HostPackage(each.version, each.build) for each in resolved}


def _conda_build_host(recipe: object) -> Host:
    """The host environment of a meta.yaml, or its build one where it has no host section."""
    requirements = msgspec.convert(recipe, _CondaBuildRecipe).requirements
    entries = requirements.host or requirements.build
    if isinstance(entries, str):
        return {}
    matches = {name_of(entry): _RECORDED.match(entry) for entry in entries}
    return {
        name: HostPackage(*(found.groups() if found else ())) for name, found in matches.items()
    }


def _load(text: bytes) -> object:
    """Parse YAML, after checking its depth, since libyaml recurses until the stack ends."""
    import yaml

    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # every scalar stays text, 1.10 too
    depth = 0
    for event in yaml.parse(text, loader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_RECIPE_DEPTH:
            raise yaml.YAMLError("nested too deeply")
    return yaml.load(text, loader)
