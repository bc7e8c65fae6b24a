"""The pip or conda command that fixes an environment."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from abipin.compat.release_reader import ReleaseReader
from abipin.config.model import Project
from abipin.config.promises import promise
from abipin.confirm.blame import IMPORT_FAILS
from abipin.contracts import capable
from abipin.contracts.capabilities import NumbersItsAbi
from abipin.contracts.needs import unmet_extras
from abipin.doctor.commands import install_command, pip_command, upgrade_command
from abipin.doctor.environment import InstalledEnvironment
from abipin.doctor.pairs import Pair, assess_uses
from abipin.errors import AbipinError, NetworkError
from abipin.packages.installed import UNKNOWN_VERSION, InstalledPackage
from abipin.packages.package import Package
from abipin.packages.requirements import wheel_pins
from abipin.progress import progress
from abipin.sources.catalog import Source
from abipin.sources.catalogs import catalog_of_installed
from abipin.sources.refs import choose_file
from abipin.versions import reaches, release_version

MAX_RELEASES_TRIED = 12


@dataclass(frozen=True)
class Remedy:
    """A command that mends what one provider breaks."""

    provider: str | None
    command: str
    checked: bool  # whether the result was found to fit
    note: str


def remedies(
    project: Project, environment: InstalledEnvironment, pairs: Sequence[Pair]
) -> list[Remedy]:
    """A command for each provider that breaks something, which suits its other consumers too."""
    broken = [pair for pair in pairs if pair.fit.breaks or _is_refused(pair)]
    providers = {pair.provider.name: pair.provider for pair in broken if pair.provider}
    found = [
        _RemedySearch(
            project, environment, provider, [each for each in pairs if each.provider is provider]
        ).remedy()
        for provider in providers.values()
    ]
    for pair in {pair.package: pair for pair in broken if not pair.provider}.values():
        consumer = pair.package
        if lacking := environment.lacked_by(consumer):
            # micromamba does not look at what an installed package requires.
            specs = consumer.pins().on(*lacking).depends if consumer.record else ()
            command = install_command(
                environment, consumer, [f"{consumer.name}=={consumer.version}", *specs]
            )
            found.append(Remedy(None, command, False, f"Installs what {consumer.label} requires."))
        elif unmet := _unmet_pins([consumer], environment.packages):
            note = f"Installs what {consumer.label} requires."
            found.append(Remedy(None, install_command(environment, consumer, unmet), False, note))
        else:
            note = f"{consumer.label} does not require what it lacks. Install that, or upgrade it."
            found.append(Remedy(None, upgrade_command(environment, [consumer]), False, note))
    return found


def _unmet_pins(
    consumers: Sequence[InstalledPackage],
    providers: Sequence[InstalledPackage],
) -> list[str]:
    pairs = product(consumers, providers)
    pins = (pin for each, provider in pairs for pin in each.unmet_pins(provider))
    return list(dict.fromkeys(pins))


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
        self._catalog = catalog_of_installed(project, provider)
        self._project = self._catalog.project
        self._installed = release_version(provider.version)
        self._unmet = _unmet_pins(environment.packages, [provider])
        self._names = tuple(map(canonicalize_name, self._project.provider.names))

    def remedy(self) -> Remedy:
        provider, installed = self._provider, self._installed
        is_strangers = (
            provider.is_local and provider.channel is None and not self._project.is_configured
        )
        if provider.version == UNKNOWN_VERSION or is_strangers:
            return self._rebuild(f"{provider.name} is not from an index")
        # Where only a real import showed the fault, reading another release settles nothing.
        if any(each.rule == IMPORT_FAILS for pair in self._pairs for each in pair.fit.findings):
            if not self._unmet and installed in self._required():
                return self._rebuild(f"Its requirements admit {provider.label}")
            return self._unchecked(installed, "as only a real import shows the fault")
        try:
            fitting = self._fitting_release(installed)
        except AbipinError:
            return self._unchecked(installed, "as the releases are out of reach")
        if fitting is None:
            return self._rebuild(f"No release of {provider.name} that was tried fits")
        consumers = ", ".join(pair.package.name for pair in self._pairs)
        note = f"{self._project.binaries_package(fitting)} {fitting} fits {consumers}."
        if fitting.major != installed.major:
            note += f" It is of another major version than the installed {installed}."
        return Remedy(provider.name, self._command(fitting), True, note)

    def _fitting_release(self, installed: Version) -> Version | None:
        files, uses = self._files(), [(pair.package, pair.taken) for pair in self._pairs]
        compares_types = any(pair.fit.binding for pair in self._pairs)
        reader = ReleaseReader()
        for version in islice(_search_order(list(files), installed), MAX_RELEASES_TRIED):
            progress(f"Trying {self._provider.name} {version}", stage=True)
            catalog = self._catalog.with_only(files[version])
            fits = assess_uses(uses, catalog, reader, compares_types=compares_types)
            is_doubted = any(fit.is_doubted and fit.types_compared is not None for fit in fits)
            if all(fit.verdict == "ok" for fit in fits) and not is_doubted:
                return version
            if error := next((e for e in reader.errors if isinstance(e, NetworkError)), None):
                raise error
        return None

    def _files(self) -> dict[Version, Package]:
        """The usable releases that every installed package's requirements admit."""
        listed, required = Source.of(self._catalog.around(self._provider)), self._required()
        pins = [e.pins().on(self._provider.name) for e in self._environment.packages if e.record]
        return {
            version: file
            for version, files in listed.files.items()
            if (file := choose_file(files, self._catalog.selection)) and not file.yanked
            if not (version.is_prerelease or self._project.is_broken(version))
            if required.contains(version, prereleases=True)
            and all(each.admits(version) for each in pins)
        }

    def _required(self) -> SpecifierSet:
        required = SpecifierSet()
        for package in self._environment.packages:
            pins = wheel_pins(package.requirements(), package.platform, package.python)
            if package.name not in self._names:
                for entry in pins.on(*self._names).depends:
                    required &= Requirement(entry).specifier
        return required

    def _bounds(self) -> SpecifierSet:
        """What the consumers' binaries show of a release that fits, with none at hand."""
        bounds = SpecifierSet()
        for pair, contract in product(self._pairs, capable(NumbersItsAbi)):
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
