"""The configuration that cibuildwheel gets: the source's own, brought up to date, and abipin's."""

import difflib
import re
import shlex
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from abipin.config.load import MAX_CONFIG_BYTES
from abipin.errors import AbipinError
from abipin.files import read_text
from abipin.platforms import Cell

TomlTable = dict[str, Any]

SEARCH_PATHS = ("CPATH", "LIBRARY_PATH", "INCLUDE", "LIB")

# In cibuildwheel's order of precedence.
_FILES = ("cibuildwheel.toml", ".cibuildwheel.toml", "pyproject.toml")
PLATFORM_TABLES = {"linux": "linux", "osx": "macos", "win": "windows"}
# These choose what is built. abipin names the one cell, so their values do not matter.
_SELECTION = ("build", "skip", "enable", "archs", "free-threaded-support", "prerelease-pythons")
_RETIRED_IMAGES = ("manylinux1", "manylinux2010", "manylinux_2_24", "musllinux_1_1")
_RETIRED_PLACEHOLDER = re.compile(r"\{(python|pip)\}")


@dataclass(frozen=True)
class CibuildwheelConfig:
    table: TomlTable  # [tool.cibuildwheel]
    superseded: tuple[str, ...]  # the user's variables that may not reach cibuildwheel
    notes: tuple[str, ...]  # what was left out that might change the wheel

    @property
    def text(self) -> str:
        """The settings as a TOML file."""
        import tomlkit

        return tomlkit.dumps({"tool": {"cibuildwheel": self.table}})


def configure(
    package: Path | None,
    cell: Cell,
    variables: Mapping[str, str],
    options: TomlTable,
    environ: Mapping[str, str],
) -> CibuildwheelConfig:
    """The settings of the folder `package` for one cell, with `variables` and `options` on top.

    The source's `environment` and the one in the user's `environ` are added to, not replaced.
    """
    platform = PLATFORM_TABLES[cell.platform.partition("-")[0]]
    unwanted = (*_SELECTION, *(("test-skip", "test-groups") if "test-command" in options else ()))
    notes: list[str] = []
    table = _source_settings(package, platform, unwanted, notes) if package else {}
    overrides = table.setdefault("overrides", [])
    for name in _variable_names("environment", platform):
        if text := environ.get(name):
            overrides.append(_override({"environment": text}))
    levels = (table, table.get(platform, {}), *overrides)
    earlier = [each.get("environment", "") for each in levels]
    assignments = (_assignment(name, value, platform, earlier) for name, value in variables.items())
    overrides.append(_override({"environment": " ".join(assignments), **options}))

    def set_by_user(names: Collection[str]) -> list[str]:
        spelt = (each for name in names for each in _variable_names(name, platform))
        return [each for each in spelt if each in environ]

    notes += [f"{name} is ignored, since abipin sets that option." for name in set_by_user(options)]
    superseded = set_by_user(("environment", *options, *unwanted))
    return CibuildwheelConfig(table, tuple(superseded), tuple(dict.fromkeys(notes)))


def _variable_names(option: str, platform: str) -> tuple[str, str]:
    name = f"CIBW_{option.upper().replace('-', '_')}"
    return name, f"{name}_{platform.upper()}"


def _override(options: TomlTable) -> TomlTable:
    return {"select": "*", **options, "inherit": {"environment": "append"}}


def _assignment(name: str, value: str, platform: str, earlier: list[Any]) -> str:
    """NAME=VALUE for cibuildwheel, which expands it as a shell would."""
    is_set = any(
        name in each if isinstance(each, dict) else re.search(rf"(^|\s){name}=", str(each))
        for each in earlier
    )
    # Windows has Visual Studio's folders in these. Elsewhere an empty entry is the current folder.
    if name in SEARCH_PATHS and (is_set or platform == "windows"):
        return f'{name}="{value}{";" if platform == "windows" else ":"}${name}"'
    return f"{name}={shlex.quote(value)}"


def _refuse_misspelt(file: Path, name: str, known: Collection[str]) -> None:
    if close := difflib.get_close_matches(name, known, 1, 0.85):
        raise AbipinError(f"{file}: cibuildwheel has no '{name}'", f"write {close[0]}")


def _source_settings(
    package: Path, platform: str, unwanted: Collection[str], notes: list[str]
) -> TomlTable:
    """The package's general settings, its overrides and its table for the platform."""
    from cibuildwheel.schema import get_schema

    file = next(filter(Path.is_file, (package / name for name in _FILES)), None)
    if file is None:
        return {}
    keys = get_schema()["properties"]
    tables = {name for name, key in keys.items() if "properties" in key and name != "inherit"}
    tables.add("overrides")
    known = {*keys, "select", "inherit"} - tables

    def current(options: TomlTable) -> TomlTable:
        kept = {}
        for name, value in options.items():
            if name in unwanted:
                continue
            if name not in known:
                _refuse_misspelt(file, name, known)
                notes.append(f"{file.name}: cibuildwheel does not take {name}, so it is left out.")
            elif name.endswith("-image") and value in _RETIRED_IMAGES:
                notes.append(f"{file.name}: {value} is retired, so {name} has its default.")
            elif name in ("before-build", "test-command"):
                commands = value if isinstance(value, list) else [value]
                kept[name] = _RETIRED_PLACEHOLDER.sub(r"\1", " && ".join(commands))
            else:
                kept[name] = value
        return kept

    try:
        own = tomllib.loads(read_text(file, MAX_CONFIG_BYTES)).get("tool", {})
        own = own.get("cibuildwheel", {})
        table = current({name: value for name, value in own.items() if name not in tables})
        if for_platform := current(own.get(platform, {})):
            table[platform] = for_platform
        return table | {"overrides": list(map(current, own.get("overrides", [])))}
    except (tomllib.TOMLDecodeError, AttributeError, TypeError) as error:
        cause = f"{file}: [tool.cibuildwheel] is not valid ({error})"
        raise AbipinError(cause, "see cibuildwheel's options") from None
