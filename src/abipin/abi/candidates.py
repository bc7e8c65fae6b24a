"""The provider releases that a consumer is checked against, each with a file that suits it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from abipin.abi.providers import snapshot_of_file
from abipin.abi.snapshot import Snapshot, is_snapshot_file, load_snapshot
from abipin.artifacts.artifact import Artifact, open_artifact
from abipin.artifacts.listing import ListedFile
from abipin.artifacts.platforms import host_python, python_fits
from abipin.artifacts.refs import PackageRef, Selection, choose_file, parse_ref
from abipin.artifacts.releases import locate_binaries, releases
from abipin.config.load import provider_settings
from abipin.config.model import Provider
from abipin.errors import NotFoundError

# Modules that releases import without requiring them, because nearly every environment had them.
TAKEN_FOR_GRANTED = {
    "distutils": "setuptools<81",
    "pkg_resources": "setuptools<81",
    "setuptools": "setuptools<81",
    "packaging": "packaging",
    "typing_extensions": "typing-extensions",
    "numpy": "numpy",
}


@dataclass(frozen=True)
class Candidate:
    provider: str  # as the user named it
    version: str
    source: ListedFile | Snapshot
    python: str
    settings: Provider
    channels: tuple[str, ...] = ()

    @property
    def yanked(self) -> bool:
        return isinstance(self.source, ListedFile) and self.source.yanked

    def snapshot(self, wanted: Iterable[str]) -> Snapshot:
        """A snapshot that has imported those of the `wanted` modules that the release ships."""
        if isinstance(self.source, Snapshot):
            return self.source
        take = partial(snapshot_of_file, self.source, self.python, channels=self.channels)
        provider, wanted = self.settings, set(wanted)
        snapshot = take(provider=provider)
        if also := tuple(sorted(wanted.intersection(snapshot.other_modules))):
            snapshot = take(provider=provider, also=also)
        while more := _undeclared(snapshot, wanted).difference(provider.import_requirements):
            requirements = (*provider.import_requirements, *sorted(more))
            provider = replace(provider, import_requirements=requirements)
            snapshot = take(provider=provider, also=also)
        return snapshot


@dataclass(frozen=True)
class Skipped:
    provider: str
    version: str
    reason: str


def find_candidates(
    refs: Sequence[str], consumer: Artifact, selection: Selection
) -> tuple[list[Candidate], list[Skipped]]:
    found: list[Candidate | Skipped] = []
    for text in dict.fromkeys(refs):
        ref = parse_ref(text)
        if isinstance(ref, Path):
            found.append(_local(ref, consumer, selection))
        else:
            found += _published(ref, consumer, selection)
    unique = {_identity(each): each for each in found}.values()
    return (
        [each for each in unique if isinstance(each, Candidate)],
        [each for each in unique if isinstance(each, Skipped)],
    )


def _undeclared(snapshot: Snapshot, wanted: set[str]) -> set[str]:
    """The requirements for lack of which wanted modules could not be imported."""
    errors = [module.error or "" for name, module in snapshot.modules.items() if name in wanted]
    return {
        requirement
        for module, requirement in TAKEN_FOR_GRANTED.items()
        if any(f"No module named '{module}'" in error for error in errors)
    }


def _local(path: Path, consumer: Artifact, selection: Selection) -> Candidate:
    if is_snapshot_file(path):
        saved = load_snapshot(path)
        return Candidate(
            saved.name, saved.version, saved, saved.python, provider_settings(saved.name)
        )
    file = locate_binaries(path, selection)
    python = _common_python(consumer, file, selection) or file.python or host_python()
    name = open_artifact(path).name
    return Candidate(name, file.version, file, python, provider_settings(name), selection.channels)


def _published(
    ref: PackageRef, consumer: Artifact, selection: Selection
) -> list[Candidate | Skipped]:
    pythons = f"Python {selection.python or f'{consumer.python or 3} or later'}"
    reason = f"no file for {pythons} on {selection.subdir}"
    found: list[Candidate | Skipped] = []
    settings = provider_settings(ref.name)
    for release in releases(ref, selection):
        suitable = [file for file in release.files if _common_python(consumer, file, selection)]
        file = choose_file(suitable, selection)
        if file and (python := _common_python(consumer, file, selection)):
            found.append(
                Candidate(ref.name, release.version, file, python, settings, selection.channels)
            )
        else:
            found.append(Skipped(ref.name, release.version, reason))
    if not found:
        raise NotFoundError(f"{ref} matches no release; check the name and the range")
    if all(isinstance(each, Skipped) for each in found):
        raise NotFoundError(f"{ref} has {reason}, as {consumer.name} needs; choose other releases")
    return found


def _common_python(consumer: Artifact, file: ListedFile, selection: Selection) -> str | None:
    """A Python that both can be installed for."""
    choices = (
        [selection.python] if selection.python else [host_python(), file.python, consumer.python]
    )
    for python in filter(None, choices):
        if all(python_fits(python, each.python, each.or_later) for each in (consumer, file)):
            return python
    return None


def _identity(found: Candidate | Skipped) -> object:
    """Refs may overlap."""
    if isinstance(found, Skipped):
        return found
    if isinstance(found.source, Snapshot):
        return id(found.source)
    return found.source.sha256 or found.source.url
