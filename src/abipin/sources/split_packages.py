"""The packages that go with a file: other releases of it, and the parts that it was split into."""

import contextlib
import glob
import re
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from packaging.specifiers import Specifier
from packaging.utils import canonicalize_name

from abipin.errors import AbipinError, NotFoundError
from abipin.manifest import Kind
from abipin.net.urls import local_path
from abipin.packages.archives import CONDA_SUFFIXES
from abipin.packages.package import Artifact, Package, open_artifact
from abipin.platforms import NOARCH, Cell, host_python
from abipin.sources.refs import PackageRef, Selection, list_files, nearest_file
from abipin.specs import build_of, name_of
from abipin.versions import same_version, version_order

_MAX_PARTS = 32


def files_beside(file: Package, name: str) -> list[Package]:
    """The files of the package `name` that lie in the same folder as a local file."""
    path = local_path(file.location)
    return files_in(path.parent, file.kind, name) if path else []


def files_in(folder: Path, kind: Kind, name: str) -> list[Package]:
    """The wheels, or the conda packages, of `name` in a folder. Damaged ones are passed over."""
    endings = CONDA_SUFFIXES if kind == "conda" else (".whl",)
    start = re.sub(r"[-_.]", "?", glob.escape(name)) + "-[0-9]*"
    found: list[Package] = []
    for other in sorted(folder.glob("*")):
        if other.name.endswith(endings) and fnmatchcase(other.name.lower(), start):
            with contextlib.suppress(AbipinError):
                found.append(open_artifact(other))
    return [each for each in found if canonicalize_name(each.name) == canonicalize_name(name)]


def files_listed(file: Package, name: str, selection: Selection) -> list[Package]:
    """The files of the package `name` on the indexes, or in the channels, that `file` goes with."""
    if file.kind == "wheel":
        return list_files(PackageRef("pypi", name), selection)
    if not (selection.channels or local_path(file.location)):
        selection = replace(selection, channels=(file.location.rsplit("/", 2)[0],))
    return list_files(PackageRef("conda", name), selection)


def parts_of(file: Package, selection: Selection) -> list[Artifact | AbipinError]:
    """The packages that a release requires in its own version, as zlib does libzlib."""
    parts: dict[str, Artifact | AbipinError] = {}
    pending = [(file, file.fetch())]
    while pending and len(parts) < _MAX_PARTS:
        parent, artifact = pending.pop(0)
        for name, build in pinned_alike(artifact):
            if name not in parts and name != file.name:
                try:
                    listed = _part(parent, name, build, selection)
                    parts[name] = part = listed.fetch()
                    pending.append((listed, part))
                except AbipinError as error:
                    parts[name] = error
    return list(parts.values())


def development_packages(file: Package, selection: Selection) -> Iterator[Package]:
    """The conda packages that may hold a library's headers, as zlib and libzlib-devel may.

    Each has a like name and the same version, and requires the library. For a file on disk, only
    its folder and the selected channels are searched.
    """
    selection = replace(selection, platform=file.platform)
    stem = re.sub(r"-libs?$", "", file.name.removeprefix("lib"))
    stems = (stem, stem.rstrip("0123456789"))
    bases = (file.name, *stems, *(f"lib{each}" for each in stems))
    names = (base + ending for ending in ("-devel", "-dev", "") for base in bases)
    for name in dict.fromkeys(each for each in names if each not in ("", file.name)):
        files = files_beside(file, name)
        if not files and (selection.channels or not local_path(file.location)):
            files = files_listed(file, name, selection)
        same = [each for each in files if same_version(each.version, file.version)]
        users = [each for each in same if file.name in map(name_of, each.requires)]
        twins = [each for each in users if each.pins().admits_build(file.name, file.build)]
        if found := nearest_file(twins or users, selection):
            yield found


def pinned_alike(artifact: Artifact) -> Iterator[tuple[str, str]]:
    """The name and build pattern of each requirement that is tied to the package's own version."""
    version = artifact.version
    if artifact.kind == "wheel":
        cell = Cell(artifact.platform, artifact.python or host_python())
        for each in filter(cell.requires, artifact.requirements()):
            if any(_is_tied(pin, version) for pin in each.specifier):
                yield canonicalize_name(each.name), "*"
        return
    for entry in artifact.requires:
        name, is_alike = name_of(entry), False
        bound = re.match(r"\s*(==?|>=|)\s*([\w.!+]+?)(\.?\*|[ ,=]|$)", entry.removeprefix(name))
        if bound and same_version(bound[2], version):
            # A floor at its own version is what pin_subpackage gives, or else a coincidence.
            is_alike = bound[1] != ">=" or name in artifact.name or artifact.name in name
        if is_alike and not name.startswith("_"):
            yield name, build_of(entry)


def _is_tied(pin: Specifier, version: str) -> bool:
    """Whether a pin asks for this version, or for its minor series."""
    if pin.operator == "~=":
        return same_version(pin.version, version)
    return pin.operator == "==" and "." in pin.version.rstrip(".*") and pin.contains(version, True)


def _part(parent: Package, name: str, build: str, selection: Selection) -> Package:
    platform = next(iter(parent.platforms), parent.platform)
    if platform != NOARCH:
        selection = replace(selection, platform=platform)

    def choose(files: list[Package]) -> Package | None:
        series = version_order(parent.version)[0].release[:2]
        same = [each for each in files if same_version(each.version, parent.version)]
        near = [each for each in files if version_order(each.version)[0].release[:2] == series]
        newest = max((each.version for each in near), key=version_order, default=None)
        fitting = same or [each for each in near if each.version == newest and each.kind == "wheel"]
        return nearest_file([each for each in fitting if fnmatchcase(each.build, build)], selection)

    if found := choose(files_beside(parent, name)) or choose(files_listed(parent, name, selection)):
        return found
    raise NotFoundError(f"{name} {parent.version}, which {parent.name} requires, was not found")
