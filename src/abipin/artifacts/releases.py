"""A provider's releases. A metapackage stands for the binaries of the same version."""

import contextlib
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from abipin.artifacts.artifact import Artifact, open_artifact
from abipin.artifacts.listing import LISTING_MAX_AGE, ListedFile
from abipin.artifacts.platforms import NOARCH, nearest_python
from abipin.artifacts.refs import (
    PackageRef,
    Ref,
    Selection,
    choose_file,
    list_files,
    locate,
    release_files,
    version_order,
)
from abipin.config.load import project_of, provider_settings
from abipin.errors import AbipinError, NotFoundError
from abipin.versions import same_version, version_or_none


@dataclass(frozen=True)
class Release:
    name: str  # of the package that holds the binaries
    version: str
    files: tuple[ListedFile, ...]

    @property
    def yanked(self) -> bool:
        return all(file.yanked for file in self.files)

    def file_for(self, selection: Selection) -> ListedFile | None:
        return choose_file(self.files, selection)


def releases(
    ref: PackageRef, selection: Selection, max_age: float | None = LISTING_MAX_AGE
) -> list[Release]:
    """Every release in the ref's range, yanked ones too, oldest first.

    The history of a provider whose binaries moved to another package is both packages' history.
    """
    if ref.version:
        files = release_files(binaries_ref(ref, selection), selection)
        return [Release(files[0].name, files[0].version, tuple(files))]
    provider = provider_settings(ref.name)
    names = provider.names if ref.name == provider.name else (ref.name,)
    by_version: dict[str, dict[str, list[ListedFile]]] = defaultdict(dict)
    for name in names:
        for file in filter(ref.admits, list_files(replace(ref, name=name), selection, max_age)):
            by_version[file.version].setdefault(file.name, []).append(file)
    found = []
    for version in sorted(by_version, key=version_order):
        name, files = list(by_version[version].items())[-1]
        if not provider.binaries and _is_pure(files):
            with contextlib.suppress(NotFoundError):
                one = binaries_ref(PackageRef(ref.source, name, version), selection)
                files = release_files(one, selection)
        found.append(Release(files[0].name, version, tuple(files)))
    return found


def binaries_ref(ref: Ref, selection: Selection) -> Ref:
    """`ref` itself, or for a metapackage the ref of its binaries."""
    if isinstance(ref, Path):
        artifact = open_artifact(ref)
        name = binaries_behind(artifact)
        if name is None:
            return ref
        listed = PackageRef("pypi" if artifact.kind == "wheel" else "conda", name, artifact.version)
        return _beside(artifact, name, selection) or listed
    project, version = project_of(ref.name), version_or_none(ref.version or "")
    if ref.source == "pypi" and project and version and project.is_split(version):
        # Not by way of the metapackage: some binaries were released without one.
        return replace(ref, name=project.binaries_package(version))
    files = release_files(ref, selection)
    name = binaries_behind(files[0].fetch()) if _is_pure(files) else None
    return replace(ref, name=name, build=None) if name else ref


def locate_binaries(ref: Ref, selection: Selection) -> ListedFile:
    return locate(binaries_ref(ref, selection), selection)


def python_offered(ref: Ref, selection: Selection) -> str | None:
    """The selected Python if the release has a file for it, else the nearest that it has."""
    if isinstance(ref, Path):
        return selection.python
    any_python = replace(selection, python=None)
    files = release_files(binaries_ref(ref, any_python), any_python)
    if choose_file(files, selection):
        return selection.python
    offered = (file.python for file in files if file.python and file.fits(selection.subdir, None))
    return nearest_python(offered, selection.python)


def binaries_behind(artifact: Artifact) -> str | None:
    """The package that holds the binaries, if `artifact` is a metapackage."""
    if artifact.extension_modules:
        return None
    if artifact.kind == "wheel":
        required = [
            (each.name.lower().replace("_", "-"), str(each.specifier))
            for each in artifact.requirements()
            if not each.marker
        ]
    else:
        required = [(text.partition(" ")[0], text.partition(" ")[2]) for text in artifact.requires]
    configured = provider_settings(artifact.name).binaries
    if configured in dict(required):
        return configured
    if artifact.python_modules:
        return None
    return next((name for name, pin in required if artifact.version in pin), None)


def _is_pure(files: list[ListedFile]) -> bool:
    return all(file.platforms == (NOARCH,) for file in files)


def _beside(metapackage: Artifact, name: str, selection: Selection) -> Path | None:
    """The binaries in the metapackage's folder, or in its channel's subdir for the platform."""
    folder = metapackage.path.parent
    ending = ".whl" if metapackage.kind == "wheel" else ".conda"
    stem = name.replace("-", "_") if metapackage.kind == "wheel" else name
    candidates = {}
    for place in (folder, folder.parent / selection.subdir):
        for path in sorted(place.glob(f"{stem}-*{ending}")):
            with contextlib.suppress(AbipinError):
                file = locate(path, selection)
                if file.name == name and same_version(file.version, metapackage.version):
                    candidates[file] = path
    chosen = choose_file(list(candidates), selection)
    return candidates[chosen] if chosen else None
