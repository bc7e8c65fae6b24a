"""The least change to a dependent's pin: by its binary, else its build's record, else its date."""

import itertools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from packaging.version import Version

from abipin.compat.assessment import Assessment
from abipin.compat.judge import Fit
from abipin.config.model import Project
from abipin.config.promises import boundaries, end_of_series
from abipin.contracts import capable
from abipin.contracts.capabilities import LinksLibraries
from abipin.contracts.needs import Needs
from abipin.findings import BREAKING, Verdict
from abipin.packages.build_record import built_against
from abipin.packages.package import Package
from abipin.packages.requirements import Pins
from abipin.pins.edits import Edit, edited, entry_edits, in_order, like
from abipin.pins.ranges import fitting_range, packages_to_pin, range_around
from abipin.platforms import file_key
from abipin.sources.catalog import Catalog
from abipin.specs import name_of
from abipin.versions import VersionRange, reaches

# What a change rests on, strongest first. A date is only a guess.
Evidence = Literal["binary", "host", "date", "none"]


@dataclass(frozen=True)
class PinChange:
    """What the evidence shows about one dependent, and what that means for its pin."""

    dependent: Package  # the package, with its `name` and `version`
    pins: Pins  # its requirements on the provider
    evidence: Evidence = "none"
    error: str | None = None  # why it could not be read
    taken: Needs = field(default_factory=Needs)
    is_affected: bool = False  # whether the choice of a release matters to it, or may
    # A `Fit` by `Version`, for each release that its pin admits.
    fits: Mapping[Version, Fit] = field(default_factory=dict)
    # The verdict on each build, for the releases whose builds differ. `fits` has the worst.
    builds: Mapping[Version, tuple[Fit, ...]] = field(default_factory=dict)
    built_against: Version | None = None  # by its host environment, or guessed from its date
    range: VersionRange | None = None  # the releases that are known to fit
    limits: VersionRange | None = None  # None where its pin can stay
    edits: tuple[Edit, ...] = ()  # what the limits do to a conda package's unpatched record
    packages: tuple[str, ...] = ()  # those that a wheel's limits have to be put on
    undeclared_links: tuple[str, ...] = ()  # libraries of a provider that it does not require

    @property
    def key(self) -> str:
        """The dependent as "subdir/filename"."""
        return file_key(self.dependent.platform, self.dependent.filename)

    def versions(self, *verdicts: Verdict) -> list[Version]:
        """The releases that got one of these verdicts."""
        return [version for version, fit in self.fits.items() if fit.verdict in verdicts]


def pin_change(found: Assessment) -> PinChange:
    """The least change that keeps a dependent from the releases that break it."""
    dependent, (evidence, built) = found.consumer.package, _evidence(found)
    change = PinChange(
        *(dependent, found.pins, evidence, None, found.taken, found.is_affected),
        fits=found.fits,
        builds=found.builds,
        built_against=built,
        range=fitting_range(found),
    )
    if not found.is_affected:
        return change
    if (fitting := change.range) and (libraries := _undeclared_links(found)):
        change = replace(change, limits=fitting, undeclared_links=libraries)
        if dependent.kind != "conda":
            return change
        entry = f"{found.catalog.project.provider.name} {_conda_terms(fitting)}"
        return replace(change, edits=(Edit("depends", None, entry),))
    if (limits := _limits(change, found)) is None:
        return _pinned_to_builds(change, found)
    if dependent.kind != "conda":
        return replace(change, limits=limits, packages=packages_to_pin(found, limits))
    edits = edits_for(replace(change, limits=limits), found.pins, found.catalog)
    if not found.pins.text:  # it imports a provider that something else installs
        entry = f"{found.catalog.project.provider.name} {_conda_terms(limits)}"
        edits = (Edit("constrains", None, entry),)
    return replace(change, limits=limits if edits else None, edits=edits)


def edits_for(change: PinChange, pins: Pins, catalog: Catalog) -> tuple[Edit, ...]:
    """The edits that bring `pins` within a change's limits; none if no release would be left."""
    limits, built, dependent = (
        change.limits or VersionRange(),
        change.built_against,
        change.dependent,
    )
    edits = list(entry_edits(pins, limits, tuple(catalog.versions)))
    binaries = catalog.project.provider.binaries
    is_open = binaries and not pins.on(binaries).text
    if is_open and _admits_binaries_outside(
        catalog.admitted(dependent, pins), limits, catalog.project
    ):
        # A constraint, since a dependency would rule out the releases from before the split.
        edits.append(Edit("constrains", None, f"{binaries} {_conda_terms(limits)}"))
    # A metapackage that is pinned outside the limits may still admit binaries within them.
    for attempt in (edits, [edit for edit in edits if name_of(edit.new) == binaries]):
        after = edited(pins, attempt)
        left = catalog.admitted(dependent, after)
        if not left and built and after.admits(built):
            left = [built]
        if left and all(each in limits for each in left):
            return tuple(attempt)
    return ()


def _evidence(found: Assessment) -> tuple[Evidence, Version | None]:
    """The best evidence, and the release that it says the dependent was built with."""
    provider, host = found.catalog.project.provider, found.consumer.host
    recorded = built_against(host, provider)
    is_decided = any(fit.verdict != "unknown" for fit in found.results)
    # What Python source was built with says nothing of the names that it needs.
    if not found.is_affected or is_decided or not found.consumer.needs.is_compiled:
        return "binary", recorded
    if recorded or (host is not None and not host.keys() & provider.names):
        return "host", recorded
    built = found.consumer.package.uploaded
    dates = {each: found.catalog.published(each) for each in _admitted(found)}
    earlier = (each for each, date in dates.items() if built and date and date <= built)
    guess = max((each for each in earlier if not each.is_prerelease), default=None)
    return ("date", guess) if guess else ("none", None)


def _admitted(found: Assessment) -> list[Version]:
    return found.catalog.admitted(found.consumer.package, found.pins)


def _undeclared_links(found: Assessment) -> tuple[str, ...]:
    """The provider's libraries that it links to, if it requires nothing that has one like them."""
    host, names = found.consumer.host, found.catalog.project.provider.names
    libraries = sorted({need.module for need in found.taken.compiled.needs if not need.symbol})
    if found.pins.text or (host and host.keys().isdisjoint(names)):
        return ()
    required = () if host else found.consumer.others_than(names)
    guesses = itertools.product(capable(LinksLibraries), required, libraries)
    is_anothers = any(each.is_named_after(name, library) for each, name, library in guesses)
    return () if is_anothers else tuple(libraries)


def _limits(change: PinChange, found: Assessment) -> VersionRange | None:
    """The range to limit the pin to; None where it can stay, or nothing is known to fit."""
    project, admitted = found.catalog.project, _admitted(found)
    if not (fitting := _to_keep(change, found.declared, project)):
        return None
    kept, lines = (
        set(change.versions("ok", "unknown")),
        set(map(project.line_name_or_none, fitting)),
    )
    declared = [each for each in found.declared if project.line_name_or_none(each) in lines]
    limits = range_around(fitting, [each for each in admitted if each not in kept], declared)
    line = project.line_name_or_none(max(fitting))
    # Without the binary, a build on a line that has a boundary is kept on its own side of it.
    is_due = change.evidence != "binary" and line and boundaries(project, line)
    if not (is_due or _narrows(found.pins, limits, admitted)):
        return None
    # Without lines, a break in a later major is taken to start with that major.
    return limits.capped(end_of_series(project, max(fitting))) if line or limits.cap else limits


def _to_keep(change: PinChange, declared: Sequence[Version], project: Project) -> set[Version]:
    """The releases that fit, or failing any, those that nothing speaks against."""
    fitting, undecided = set(change.versions("ok")), set(change.versions("unknown"))
    built = change.built_against
    if built is None or built in change.versions(*BREAKING):
        return fitting or (undecided if change.evidence == "binary" else set())

    def side(version: Version) -> object:
        return project.line_name_or_none(version), [reaches(version, each) for each in declared]

    return {built, *(fitting or (each for each in undecided if side(each) == side(built)))}


def _narrows(pins: Pins, limits: VersionRange, admitted: Sequence[Version]) -> bool:
    """Whether the limits shut out a release that the pins admit, be it out yet or not."""
    if not all(each in limits for each in admitted):
        return True
    if pins.kind == "conda":
        return bool(entry_edits(pins, limits, ()))
    return limits.cap is not None and pins.admits(limits.cap)


def _pinned_to_builds(change: PinChange, found: Assessment) -> PinChange:
    """Pin it to builds that fit, if no release does. No spec shuts out only some builds."""
    partly = [v for v, fits in change.builds.items() if any(fit.verdict == "ok" for fit in fits)]
    if change.versions("ok") or not partly:
        return change
    version = max(partly)
    fitting = {fit.build for fit in change.builds[version] if fit.verdict == "ok"}
    files = [file for file in found.catalog.files(version) if file.kind == "conda"]
    build = build_pattern([file for file in files if file.build in fitting], files)
    edits = tuple(
        Edit(key, entry, like(entry, f"=={change.builds[version][0].version}", build))
        for key, entries in change.pins.by_key.items()
        for entry in dict.fromkeys(entries)
    )
    return replace(change, limits=VersionRange(version), edits=edits)


def build_pattern(fitting: Sequence[Package], every: Sequence[Package]) -> str:
    """A glob for the fitting builds of a version alone, or where there is none, the newest."""
    builds = {file.build for file in fitting}
    start = os.path.commonprefix([*builds])  # noqa: RUF071 (they are no paths)
    if len(builds) > 1 and all(e.build in builds for e in every if e.build.startswith(start)):
        return f"{start}*"
    return max(fitting, key=lambda file: (file.build_number, file.uploaded or "", file.build)).build


def _admits_binaries_outside(
    admitted: Sequence[Version], limits: VersionRange, project: Project
) -> bool:
    """Whether binaries outside the limits could come in through, or beside, the metapackage."""
    cap = limits.cap
    if cap and any(each.version == cap for each in project.breaks) and project.is_split(cap):
        return True
    return not all(each in limits for each in filter(project.is_split, admitted))


def _conda_terms(limits: VersionRange) -> str:
    return in_order(limits.conda.split(","))
