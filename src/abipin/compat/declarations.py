"""What abipin.toml declares of a pair. A declaration binds, whether or not a change is seen."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial

from packaging.version import Version

from abipin.artifacts.hosts import Host, built_against
from abipin.compat.declared import DeclaredPin, admitted_samples
from abipin.compat.pair import Consumer, Fit, judge
from abipin.compat.snapshots import Candidate, modules_to_import
from abipin.compat.workers import attempt
from abipin.config.model import Break, Project
from abipin.config.promises import why_broken
from abipin.contracts import chosen
from abipin.contracts.needs import Needs
from abipin.contracts.snapshot import Snapshot
from abipin.errors import AbipinError
from abipin.findings import DECLARED_BREAK, LISTED_BROKEN, REBUILD, Finding, unknown
from abipin.versions import reaches, version_or_none

Symbol = tuple[str, str]  # a module or a library, and a name in it


@dataclass(frozen=True)
class BuildEvidence:
    """What tells which release a consumer was built against."""

    host: Host | None  # None where no environment is recorded, as in a wheel
    pins: Sequence[DeclaredPin]  # its requirements on the provider
    admitted: Callable[[], Mapping[Version, Candidate]]  # raises if they cannot be listed
    date: Callable[[], str | None] = lambda: None  # by when it was built, in ISO 8601


class Declarations:
    """The declared breaks and broken releases of one provider, as they bear on one consumer.

    `reference` gives the declared types of a release that the consumer's binaries match.
    """

    def __init__(
        self,
        project: Project,
        consumer: Consumer,
        taken: Needs,
        evidence: BuildEvidence,
        reference: Callable[[], Snapshot],
    ) -> None:
        self._project, self._consumer, self._taken = project, consumer, taken
        self._evidence, self._reference = evidence, reference
        self._recorded = built_against(evidence.host, project.provider)
        self._may_be_built = cache(self._find_build)

    @cached_property
    def limits(self) -> list[Version]:
        """The versions of the breaks that are known to hit the consumer, released or not."""
        return [each.version for each in self._project.breaks if self._hits(each)]

    def applied(self, fit: Fit) -> Fit:
        """The verdict that the binaries gave, with what is declared of that release."""
        if (version := version_or_none(fit.version)) is None:
            return fit
        if reason := why_broken(self._project, version):
            cause, fix = f"{version} is listed as broken: {reason}", "use another release"
            broken = Finding(LISTED_BROKEN, "break", None, cause=cause, fix=fix)
            return fit.with_findings([*fit.findings, broken])
        if fit.verdict != "ok":
            return fit
        found = [
            each for declared in self._project.breaks for each in self._across(declared, version)
        ]
        known = [each for each in found if each.rule == DECLARED_BREAK]
        return fit.with_findings([*fit.findings, *(known or found)])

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
            return None if isinstance(self._in_reach, AbipinError) else False
        if self._taken.takes_any:
            return True
        if not self._consumer.needs.is_compiled:
            return False
        # Inline functions, macros and structs are compiled in, and leave no need behind.
        if self._evidence.host is None:
            return None if self._evidence.pins else False
        return not self._evidence.host.keys().isdisjoint(self._project.provider.names)

    def _symbol_in(self, declared: Break) -> Symbol | None:
        """One of a narrow break's symbols that the consumer uses."""
        if declared.kind == "boundary":
            return None

        def named(symbols: Sequence[Symbol]) -> Symbol | None:
            return next((s for s in symbols if declared.names(".".join(s), s[0])), None)

        if found := named(self._needed):
            return found
        return None if isinstance(self._in_reach, AbipinError) else named(self._in_reach)

    @cached_property
    def _needed(self) -> list[Symbol]:
        return [
            (module, need.symbol)
            for need in self._taken.needs
            for module in ([need.module] if need.module else need.libraries)
        ]

    @cached_property
    def _in_reach(self) -> list[Symbol] | AbipinError:
        """The types, constants and inline functions that the consumer may have compiled in."""
        if not modules_to_import(self._taken):
            return []
        if isinstance(reference := attempt(self._reference), AbipinError):
            return reference
        return sorted(
            symbol
            for contract in chosen(self._taken.contracts)
            if (offer := contract.load(reference)) is not None
            for symbol in contract.types_in_reach(self._taken.of(contract.name), offer, "untraced")
        )

    @cached_property
    def _built(self) -> Version | None:
        """The release that it records, unless its binaries were not built against that."""
        admitted = self._admitted if self._recorded else {}
        if self._recorded and isinstance(admitted, dict) and self._recorded in admitted:
            return self._recorded if self._matches(admitted[self._recorded]) else None
        return self._recorded

    def _is_allowed(self, built: Version | None, at: Version, is_after: bool) -> bool:
        """Whether `built`, or without that its pin, allows a build on this side of a break."""
        if built:
            return reaches(built, at) == is_after
        samples = admitted_samples(self._evidence.pins, ["0", str(at)])
        return any(reaches(Version(each), at) == is_after for each in samples)

    def _find_build(self, at: Version, is_after: bool) -> bool:
        """Whether it may have been built on this side of a break."""
        is_allowed = self._is_allowed(self._built, at, is_after)
        if self._built or not is_allowed:
            return is_allowed
        if isinstance(admitted := self._admitted, AbipinError):
            return True
        versions = [each for each in admitted if reaches(each, at) == is_after]
        if is_after:
            return any(self._matches(admitted[v]) for v in versions if self._was_out(admitted[v]))
        # A break has releases before it, also where none of them is listed.
        return not versions or any(self._matches(admitted[v]) for v in reversed(versions))

    @cached_property
    def _admitted(self) -> Mapping[Version, Candidate] | AbipinError:
        return attempt(lambda: dict(sorted(self._evidence.admitted().items())))

    def _was_out(self, release: Candidate) -> bool:
        dates = [file.uploaded for file in release.files if file.uploaded]
        built = attempt(self._evidence.date) if dates else None
        return not isinstance(built, str) or min(dates) <= built

    def _matches(self, release: Candidate) -> bool:
        """Whether nothing in its binaries rules out that it was built against this release."""
        if not self._taken.needs:
            return True
        wanted = modules_to_import(self._taken)
        read = partial(release.snapshot, wanted) if wanted else release.outline
        snapshot = attempt(partial(read, self._consumer.contracts))
        return not judge(
            self._consumer, self._taken, release.name, release.version, snapshot
        ).breaks
