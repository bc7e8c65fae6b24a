"""Recording a version in abipin.toml, and bringing recipe/ up to date with that file."""

import contextlib
import re
from collections.abc import Iterator, Mapping, MutableMapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import tomlkit
from packaging.requirements import Requirement
from packaging.version import Version

from abipin.building.layout import Layout
from abipin.building.metadata import (
    Metadata,
    project_table,
    recorded_metadata,
    spdx,
    wheel_metadata,
)
from abipin.building.origins import INDEX, unpacked
from abipin.building.recipes import host_limits, recipe_version, source_url, stale_recipes
from abipin.building.wheels import WheelBuild
from abipin.config.load import MAX_CONFIG_BYTES, parse_project
from abipin.config.model import Project
from abipin.errors import AbipinError, NetworkError, NotFoundError
from abipin.files import read_text, scratch_folder, sha256_of, write_atomic
from abipin.net.http import download
from abipin.platforms import PLATFORMS, Cell, host_platform, host_python, python_order
from abipin.progress import caution
from abipin.sources.refs import PackageRef, Selection, resolve
from abipin.sources.release_cells import published_wheels, release_cells
from abipin.toolchain.trees import Tree

_INSTALLED_PACKAGE = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class BumpChange:
    """A requirement, the licence or the cells, where they differ from the previous version's."""

    package: str
    old: str | None
    new: str | None


@dataclass(frozen=True)
class Bumped:
    project: Project  # as it is now
    files: tuple[Path, ...]  # those that were written
    changes: tuple[BumpChange, ...] = ()
    notes: tuple[str, ...] = ()  # what is left to do by hand


def regenerate(project: Project) -> Bumped:
    """Write those of the files in recipe/ that no longer follow abipin.toml."""
    return Bumped(project, _write(project, stale_recipes(project)))


def set_build_number(project: Project, version: Version, number: int) -> Bumped:
    """Record a release's conda build number in abipin.toml."""
    project.line_name(version)
    document = _document(project)
    _record_in(document, version)["build_number"] = number
    return Bumped(*_save(project, document))


def bump(project: Project, version: Version, source: str | None, sha256: str | None) -> Bumped:
    """Make `version` the one that its line's recipes build.

    Its tarball is at `source`, or else at build.source_url. Given its `sha256`, that is not
    downloaded, and the wheels on the index supply the licence and the requirements. So they do
    for the source `index`, which records no tarball.
    """
    line_name = project.line_name(version)
    tarball = None if source == INDEX else _tarball(project, version, source, sha256)
    layout = Layout(project, version, unpacked(tarball) if tarball else None)
    previous = project.lines[line_name].recipe.version or version
    packages = [_metadata(layout, name, previous) for name in project.packages(version)]
    document = _document(project)
    record = _record_in(document, version)
    found = {
        "sha256": sha256_of(tarball) if tarball else sha256,
        "license": packages[0].license,
        "license_files": [path.partition("/")[2] for path in packages[0].license_files],
        "requires_python": packages[0].requires_python,
    }
    record.update({key: value for key, value in found.items() if value})
    if tarball:
        _record_layout(record, layout)
    requires = _table_in(record, "requires")
    requires.update({each.name: list(filter(_is_required, each.requires)) for each in packages})
    notes = []
    try:
        if cells := _published_cells(project, version):
            _table_in(record, "cells").update(cells)
    except NetworkError:
        notes.append("The index is out of reach, so the cells follow Requires-Python alone.")
    _table_in(document["lines"], line_name, "recipe")["version"] = str(version)
    bumped, files = _save(project, document)
    notes += _left_behind(bumped, previous, version)
    return Bumped(bumped, files, tuple(_changes(project, bumped, previous, version)), tuple(notes))


def _tarball(
    project: Project, version: Version, source: str | None, sha256: str | None
) -> Path | None:
    location = source or (None if sha256 else source_url(project, version))
    if location is None:
        return None
    url = location if "://" in location else Path(location).expanduser().resolve().as_uri()
    if "://" not in location and not Path(location).expanduser().is_file():
        raise NotFoundError(f"{location}: no such file", "give the source's archive or its URL")
    try:
        return download(url, url.rpartition("/")[2], sha256)
    except (NetworkError, NotFoundError) as error:
        raise type(error)(error.cause, "give the tarball with --source, or its --sha256") from None


def _record_layout(record: Any, layout: Layout) -> None:
    """Record what the source recipe has to know of the tarball, beyond what the line says."""
    names, usual = layout.project.packages(layout.version), replace(layout, root=None)
    moved = {
        name: layout.folder(name) for name in names if layout.folder(name) != usual.folder(name)
    }
    if moved:
        _table_in(record, "folders").update(moved)
    limits = {name: tuple(found) for name in names if (found := host_limits(layout, name))}
    if limits != layout.project.record(layout.version).build_requires:
        record["build_requires"] = {name: list(found) for name, found in limits.items()}


def _metadata(layout: Layout, name: str, previous: Version) -> Metadata:
    """What the source states outright, and for the rest, what its wheel says."""
    project, version, tree = layout.project, layout.version, layout.root
    stated = project_table(layout.path(name)) if tree else {}
    if tree:
        layout.require_release(name)
    metadata = None
    unneeded = (NotFoundError, NetworkError) if "dependencies" in stated else (NotFoundError,)
    with contextlib.suppress(*unneeded if tree else ()):
        selection = Selection(platform=project.line(version).platforms[0])
        wheel = resolve(PackageRef("pypi", name, str(version)), selection)
        metadata = wheel_metadata(project, wheel)
    metadata = metadata or _unpublished_metadata(layout, name, previous)
    named = stated.get("license", "")
    named = named.get("text", "") if isinstance(named, dict) else named
    return replace(
        metadata,
        license=spdx(str(named)) or metadata.license,
        requires_python=str(stated.get("requires-python", metadata.requires_python)),
        requires=tuple(map(str, stated.get("dependencies", metadata.requires))),
    )


def _unpublished_metadata(layout: Layout, name: str, previous: Version) -> Metadata:
    """What pyproject.toml leaves to the build, for a package whose wheel is not out yet.

    A metapackage is built, which is quick. Binaries would have to be compiled, so they go by the
    `previous` version.
    """
    project, version = layout.project, layout.version
    before, stated = recorded_metadata(project, previous, name), project_table(layout.path(name))
    if stated and "dependencies" not in stated.get("dynamic", ()):
        return Metadata(name, license_files=before.license_files)
    if name == project.binaries_package(version):
        caution(
            f"only a build can tell what {name} {version} requires, so recipe/ keeps what it had; "
            "bump it again once its wheels are published"
        )
        requires = project.record(previous).requires.get(name, ())
        return Metadata(name, requires, license_files=before.license_files)
    assert layout.root  # or the package would have had no path
    cell, source = Cell(host_platform(), host_python()), Tree.of_folder(layout.root)
    build = WheelBuild(project, version, name, cell, source, native=True)
    with scratch_folder() as folder:
        try:
            return wheel_metadata(project, build.run(folder / "build.log"))
        except AbipinError as error:  # its own advice names the log, which is not kept
            fix = "mend that, or bump once its wheel is published"
            raise AbipinError(error.cause, fix, detail=error.detail) from None


def _is_required(requirement: str) -> bool:
    return "extra" not in str(Requirement(requirement).marker)


def _published_cells(project: Project, version: Version) -> dict[str, list[str]]:
    """By platform, the Pythons that have a wheel. A wheel for many gives those of the line."""
    wheels = published_wheels(project, version)
    pythons = {*project.line(version).pythons, *filter(None, (file.python for file in wheels))}
    cells = {
        platform: [
            python
            for python in sorted(pythons, key=python_order)
            if any(file.fits(platform, python) for file in wheels)
        ]
        for platform in PLATFORMS
    }
    return {platform: filled for platform, filled in cells.items() if filled}


def _changes(
    before: Project, after: Project, previous: Version, version: Version
) -> Iterator[BumpChange]:
    old, new = before.record(previous), after.record(version)
    if old.license != new.license:
        yield BumpChange("licence", old.license, new.license)
    for package in {**old.requires, **new.requires}:
        was, now = (set(each.requires.get(package, ())) for each in (old, new))
        gone = {Requirement(text).name: text for text in was - now}
        come = {Requirement(text).name: text for text in now - was}
        yield from (
            BumpChange(package, gone.get(name), come.get(name)) for name in sorted(gone | come)
        )
    old_specs, new_specs = before.recipe(previous).specs, after.recipe(version).specs
    for key in old_specs:
        for one, other in zip(old_specs[key], new_specs[key], strict=True):
            if one != other:
                yield BumpChange(f"recipe.{key}", one.text, other.text)
    matrices = release_cells(before, previous), release_cells(after, version)
    for axis in ("python", "platform"):
        had, has = (" ".join(dict.fromkeys(getattr(c, axis) for c in each)) for each in matrices)
        if had != has:
            yield BumpChange(f"{axis}s", had, has)


def _left_behind(project: Project, previous: Version, version: Version) -> Iterator[str]:
    """Notes on what the line's keys do not follow by themselves."""
    line, key = project.line(version), f"lines.{project.line_name(version)}"
    old_series = f" {previous.major}.{previous.minor}.*"
    if previous.release[:2] != version.release[:2]:
        for spec in dict.fromkeys(each for specs in line.recipe.specs.values() for each in specs):
            if spec.text.endswith(old_series):
                yield (
                    f"{key}.recipe still has '{spec.text}'. To keep it in step with each release, "
                    f"write '{spec.name} {{major}}.{{minor}}.*'."
                )
    if (pinned := recipe_version(project, project.line_name(version), "source")) != version:
        yield (
            f"The source recipes build {pinned}, since the tarball of {version} has no recorded "
            f"hash. `abipin bump {version}` records it."
        )
    cells = project.record(version).cells
    pythons = dict.fromkeys(python for each in cells.values() for python in each)
    for axis, published, allowed in (
        ("pythons", pythons, line.pythons),
        ("platforms", cells, line.platforms),
    ):
        if extra := [each for each in published if each not in allowed]:
            yield f"{version} has wheels for {', '.join(extra)}, which {key}.{axis} leaves out."


def _document(project: Project) -> tomlkit.TOMLDocument:
    return tomlkit.parse(read_text(project.file, MAX_CONFIG_BYTES))


def _record_in(document: tomlkit.TOMLDocument, version: Version) -> Any:
    spelt = (key for key in document.get("releases", ()) if Version(key) == version)
    return _table_in(document, "releases", next(spelt, str(version)))


def _table_in(table: Any, *keys: str) -> Any:
    for key in keys:
        table = table.setdefault(key, {})
    return table


def _save(project: Project, document: MutableMapping[str, Any]) -> tuple[Project, tuple[Path, ...]]:
    """Write abipin.toml and the recipes, once the new text is known to be valid."""
    # tomlkit leaves no empty line after a table that it has added.
    text = re.sub(r'(?<=[\]"]\n)(?=\[\[?(releases|breaks)\b)', "\n", tomlkit.dumps(document))
    bumped = replace(parse_project(text, project.file), builtin=project.builtin)
    return bumped, _write(project, {project.file: text, **stale_recipes(bumped)})


def _write(project: Project, texts: Mapping[Path, str]) -> tuple[Path, ...]:
    if texts and project.root.is_relative_to(_INSTALLED_PACKAGE):
        raise AbipinError(
            "the built-in project is part of the installed abipin, and is not edited",
            "run this in a folder that has an abipin.toml",
        )
    return tuple(file for file, text in texts.items() if write_atomic(file, text))
