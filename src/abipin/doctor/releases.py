"""The releases of an installed provider, and the one that each consumer was built against."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

from packaging.version import Version

from abipin.artifacts.hosts import built_against
from abipin.artifacts.listing import ListedFile
from abipin.artifacts.refs import PackageRef, Selection, nearest_file
from abipin.artifacts.releases import Release, releases
from abipin.compat.declarations import BuildEvidence, Declarations
from abipin.compat.declared import DeclaredPin, is_admitted
from abipin.compat.hazards import NOT_COMPARED, hazards, with_hazards
from abipin.compat.pair import Fit
from abipin.compat.snapshots import Candidate, modules_to_import
from abipin.compat.workers import attempt
from abipin.config.model import Project
from abipin.contracts.snapshot import Snapshot
from abipin.doctor.environment import InstalledPackage
from abipin.doctor.pairs import Pair
from abipin.errors import AbipinError
from abipin.findings import Finding
from abipin.versions import version_or_none


class ProviderReleases:
    """What the index or channel that a provider came from lists of it. It is asked on first use."""

    def __init__(self, project: Project, python: str, provider: InstalledPackage) -> None:
        self.project, self._provider = project.for_provider(provider.name), provider
        self._python = python
        channels = (provider.channel,) if provider.channel else ()
        self.selection = Selection(python, None, channels, self.project)

    @cached_property
    def listed(self) -> list[Release] | AbipinError:
        name = self.project.provider.name
        ref = PackageRef("pypi" if self._provider.channel is None else "conda", name)
        found = attempt(partial(releases, ref, self.selection))
        return found or AbipinError(f"{ref} is not listed")

    def candidate(self, file: ListedFile) -> Candidate:
        python, channels = self.selection.python, self.selection.channels
        settings = self.project.provider
        return Candidate(self._provider.name, file.version, (file,), python, settings, channels)

    def with_declarations(self, pair: Pair, fit: Fit, reference: Callable[[], Snapshot]) -> Fit:
        """A fit of the pair's consumer, with what the provider's project declares of it."""
        if not self.project.lines:
            return fit
        package, names = pair.package, self.project.provider.names
        pins = [pin for pin in package.pins(self._python) if pin.name in names]
        # A record that is out of reach leaves its pin and its binaries to go by.
        is_asked = self.project.breaks and pair.consumer.needs.is_compiled
        host = attempt(lambda: package.host) if is_asked else None
        host = None if isinstance(host, AbipinError) else host
        evidence = BuildEvidence(host, pins, partial(self._admitted, pins))
        return Declarations(self.project, pair.consumer, pair.taken, evidence, reference).applied(
            fit
        )

    def _admitted(self, pins: Sequence[DeclaredPin]) -> dict[Version, Candidate]:
        if isinstance(self.listed, AbipinError):
            raise self.listed
        versions = (version_or_none(e.version) for e in self.listed if is_admitted(pins, e.version))
        return {
            version: found for version in versions if version and (found := self._find(version))
        }

    def with_types(self, pair: Pair, fit: Fit) -> Fit:
        """A fit of the pair's consumer, with what has changed in its types since it was built."""
        if not (
            pair.package.kind == "conda" and fit.verdict == "ok" and modules_to_import(pair.taken)
        ):
            return fit
        built = attempt(lambda: built_against(pair.package.host, self.project.provider))
        if not isinstance(built, Version):
            why = f"is not known ({built.cause})" if built else "is not recorded"
            return _not_compared(fit, f"the release that it was built with {why}")
        version = version_or_none(fit.version)
        if version is None or version == built:
            return fit
        witness, release = self._find(built), self._find(version)
        if not (witness and release):
            return _not_compared(fit, f"{version if witness else built} was not found")
        found = attempt(partial(hazards, pair.taken, witness, release, "named"))
        return (
            with_hazards(fit, found) if isinstance(found, list) else _not_compared(fit, found.cause)
        )

    def _find(self, version: Version) -> Candidate | None:
        listed = () if isinstance(self.listed, AbipinError) else self.listed
        same = (each for each in listed if version_or_none(each.version) == version)
        file = nearest_file([file for each in same for file in each.files], self.selection)
        return self.candidate(file) if file else None


def _not_compared(fit: Fit, why: str) -> Fit:
    cause, fix = f"its types were not compared: {why}", "try `abipin check` on its package"
    return with_hazards(fit, [Finding(NOT_COMPARED, "info", None, cause=cause, fix=fix)])
