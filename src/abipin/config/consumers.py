"""The projects in consumers/, each described by `[tool.abipin]` in its pyproject.toml."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from abipin.config.building import ModuleName
from abipin.config.load import MAX_CONFIG_BYTES, read_pyproject
from abipin.config.model import Project
from abipin.config.schema import BadValue, convert, key_text, line_of
from abipin.config.values import ReleaseVersion
from abipin.errors import FileError
from abipin.files import read_text

LAYOUT_VARIABLE = "ABIPIN_LAYOUT"
NO_DEVICE = 77  # the exit code of a device test that found no device


@dataclass(frozen=True)
class ConsumerProject:
    # Modules that offer the same functions. The consumer is built once for each that a release
    # ships, and finds the chosen one in `ABIPIN_LAYOUT`.
    layouts: tuple[ModuleName, ...] = ()
    # A module for `python -m`, which exits 77 where there is no device.
    device_test: ModuleName | None = None
    since: ReleaseVersion | None = None  # the first release that it compiles against
    folder: Path = field(default=Path(), kw_only=True)
    build_requires: tuple[str, ...] = field(default=(), kw_only=True)  # but for the provider

    @property
    def name(self) -> str:
        """The name of its folder."""
        return self.folder.name


def load_consumers(project: Project) -> list[ConsumerProject]:
    """Each folder of consumers/ that has a pyproject.toml or a setup.py."""
    home = project.root / "consumers"
    folders = {
        file.parent for name in ("pyproject.toml", "setup.py") for file in home.glob(f"*/{name}")
    }
    return [_load(folder / "pyproject.toml", project) for folder in sorted(folders)]


def _load(file: Path, project: Project) -> ConsumerProject:
    table = read_pyproject(file.parent)
    tools = table.get("tool")
    try:
        consumer = convert(
            ConsumerProject, tools.get("abipin", {}) if isinstance(tools, dict) else {}
        )
    except BadValue as error:
        key, text = ("tool", "abipin", *error.key), read_text(file, MAX_CONFIG_BYTES)
        raise FileError(file, line_of(text, key), f"{key_text(key)} {error}") from None
    return dataclasses.replace(
        consumer,
        folder=file.parent,
        build_requires=without_provider(table["build-system"]["requires"], project),
    )


def without_provider(requirements: Iterable[str], project: Project) -> tuple[str, ...]:
    """The requirements that name none of the provider's packages."""
    names = project.provider.names
    return tuple(
        text for text in requirements if canonicalize_name(Requirement(text).name) not in names
    )
