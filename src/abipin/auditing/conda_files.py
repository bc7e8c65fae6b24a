"""Conda packages that are named by ref or path, each with the requirements that it was built with.

A channel serves patched requirements, and a rule has to match the unpatched ones.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from abipin.channel.records import document_in, package_files
from abipin.channel.repodata import Repodata, section_of
from abipin.errors import AbipinError, NotFoundError
from abipin.packages.archives import read_info
from abipin.packages.package import Artifact, Package, open_artifact
from abipin.platforms import NOARCH, host_platform
from abipin.progress import caution, progress
from abipin.sources.channels import list_packages
from abipin.sources.refs import PackageRef, Selection, list_files, locate
from abipin.text import counted, megabytes


def files_in(folder: Path) -> list[Path]:
    """The conda packages in a folder, and in those directly below it, such as subdirs."""
    return [path for each in (folder, *sorted(folder.glob("*/"))) for path in package_files(each)]


def package_at(path: Path) -> Package:
    """The package in a file, under the name that a channel would list it by."""
    try:
        found = open_artifact(path)
    except AbipinError:  # reading it fails again, and is reported then
        return Package("conda", _name_in(path), "", path.name, path.absolute().as_uri())
    ending = ".conda" if path.suffix == ".conda" else ".tar.bz2"
    return replace(found, filename=f"{found.name}-{found.version}-{found.build}{ending}")


def packages_of(ref: PackageRef, selection: Selection) -> list[Package]:
    """Every build that a ref admits for the selection, downloaded."""
    if ref.version:
        locate(ref, selection)  # which says what there is instead, if it finds nothing
    listed = [
        file
        for file in list_files(ref, selection)
        if ref.admits(file) and file.fits(selection.subdir, selection.python)
    ]
    if not listed:
        raise NotFoundError(f"{ref} matches no file", "check the name, the range and --python")
    if len(listed) > 1:
        size = megabytes(sum(file.size for file in listed))
        caution(f"{ref} is {counted(len(listed), 'file')} ({size}); NAME=VERSION=BUILD is one")
    found: list[Package] = []
    for file in listed:
        progress(f"Fetching {file.filename}")
        # An old package does not record its subdir.
        found.append(replace(file.fetch(), platforms=file.platforms))
    return found


def own_repodata(packages: Iterable[Package]) -> dict[str, Repodata]:
    """By subdir, the repodata that an indexer would make of these packages, before any patch."""
    repodata: dict[str, Repodata] = {}
    for each in packages:
        records = repodata.setdefault(each.platform, {})
        if isinstance(each, Artifact):
            record = document_in(read_info(each.path, "info/index.json"))
            records.setdefault(section_of(each.filename), {})[each.filename] = record
    return repodata


def packages_near(paths: Iterable[Path], names: Sequence[str]) -> list[Package]:
    """The packages with these names in the folders of some files, or in their channels."""
    folders = {path.absolute().parent for path in paths}
    for subdir in [each for each in folders if any(each.glob("repodata*.json*"))]:
        folders |= {subdir.with_name(NOARCH), subdir.with_name(host_platform())}
    files = (path for folder in sorted(folders) for path in package_files(folder))
    return [open_artifact(path) for path in files if _name_in(path) in names]


def served_beside(
    dependents: Iterable[Package], channels: Sequence[str], names: Sequence[str]
) -> list[Package]:
    """The files with these names that the channels serve for the dependents' platforms."""
    platforms = {host_platform() if e.platform == NOARCH else e.platform for e in dependents}
    found = (
        file
        for channel in channels
        for platform in sorted(platforms)
        for name in names
        for file in list_packages(channel, name, platform)
    )
    return list(dict.fromkeys(found))


def _name_in(path: Path) -> str:
    return path.name.rsplit("-", 2)[0]
