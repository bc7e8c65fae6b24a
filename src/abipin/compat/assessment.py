"""What `assess` is asked to do, and what it finds out."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from packaging.version import Version

from abipin.compat.judge import Consumer, Fit
from abipin.contracts.needs import Needs
from abipin.findings import Verdict
from abipin.packages.requirements import Pins
from abipin.sources.catalog import Candidate, Catalog

GRAVEST_FIRST: tuple[Verdict, ...] = ("fails", "risky", "unknown", "ok")


@dataclass(frozen=True)
class Policy:
    """The deliberate differences between the commands. The defaults are those of `check`."""

    # Judge only what a solver could install beside the consumer, and stop at the first line that
    # makes its pin change. Otherwise every release in the catalogue is judged.
    only_admitted: bool = False
    # Judge each conda build where the loader decides, and let another platform's file stand in
    # for one that cannot be imported. Otherwise each source's one file is judged.
    every_build: bool = False
    # The consumer's needs are known to be on this provider, as they are among installed packages.
    is_attributed: bool = False
    # Look for changed types that no break declares, which fetches the release it was built with.
    # Without this, installed packages are compared only across a break or outside their pins.
    compares_types: bool = True


@dataclass(frozen=True)
class Assessment:
    """One consumer against the releases of one provider."""

    consumer: Consumer
    catalog: Catalog
    taken: Needs  # what it needs of the provider
    is_attributed: bool  # if not, no release could be read, and `taken` is all that it needs
    results: tuple[Fit, ...]  # one for each file that was judged, oldest first
    candidates: tuple[Candidate, ...]  # those files, in the same order
    declared: tuple[Version, ...]  # the declared breaks that hit it, released or not
    rests_on_pin: bool = False  # whether its pin was taken to tell what it was built against

    @cached_property
    def pins(self) -> Pins:
        """Its requirements on the provider."""
        return self.consumer.pins.on(*self.catalog.names)

    @cached_property
    def fits(self) -> dict[Version, Fit]:
        """The gravest result for each release."""
        return {version: min(each, key=_gravity) for version, each in self._by_release.items()}

    @cached_property
    def builds(self) -> dict[Version, tuple[Fit, ...]]:
        """The result for each build, of the releases whose builds differ in their verdicts."""
        found = {v: tuple(fit for fit in each if fit.build) for v, each in self._by_release.items()}
        return {v: each for v, each in found.items() if len({fit.verdict for fit in each}) > 1}

    @property
    def is_affected(self) -> bool:
        """Whether the choice of a release matters to it, or may."""
        is_faulted = any(fit.verdict != "ok" for fit in self.results)
        return bool(self.taken.takes_any or self.declared or is_faulted)

    @cached_property
    def _by_release(self) -> dict[Version, list[Fit]]:
        found = defaultdict(list)
        for fit in self.results:
            found[fit.release].append(fit)
        return found


def _gravity(fit: Fit) -> int:
    return GRAVEST_FIRST.index(fit.verdict)
