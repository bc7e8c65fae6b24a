"""The headers of other packages that a release's own include."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from abipin.contracts.headers.offer import HeaderFiles, requirements_of
from abipin.errors import NotFoundError
from abipin.packages.package import Package
from abipin.sources.refs import PackageRef, Selection, list_files, nearest_file, parse_ref
from abipin.sources.split_packages import development_packages, files_beside, files_listed, parts_of
from abipin.toolchain.conda import TOOL_CHANNEL
from abipin.toolchain.headers import include_folder
from abipin.versions import version_order

_MAX_PACKAGES = 24
_AFFIXES = re.compile(r"^lib|[-_](cpp|devel|dev|headers)$")


class Requirements:
    """Fetches a release's requirements one by one, and only while a header is still missing."""

    def __init__(self, files: HeaderFiles) -> None:
        self._source, self._platform = files.source, files.platform
        self._pending = [*files.requires, *(files.source.toolkit if files.source else ())]
        self._seen: set[str] = set()
        self._unpacked: list[Path] = []
        self.folders: list[Path] = []  # those in which a header was found

    @property
    def are_any(self) -> bool:
        """Whether there is anywhere to look."""
        return bool(self._pending or self._unpacked)

    def find(self, includes: Collection[str]) -> None:
        """Add to `folders` those that hold these headers. Raises if an index is out of reach."""
        missing = self._still_missing(includes, self._unpacked)
        if missing and (folders := self._of_development_packages):
            missing = self._still_missing(missing, folders)
        while missing and self._pending and len(self._seen) < _MAX_PACKAGES:
            ref = min(self._pending, key=lambda each: _unlikeness(each, missing))
            self._pending.remove(ref)
            missing = self._still_missing(missing, list(self._fetched(ref)))

    @cached_property
    def _of_development_packages(self) -> list[Path]:
        """A library may leave some of its headers to another package, as libglib does to glib."""
        if not (self._source and self._source.file.kind == "conda"):
            return []
        selection = Selection(platform=self._platform, channels=self._source.channels)
        return list(map(include_folder, development_packages(self._source.file, selection)))

    def _still_missing(self, includes: Iterable[str], unpacked: Collection[Path]) -> list[str]:
        missing = []
        for name in includes:
            # Some packages have a folder of their own, as libxml2 has include/libxml2/libxml.
            places = (e for root in unpacked for e in (root, *sorted(root.glob("*/"))))
            folder = next((each for each in places if (each / name).is_file()), None)
            if folder is None:
                missing.append(name)
            elif folder not in self.folders:
                self.folders.append(folder)
        return missing

    def _fetched(self, text: str) -> Iterator[Path]:
        """The headers of a requirement and of its parts. Its own requirements come in line."""
        ref = parse_ref(text)
        if not isinstance(ref, PackageRef) or ref.name in self._seen:
            return
        selection = Selection(platform=self._platform)
        found = (_best(e, files, selection) for e in _widened(ref) for files in self._listings(ref))
        if (file := next(filter(None, found), None)) is None:
            return
        self._seen.add(ref.name)
        parts = parts_of(file, selection)
        for package in (file.fetch(), *(each for each in parts if isinstance(each, Package))):
            self._unpacked.append(include_folder(package))
            yield self._unpacked[-1]
        self._pending += requirements_of(file.fetch(), {})

    def _listings(self, ref: PackageRef) -> Iterator[list[Package]]:
        """A package's files: beside the release, where that came from, and in conda-forge."""
        selection = Selection(platform=self._platform)
        try:
            if self._source:
                yield files_beside(self._source.file, ref.name)
                there = replace(selection, channels=self._source.channels)
                yield files_listed(self._source.file, ref.name, there)
            yield list_files(ref, replace(selection, channels=(TOOL_CHANNEL,)))
        except NotFoundError:
            return


def _widened(ref: PackageRef) -> Iterator[PackageRef]:
    """The ref, then each series of its release: a channel may no longer list what a build had."""
    yield ref
    series = ref.version if ref.source == "conda" and ref.version else ""
    while series := series.rpartition(".")[0]:
        yield replace(ref, version=None, versions=f"{series}.*")


def _best(ref: PackageRef, files: Iterable[Package], selection: Selection) -> Package | None:
    """The file of the newest release that the requirement admits."""
    fitting = [each for each in files if ref.admits(each) and each.fits(selection.subdir, None)]
    newest = max((each.version for each in fitting), key=version_order, default=None)
    return nearest_file([each for each in fitting if each.version == newest], selection)


def _unlikeness(ref: str, includes: Iterable[str]) -> tuple[bool, bool]:
    """Least for a package that a header is named after, and then for one that starts its name."""
    name = re.split(r"[^\w.-]", ref.partition(":")[2])[0]
    stem = _AFFIXES.sub("", name).replace("_", "-")
    words = {re.split(r"[./]", each)[0].lower().replace("_", "-") for each in includes}
    return stem not in words, not any(each.startswith(stem) for each in words)
