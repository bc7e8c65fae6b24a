"""What abipin.toml declares of a pair. A declaration binds, whether or not a change is seen."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property

from packaging.version import Version

from abipin.compat.judge import Consumer, Fit
from abipin.compat.release_reader import ReleaseReader, SnapshotRequest
from abipin.config.model import Break
from abipin.config.promises import why_broken
from abipin.contracts import capable, offers_in
from abipin.contracts.capabilities import ComparesTypes
from abipin.contracts.needs import Needs
from abipin.errors import AbipinError
from abipin.findings import DECLARED_BREAK, LISTED_BROKEN, REBUILD, Finding, unknown
from abipin.packages.build_record import built_against
from abipin.sources.catalog import Candidate, Catalog
from abipin.versions import reaches

Symbol = tuple[str, str]  # a module or a library, and a name in it


class Declarations:
    """The declared breaks and broken releases of one provider, as they bear on one consumer.

    `judge_paper` gives the verdict of the consumer's binaries alone with any release.
    """

    def __init__(
        self,
        consumer: Consumer,
        taken: Needs,
        catalog: Catalog,
        reader: ReleaseReader,
        judge_paper: Callable[[Candidate], Fit],
    ) -> None:
        self._consumer, self._taken, self._catalog = consumer, taken, catalog
        self._project, self._reader, self._judge_paper = catalog.project, reader, judge_paper
        self._pins = consumer.pins.on(*catalog.names)
        self._recorded = built_against(consumer.host, self._project.provider)
        self._may_be_built = cache(self._find_build)
        self.reference: Candidate | None = None  # a release that fits, to look its types up in

    @cached_property
    def limits(self) -> list[Version]:
        """The versions of the breaks that are known to hit the consumer, released or not."""
        return [each.version for each in self._project.breaks if self._hits(each)]

    def applied(self, fit: Fit) -> Fit:
        """The verdict that the binaries gave, with what is declared of that release."""
        if reason := why_broken(self._project, fit.release):
            cause, fix = f"{fit.version} is listed as broken: {reason}", "use another release"
            return fit.bound_by([Finding(LISTED_BROKEN, "break", None, cause=cause, fix=fix)])
        if fit.breaks:
            return fit
        found = [
            each for entry in self._project.breaks for each in self._across(entry, fit.release)
        ]
        return fit.bound_by([each for each in found if each.rule == DECLARED_BREAK] or found)

    def _across(self, declared: Break, version: Version) -> Iterator[Finding]:
        """A finding if the consumer was, or may have been, built on the break's other side."""
        is_after = reaches(version, declared.version)
        if not self._is_allowed(self._recorded, declared.version, not is_after):
            return
        hits = self._hits(declared)
        if hits is None and declared.kind == "boundary":
            # Another line is a matter of its own, and this is only a suspicion.
            line_of = self._project.line_name_or_none
            hits = None if line_of(declared.version) == line_of(version) else False
        if hits is False or not self._may_be_built(declared.version, not is_after):
            return
        module, symbol = self._symbol_in(declared) or (None, None)
        what = f"a break of {'.'.join(filter(None, (module, symbol)))}" if module else "a boundary"
        what = f"{what if hits else 'a break'} is declared at {declared.version}"
        if hits and not self._may_be_built(declared.version, is_after):
            side = f"before {declared.version}" if is_after else f"after {declared.version}"
            built = f"against {self._built}" if self._built else side
            cause = f"it was built {built}, and {what}: {declared.reason}"
            at = str(declared.version)
            yield Finding(DECLARED_BREAK, "warning", module, symbol, None, at, cause, REBUILD)
        else:
            doubt = "which side it was built on" if hits else "whether that hits it"
            fix = f"pin it to the side of {declared.version} that it was built on"
            yield unknown(None, f"{what}, and nothing shows {doubt}", fix)

    def _hits(self, declared: Break) -> bool | None:
        """Whether the break hits the consumer; None if it may, and nothing shows that."""
        if declared.kind == "narrow":
            if self._symbol_in(declared):
                return True
            return None if self._in_reach is None else False
        if self._taken.takes_any:
            return True
        if not self._consumer.needs.is_compiled:
            return False
        # Inline functions, macros and structs are compiled in, and leave no need behind.
        if self._consumer.host is None:
            return None if self._pins.depends else False
        return not self._consumer.host.keys().isdisjoint(self._project.provider.names)

    def _symbol_in(self, declared: Break) -> Symbol | None:
        """One of a narrow break's symbols that the consumer uses."""
        if declared.kind == "boundary":
            return None

        def named(symbols: Sequence[Symbol]) -> Symbol | None:
            return next((s for s in symbols if declared.names(".".join(s), s[0])), None)

        return named(self._needed) or named(self._in_reach or ())

    @cached_property
    def _needed(self) -> list[Symbol]:
        return [
            (module, need.symbol)
            for need in self._taken.needs
            for module in ([need.module] if need.module else need.libraries)
        ]

    @cached_property
    def _in_reach(self) -> list[Symbol] | None:
        """The types, constants and inline functions that it may have compiled in, if known."""
        contracts = capable(ComparesTypes, self._taken.contracts)
        if not contracts or self.reference is None:
            return []
        try:
            declared = self._reader.read(SnapshotRequest.of_types(self.reference, self._taken))
        except AbipinError:
            return None
        return sorted(
            symbol
            for contract, offer in offers_in(declared, contracts)
            for symbol in contract.types_in_reach(self._taken.of(contract.name), offer, "untraced")
        )

    @cached_property
    def _built(self) -> Version | None:
        """The release that it records, unless its binaries were not built against that."""
        with contextlib.suppress(AbipinError):
            if self._recorded and not self._matches(self._recorded):
                return None
        return self._recorded

    def _is_allowed(self, built: Version | None, at: Version, is_after: bool) -> bool:
        """Whether `built`, or without that its pin, allows a build on this side of a break."""
        if built:
            return reaches(built, at) == is_after
        samples = self._pins.samples([Version("0"), at])
        return any(reaches(each, at) == is_after for each in samples)

    def _find_build(self, at: Version, is_after: bool) -> bool:
        """Whether it may have been built on this side of a break."""
        is_allowed = self._is_allowed(self._built, at, is_after)
        if self._built or not is_allowed:
            return is_allowed
        try:
            listed = self._catalog.all_versions(self._consumer.package)
        except AbipinError:
            return True
        versions = [v for v in listed if reaches(v, at) == is_after and self._pins.admits(v)]
        if is_after:
            return any(map(self._matches, filter(self._was_out, versions)))
        # A break has releases before it, also where none of them is listed.
        return not versions or any(map(self._matches, reversed(versions)))

    def _was_out(self, version: Version) -> bool:
        package = self._consumer.package
        release = self._catalog.find(version, package)
        published = self._catalog.published(version) or (release and release.files[0].uploaded)
        return not (published and package.uploaded) or published <= package.uploaded

    def _matches(self, version: Version) -> bool:
        """Whether nothing in its binaries rules out that it was built against this release."""
        release = self._catalog.find(version, self._consumer.package) if self._taken.needs else None
        return release is None or not self._judge_paper(release).breaks
