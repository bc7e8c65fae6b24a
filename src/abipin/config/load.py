"""Finding and reading abipin.toml."""

import dataclasses
import functools
import re
import tomllib
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from abipin.config.model import CONFIG_NAME, SCHEMA, Project
from abipin.config.schema import BadValue, convert, key_text, line_of
from abipin.errors import AbipinError, FileError
from abipin.files import read_text

MAX_CONFIG_BYTES = 1 << 20


def builtin_root() -> Path:
    """The default project: inside the installed package, or the root of a checkout."""
    package = Path(__file__).resolve().parent.parent
    packaged = package / "project"
    return packaged if (packaged / CONFIG_NAME).is_file() else package.parent.parent


def find_project(folder: Path) -> Path | None:
    """The abipin.toml in `folder`, or in the nearest folder above it."""
    files = (each / CONFIG_NAME for each in (folder.absolute(), *folder.absolute().parents))
    return next(filter(Path.exists, files), None)


def load_project(path: Path | None = None) -> Project:
    """Read the abipin.toml at or in `path`; by default, the built-in project."""
    if path is None:
        return _read(builtin_root())
    return dataclasses.replace(_read(path), builtin=_read(builtin_root()))


def _read(path: Path) -> Project:
    file = (path / CONFIG_NAME if path.is_dir() else path).absolute()
    return parse_project(read_text(file, MAX_CONFIG_BYTES), file)


@functools.lru_cache(maxsize=8)
def parse_project(text: str, file: Path) -> Project:
    """The project that the text of an abipin.toml describes. `file` is for messages."""
    try:
        table = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise _syntax_error(text, file, str(error)) from None
    except RecursionError:
        raise AbipinError(f"{file}: nested too deeply to be an {CONFIG_NAME}") from None
    try:
        if isinstance(schema := table.get("schema"), int) and schema != SCHEMA:
            raise BadValue(("schema",), f"is {schema}, and this abipin reads {SCHEMA}; upgrade it")
        return dataclasses.replace(convert(Project, table), file=file)
    except BadValue as error:
        raise FileError(file, line_of(text, error.key), f"{key_text(error.key)} {error}") from None


def _syntax_error(text: str, file: Path, message: str) -> AbipinError:
    lines = text.rstrip("\n").split("\n")
    position = re.search(r" \(at line (\d+), column \d+\)| \(at end of document\)", message)
    number = min(int(position[1]), len(lines)) if position and position[1] else len(lines)
    cause = message[: position.start()] if position else message
    quoted = lines[number - 1].strip()[:60]
    return AbipinError(f"{file}:{number}: not valid TOML ({cause}) at `{quoted}`", "fix that line")


def read_pyproject(folder: Path) -> dict[str, Any]:
    """A folder's pyproject.toml, with its requirements checked and its defaults filled in."""
    file = folder / "pyproject.toml"
    try:
        table = tomllib.loads(read_text(file, MAX_CONFIG_BYTES)) if file.is_file() else {}
        table.setdefault("build-system", {}).setdefault("requires", ["setuptools"])
        dependencies = table.setdefault("project", {}).get("dependencies", ())
        for text in (*table["build-system"]["requires"], *dependencies):
            Requirement(text)
    except (ValueError, AttributeError, TypeError) as error:
        cause = str(error).splitlines()[0]
        raise AbipinError(f"{file}: not a valid pyproject.toml ({cause})", "fix it") from None
    return table
