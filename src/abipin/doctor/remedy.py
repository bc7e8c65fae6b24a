"""The pip or conda command that fixes an environment."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, product

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from abipin.artifacts.listing import ListedFile
from abipin.compat.blame import IMPORT_FAILS
from abipin.compat.pair import Consumer, judge
from abipin.compat.snapshots import modules_to_import
from abipin.compat.workers import attempt
from abipin.config.model import Project
from abipin.config.promises import promise
from abipin.contracts import CONTRACTS
from abipin.contracts.needs import unmet_extras
from abipin.doctor.commands import install_command, pip_command, upgrade_command
from abipin.doctor.environment import InstalledEnvironment, InstalledPackage
from abipin.doctor.pairs import Pair
from abipin.doctor.releases import ProviderReleases
from abipin.errors import AbipinError, NetworkError
from abipin.progress import Progress
from abipin.specs import admits, name_of
from abipin.versions import reaches, version_or_none

MAX_RELEASES_TRIED = 12


@dataclass(frozen=True)
class Remedy:
    provider: str | None
    command: str
    checked: bool  # whether the result was found to fit
    note: str


def remedies(
    project: Project, environment: InstalledEnvironment, pairs: Sequence[Pair], progress: Progress
) -> list[Remedy]:
    """A command for each provider that breaks something, which suits its other consumers too."""
    broken = [pair for pair in pairs if pair.fit.breaks or _is_refused(pair)]
    providers = {pair.provider.name: pair.provider for pair in broken if pair.provider}
    found = [
        _RemedySearch(
            project, environment, provider, [each for each in pairs if each.provider is provider]
        ).remedy(progress)
        for provider in providers.values()
    ]
    installed = [package.name for package in environment.packages]
    for pair in {pair.package: pair for pair in broken if not pair.provider}.values():
        consumer = pair.package
        if lacking := pair.consumer.others_than(installed):
            # micromamba does not look at what an installed package requires.
            specs = (e for e in consumer.depends or () if canonicalize_name(name_of(e)) in lacking)
            command = install_command(
                environment, consumer, [f"{consumer.name}=={consumer.version}", *specs]
            )
            found.append(Remedy(None, command, False, f"Installs what {consumer.label} requires."))
        elif unmet := _unmet_pins(environment, [consumer], environment.packages):
            note = f"Installs what {consumer.label} requires."
            found.append(Remedy(None, install_command(environment, consumer, unmet), False, note))
        else:
            note = f"{consumer.label} does not require what it lacks. Install that, or upgrade it."
            found.append(Remedy(None, upgrade_command(environment, [consumer]), False, note))
    return found


def _unmet_pins(
    environment: InstalledEnvironment,
    consumers: Sequence[InstalledPackage],
    providers: Sequence[InstalledPackage],
) -> list[str]:
    pairs = product(consumers, providers)
    pins = (
        pin for each, provider in pairs for pin in each.unmet_pins(provider, environment.python)
    )
    return list(dict.fromkeys(pins))


def _with_only(pair: Pair) -> Consumer:
    """The consumer as if it needed nothing of any other package."""
    return replace(pair.consumer, needs=pair.taken)


def _is_refused(pair: Pair) -> bool:
    """Whether the consumer's own requirements rule the installed provider out."""
    is_undecided = pair.fit.verdict == "unknown"
    return is_undecided and bool(
        unmet_extras(pair.taken.requires, pair.fit.provider, pair.fit.version)
    )


class _RemedySearch:
    def __init__(
        self,
        project: Project,
        environment: InstalledEnvironment,
        provider: InstalledPackage,
        pairs: list[Pair],
    ) -> None:
        self._environment, self._provider, self._pairs = environment, provider, pairs
        self._releases = ProviderReleases(project, environment.python, provider)
        self._project = self._releases.project
        self._installed = version_or_none(provider.version)
        self._unmet = _unmet_pins(environment, environment.packages, [provider])
        self._names = tuple(map(canonicalize_name, self._project.provider.names))

    def remedy(self, progress: Progress) -> Remedy:
        provider, installed = self._provider, self._installed
        is_strangers = provider.is_local and provider.channel is None and not self._project.lines
        if installed is None or is_strangers:
            return self._rebuild(f"{provider.name} is not from an index")
        # Where only a real import showed the fault, reading another release settles nothing.
        if any(each.rule == IMPORT_FAILS for pair in self._pairs for each in pair.fit.findings):
            if not self._unmet and installed in self._required():
                return self._rebuild(f"Its requirements admit {provider.label}")
            return self._unchecked(installed, "as only a real import shows the fault")
        try:
            fitting = self._fitting_release(installed, progress)
        except AbipinError:
            return self._unchecked(installed, "as the releases are out of reach")
        if fitting is None:
            return self._rebuild(f"No release of {provider.name} that was tried fits")
        consumers = ", ".join(pair.package.name for pair in self._pairs)
        note = f"{self._project.binaries_package(fitting)} {fitting} fits {consumers}."
        if fitting.major != installed.major:
            note += f" It is of another major version than the installed {installed}."
        return Remedy(provider.name, self._command(fitting), True, note)

    def _fitting_release(self, installed: Version, progress: Progress) -> Version | None:
        modules = {name for pair in self._pairs for name in modules_to_import(pair.taken)}
        contracts = {name for pair in self._pairs for name in pair.taken.contracts}
        files = self._files()
        for version in islice(_search_order(list(files), installed), MAX_RELEASES_TRIED):
            progress(f"Trying {self._provider.name} {version}", stage=True)
            release = (self._provider.name, str(version))
            candidate = self._releases.candidate(files[version])
            read = partial(candidate.snapshot, modules) if modules else candidate.outline
            snapshot = attempt(partial(read, contracts))
            if isinstance(snapshot, NetworkError):
                raise snapshot
            fits = (
                self._releases.with_declarations(
                    pair,
                    judge(_with_only(pair), pair.taken, *release, snapshot),
                    partial(candidate.declarations, modules, contracts),
                )
                for pair in self._pairs
            )
            if all(fit.verdict == "ok" for fit in fits):
                return version
        return None

    def _files(self) -> dict[Version, ListedFile]:
        """The usable releases that every installed package's requirements admit."""
        project, listed, selection = self._project, self._releases.listed, self._releases.selection
        if isinstance(listed, AbipinError):
            raise listed
        files, required = {}, self._required()
        entries = (each for package in self._environment.packages for each in package.depends or ())
        pins = [each for each in entries if name_of(each) == self._provider.name]
        for release in listed:
            version, file = version_or_none(release.version), release.file_for(selection)
            if version is None or file is None or release.yanked or version.is_prerelease:
                continue
            is_admitted = version in required and all(
                admits(each, release.version) for each in pins
            )
            if is_admitted and not project.is_broken(version):
                files[version] = file
        return files

    def _required(self) -> SpecifierSet:
        required = SpecifierSet()
        for package in self._environment.packages:
            for each in package.requirements(self._environment.python):
                if canonicalize_name(each.name) in self._names and package.name not in self._names:
                    required &= each.specifier
        return required

    def _bounds(self) -> SpecifierSet:
        """What the consumers' binaries show of a release that fits, with none at hand."""
        bounds = SpecifierSet()
        for pair, contract in product(self._pairs, CONTRACTS):
            needs = pair.taken.of(contract.name)
            bounds &= ",".join(contract.bounds(needs, pair.fit.findings, self._provider.version))
        return bounds

    def _command(self, version: Version) -> str:
        """The command that installs a release, with its metapackage where one is installed."""
        project, environment, provider = self._project, self._environment, self._provider
        present = {package.name for package in environment.packages}
        wanted = [
            name
            for name in project.packages(version)
            if name in present or name == project.binaries_package(version)
        ]
        command = install_command(environment, provider, [f"{name}=={version}" for name in wanted])
        if provider.name in wanted or provider.channel is not None or project.is_split(version):
            return command
        return f"{pip_command(environment, 'uninstall', '--yes', provider.name)} && {command}"

    def _unchecked(self, installed: Version, why: str) -> Remedy:
        """A remedy from what is known without the list of releases."""
        required = self._required() & self._bounds()
        if installed in required:
            required &= _away_from(installed, self._project)
        specs = [self._provider.name + ",".join(sorted(set(map(str, required)), reverse=True))]
        if self._unmet and self._provider.channel is not None:
            specs = self._unmet
        command = install_command(self._environment, self._provider, specs)
        note = f"Not checked, {why}: run doctor again afterwards."
        return Remedy(self._provider.name, command, False, note)

    def _rebuild(self, why: str) -> Remedy:
        broken = [pair.package for pair in self._pairs if pair.fit.verdict != "ok"]
        names = [consumer.name for consumer in broken]
        command = upgrade_command(self._environment, broken)
        note = f"{why}. Upgrade {', '.join(names)}, or rebuild against {self._provider.label}."
        return Remedy(self._provider.name, command, False, note)


def _search_order(versions: list[Version], installed: Version) -> Iterator[Version]:
    """The order to try releases in: the neighbours, then the last of each other series.

    Those of the installed major come first, since the rest of the environment is made for it.
    """
    older = sorted((each for each in versions if each < installed), reverse=True)
    newer = sorted(each for each in versions if each > installed)
    last_of_series = {each.release[:2]: each for each in sorted([*older, *newer])}.values()
    distance = {each: rank for side in (older, newer) for rank, each in enumerate(side)}
    leaps = sorted(last_of_series, key=lambda each: (distance[each], each < installed))
    likely = [*newer[:1], *older[:1], *leaps]
    likely.sort(key=lambda each: each.major != installed.major)
    yield from dict.fromkeys([*likely, *sorted(distance, key=distance.__getitem__)])


def _away_from(installed: Version, project: Project) -> str:
    """The other side of the line's boundary, unless the installed release is itself at fault."""
    line = project.line_name_or_none(installed)
    for declared in project.breaks:
        at = declared.version
        is_boundary = declared.kind == "boundary" and project.line_name(at) == line
        if is_boundary and not project.is_broken(installed):
            return f"<{at}" if reaches(installed, at) else promise(project, at).pep440
    return f"!={installed}" if project.is_broken(installed) else f"<{installed}"
