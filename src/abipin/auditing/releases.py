"""The provider's releases that a dependent could be installed with, from wherever they are."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache, cached_property

import msgspec
from packaging.version import Version

from abipin.artifacts.listing import ListedFile
from abipin.artifacts.refs import Selection, choose_file, nearest_file
from abipin.artifacts.releases import Release, group_releases, provider_releases
from abipin.artifacts.settings import as_url
from abipin.auditing.dependents import as_dependent, pin_admits
from abipin.auditing.model import Dependent, Locate
from abipin.channel.repodata import Repodata, records_of
from abipin.compat.published import published_snapshot
from abipin.compat.snapshots import Candidate, saved_path
from abipin.config.model import Project
from abipin.errors import NotFoundError
from abipin.platforms import NOARCH, host_platform
from abipin.specs import admits, admits_build, name_of
from abipin.toolchain.runners import can_run
from abipin.versions import version_or_none

Source = dict[Version, list[ListedFile]]


class Releases:
    """The provider's releases, from given files, indexes and the audited channel.

    Nothing is listed until it is asked for, so an audit with nothing to judge is free.
    """

    def __init__(
        self,
        project: Project,
        repodata: Mapping[str, Repodata],
        locate: Locate,
        given: Sequence[ListedFile] = (),
        extra_indexes: Sequence[str] = (),
        *,
        only_given: bool = False,
    ) -> None:
        self.project = project
        self._repodata, self._locate = repodata, locate
        self._given, self._extra_indexes, self._only_given = given, extra_indexes, only_given
        self._urls: dict[ListedFile, str] = {}
        # A channel's many files have few different pins, platforms and Pythons.
        self._admitted = cache(self._find_admitted)
        self._candidate = cache(self._find_candidate)

    @cached_property
    def versions(self) -> list[Version]:
        return sorted({version for source in self._sources for version in source})

    def admitted(self, dependent: Dependent) -> list[Version]:
        """The releases whose binaries the dependent's pins let a solver install beside it."""
        return self._admitted(dependent.anonymous)

    def candidate(self, version: Version, dependent: Dependent) -> Candidate:
        """The files to judge a dependent against. This platform's stand in for those unseen."""
        return self._candidate(version, _platform_of(dependent), dependent.python)

    def builds(self, version: Version, dependent: Dependent) -> list[Candidate]:
        """Each conda build of a release that a solver could install beside the dependent."""
        entries = (*dependent.depends, *dependent.constrains)
        files = {
            file.build: file
            for file in self.files_for(dependent, version)
            if file.kind == dependent.kind == "conda"
            and file.fits(_platform_of(dependent), None if dependent.or_later else dependent.python)
            and all(
                admits_build(each, file.build) for each in entries if name_of(each) == file.name
            )
        }
        return [self.as_candidate(files[build], dependent) for build in sorted(files)]

    def files_for(self, dependent: Dependent, version: Version | None = None) -> list[ListedFile]:
        """The files of one release, or of all, that are for the dependent's platform."""
        versions = [version] if version else self.versions
        listed = (
            file for source in self._sources for each in versions for file in source.get(each, ())
        )
        return [file for file in listed if file.fits(_platform_of(dependent), None)]

    def as_candidate(self, file: ListedFile, dependent: Dependent) -> Candidate:
        files, provider = (self._located(file),), self.project.provider
        return Candidate(file.name, file.version, files, dependent.python, provider)

    def unordered(self, dependent: Dependent) -> list[str]:
        """The admitted releases in the channel whose versions PEP 440 cannot read, as 1.1.1w."""
        odd = (own for own in self._oddly_numbered if own.subdir in (dependent.subdir, NOARCH))
        return sorted({own.version for own in odd if pin_admits(dependent, own.name, own.version)})

    def download_size(self, dependents: Iterable[Dependent]) -> tuple[int, int]:
        """How many of the provider's files in the channel these admit, and their bytes."""
        places = {
            (each.subdir, each.python, each.depends, each.constrains): each for each in dependents
        }
        admitted = [
            own
            for own in self._own_packages
            if any(
                own.subdir in (_platform_of(each), NOARCH)
                and (own.python is None or each.python in (None, own.python))
                and pin_admits(each, own.name, own.version)
                for each in places.values()
            )
        ]
        return len(admitted), sum(own.size for own in admitted)

    def is_served(self, version: Version, dependent: Dependent) -> bool:
        """Whether the dependent's own installer is offered the release."""
        files = self.files_for(dependent, version)
        return any(file.kind == dependent.kind and not file.yanked for file in files)

    def is_yanked(self, version: Version) -> bool:
        return all(file.yanked for source in self._sources for file in source.get(version, ()))

    def published(self, version: Version) -> datetime | None:
        """When its first file appeared, where that is recorded."""
        files = (file for source in self._sources for file in source.get(version, ()))
        dates = (datetime.fromisoformat(file.uploaded) for file in files if file.uploaded)
        return min((date.replace(tzinfo=date.tzinfo or UTC) for date in dates), default=None)

    def _find_admitted(self, dependent: Dependent) -> list[Version]:
        listed = [each for each in self.versions if self._is_offered(each, dependent)]
        project, name = self.project, self.project.provider.name
        direct = [each for each in listed if pin_admits(dependent, name, each)]
        binaries = project.provider.binaries
        if binaries is None:
            return direct
        required = set(map(name_of, dependent.depends))
        whole = [each for each in direct if not project.is_split(each) and binaries not in required]
        metapackages = [each for each in direct if project.is_split(each)]
        return whole + [
            each
            for each in listed
            if project.is_split(each)
            and pin_admits(dependent, binaries, each)
            and any(self._metapackage_admits(meta, each) for meta in metapackages)
        ]

    def _find_candidate(self, version: Version, platform: str, python: str | None) -> Candidate:
        files = [source[version] for source in self._sources if version in source]
        saved = [list(filter(saved_path, each)) for each in files]
        own = Selection(python, platform)
        seen = files if can_run(platform) else self._with_snapshots(files, own)
        for groups, place in (
            (saved, platform),
            (seen, platform),
            (files, host_platform()),
            (files, platform),
        ):
            exact = [choose_file(each, Selection(python, place)) for each in groups]
            nearest = [nearest_file(each, Selection(python, place)) for each in groups]
            if chosen := [*dict.fromkeys(filter(None, (*exact, *nearest)))]:
                name, located = self.project.binaries_package(version), map(self._located, chosen)
                return Candidate(name, str(version), tuple(located), python, self.project.provider)
        raise NotFoundError(f"{self.project.provider.name} {version} has no file for {platform}")

    def _with_snapshots(
        self, groups: Sequence[list[ListedFile]], selection: Selection
    ) -> list[list[ListedFile]]:
        """Of each source, the file that would be chosen, if it has a published snapshot."""
        files = (choose_file(each, selection) for each in groups)
        chosen = (file for file in files if file and not saved_path(file))
        settings = self.project.provider
        return [[file] for file in chosen if published_snapshot(self._located(file), settings)]

    @cached_property
    def _sources(self) -> list[Source]:
        """The releases of each source, the preferred source first."""
        project = self.project
        sources = [_by_version(group_releases(project, self._given))]
        if self._only_given:
            return sources
        extra = provider_releases(project, indexes=self._extra_indexes, users_indexes=False)
        sources += [_by_version(extra), _by_version(group_releases(project, self._in_channel()))]
        # Unless a project vouches for it, a package of that name on the index may be a stranger's.
        if project.lines or not any(sources):
            sources.append(_by_version(provider_releases(project)))
        if not any(sources):
            raise NotFoundError(
                f"{project.provider.name} has no compiled release in the channel or on the index",
                "check the name, or give its releases with --against",
            )
        return sources

    def _in_channel(self) -> Iterator[ListedFile]:
        """The provider's files in the channel, without URLs, which may cost a download."""
        for own in self._own_packages:
            yield ListedFile(
                kind="conda",
                name=own.name,
                version=own.version,
                filename=own.filename,
                url="",
                sha256=own.sha256,
                platforms=(own.subdir,),
                python=own.python,
                or_later=False,
                build=own.build,
                build_number=own.build_number,
                uploaded=own.built.isoformat() if own.built else None,
            )

    @cached_property
    def _own_packages(self) -> list[Dependent]:
        names = self.project.provider.names
        return [
            as_dependent(subdir, filename, record, names)
            for subdir, records in self._repodata.items()
            for filename, record in records_of(records)
            if record["name"] in names
        ]

    @cached_property
    def _oddly_numbered(self) -> list[Dependent]:
        own = () if self._only_given else self._own_packages
        return [each for each in own if version_or_none(each.version) is None]

    @cached_property
    def _metapackage_pins(self) -> dict[Version | None, set[str]]:
        provider, pins = self.project.provider, defaultdict(set)
        for own in self._own_packages:
            for entry in own.depends:
                if own.name == provider.name and name_of(entry) == provider.binaries:
                    pins[version_or_none(own.version)].add(entry)
        return dict(pins)

    def _metapackage_admits(self, metapackage: Version, binaries: Version) -> bool:
        """Whether it admits the binaries: by the channel, or else if they are a later patch."""
        if entries := self._metapackage_pins.get(metapackage):
            return binaries == metapackage or any(admits(each, binaries) for each in entries)
        return binaries >= metapackage and binaries.release[:2] == metapackage.release[:2]

    def _is_offered(self, version: Version, dependent: Dependent) -> bool:
        files = [file for source in self._sources for file in source.get(version, ())]
        platform = _platform_of(dependent)
        # A project's releases are also built by others, for platforms and Pythons with no wheel.
        if self.project.lines and dependent.kind == "conda":
            return any(
                file.fits(platform, None) or file.fits(host_platform(), None) for file in files
            )
        is_wanted = dependent.kind == "conda" or self._only_given or not version.is_prerelease
        return is_wanted and any(file.fits(platform, dependent.python) for file in files)

    def _located(self, file: ListedFile) -> ListedFile:
        if not file.url and file not in self._urls:
            self._urls[file] = as_url(str(self._locate(file.platforms[0], file.filename)))
        return msgspec.structs.replace(file, url=file.url or self._urls[file])


def _platform_of(dependent: Dependent) -> str:
    return host_platform() if dependent.subdir == NOARCH else dependent.subdir


def _by_version(releases: Iterable[Release]) -> Source:
    """The releases that have a file which may hold binaries, as a pure wheel does not."""
    return {
        version: files
        for release in releases
        if (version := version_or_none(release.version))
        if (files := [f for f in release.files if f.kind == "conda" or NOARCH not in f.platforms])
    }
