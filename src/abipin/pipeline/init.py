"""A new project: a copy of the built-in one, or a minimal one for another provider."""

import json
from pathlib import Path

from packaging.utils import InvalidName, canonicalize_name
from packaging.version import Version

from abipin.artifacts.refs import PackageRef, Selection
from abipin.artifacts.releases import Release, releases
from abipin.config.load import parse_project
from abipin.config.model import CONFIG_NAME, SCHEMA, Project
from abipin.errors import AbipinError
from abipin.files import write_atomic
from abipin.platforms import PLATFORMS, host_platform, host_python, python_order

_BUILTIN_FOLDERS = ("recipe", "patches", "consumers")


def write_project(
    builtin: Project, folder: Path, provider: str | None, line: str | None = None
) -> list[Path]:
    """Write a project's files, or none of them if one exists with other content."""
    try:
        name = canonicalize_name(provider or builtin.provider.name, validate=True)
    except InvalidName:
        raise AbipinError(
            f"'{provider}' is not a package name", "give its name on the index"
        ) from None
    if name in builtin.provider.names:
        files = _builtin_files(builtin.root)
    else:
        text = _minimal_config(name, line)
        parse_project(text, folder / CONFIG_NAME)
        files = {Path(CONFIG_NAME): text.encode()}
    for relative, content in files.items():
        if (folder / relative).exists() and (folder / relative).read_bytes() != content:
            raise AbipinError(
                f"{folder / relative} exists already", "move it, or name another folder"
            )
    for relative, content in files.items():
        write_atomic(folder / relative, content)
    return [folder / relative for relative in files]


def _builtin_files(root: Path) -> dict[Path, bytes]:
    paths = [path for name in _BUILTIN_FOLDERS for path in sorted((root / name).rglob("*"))]
    return {
        path.relative_to(root): path.read_bytes()
        for path in (root / CONFIG_NAME, *paths)
        if path.is_file() and "__pycache__" not in path.parts
    }


def _minimal_config(name: str, line: str | None) -> str:
    """An abipin.toml with the line, Pythons and platforms of the newest release, if any."""
    pythons, platforms = [host_python()], [host_platform()]
    if line is None:
        newest = _newest_release(name)
        version = Version(newest.version)
        line = str(version.major) if version.major else f"0.{version.minor}"
        pythons = sorted({f.python for f in newest.files if f.python}, key=python_order) or pythons
        offered = {platform for file in newest.files for platform in file.platforms}
        platforms = [platform for platform in PLATFORMS if platform in offered] or platforms
    return f"""\
schema = {SCHEMA}

[provider]
name = "{name}"

# A line is the releases that share these leading version numbers. Each release promises that
# what is built against it works with the later ones, up to the next declared boundary.
[lines.{line if line.isdecimal() else json.dumps(line)}]
pythons = {json.dumps(pythons)}
platforms = {json.dumps(platforms)}

# When a gate refuses a release, it prints the [[breaks]] or [[accepted]] entry to add here.
"""


def _newest_release(name: str) -> Release:
    published = releases(PackageRef("pypi", name), Selection())
    final = [each for each in published if not (each.yanked or Version(each.version).is_prerelease)]
    if not final:
        raise AbipinError(f"{name} has no release on the index", "name its line, as in --line 1")
    return final[-1]
