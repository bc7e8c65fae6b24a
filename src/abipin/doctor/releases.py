"""The releases of an installed provider, and the one that each consumer was built against."""

from functools import cached_property, partial

from packaging.version import Version

from abipin.artifacts.hosts import built_against
from abipin.artifacts.listing import ListedFile
from abipin.artifacts.refs import PackageRef, Selection, nearest_file
from abipin.artifacts.releases import Release, releases
from abipin.compat.hazards import NOT_COMPARED, across_breaks, hazards, with_hazards
from abipin.compat.pair import Fit
from abipin.compat.snapshots import Candidate, modules_to_import
from abipin.compat.workers import attempt
from abipin.config.model import Project
from abipin.doctor.environment import InstalledPackage
from abipin.doctor.pairs import Pair
from abipin.errors import AbipinError
from abipin.findings import Finding
from abipin.versions import version_or_none


class ProviderReleases:
    """What the index or channel that a provider came from lists of it. It is asked on first use."""

    def __init__(self, project: Project, python: str, provider: InstalledPackage) -> None:
        self.project, self._provider = project.for_provider(provider.name), provider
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

    def with_types(self, pair: Pair, fit: Fit, *, undeclared: bool = False) -> Fit:
        """A fit of the pair's consumer, with what has changed in its types since it was built.

        Only declared breaks are looked at, unless `undeclared` asks for the other changes too.
        """
        is_asked = pair.package.kind == "conda" and (self.project.breaks or undeclared)
        if not (is_asked and fit.verdict == "ok" and modules_to_import(pair.taken)):
            return fit
        built = attempt(lambda: built_against(pair.package.host, self.project.provider))
        if not isinstance(built, Version):
            why = f"is not known ({built.cause})" if built else "is not recorded"
            return _not_compared(fit, f"the release that it was built with {why}")
        judged = across_breaks(self.project, fit, pair.taken, built, self._find)
        version = version_or_none(fit.version)
        if not undeclared or judged != fit or version is None or version == built:
            return judged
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
