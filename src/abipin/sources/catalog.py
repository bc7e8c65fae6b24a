"""A provider's releases, from wherever they are. Every command that judges asks a `Catalog`."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial

from packaging.version import Version

from abipin.config.model import NO_PROJECT, Project, Provider
from abipin.errors import NotFoundError
from abipin.packages.package import Package
from abipin.packages.requirements import Pins
from abipin.packages.snapshot import SavedSnapshot
from abipin.platforms import NOARCH, host_platform, host_python, python_fits
from abipin.sources.published_snapshots import published_snapshot
from abipin.sources.refs import Selection, choose_file, nearest_file
from abipin.specs import admits
from abipin.versions import release_version

Listing = Callable[[str], Sequence[Package]]  # the provider's files somewhere, for a platform


@dataclass(frozen=True)
class Candidate:
    """A release to judge consumers against, by the files that can speak for it, the best first."""

    name: str  # as the user gave it
    version: str
    files: tuple[Package, ...]
    python: str | None
    settings: Provider
    channels: tuple[str, ...] = ()
    project: Project = field(default=NO_PROJECT, compare=False, repr=False)
    is_stand_in: bool = False  # a wheel for another Python than the chosen one, only to be read

    @property
    def is_saved(self) -> bool:
        """Whether it is known only by a saved snapshot, which cannot be installed."""
        return isinstance(self.files[0], SavedSnapshot)


@dataclass(frozen=True)
class Source:
    """The provider's files in one place, by version."""

    files: Mapping[Version, Sequence[Package]]
    name: str | None = None  # what the user called the provider there

    @classmethod
    def of(cls, files: Iterable[Package], name: str | None = None) -> "Source":
        """The source that has these files."""
        by_version = defaultdict(list)
        for file in files:
            by_version[release_version(file.version)].append(file)
        return cls(dict(by_version), name)


class Catalog:
    """One provider's releases. Nothing is listed until it is asked for.

    `sources` gives the releases to judge, the preferred source first. `surroundings` has more,
    which only help to tell what a consumer was built against. `is_named` says that the user chose
    the releases, so that pre-releases count.
    """

    def __init__(
        self,
        selection: Selection,
        sources: Callable[[], Sequence[Source]],
        surroundings: Sequence[Listing] = (),
        *,
        is_named: bool = False,
    ) -> None:
        self.selection, self.project, self.is_named = selection, selection.project, is_named
        self._list_sources, self._surroundings = sources, [cache(each) for each in surroundings]
        # By version, what the metapackage requires of the binaries, where a channel lists that.
        self.metapackage_pins: dict[Version, set[str]] = {}
        # A channel's many files have few different pins, platforms and Pythons.
        self._admitted, self._candidate = cache(self._find_admitted), cache(self._find_candidate)

    def with_only(self, file: Package) -> "Catalog":
        """The catalogue with one file to judge, in the same surroundings."""
        sources = [Source.of([file])]
        return Catalog(self.selection, lambda: sources, self._surroundings, is_named=True)

    @cached_property
    def versions(self) -> list[Version]:
        """The releases to judge, oldest first. Raises if they cannot be listed."""
        return sorted({version for source in self._sources for version in source.files})

    @cached_property
    def names(self) -> list[str]:
        """The provider's packages: the project's, and any that holds a named release's binaries."""
        held = (file.name for file in self.files()) if self.is_named else ()
        return list(dict.fromkeys([*self.project.provider.names, *held]))

    def lets_in(self, pins: Pins, version: Version) -> bool:
        """Whether the pins admit a release: always, or else with one of the extras."""
        return self.admits(pins, version) and pins.some_extra_admits(version)

    def files(self, version: Version | None = None) -> list[Package]:
        """The files of one of the releases to judge, or of all."""
        versions = [version] if version else self.versions
        return [f for source in self._sources for v in versions for f in source.files.get(v, ())]

    def listings(self, consumer: Package) -> list[Callable[[], Sequence[Package]]]:
        """Ways to list the provider's files, the cheapest first. Each may raise."""
        platform = _platform_of(consumer)
        return [self.files, *(partial(each, platform) for each in self._surroundings)]

    def around(self, consumer: Package) -> list[Package]:
        """The provider's files in the surroundings. Raises if they are out of reach."""
        return [file for listing in self.listings(consumer)[1:] for file in listing()]

    def admits(self, pins: Pins, version: Version) -> bool:
        """Whether these pins on the provider let a solver install that release's binaries."""
        provider = self.project.provider
        if provider.binaries is None:
            return pins.admits(version)
        on_metapackage, on_binaries = pins.on(provider.name), pins.on(provider.binaries)
        if not self.project.is_split(version):
            return on_metapackage.admits(version) and not on_binaries.depends
        metapackages = filter(self.project.is_split, (version, *self.versions))
        return on_binaries.admits(version) and any(
            on_metapackage.admits(each) and self._metapackage_admits(each, version)
            for each in metapackages
        )

    def admitted(self, consumer: Package, pins: Pins) -> list[Version]:
        """The releases that a solver could install beside the consumer, if it had these pins."""
        shape = Package(
            consumer.kind,
            "",
            "",
            "",
            "",
            None,
            consumer.platforms,
            consumer.python,
            consumer.or_later,
        )
        return self._admitted(shape, pins)

    def as_listed(self, version: Version, consumer: Package) -> list[Candidate]:
        """A candidate for each source's own file of a release."""
        return [
            self.as_candidate(source.files[version][:1], consumer, source.name)
            for source in self._sources
            if version in source.files
        ]

    def candidate(self, version: Version, consumer: Package, can_import: bool = True) -> Candidate:
        """The files of all sources that can speak for a release.

        Where the consumer's platform cannot be imported here, this platform's stand in.
        """
        place = (_platform_of(consumer), consumer.python, consumer.or_later)
        files = self._candidate(version, *place, can_import)
        return self.as_candidate(files, consumer, self.project.binaries_package(version))

    def builds(self, version: Version, consumer: Package, pins: Pins) -> list[Candidate]:
        """Each conda build of a release that a solver could install beside the consumer."""
        files = {
            file.build: file
            for file in self.files(version)
            if file.kind == consumer.kind == "conda" and _suits(file, consumer)
            if pins.admits_build(file.name, file.build)
        }
        return [self.as_candidate([files[build]], consumer) for build in sorted(files)]

    def find(self, version: Version, consumer: Package) -> Candidate | None:
        """A release by its version, also from the surroundings. Raises if those can't be listed."""
        if version in self.versions:
            with contextlib.suppress(NotFoundError):
                return self.candidate(version, consumer)
        selection = Selection(self.selection.python or consumer.python, _platform_of(consumer))
        for listing in self.listings(consumer)[1:]:
            same = [file for file in listing() if release_version(file.version) == version]
            if file := nearest_file([f for f in same if _suits(f, consumer)] or same, selection):
                return self.as_candidate([file], consumer)
        return None

    def all_versions(self, consumer: Package) -> list[Version]:
        """The releases to judge, and those around them that are for the consumer's platform."""
        others = (file for file in self.around(consumer) if file.fits(_platform_of(consumer), None))
        return sorted({*self.versions, *(release_version(file.version) for file in others)})

    def as_candidate(
        self, files: Sequence[Package], consumer: Package, name: str | None = None
    ) -> Candidate:
        """The candidate that these files of one release speak for."""
        first, selection = files[0], self.selection
        python = selection.python or common_python(consumer, first) or consumer.python
        settings, channels = self.project.provider, selection.channels
        is_foreign = python is not None and not python_fits(python, first.python, first.or_later)
        return Candidate(
            *(name or first.name, first.version, (*files,), python, settings, channels),
            project=self.project,
            is_stand_in=bool(selection.python) and first.kind == "wheel" and is_foreign,
        )

    def is_served(self, version: Version, consumer: Package) -> bool:
        """Whether the consumer's own installer is offered the release."""
        files = (file for file in self.files(version) if file.fits(_platform_of(consumer), None))
        return any(file.kind == consumer.kind and not file.yanked for file in files)

    def published(self, version: Version) -> str | None:
        """When a release's first file appeared, in ISO 8601, where that is recorded."""
        return min(filter(None, (file.uploaded for file in self.files(version))), default=None)

    @cached_property
    def _sources(self) -> Sequence[Source]:
        return self._list_sources()

    def _find_admitted(self, consumer: Package, pins: Pins) -> list[Version]:
        offered = (each for each in self.versions if self._is_offered(each, consumer))
        return [each for each in offered if self.lets_in(pins, each)]

    def _is_offered(self, version: Version, consumer: Package) -> bool:
        files = self.files(version)
        # A project's releases are also built by others, for platforms and Pythons with no wheel.
        if self.project.is_configured and consumer.kind == "conda":
            platforms = (_platform_of(consumer), host_platform())
            return any(file.fits(each, None) for file in files for each in platforms)
        is_wanted = consumer.kind == "conda" or self.is_named or not version.is_prerelease
        return is_wanted and any(_suits(file, consumer) for file in files)

    def _find_candidate(
        self, version: Version, platform: str, python: str | None, or_later: bool, can_import: bool
    ) -> list[Package]:
        shape = Package("wheel", "", "", platforms=(platform,), python=python, or_later=or_later)
        files = [source.files[version] for source in self._sources if version in source.files]
        saved = [[file for file in each if isinstance(file, SavedSnapshot)] for each in files]
        seen = files if can_import else self._with_snapshots(files, Selection(python, platform))
        choices: list[tuple[Sequence[Sequence[Package]], str]]
        choices = [(saved, platform), (seen, platform), (files, host_platform()), (files, platform)]
        for groups, place in choices:
            selection = Selection(python, place)
            suitable = [[file for file in each if _suits(file, shape)] for each in groups]
            nearest = (nearest_file(each, selection) for each in (*suitable, *groups))
            if found := [*dict.fromkeys(filter(None, nearest))]:
                return found
        raise NotFoundError(f"{self.project.provider.name} {version} has no file for {platform}")

    def _with_snapshots(
        self, groups: Sequence[Sequence[Package]], selection: Selection
    ) -> list[Sequence[Package]]:
        """Of each source, the file that would be chosen, if it has a published snapshot."""
        files = (choose_file(each, selection) for each in groups)
        chosen = (file for file in files if file and not isinstance(file, SavedSnapshot))
        return [[file] for file in chosen if published_snapshot(file, self.project.provider)]

    def _metapackage_admits(self, metapackage: Version, binaries: Version) -> bool:
        """Whether it admits the binaries: by its record, or else if they are a later patch."""
        if entries := self.metapackage_pins.get(metapackage):
            return binaries == metapackage or any(admits(each, binaries) for each in entries)
        return binaries >= metapackage and binaries.release[:2] == metapackage.release[:2]


def common_python(consumer: Package, file: Package, chosen: str | None = None) -> str | None:
    """A Python that both can be installed for: the `chosen` one, if there is one."""
    choices = [chosen] if chosen else [host_python(), file.python, consumer.python]
    for python in filter(None, choices):
        if all(python_fits(python, each.python, each.or_later) for each in (consumer, file)):
            return python
    return None


def _suits(file: Package, consumer: Package) -> bool:
    python = common_python(consumer, file)
    # conda chooses the Python too, where the consumer leaves it a choice.
    is_free = file.kind == "conda" and (consumer.or_later or not consumer.python)
    return python is not None and file.fits(_platform_of(consumer), None if is_free else python)


def _platform_of(consumer: Package) -> str:
    return host_platform() if consumer.platform == NOARCH else consumer.platform
