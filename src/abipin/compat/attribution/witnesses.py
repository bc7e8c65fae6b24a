"""The releases of a provider that a consumer was most likely built against."""

from collections.abc import Iterator
from typing import Literal

from packaging.version import Version

from abipin.compat.judge import Consumer
from abipin.contracts.capabilities import Confidence
from abipin.errors import AbipinError
from abipin.packages.build_record import host_package
from abipin.packages.package import Artifact, Package
from abipin.platforms import NOARCH
from abipin.sources.catalog import Candidate, Catalog
from abipin.sources.refs import Selection, nearest_file
from abipin.versions import release_version, same_version, version_order

# How surely a witness is the release that the consumer was built against.
Nearness = Literal["exact"] | Confidence


def witnesses(consumer: Consumer, catalog: Catalog) -> Iterator[tuple[Candidate, Nearness]]:
    """The releases to read, the likeliest first. A listing is asked only if those before fail."""
    seen = set()
    for file, nearness in _Search(consumer, catalog).likeliest():
        if file is not None and file.filename not in seen:
            seen.add(file.filename)
            yield catalog.as_candidate([file], consumer.package), nearness


class _Search:
    def __init__(self, consumer: Consumer, catalog: Catalog) -> None:
        self._package, self._listings = consumer.package, catalog.listings(consumer.package)
        self._pins = consumer.pins.on(*catalog.names)
        self._recorded = host_package(consumer.host, reversed(catalog.names))
        platform = None if consumer.package.platform == NOARCH else consumer.package.platform
        self._selection = Selection(catalog.selection.python or consumer.package.python, platform)
        self._files: list[Package] = []
        self._is_whole = True  # whether every listing could be read

    def likeliest(self) -> Iterator[tuple[Package | None, Nearness]]:
        """The recorded release or that of an exact pin, and then guesses among the admitted."""
        exact, build = self._recorded.version or self._pins.only, self._recorded.build
        oldest_given = None
        for listing in self._listings:
            try:
                self._files += listing()
            except AbipinError:  # the verdict says so, if it turns out to matter
                self._is_whole = False
            if (found := self._file_of(exact)) and build in (None, found.build):
                # Two builds of one version may differ, so only a recorded build is the very file.
                yield found, "exact" if build else "strong"
            versions = (release_version(file.version) for file in self._files)
            oldest_given = oldest_given or min(versions, default=None)
        yield self._file_of(exact), "strong"
        yield from self._guesses(oldest_given)

    def _guesses(self, oldest_given: Version | None) -> Iterator[tuple[Package | None, Nearness]]:
        admitted = [
            file
            for file in sorted(self._files, key=lambda each: version_order(each.version))
            if file.fits(self._selection.subdir, None) and self._pins.admits(file.version)
            if not release_version(file.version).is_prerelease
        ]
        # The newest release that was out by then can be told only from a listing of them all.
        is_listed = self._is_whole and not all(isinstance(file, Artifact) for file in self._files)
        built = self._package.uploaded if is_listed else None
        then = [file for file in admitted if built and file.uploaded and file.uploaded <= built]
        floor = [] if self._pins.admits("0") else admitted[:1]
        earlier = [
            f for f in admitted if oldest_given and release_version(f.version) < oldest_given
        ]
        guesses: list[tuple[list[Package], Nearness]]
        guesses = [(then, "strong"), (floor, "weak"), (admitted, "none"), (earlier, "none")]
        return (
            (self._file_of(files[-1].version), nearness) for files, nearness in guesses if files
        )

    def _file_of(self, version: str | None) -> Package | None:
        same = [each for each in self._files if version and same_version(each.version, version)]
        recorded = [each for each in same if each.build == self._recorded.build]
        return nearest_file(recorded or same, self._selection)
