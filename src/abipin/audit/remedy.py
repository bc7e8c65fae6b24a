"""The pip or conda command that mends an environment."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from abipin.abi.fit import fit
from abipin.abi.providers import snapshot_of_file
from abipin.artifacts.listing import ListedFile
from abipin.artifacts.refs import PackageRef, Selection
from abipin.artifacts.releases import releases
from abipin.audit.doctor import Pair
from abipin.audit.installed import Installation, Package
from abipin.audit.targets import project_for
from abipin.audit.values import Progress
from abipin.config.model import Project
from abipin.config.promises import promise
from abipin.errors import AbipinError, NetworkError
from abipin.versions import reaches, version_or_none

MAX_RELEASES_TRIED = 12


@dataclass(frozen=True)
class Remedy:
    provider: str | None
    command: str
    checked: bool  # whether the result was found to fit
    note: str


def remedies(installation: Installation, pairs: Sequence[Pair], progress: Progress) -> list[Remedy]:
    """One for each provider that breaks something, which suits its other consumers too."""
    broken = [pair for pair in pairs if pair.breaks]
    providers = {pair.provider.name: pair.provider for pair in broken if pair.provider}
    found = [
        _Search(
            installation, provider, [each for each in pairs if each.provider is provider]
        ).remedy(progress)
        for provider in providers.values()
    ]
    for consumer in (pair.consumer for pair in broken if pair.provider is None):
        command = _install(installation, consumer, [f"{consumer.name}=={consumer.version}"])
        found.append(Remedy(None, command, False, f"Installs what {consumer.label} requires."))
    return found


class _Search:
    def __init__(self, installation: Installation, provider: Package, pairs: list[Pair]) -> None:
        self._installation, self._provider, self._pairs = installation, provider, pairs
        self._project = project_for(provider.name)
        self._installed = version_or_none(provider.version)
        self._names = tuple(map(canonicalize_name, self._project.provider.names))

    def remedy(self, progress: Progress) -> Remedy:
        provider, installed = self._provider, self._installed
        is_strangers = provider.is_local and provider.channel is None and not self._project.lines
        if installed is None or is_strangers:
            return self._rebuild(f"{provider.name} is not from an index")
        try:
            fitting = self._fitting_release(installed, progress)
        except AbipinError:
            return self._unchecked(installed)
        if fitting is None:
            return self._rebuild(f"No release of {provider.name} that was tried fits")
        consumers = ", ".join(pair.consumer.name for pair in self._pairs)
        note = f"{self._project.binaries_package(fitting)} {fitting} fits {consumers}."
        return Remedy(provider.name, self._command(fitting), True, note)

    def _fitting_release(self, installed: Version, progress: Progress) -> Version | None:
        modules = {need.module for pair in self._pairs for need in pair.needs.needs}
        files, selection = self._files()
        for version in islice(_search_order(list(files), installed), MAX_RELEASES_TRIED):
            progress(f"trying {self._provider.name} {version}")
            try:
                snapshot = snapshot_of_file(
                    files[version], selection.python, channels=selection.channels
                )
            except NetworkError:
                raise
            except AbipinError:
                continue
            if all(fit(pair.needs, snapshot, modules).verdict == "ok" for pair in self._pairs):
                return version
        return None

    def _files(self) -> tuple[dict[Version, ListedFile], Selection]:
        """The sound releases that every installed package's requirements admit."""
        channel, project = self._provider.channel, self._project
        selection = Selection(self._installation.python, None, (channel,) if channel else ())
        ref = PackageRef("pypi" if channel is None else "conda", project.provider.name)
        listed = releases(ref, selection)
        if not listed:
            raise AbipinError(f"{ref} is not listed")
        files, required = {}, self._required()
        for release in listed:
            version, file = version_or_none(release.version), release.file_for(selection)
            if version is None or file is None or release.yanked or version.is_prerelease:
                continue
            if version in required and not _is_broken(project, version):
                files[version] = file
        return files, selection

    def _required(self) -> SpecifierSet:
        required = SpecifierSet()
        for package in self._installation.packages:
            for each in package.requirements if package.name not in self._names else ():
                if canonicalize_name(each.name) in self._names:
                    required &= each.specifier
        return required

    def _command(self, version: Version) -> str:
        """A metapackage moves with its binaries, and those of a split must not outlive it."""
        project, installation, provider = self._project, self._installation, self._provider
        present = {package.name for package in installation.packages}
        wanted = [
            name
            for name in project.packages(version)
            if name in present or name == project.binaries_package(version)
        ]
        command = _install(installation, provider, [f"{name}=={version}" for name in wanted])
        if provider.name in wanted or provider.channel is not None or project.is_split(version):
            return command
        return f"{_pip(installation, 'uninstall', '--yes', provider.name)} && {command}"

    def _unchecked(self, installed: Version) -> Remedy:
        """From what is known without the list of releases."""
        required = self._required()
        away = _away_from(installed, self._project) if installed in required else ""
        spec = ",".join(sorted({*map(str, required), *filter(None, away.split(","))}, reverse=True))
        command = _install(self._installation, self._provider, [self._provider.name + spec])
        note = "Not checked, as the releases are out of reach: run doctor again afterwards."
        return Remedy(self._provider.name, command, False, note)

    def _rebuild(self, why: str) -> Remedy:
        broken = [pair.consumer for pair in self._pairs if pair.breaks]
        names = [consumer.name for consumer in broken]
        if broken[0].channel is not None:
            command = _conda(self._installation, "update", *names)
        else:
            command = _pip(self._installation, "install", "--upgrade", *names)
        note = f"{why}. Upgrade {', '.join(names)}, or rebuild against {self._provider.label}."
        return Remedy(self._provider.name, command, False, note)


def _search_order(versions: list[Version], installed: Version) -> Iterator[Version]:
    """The neighbours, which mend a slip; then the last of each other series, the nearest first."""
    older = sorted((each for each in versions if each < installed), reverse=True)
    newer = sorted(each for each in versions if each > installed)
    last_of_series = {each.release[:2]: each for each in sorted([*older, *newer])}.values()
    distance = {each: rank for side in (older, newer) for rank, each in enumerate(side)}
    leaps = sorted(last_of_series, key=lambda each: (distance[each], each < installed))
    yield from dict.fromkeys(
        [*newer[:1], *older[:1], *leaps, *sorted(distance, key=distance.__getitem__)]
    )


def _away_from(installed: Version, project: Project) -> str:
    """The other side of the line's boundary, unless the installed release is itself at fault."""
    line = project.line_name_or_none(installed)
    for declared in project.breaks:
        at = declared.version
        is_boundary = declared.kind == "boundary" and project.line_name(at) == line
        if is_boundary and not _is_broken(project, installed):
            return f"<{at}" if reaches(installed, at) else promise(project, at).pep440
    return f"!={installed}" if _is_broken(project, installed) else f"<{installed}"


def _is_broken(project: Project, version: Version) -> bool:
    return any(version in line.broken for line in project.lines.values())


def _install(installation: Installation, package: Package, specs: Sequence[str]) -> str:
    return (_pip if package.channel is None else _conda)(installation, "install", *specs)


def _pip(installation: Installation, *words: str) -> str:
    """An environment that has no pip of its own is reached from outside."""
    python = str(installation.executable)
    has_pip = any(package.name == "pip" for package in installation.packages)
    return shlex.join(
        [*([python, "-m", "pip"] if has_pip else ["pip", "--python", python]), *words]
    )


def _conda(installation: Installation, verb: str, *words: str) -> str:
    return shlex.join(["conda", verb, "--prefix", str(installation.prefix), *words])
