"""What abipin.toml declares of a pair. A declaration binds, whether or not a change is seen."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from packaging.version import Version

from abipin.compat.judge import Consumer, Fit
from abipin.compat.origins import Origins
from abipin.compat.release_reader import ReleaseReader, SnapshotRequest
from abipin.config.model import Break
from abipin.config.promises import why_broken
from abipin.contracts import capable, offers_in
from abipin.contracts.capabilities import ComparesTypes
from abipin.contracts.needs import Needs
from abipin.errors import AbipinError
from abipin.findings import DECLARED_BREAK, LISTED_BROKEN, REBUILD, Finding, unknown
from abipin.sources.catalog import Candidate, Catalog
from abipin.versions import reaches

Symbol = tuple[str, str]  # a module or a library, and a name in it


class Declarations:
    """The declared breaks and broken releases of one provider, as they bear on one consumer."""

    def __init__(
        self,
        consumer: Consumer,
        taken: Needs,
        catalog: Catalog,
        reader: ReleaseReader,
        origins: Origins,
    ) -> None:
        self._consumer, self._taken, self._origins = consumer, taken, origins
        self._project, self._reader = catalog.project, reader
        self._pins = consumer.pins.on(*catalog.names)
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

    def are_crossed(self, version: Version) -> bool:
        """Whether a break, whomever it hits, may lie between its build and a release."""
        return any(
            self._origins.may_lie(each.version, not reaches(version, each.version))
            for each in self._project.breaks
        )

    def _across(self, declared: Break, version: Version) -> Iterator[Finding]:
        """A finding if the consumer was, or may have been, built on the break's other side."""
        is_after = reaches(version, declared.version)
        hits = self._hits(declared)
        if hits is None and declared.kind == "boundary":
            # Another line is a matter of its own, and this is only a suspicion.
            line_of = self._project.line_name_or_none
            hits = None if line_of(declared.version) == line_of(version) else False
        if hits is False or not self._origins.may_lie(declared.version, not is_after):
            return
        module, symbol = self._symbol_in(declared) or (None, None)
        what = f"a break of {'.'.join(filter(None, (module, symbol)))}" if module else "a boundary"
        what = f"{what if hits else 'a break'} is declared at {declared.version}"
        if hits and not self._origins.may_lie(declared.version, is_after):
            side = f"before {declared.version}" if is_after else f"after {declared.version}"
            built = f"against {self._origins.built}" if self._origins.built else side
            cause = (
                f"{self._consumer.package.name} was built {built}, and {what}: {declared.reason}"
            )
            at = str(declared.version)
            yield Finding(DECLARED_BREAK, "warning", module, symbol, None, at, cause, REBUILD)
        else:
            name = self._consumer.package.name
            doubt = "which side it was built on" if hits else "whether that hits it"
            fix = f"pin {name} to the side of {declared.version} that it was built on"
            yield unknown(None, f"{name} may break: {what}, and nothing shows {doubt}", fix)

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
