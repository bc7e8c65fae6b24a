"""A new project: a copy of the built-in one, or a minimal one for another provider."""

import json
import re
import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import InvalidName, canonicalize_name
from packaging.version import Version

from abipin.building.dropped import dropped_from_line
from abipin.building.layout import PROJECT_FILES
from abipin.building.origins import INDEX, UPSTREAM
from abipin.config.load import parse_project, read_pyproject
from abipin.config.model import CONFIG_NAME, SCHEMA, Project
from abipin.errors import AbipinError
from abipin.files import write_atomic
from abipin.platforms import NOARCH, PLATFORMS, host_platform, host_python, python_order
from abipin.scaffold.workflows import WORKFLOW_NAMES, Place, WorkflowHome, workflow_text
from abipin.sources.refs import PackageRef, Selection
from abipin.sources.releases import Release, releases
from abipin.versions import version_or_none

_BUILTIN_FOLDERS = ("recipe", "patches", "consumers")
_DESTINATION = "production"  # the workflows' default


@dataclass(frozen=True)
class NewProject:
    files: list[Path]
    workflows: list[Path]
    to_do: list[str]  # before the workflows can run
    has_source: bool  # whether the folder holds the provider's
    changed: bool  # False if every file was as it is now
    notes: tuple[str, ...] = ()  # on what the provider has published and abipin would not


def write_project(
    builtin: Project, folder: Path, provider: str | None, line: str | None, home: WorkflowHome
) -> NewProject:
    """Write a project's files and workflows, or none of them if one exists with other content."""
    name = package_name(provider or builtin.provider.name)
    if name in builtin.provider.names:
        files = {folder / path: content for path, content in _builtin_files(builtin.root).items()}
    else:
        files = {folder / CONFIG_NAME: _minimal_config(name, line, folder).encode()}
    project = parse_project(files[folder / CONFIG_NAME].decode(), folder / CONFIG_NAME)
    written = _write_with_workflows(project, folder, files, home)
    _ignore_output(folder / ".gitignore")
    if name in builtin.provider.names:
        return written
    return replace(written, notes=tuple(dropped_from_line(project, next(iter(project.lines)))))


def package_name(text: str) -> str:
    """A name that the user gave, in the index's spelling. Raises if it is not valid."""
    try:
        return canonicalize_name(text, validate=True)
    except InvalidName:
        raise AbipinError(f"'{text}' is not a package name", "give its name on the index") from None


def _ignore_output(gitignore: Path) -> None:
    """Keep the default output folder out of git, by a line at the end if there is none yet."""
    text = gitignore.read_bytes() if gitignore.is_file() else b""
    if not re.search(rb"^!?/?dist\b(?![.-])", text, re.M):
        with gitignore.open("ab") as stream:
            stream.write(b"/dist/\n" if text[-1:] in (b"", b"\n") else b"\n/dist/\n")


def write_workflows(project: Project, folder: Path, home: WorkflowHome) -> NewProject:
    """Write only the workflows, for a project that exists."""
    return _write_with_workflows(project, folder, {}, home)


def _write_with_workflows(
    project: Project, folder: Path, files: dict[Path, bytes], home: WorkflowHome
) -> NewProject:
    # A project with a tarball and no source of its own releases someone else's tags.
    packages = (folder / each for each in project.source_folders)
    has_source = any((each / name).is_file() for each in packages for name in PROJECT_FILES)
    source = UPSTREAM if project.build.source_url and not has_source else "."
    top = next((each for each in folder.resolve().parents if (each / ".git").exists()), None)
    if top is None or (folder / ".git").exists() or not (top / CONFIG_NAME).exists():
        top, place = folder, Place(tag_pattern=project.tags.pattern)
    else:
        below = folder.resolve().relative_to(top).as_posix()
        place = Place(below, project.tags.pattern, project.provider.name)
        if source == ".":
            source = below if has_source else INDEX
    # Prefixed, since many repositories have a release.yml.
    stem = top / ".github/workflows" / "-".join(filter(None, ("abipin", place.name)))
    workflows = {
        Path(f"{stem}-{name}.yml"): workflow_text(name, home, source, place).encode()
        for name in WORKFLOW_NAMES
    }
    changed = write_new(files | workflows, home)
    to_do = _to_do(project, home, init_command(folder, "--workflows-only"))
    return NewProject(list(files), list(workflows), to_do, has_source, changed)


def write_new(files: dict[Path, bytes], home: WorkflowHome) -> bool:
    """Write all the files, or none if one differs in more than its placeholders.

    Returns whether any has changed.
    """
    for path, content in files.items():
        if path.exists() and content not in (old := path.read_bytes(), home.filled_in(old)):
            instead = "pass --workflows-only to keep it" if path.name == CONFIG_NAME else "edit it"
            raise AbipinError(
                f"{path} exists already, with other content", f"move it, or {instead}"
            )
    changed = [write_atomic(path, content) for path, content in files.items()]
    return any(changed)


def init_command(folder: Path, *options: str) -> str:
    """The `init` command for a folder, to print."""
    return shlex.join(["abipin", "init", *([] if folder == Path() else [str(folder)]), *options])


def _to_do(project: Project, home: WorkflowHome, command: str) -> list[str]:
    steps = home.to_do(command)
    if _DESTINATION not in project.destinations:
        steps.append(f"Add [destinations.{_DESTINATION}] to {CONFIG_NAME}.")
    return [*steps, "On GitHub, create the environment `release`, with the destination's secrets."]


def _builtin_files(root: Path) -> dict[Path, bytes]:
    paths = [path for name in _BUILTIN_FOLDERS for path in sorted((root / name).rglob("*"))]
    return {
        path.relative_to(root): path.read_bytes()
        for path in (root / CONFIG_NAME, *paths)
        if path.is_file() and "__pycache__" not in path.parts
    }


def _minimal_config(name: str, line: str | None, folder: Path) -> str:
    """An abipin.toml for the line of the folder's source, or else of the newest release.

    The Pythons and platforms are those of that line's newest release, if it has one.
    """
    pythons, platforms = [host_python()], [host_platform()]
    is_pure = False
    own_line = _source_line(name, folder)
    if line is None and (newest := _newest_release(name, own_line)):
        is_pure = {f.platforms for f in newest.files if f.kind == "wheel"} == {(NOARCH,)}
        line = _line_of(Version(newest.version))
        pythons = sorted({f.python for f in newest.files if f.python}, key=python_order) or pythons
        offered = {platform for file in newest.files for platform in file.platforms}
        platforms = [platform for platform in PLATFORMS if platform in offered] or platforms
    if not (line := line or own_line):
        raise AbipinError(f"{name} has no release on the index", "name its line, as in --line 1")
    return f"""\
schema = {SCHEMA}

[provider]
name = "{name}"
{"" if is_pure else "# "}pure = true # one wheel for every platform

# A line is the releases that share these leading version numbers. Each release promises that
# what is built against it works with the later ones, up to the next declared boundary.
[lines.{line if line.isdecimal() else json.dumps(line)}]
pythons = {json.dumps(pythons)}
platforms = {json.dumps(platforms)}

# Where the workflows publish. Without --to, `abipin release` writes only to dist/.
# [destinations.{_DESTINATION}]
# index = {{ repository = "pypi" }}
# channel = {{ kind = "anaconda", name = "OWNER" }}
# Only a folder or a bucket (kind = "s3") serves patches by itself.

# When a gate refuses a release, it prints the [[breaks]] or [[accepted]] entry to add here.
"""


def _line_of(version: Version) -> str:
    return str(version.major) if version.major else f"0.{version.minor}"


def _newest_release(name: str, line: str | None) -> Release | None:
    published = releases(PackageRef("pypi", name), Selection())
    final = [each for each in published if not (each.yanked or Version(each.version).is_prerelease)]
    final = [each for each in final if line in (None, _line_of(Version(each.version)))]
    return final[-1] if final else None


def _source_line(name: str, folder: Path) -> str | None:
    """The line of the version in the folder's pyproject.toml, if that is this provider's."""
    stated = read_pyproject(folder)["project"]
    version = version_or_none(str(stated.get("version")))
    if version is None or canonicalize_name(str(stated.get("name"))) != name:
        return None
    return _line_of(version)
