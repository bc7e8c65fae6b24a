"""Pairing each installed consumer with its providers, and having the pairs assessed."""

import dataclasses
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from msgspec.structs import replace

from abipin.compat.assess import assess
from abipin.compat.assessment import Policy
from abipin.compat.attribution.across_packages import share_out
from abipin.compat.judge import Consumer, Fit
from abipin.compat.release_reader import ReleaseReader
from abipin.compat.snapshots import inspect_file
from abipin.config.model import Project, Provider
from abipin.contracts import modules_to_import
from abipin.contracts.base import Inspection
from abipin.contracts.needs import Needs, unmet_extras
from abipin.doctor.environment import InstalledEnvironment
from abipin.doctor.unprovided import absent_requirements, unprovided
from abipin.errors import AbipinError
from abipin.findings import ABI_RULES, PIN_NOT_MET, Finding
from abipin.packages.build_record import Host
from abipin.packages.installed import InstalledPackage
from abipin.packages.snapshot import Snapshot
from abipin.sources.catalog import Catalog
from abipin.sources.catalogs import catalog_of_installed
from abipin.sources.refs import Selection
from abipin.versions import release_version


@dataclass(frozen=True)
class Pair:
    """An installed consumer with one of its providers."""

    package: InstalledPackage
    provider: InstalledPackage | None  # None where nothing installed has what it needs
    taken: Needs
    fit: Fit

    @property
    def unmet_pins(self) -> list[str]:
        """The consumer's requirements that shut the installed provider out."""
        return self.package.unmet_pins(self.provider) if self.provider else []

    @property
    def is_refused(self) -> bool:
        """Whether it is undecided, and the consumer's extras rule the provider out."""
        fit = self.fit
        unmet = fit.verdict == "unknown" and unmet_extras(
            self.taken.requires, fit.provider, fit.version
        )
        return bool(unmet)

    def with_pins_judged(self) -> "Pair":
        """The pair, at best `risky` if a pin is not met: that may know what no binary shows."""
        if not (self.provider and self.unmet_pins) or self.fit.verdict == "fails":
            return self
        cause = (
            f"{self.package.label} requires {', '.join(self.unmet_pins)}, "
            f"which {self.provider.label} does not meet"
        )
        fix = f"install a {self.provider.name} that it admits"
        fit = self.fit.bound_by([Finding(PIN_NOT_MET, "warning", None, cause=cause, fix=fix)])
        return dataclasses.replace(self, fit=dataclasses.replace(fit, verdict="risky"))


Use = tuple[InstalledPackage, Needs]  # a consumer, and what it takes from one provider


def assess_uses(
    uses: Sequence[Use], catalog: Catalog, reader: ReleaseReader, *, compares_types: bool
) -> list[Fit]:
    """The verdict on each use with the catalogue's one release."""
    consumers = [Consumer(each, taken, partial(_host_of, each, reader)) for each, taken in uses]
    policy = Policy(is_attributed=True, compares_types=compares_types)
    return [each.results[0] for each in assess(consumers, catalog, policy, reader)]


def part_note(
    environment: InstalledEnvironment, package: InstalledPackage, who: str, lost: Finding
) -> Finding:
    """The note on a module that does not import, though its package does."""
    place = shlex.quote(str(environment.prefix))
    fix = f"if you use it, run: abipin doctor --package {package.name} {place}"
    return replace(lost, severity="info", cause=f"{who}: {lost.cause}; {fix}", fix=fix)


def _host_of(package: InstalledPackage, reader: ReleaseReader) -> Host | None:
    """Its build record. If that cannot be downloaded, its pin and its binaries are gone by."""
    try:
        return package.host
    except AbipinError as error:
        reader.errors.append(AbipinError(error.cause))  # as no NetworkError, which ends a search
        return None


class Examination:
    """Finds the provider of each need in one environment, and has the pairs judged."""

    def __init__(
        self, project: Project, environment: InstalledEnvironment, *, is_strict: bool = False
    ) -> None:
        """With `is_strict`, one module that does not import is a fault, and no mere note."""
        self._is_strict = is_strict
        self._project, self._environment, self._reader = project, environment, ReleaseReader()
        self.notes: list[Finding] = []  # of what is lacking and may be optional
        self.partly_broken: set[InstalledPackage] = set()  # those with a module that fails

    @property
    def is_complete(self) -> bool:
        """Whether each release and build record that was wanted so far could be read."""
        return not self._reader.errors

    def pairs(self, needs: Mapping[InstalledPackage, Needs], *, compares_types: bool) -> list[Pair]:
        """Every pair of these consumers that takes something, or that a declaration faults."""
        outlines = {each: self._outline(each) for each in self._environment.packages}
        uses: dict[InstalledPackage | None, dict[InstalledPackage, Needs]] = defaultdict(dict)
        for package, own in needs.items():
            for provider, taken in share_out(Consumer(package, own), outlines).items():
                uses[provider][package] = taken
        for provider, package in self._declared_pairs(needs, uses):
            uses[provider].setdefault(package, replace(needs[package], needs=(), unread=()))
        pairs = [pair for use in uses.pop(None, {}).items() for pair in self._unprovided(*use)]
        for provider in filter(None, uses):
            catalog, own_uses = (
                catalog_of_installed(self._project, provider),
                [*uses[provider].items()],
            )
            if not self._is_strict:
                own_uses = self._without_parts(own_uses, provider, catalog)
            fits = assess_uses(own_uses, catalog, self._reader, compares_types=compares_types)
            for (package, taken), fit in zip(own_uses, fits, strict=True):
                if taken.takes_any or fit.verdict != "ok":
                    pairs.append(Pair(package, provider, taken, fit))
        pairs += self._lacking_requirements(needs, pairs)
        return sorted(pairs, key=lambda e: (e.package.name, e.provider.name if e.provider else "~"))

    def _lacking_requirements(
        self, needs: Mapping[InstalledPackage, Needs], pairs: Sequence[Pair]
    ) -> list[Pair]:
        """A pair for each package whose source imports a requirement that is not installed."""
        known = {each.package for each in pairs if each.provider is None and each.fit.breaks}
        return [
            Pair(package, None, Needs(), Fit.of("", "", ()).bound_by(findings))
            for package, own in needs.items()
            if package not in known
            if (findings := list(absent_requirements(package, own, self._environment)))
        ]

    def _without_parts(
        self, uses: Sequence[Use], provider: InstalledPackage, catalog: Catalog
    ) -> list[Use]:
        """The uses without what only some modules need. Those that lack it get a note."""
        parts = [
            (package, Needs(own))
            for package, taken in uses
            if (own := tuple(need for need in taken.needs if need.is_partial))
        ]
        if not self._fit_together(parts, catalog):
            for use in parts:
                self._note_loss(use, provider, catalog)
        return [
            (package, replace(taken, needs=tuple(n for n in taken.needs if not n.is_partial)))
            for package, taken in uses
        ]

    def _fit_together(self, parts: Sequence[Use], catalog: Catalog) -> bool:
        """Whether one import of the provider shows that it has all these names."""
        if len(parts) < 2 or catalog.project.is_configured:  # it declares for each consumer
            return False
        every = Needs(tuple(need for _, taken in parts for need in taken.needs))
        [fit] = assess_uses([(parts[0][0], every)], catalog, self._reader, compares_types=False)
        return not fit.findings

    def _note_loss(self, use: Use, provider: InstalledPackage, catalog: Catalog) -> None:
        package, [fit] = use[0], assess_uses([use], catalog, self._reader, compares_types=False)
        if lost := next((each for each in fit.findings if each.rule in ABI_RULES), None):
            who = f"{package.label} with {provider.label}"
            self.notes.append(part_note(self._environment, package, who, lost))
            self.partly_broken.add(package)

    def _outline(self, package: InstalledPackage) -> Snapshot:
        inspection = Inspection(Provider(package.name), "names")
        return inspect_file(package, inspection, Selection(), self._project.contracts)

    def _declared_pairs(
        self, consumers: Collection[InstalledPackage], used: Collection[InstalledPackage | None]
    ) -> Iterator[tuple[InstalledPackage, InstalledPackage]]:
        """Each provider that a project describes, with each package that requires it.

        One that nothing uses is paired with itself, since it may be listed as broken.
        """
        for provider in self._environment.packages:
            project = self._project.for_provider(provider.name)
            holder = project.binaries_package(release_version(provider.version))
            if not project.is_configured or holder != provider.name:
                continue
            names = set(project.provider.names)
            users = [e for e in consumers if e.name not in names and names & e.pins().required]
            if not (users or provider in used) and provider in consumers:
                users = [provider]
            yield from ((provider, user) for user in users)

    def _unprovided(self, package: InstalledPackage, taken: Needs) -> Iterator[Pair]:
        """The pairs for what no installed package has. Unless it is required, it is optional."""
        is_lacking = bool(self._environment.lacked_by(package))
        libraries = tuple(need for need in taken.needs if not need.symbol)
        names = {need.module for need in libraries}
        rest = replace(
            taken, needs=(*(n for n in taken.needs if n.module not in names),), unread=()
        )
        if rest.needs:
            fit = self._by_import(package, rest)
            if is_lacking or (fit.verdict != "fails" and modules_to_import(rest)):
                yield Pair(package, None, rest, fit)
        findings = list(unprovided(package, libraries, is_lacking))
        self.notes += [each for each in findings if each.severity == "info"]
        if grave := [each for each in findings if each.severity != "info"]:
            yield Pair(package, None, Needs(libraries), Fit.of("", "", grave))
        if taken.unread:
            unread = Needs(unread=taken.unread)
            yield Pair(package, None, unread, self._by_import(package, unread))

    def _by_import(self, package: InstalledPackage, taken: Needs) -> Fit:
        """The verdict with whatever has modules that no installer recorded, as an editable one."""
        return assess_uses(
            [(package, taken)], self._unrecorded, self._reader, compares_types=False
        )[0]

    @cached_property
    def _unrecorded(self) -> Catalog:
        nameless = replace(self._environment.packages[0], name="", version="", record=None)
        return catalog_of_installed(self._project, replace(nameless, site_files=(), other_files=()))
