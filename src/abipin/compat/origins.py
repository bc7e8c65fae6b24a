"""The release that a consumer was built against, or those that it may have been built against.

A conda package records it. For any other consumer it is any release that its pin admits, that
was out when it was built, and that its binaries match.
"""

import contextlib
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property

from msgspec.structs import replace
from packaging.version import Version

from abipin.compat.judge import Consumer, Fit
from abipin.contracts.needs import Needs
from abipin.errors import AbipinError, NotFoundError
from abipin.findings import NOT_CHECKED, REBUILD, UNKNOWN, Finding, unknown
from abipin.packages.build_record import built_against
from abipin.packages.package import Package
from abipin.sources.catalog import Candidate, Catalog, common_python
from abipin.versions import reaches, release_version

# What has changed since an origin, and what could not be seen. Raises if it cannot be read.
Compare = Callable[[Candidate], Sequence[Finding]]
Since = Mapping[Candidate, Sequence[Finding]]

_NEIGHBOURS_TRIED = 8


class Origins:
    """One consumer's origins: the releases of a provider that it may have been built against.

    `judge_paper` gives the verdict of the consumer's binaries alone with any release.
    """

    def __init__(
        self,
        consumer: Consumer,
        taken: Needs,
        catalog: Catalog,
        judge_paper: Callable[[Candidate], Fit],
    ) -> None:
        self._consumer, self._package = consumer, consumer.package
        self._taken, self._catalog, self._judge_paper = taken, catalog, judge_paper
        self._pins = consumer.pins.on(*catalog.names)
        self._matches, self._has_side = cache(self._find_match), cache(self._find_side)
        self.suspects: set[Version] = set()  # the origins since which some release has changed
        self.rest_on_pin = False  # whether a comparison has gone by its pin, for want of a record

    @property
    def consumer_name(self) -> str:
        """The name of the package whose origins these are."""
        return self._package.name

    @cached_property
    def recorded(self) -> Version | None:
        """The release in its build record, if it has one."""
        return built_against(self._consumer.host, self._catalog.project.provider)

    @cached_property
    def built(self) -> Version | None:
        """The release that it records, unless its binaries were not built against that."""
        with contextlib.suppress(AbipinError):
            if self.recorded and not self._matches(self.recorded):
                return None
        return self.recorded

    def may_lie(self, at: Version, is_after: bool) -> bool:
        """Whether it may have been built on this side of a version."""
        return self._allows(self.recorded, at, is_after) and self._has_side(at, is_after)

    def changes_since(self, release: Version, compare: Compare) -> Since:
        """What `compare` finds since its origins. Raises if none is found or can be read."""
        if self.recorded:
            return self._compared(self._around(self.recorded), compare)
        versions, self.rest_on_pin = self._possible(release), bool(self._pins.bounds)
        # Matching the binaries imports a release, which only a change is worth.
        with contextlib.suppress(AbipinError):
            since = self._sampled(versions, release, compare)
            if not any(since.values()):
                return self._unless_unlisted(since)
        since = self._sampled(self._matching(versions, release), release, compare)
        self.suspects.update(release_version(each.version) for each in _changed(since))
        return since if any(since.values()) else self._unless_unlisted(since)

    def _sampled(self, versions: Sequence[Version], release: Version, compare: Compare) -> Since:
        """What has changed since those that stand for all, or if nothing has, since a suspect."""
        sample = self._standing_for(versions, release)
        since = self._compared(sample, compare)
        suspects = sorted(self.suspects.intersection(versions).difference(sample))
        if suspects and not _changed(since):
            return {**since, **self._compared(suspects, compare)}
        return since

    def _around(self, recorded: Version) -> list[Version]:
        """The recorded release, or where that is not listed, the nearest on either side of it."""
        if self._catalog.find(recorded, self._package):
            return [recorded]
        versions = self._listing[0]
        place = bisect_left(versions, recorded)
        return versions[place - 1 : place + 1] if 0 < place < len(versions) else [recorded]

    def _compared(self, versions: Iterable[Version], compare: Compare) -> Since:
        since, errors = dict[Candidate, Sequence[Finding]](), []
        for version in versions:
            if (origin := self._catalog.find(version, self._package)) is None:
                raise NotFoundError(f"{version}, which it was built with, was not found")
            try:
                since[origin] = compare(origin)
            except AbipinError as error:
                since[origin] = ()
                errors.append(error)
        # One that cannot be read may be unchanged, so a change since another is still a doubt.
        if errors and not any(since.values()):
            raise errors[0]
        if not since:
            raise NotFoundError("no release that it may have been built with was found")
        return since

    def _unless_unlisted(self, since: Since) -> Since:
        """That nothing has changed says little where some origins may be out of sight."""
        if (error := self._listing[1]) and not self._pins.only:
            raise AbipinError(f"the releases could not be listed: {error.cause}")
        return since

    def _standing_for(self, versions: Sequence[Version], release: Version) -> list[Version]:
        """The ends, and the release with its judged neighbours, which show a change undone."""
        judged = [each for each in versions if each in self._catalog.versions]
        place = bisect_left(judged, release)
        near = [each for each in judged[max(place - 1, 0) : place + 2] if self._matches(each)]
        return sorted({*versions[:1], *near, *versions[-1:]})

    def _possible(self, release: Version) -> list[Version]:
        """The origins by pin and date, of the variant of the consumer that `release` loads."""
        loaded = self._taken.loaded_with(str(release)).variants
        return [
            each for each in self._dated if self._taken.loaded_with(str(each)).variants == loaded
        ]

    @cached_property
    def _dated(self) -> list[Version]:
        admitted = (each for each in self._listing[0] if self._catalog.lets_in(self._pins, each))
        out = [each for each in admitted if self._was_out(each)]
        # It fails with one that is listed as broken, so that is no match while there is another.
        return [each for each in out if not self._catalog.project.is_broken(each)] or out

    @cached_property
    def _listing(self) -> tuple[list[Version], AbipinError | None]:
        """The releases that could be installed for its build, and why some may be missing."""
        files, failure = list[Package](), None
        for listing in self._catalog.listings(self._package):
            try:
                files += listing()
            except AbipinError as error:
                failure = error
        suitable = (each for each in files if common_python(self._package, each))
        own = {
            release_version(each.version)
            for each in suitable
            if each.fits(self._package.platform, None)
        }
        return sorted(own.union(self._catalog.versions)), failure

    def _matching(self, versions: Sequence[Version], release: Version) -> Sequence[Version]:
        """The run of releases that its binaries match. `release` does, so it starts near that."""
        place = bisect_left(versions, release)
        nearest = sorted(range(len(versions)), key=lambda index: abs(index - place))
        found = (i for i in nearest[:_NEIGHBOURS_TRIED] if self._matches(versions[i]))
        if (inner := next(found, None)) is None:
            return []
        older, newer = versions[: inner + 1], versions[inner:][::-1]
        return versions[self._first_match(older) : len(versions) - self._first_match(newer)]

    def _first_match(self, versions: Sequence[Version]) -> int:
        """The index at which the matching releases start, of which the last is one."""
        if self._matches(versions[0]):
            return 0
        return bisect_left(versions, True, hi=len(versions) - 1, key=self._matches)

    def _allows(self, built: Version | None, at: Version, is_after: bool) -> bool:
        """Whether `built`, or without that its pin, allows a build on this side of a version."""
        if built:
            return reaches(built, at) == is_after
        samples = self._pins.samples([Version("0"), at])
        return any(reaches(each, at) == is_after for each in samples)

    def _find_side(self, at: Version, is_after: bool) -> bool:
        is_allowed = self._allows(self.built, at, is_after)
        if self.built or not is_allowed:
            return is_allowed
        try:
            listed = self._catalog.all_versions(self._package)
        except AbipinError:
            return True
        versions = [v for v in listed if reaches(v, at) == is_after and self._pins.admits(v)]
        if is_after:
            return any(map(self._matches, filter(self._was_out, versions)))
        # A break has releases before it, also where none of them is listed.
        return not versions or any(map(self._matches, reversed(versions)))

    def _was_out(self, version: Version) -> bool:
        published, built = self._dates.get(version), self._package.uploaded
        return not (published and built) or published <= built

    @cached_property
    def _dates(self) -> dict[Version, str]:
        """When each release's first file appeared, where that is recorded."""
        dates: dict[Version, str] = {}
        for listing in self._catalog.listings(self._package):
            with contextlib.suppress(AbipinError):
                for file in listing():
                    if date := file.uploaded:
                        version = release_version(file.version)
                        dates[version] = min(date, dates.get(version, date))
        return dates

    def _find_match(self, version: Version) -> bool:
        """Whether nothing in its binaries rules out that it was built against this release."""
        release = self._catalog.find(version, self._package) if self._taken.needs else None
        return release is None or not self._judge_paper(release).breaks


def _changed(since: Since) -> dict[Candidate, list[Finding]]:
    return {
        origin: changes
        for origin, found in since.items()
        if (changes := [each for each in found if each.rule not in (UNKNOWN, NOT_CHECKED)])
    }


def concluded(since: Since, origins: Origins) -> list[Finding]:
    """Warnings if there is a change since every origin, and a doubt if since only some."""
    if not (changed := _changed(since)):
        return list(dict.fromkeys(each for found in since.values() for each in found))
    origin, changes = changed.popitem()
    consumer, label = origins.consumer_name, f"{origin.name} {origin.version}"
    if len(changed) + 1 < len(since):
        cause = f"{consumer} may crash if it was built with {label}: {changes[0].cause}"
        fix = "pin the release that it was really built with: a pin is taken as evidence of that"
        if built := origins.recorded:  # which is not listed, so its neighbours were compared
            cause = (
                f"{origin.name} {built}, which {consumer} was built with, is not listed. "
                f"If it is like {origin.version}, {consumer} may crash: {changes[0].cause}"
            )
            fix = f"test the pair, or name the releases with --against, a file of {built} too"
        return [unknown(None, cause, fix)]
    lead = f"{consumer} may crash on a change since {label}"
    return [replace(each, cause=f"{lead}: {each.cause}", fix=REBUILD) for each in changes]
