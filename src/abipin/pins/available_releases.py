"""Which releases there are to build against, and what a channel's builds of them export."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from packaging.version import Version

from abipin.config.model import Project
from abipin.config.promises import exports_promise
from abipin.errors import AbipinError, NetworkError, NotFoundError
from abipin.manifest import Withdrawal
from abipin.packages.package import Package
from abipin.process import redact
from abipin.sources.baseline import History, line_history
from abipin.sources.refs import Selection, choose_file
from abipin.sources.releases import Release, provider_releases
from abipin.versions import release_version, version_or_none

Builds = dict[Version, list[Package]]


@dataclass(frozen=True)
class ChannelExports:
    """The run_exports of one build in a channel, beside what its version promises."""

    channel: str
    status: Literal["promised", "none", "different", "no-build", "unknown"]
    version: str | None = None  # of the build that was read
    run_exports: Sequence[str] = ()
    cause: str | None = None  # why the status is unknown


@dataclass(frozen=True)
class AvailableReleases:
    """The user's indexes, the provider's channels, and an output folder's index and channel."""

    project: Project
    selection: Selection
    own_index: Path
    own_channel: Path
    withdrawals: Sequence[Withdrawal] = ()  # of the output folder

    def newest(self, line_name: str) -> tuple[Version, list[str]]:
        """The line's newest usable release, or else its recipe's version with a note."""
        line, fallback = Version(line_name), self.project.lines[line_name].recipe.version
        try:
            if usable := [v for v in self._history(line).usable() if not self.why_withdrawn(v)]:
                return usable[-1], []
            raise NotFoundError(f"line {line_name} has no release on the index", "name a version")
        except (NetworkError, NotFoundError) as error:
            if fallback is None:
                raise
            why = (
                redact(str(error))
                if isinstance(error, NetworkError)
                else "the index has no release"
            )
        return fallback, [f"This is the recipe's version. Its existence was not checked: {why}."]

    def in_channels(self, line_name: str, providers_too: bool) -> dict[str, list[Version]]:
        """The line's releases by channel: in `--channel`, and in the output folder's.

        With `providers_too`, the provider's own channels stand in for `--channel`.
        """
        named = self._channels if providers_too else self.selection.channels
        own = [str(self.own_channel)] if self.own_channel.is_dir() else []
        first = self.project.lines[line_name].first
        found = {
            each: [v for v in self._in_channel(each, Version(line_name)) if not first or v >= first]
            for each in (*named, *own)
        }
        return {channel: versions for channel, versions in found.items() if versions}

    def is_on_an_index(self, line_name: str) -> bool:
        """Whether the user's indexes have a release of the line."""
        return bool(self._on_indexes(Version(line_name)))

    def why_withdrawn(self, version: Version) -> str | None:
        """The reason for which the whole release is withdrawn from the output folder, if it is."""
        whole = (each for each in self.withdrawals if each.build is None)
        return next((e.reason for e in whole if version_or_none(e.version) == version), None)

    def doubts(self, version: Version) -> list[str]:
        """Warnings that the version is yanked, and of boundaries in its line that look mistyped."""
        try:
            history = self._history(version)
        except NetworkError:  # the notes on its existence say so
            return []
        is_yanked = version in history.releases and history.releases[version].yanked
        yanked = [f"{version} is yanked, so pip takes it only by an exact pin. Prefer another."]
        return yanked * is_yanked + history.unlikely_boundaries(self.project.line_name(version))

    def _history(self, version: Version) -> History:
        own = [file for each in self._own_releases() for file in each.files]
        return line_history(self.project, version, self._platform(version), own)

    def _own_releases(self) -> list[Release]:
        index = self.own_index.resolve().as_uri()
        return provider_releases(self.project, indexes=[index], users_indexes=False)

    def require(self, version: Version) -> list[str]:
        """Raise if no source has the release; return a note if one of them could not be asked."""
        known: set[Version] = set()
        causes = []
        for source in (
            partial(self._in_output, version),
            partial(self._on_indexes, version),
            *(partial(self._in_channel, channel, version) for channel in self._channels),
        ):
            try:
                known.update(source())
            except NetworkError as error:
                causes.append(redact(str(error)))
            if version in known:
                return []
        if causes:
            return [f"The existence of {version} was not checked: {causes[0]}."]
        nearest = [*sorted(each for each in known if each < version)[-2:]]
        nearest += sorted(each for each in known if each > version)[:2]
        hint = f"the nearest are {', '.join(map(str, nearest))}" if nearest else "check --out"
        places = redact(", ".join(("the index", *self._channels)))
        name = self.project.binaries_package(version)
        raise NotFoundError(f"{name} {version} is not in {places} or the output folder", hint)

    def exports(self, version: Version) -> list[ChannelExports]:
        """What each channel's build of this version exports, or else its newest in the line."""
        return [self._exports_in(channel, version) for channel in self._channels]

    def _exports_in(self, channel: str, version: Version) -> ChannelExports:
        found = partial(ChannelExports, redact(channel))
        try:
            builds = self._in_channel(channel, version)
            if not builds:
                return found("no-build")
            built = version if version in builds else max(builds)
            platform = self._platform(version)
            file = choose_file(builds[built], Selection(self.selection.python, platform))
            exported = (file or builds[built][-1]).fetch().run_exports()
        except AbipinError as error:
            if isinstance(error, NotFoundError) and self.selection.channels:
                raise  # the user has named a channel that is not there
            return found("unknown", cause=redact(str(error)))
        if exports_promise(self.project, built, exported):
            return found("promised", str(built), exported)
        return found("different" if exported else "none", str(built), exported)

    @property
    def _channels(self) -> Sequence[str]:
        return self.selection.channels or self.project.provider.channels

    def _platform(self, version: Version) -> str:
        platforms, here = self.project.line(version).platforms, self.selection.subdir
        return here if self.selection.platform or here in platforms else platforms[0]

    def _in_output(self, version: Version) -> Builds:
        builds = self._in_line(version, self._own_releases())
        with contextlib.suppress(NotFoundError):  # nothing was published there
            builds |= self._in_channel(self.own_channel, version)
        return builds

    def _on_indexes(self, version: Version) -> Builds:
        return self._in_line(version, provider_releases(self.project, max_age=0))

    def _in_channel(self, channel: str | Path, version: Version) -> Builds:
        listed = provider_releases(
            self.project, users_indexes=False, channels=[channel], platform=self._platform(version)
        )
        return self._in_line(version, listed)

    def _in_line(self, version: Version, listed: Iterable[Release]) -> Builds:
        line_of = self.project.line_name_or_none
        versions = ((release_version(each.version), each.files) for each in listed)
        return {v: list(files) for v, files in versions if line_of(v) == line_of(version)}
