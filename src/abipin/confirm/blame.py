"""Whose doing it is when a consumer's binaries do not load: the provider's, or someone else's."""

import dataclasses
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from abipin.binary.linkage import Linkage
from abipin.compat.judge import Fit
from abipin.confirm.loading import Load, LoadPlan
from abipin.contracts import capable
from abipin.contracts.base import read_linked
from abipin.contracts.capabilities import ExplainsErrors, LinksLibraries, NumbersItsAbi
from abipin.contracts.needs import Needs, imported_name, is_under, variant_of
from abipin.files import holds
from abipin.findings import REBUILD, TRY_CONFIRM, Finding, unknown
from abipin.packages.modules import is_a_test
from abipin.packages.package import LocalPackage

IMPORT_FAILS, THIRD_PACKAGE = "import-fails", "third-package"

_ABSENT_MODULE = re.compile(r"ModuleNotFoundError: No module named '(?P<module>[\w.]+)'")
_ABSENT_SYMBOL = re.compile(r"ImportError: (?P<path>.+): undefined symbol: (?P<symbol>\w+)")
_CIRCULAR = re.compile(r"ImportError: .* partially initialized module '(?P<module>[\w.]+)'")
_QUALIFIED_NAME = re.compile(r"\b\w+(?:::\w+)+")
_COMMON_WORDS = {"python", "core", "lib", "base", "api", "module"}
_PATH = re.compile(r"[^\s(]*site-packages[/\\]")

# Gives the name of another release of the provider and the loads with it, if there is one.
Control = Callable[[], tuple[str, Sequence[Load]] | None]


@dataclass(frozen=True)
class Inquiry:
    """Reads the outcome of a real load as findings on one pair."""

    consumer: LocalPackage
    provider: LocalPackage
    taken: Needs
    plan: LoadPlan
    control: Control = lambda: None

    def findings(self, loads: Sequence[Load]) -> list[Finding]:
        """What the loads show of the pair: its errors, warnings and doubts."""
        optional = self._optional_failures(loads)
        loads = [each for each in loads if each not in optional]
        failed = [each for each in loads if each.errors]
        errors = [found for each in failed for found in self.blamed(each)]
        errors = errors or self._by_control(failed)
        warnings = [
            replace(found, severity="warning")
            for each in loads
            for text in each.warnings
            if (found := self._explained(text))
        ]
        doubts = [] if errors else [*self._masked(loads), *self._others(failed, len(loads))]
        notes = (_not_imported(each, "the package does without it") for each in optional)
        return list(dict.fromkeys((*errors, *warnings, *doubts, *notes)))

    def _optional_failures(self, loads: Sequence[Load]) -> list[Load]:
        """Modules that seem to be loaded on demand and refuse the provider, while others import."""
        taken, variants = self.taken, self.plan.variants
        names = (
            name for each in capable(NumbersItsAbi) for name in each.on_demand(taken.of(each.name))
        )
        on_demand = {imported_name(name, variants) for name in names}
        if all(each.errors for each in loads):
            return []
        optional = (each for each in loads if each.name in on_demand)
        return [each for each in optional if any(map(self._names_it, each.errors))]

    def blamed(self, load: Load) -> list[Finding]:
        """The findings for errors that a contract explains, or that name the provider."""
        found = [finding for text in load.errors if (finding := self._explained(text))]
        if not found and self._is_unexplained(load) and any(map(self._names_it, load.errors)):
            cause = f"{load.name}: {_short(load.errors[-1])}"
            return [Finding(IMPORT_FAILS, "break", load.name, cause=cause, fix=REBUILD)]
        return found

    @cached_property
    def _packages(self) -> set[str]:
        shipped = (*self.provider.extension_modules, *self.provider.python_modules)
        needed = (need.module for need in self.taken.needs if need.module)
        return {name.partition(".")[0] for name in (*shipped, *needed)}

    def _explained(self, error: str) -> Finding | None:
        found = (
            each.explain(_short(error), self.taken, self._packages)
            for each in capable(ExplainsErrors)
        )
        return next(filter(None, found), None)

    def _is_unexplained(self, load: Load) -> bool:
        """Whether a binary failed in a way that no contract knows, and not for lack of a module."""
        is_known = any(_ABSENT_MODULE.match(text) or _culprit(text) for text in load.errors)
        return load.is_binary and not is_known

    def _names_it(self, error: str) -> bool:
        """Whether an error has a name of the provider's, or a C++ type that it defines."""
        if _ABSENT_SYMBOL.match(error):
            return False
        if (_words_of(self.provider) - _words_of(self.consumer)) & _words(_PATH.sub("", error)):
            return True
        types = [name.split("::") for name in _QUALIFIED_NAME.findall(error)]
        mangled = [
            "".join(f"{len(part)}{part}" for part in parts) for parts in types if parts[0] != "std"
        ]
        files = self.provider.binaries() if mangled else ()
        return any(holds(file.data, f"N{name}E".encode()) for file in files for name in mangled)

    def _by_control(self, failed: Sequence[Load]) -> list[Finding]:
        """The failures of packages and binaries that load with another release of the provider."""
        suspects = [
            each
            for each in failed
            if each.name in self.plan.packages
            or (self._is_unexplained(each) and not self._is_unrelated(each.errors[0]))
        ]
        release, loads = (self.control() if suspects else None) or ("", ())
        working = {each.name for each in loads if not each.errors}
        return [
            Finding(IMPORT_FAILS, "break", each.name, cause=cause, fix=REBUILD)
            for each in suspects
            if each.name in working
            for cause in [f"{each.name}, which loads with {release}: {_short(each.errors[-1])}"]
        ]

    def _masked(self, loads: Sequence[Load]) -> Iterator[Finding]:
        """A doubt for each of the provider's libraries in whose place the host's was loaded."""
        for library in sorted(
            {need.module for need in self.taken.compiled.needs if not need.symbol}
        ):
            if any(each.took_from_host(library) for each in loads):
                yield inconclusive(f"this machine's own {library} was loaded")

    def _others(self, failed: Sequence[Load], tried: int) -> list[Finding]:
        """What follows from failures that are not known to be the provider's doing."""
        names, notes = {each.name for each in failed}, []
        # Where it takes only names, its packages are what has the needs.
        users = self.plan.users or (self.plan.packages if self.taken.needs else ())
        for each in failed:
            is_bystander = bool(users) and each.name not in users
            if is_bystander and not each.is_binary:
                continue
            cause = _short(each.errors[0])
            if third := next(filter(None, map(_culprit, each.errors)), None):
                cause = f"{third}, which is not of {self.provider.name}, is at fault: {cause}"
            is_unrelated = third or (self.plan.users and all(map(self._is_unrelated, each.errors)))
            is_unrelated = is_unrelated or is_a_test(each.name)
            if not (is_unrelated and len(failed) < tried and self._is_covered(each.name, names)):
                blame = Finding(THIRD_PACKAGE, "info", third, cause=cause, fix="mend that first")
                return [inconclusive(cause), *([blame] if third else ())]
            notes.append(_not_imported(each, "modules that did have all its needs", cause))
        return notes

    def _is_covered(self, module: str, failed: Collection[str]) -> bool:
        """Whether modules that did import have all that this one needs of the provider."""
        taken, variants = self.taken.compiled, self.plan.variants
        builds = {name for name in taken.users if imported_name(name, variants) == module}
        return not any(each.module in builds for each in taken.unread) and all(
            any(
                imported_name(other, variants) not in failed
                and variant_of(other, variants) in (None, variant_of(build, variants))
                for other in need.used_by
            )
            for need in taken.needs
            for build in builds.intersection(need.used_by)
        )

    def _is_unrelated(self, error: str) -> bool:
        """Whether the error is known not to be the provider's doing. Most errors do not tell."""
        if absent := _ABSENT_MODULE.fullmatch(error) or _CIRCULAR.match(error):
            return not is_under(absent["module"], self._packages)
        absent = _ABSENT_SYMBOL.fullmatch(error)
        if not absent or any(name.lower() in absent["symbol"].lower() for name in self._packages):
            return False
        # Any library that the module links to may be the provider's, or come with it. One that
        # links to none expects the symbol of whatever has been loaded before it.
        linkage = self._linkages.get(_short(absent["path"]))
        return linkage is not None and all(
            any(each.is_runtime(library) for each in capable(LinksLibraries))
            for library in linkage.needed
        )

    @cached_property
    def _linkages(self) -> dict[str, Linkage]:
        return read_linked(self.consumer).binaries


def _not_imported(load: Load, why_harmless: str, error: str = "") -> Finding:
    cause = f"{load.name} did not import, but {why_harmless}: {error or _short(load.errors[0])}"
    fix = "install or import what it lacks, if you use it"
    return Finding("module-not-imported", "info", load.name, cause=cause, fix=fix)


def _culprit(error: str) -> str | None:
    return next(filter(None, (each.culprit(error) for each in capable(ExplainsErrors))), None)


def _words(text: str) -> set[str]:
    return set(re.findall(r"[a-z][a-z0-9]{2,}", text.lower()))


def _words_of(package: LocalPackage) -> set[str]:
    """Its name, and the top-level packages of its modules, in words."""
    tops = {name.partition(".")[0] for name in package.extension_modules}
    return _words(" ".join([package.name, *tops])) - _COMMON_WORDS


def _short(error: str) -> str:
    return _PATH.sub("", error)


def inconclusive(cause: str) -> Finding:
    """The doubt that a real import leaves when it could not tell."""
    fix = "fix that, or leave out --confirm"
    return unknown(None, f"the real import could not tell: {cause}", fix)


def reconciled(on_paper: Fit, real: Fit) -> Fit:
    """Join two verdicts. A real import wins, but for a warning, which a package may filter out.

    What is declared, and what is known of changed types, stands in any case.
    """
    binding = on_paper.binding
    seen = (each for each in on_paper.findings if each not in binding)
    on_paper = dataclasses.replace(on_paper.with_findings(seen), binding=())
    if real.verdict == "unknown":
        findings = [*map(_after_confirming, on_paper.findings), *real.findings]
    elif real.verdict == on_paper.verdict or (on_paper.verdict, real.verdict) == ("risky", "ok"):
        findings = [
            *on_paper.findings,
            *(each for each in real.findings if each.severity == "info"),
        ]
    elif on_paper.verdict == "unknown" or any(each.rule == IMPORT_FAILS for each in real.findings):
        findings = list(real.findings)
    else:
        cause = (
            f"reading the binaries gave `{on_paper.verdict}`, and importing gave `{real.verdict}`"
        )
        fix = "report this pair to abipin"
        findings = [*real.findings, Finding("verdict-differs", "info", None, cause=cause, fix=fix)]
    joined = on_paper.with_findings(findings).bound_by(binding)
    return dataclasses.replace(joined, confirmed=real.verdict)


def _after_confirming(finding: Finding) -> Finding:
    fix = "import it where it is used, to see whether it works"
    return replace(finding, fix=fix) if finding.fix == TRY_CONFIRM else finding
