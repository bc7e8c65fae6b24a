"""A provider's releases. A metapackage stands for the binaries of the same version."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from abipin.config.model import Project
from abipin.errors import NotFoundError
from abipin.net.http import LISTING_MAX_AGE
from abipin.packages.package import Artifact, Package, open_artifact
from abipin.packages.snapshot import is_snapshot_file, local_release
from abipin.platforms import NOARCH, host_platform, nearest_python
from abipin.sources.channels import list_packages
from abipin.sources.indexes import find_wheels, wheels_on_page
from abipin.sources.refs import (
    PackageRef,
    Ref,
    Selection,
    choose_file,
    list_files,
    locate,
    release_files,
)
from abipin.sources.split_packages import files_in, pinned_alike
from abipin.versions import release_version, same_version, version_or_none, version_order


@dataclass(frozen=True)
class Release:
    """One version of a provider, with its files for every platform and Python."""

    name: str  # of the package that holds the binaries
    version: str
    files: tuple[Package, ...]

    @property
    def yanked(self) -> bool:
        """Whether all its files are yanked."""
        return all(file.yanked for file in self.files)

    def file_for(self, selection: Selection) -> Package | None:
        """Its file for the selected platform and Python, if it has one."""
        return choose_file(self.files, selection)


def group_releases(project: Project, files: Iterable[Package]) -> list[Release]:
    """Sort the provider's files, from any source, into releases of its binaries, oldest first."""
    names = [canonicalize_name(name) for name in project.provider.names]
    by_version: dict[Version, list[Package]] = defaultdict(list)
    for file in files:
        version, name = release_version(file.version), canonicalize_name(file.name)
        is_metapackage = project.is_split(version) and name != names[-1]
        if name in names and not is_metapackage:
            by_version[version].append(file)
    found = []
    for listed in by_version.values():
        # Where no line says that the binaries have moved, the files themselves tell.
        binaries = max(
            listed, key=lambda f: (not _is_pure([f]), names.index(canonicalize_name(f.name)))
        )
        own = dict.fromkeys(file for file in listed if file.name == binaries.name)
        found.append(Release(binaries.name, binaries.version, tuple(own)))
    return sorted(found, key=lambda release: version_order(release.version))


def provider_releases(
    project: Project,
    *,
    indexes: Sequence[str] = (),
    users_indexes: bool = True,
    channels: Sequence[str | Path] = (),
    platform: str | None = None,
    max_age: float | None = LISTING_MAX_AGE,
) -> list[Release]:
    """The provider's releases on the user's indexes, on `indexes` and in `channels`."""
    found = find_wheels(project.provider.names if users_indexes else (), max_age)
    files = list(found.files)
    for name in project.provider.names:
        for index in indexes:
            files += wheels_on_page(f"{index.rstrip('/')}/{name}/", name)
        for channel in channels:
            files += list_packages(channel, name, platform or host_platform(), max_age)
    if found.unread and not files:
        raise found.unread[0]  # that index may be the one that has them
    return group_releases(project, files)


def releases(ref: PackageRef, selection: Selection) -> list[Release]:
    """Every release in the ref's range, yanked ones too, oldest first.

    The history of a provider whose binaries moved to another package is both packages' history.
    """
    if ref.version:
        files = release_files(binaries_ref(ref, selection), selection)
        return [Release(files[0].name, files[0].version, tuple(files))]
    project = selection.project.for_provider(ref.name)
    names = project.provider.names if ref.name == project.provider.name else (ref.name,)
    found = group_releases(project, filter(ref.admits, list_files(ref, selection, names=names)))
    for place, release in enumerate(found):
        if not project.provider.binaries and _is_pure(release.files):  # perhaps a metapackage
            with contextlib.suppress(NotFoundError):
                [found[place]] = releases(replace(ref, version=release.version), selection)
    return found


def binaries_ref(ref: Ref, selection: Selection) -> Ref:
    """`ref` itself, or for a metapackage the ref of its binaries."""
    if isinstance(ref, Path):
        artifact = open_artifact(ref)
        name = _binaries_behind(artifact, selection)
        if name is None:
            return ref
        listed = PackageRef("pypi" if artifact.kind == "wheel" else "conda", name, artifact.version)
        return _beside(artifact, name, selection) or listed
    project, version = selection.project.for_provider(ref.name), version_or_none(ref.version or "")
    if ref.source == "pypi" and version and project.is_split(version):
        # Not by way of the metapackage: some binaries were released without one.
        return replace(ref, name=project.binaries_package(version))
    files = release_files(ref, selection)
    name = _binaries_behind(files[0].fetch(), selection) if _is_pure(files) else None
    return replace(ref, name=name, build=None) if name else ref


def locate_release(ref: Ref, selection: Selection) -> Package:
    """The file that holds a ref's binaries, or the saved snapshot that it names."""
    if isinstance(ref, Path) and is_snapshot_file(ref):
        return local_release(ref)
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


def _binaries_behind(artifact: Artifact, selection: Selection) -> str | None:
    """The package that holds the binaries, if `artifact` is a metapackage."""
    if artifact.extension_modules:
        return None
    configured = selection.project.for_provider(artifact.name).provider.binaries
    if configured and canonicalize_name(configured) in artifact.pins().required:
        return configured
    if artifact.python_modules or any(True for _ in artifact.binaries()):
        return None
    return next((name for name, _ in pinned_alike(artifact)), None)


def _is_pure(files: Sequence[Package]) -> bool:
    return all(file.platforms == (NOARCH,) for file in files)


def _beside(metapackage: Artifact, name: str, selection: Selection) -> Path | None:
    """The binaries in the metapackage's folder, or in its channel's subdir for the platform."""
    folders = (metapackage.path.parent, metapackage.path.parent.parent / selection.subdir)
    files = [file for folder in folders for file in files_in(folder, metapackage.kind, name)]
    same = [file for file in files if same_version(file.version, metapackage.version)]
    chosen = choose_file(same, selection)
    return chosen.fetch().path if chosen else None
