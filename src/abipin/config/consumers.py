"""The projects in consumers/, each described by `[tool.abipin]` in its pyproject.toml."""

import dataclasses
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from abipin.config.building import ModuleName
from abipin.config.load import MAX_CONFIG_BYTES
from abipin.config.model import Project
from abipin.config.schema import BadValue, convert, key_text, line_of
from abipin.config.values import ReleaseVersion
from abipin.errors import AbipinError
from abipin.files import read_text

LAYOUT_VARIABLE = "ABIPIN_LAYOUT"
NO_DEVICE = 77  # the exit code of a device test that found no device


@dataclass(frozen=True)
class ConsumerProject:
    # Modules that offer the same functions. It is built once for each that a release ships.
    layouts: tuple[ModuleName, ...] = ()
    device_test: ModuleName | None = None  # run with `python -m`
    since: ReleaseVersion | None = None  # the first release that it compiles against
    folder: Path = field(default=Path(), kw_only=True)
    # Both leave out the provider.
    build_requires: tuple[str, ...] = field(default=(), kw_only=True)
    requires: tuple[str, ...] = field(default=(), kw_only=True)

    @property
    def name(self) -> str:
        return self.folder.name


def load_consumers(project: Project) -> list[ConsumerProject]:
    files = sorted((project.root / "consumers").glob("*/pyproject.toml"))
    return [_load(file, project) for file in files]


def _load(file: Path, project: Project) -> ConsumerProject:
    text = read_text(file, MAX_CONFIG_BYTES)
    try:
        table = tomllib.loads(text)
        consumer = convert(ConsumerProject, table.get("tool", {}).get("abipin", {}))
        build_requires = table.get("build-system", {}).get("requires", ["setuptools"])
        return dataclasses.replace(
            consumer,
            folder=file.parent,
            build_requires=_others(build_requires, project),
            requires=_others(table.get("project", {}).get("dependencies", []), project),
        )
    except BadValue as error:
        key = ("tool", "abipin", *error.key)
        raise AbipinError(f"{file}:{line_of(text, key)}: {key_text(key)} {error}") from None
    except (tomllib.TOMLDecodeError, InvalidRequirement, AttributeError, TypeError) as error:
        cause = str(error).splitlines()[0]
        raise AbipinError(f"{file}: not a valid pyproject.toml ({cause})", "mend it") from None


def _others(requirements: list[str], project: Project) -> tuple[str, ...]:
    names = project.provider.names
    return tuple(
        text for text in requirements if canonicalize_name(Requirement(text).name) not in names
    )
