"""The host environment that a conda package's builder recorded in it."""

import re
from collections.abc import Mapping
from pathlib import Path

import msgspec
import yaml
from packaging.version import Version

from abipin.artifacts import archives
from abipin.config.model import Provider
from abipin.versions import version_or_none

MAX_RECIPE_BYTES = 8 << 20
MAX_RECIPE_DEPTH = 100

_RATTLER_BUILD = "info/recipe/rendered_recipe.yaml"
_CONDA_BUILD = "info/recipe/meta.yaml"
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # every scalar stays text, 1.10 too
_ENTRY = re.compile(r"(?:\S*::)?(?P<name>[\w.-]+)(?:[ =]+(?P<version>\d[\w.!+]*)(?:[ =]|$))?")


class _Package(msgspec.Struct):
    name: str
    version: str


class _Environment(msgspec.Struct):
    resolved: list[_Package]


class _Finalized(msgspec.Struct):
    host: _Environment | str = ""  # null is text too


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
    """A recipe with no host section was built in a single environment."""
    requirements = msgspec.convert(recipe, _CondaBuildRecipe).requirements
    entries = requirements.host or requirements.build
    matches = () if isinstance(entries, str) else filter(None, map(_ENTRY.match, entries))
    return {match["name"]: match["version"] or "" for match in matches}


def _load(text: bytes) -> object:
    """The depth is checked first, because libyaml's composer recurses until the stack ends."""
    depth = 0
    for event in yaml.parse(text, _LOADER):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_RECIPE_DEPTH:
            raise yaml.YAMLError("nested too deeply")
    return yaml.load(text, _LOADER)
