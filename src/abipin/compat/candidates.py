"""The provider releases that a consumer is checked against, each with a file that suits it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from abipin.artifacts.artifact import Artifact, open_artifact
from abipin.artifacts.listing import ListedFile
from abipin.artifacts.refs import PackageRef, Selection, choose_file, parse_ref
from abipin.artifacts.releases import releases
from abipin.compat.snapshots import Candidate, locate_release, saved_path
from abipin.errors import NotFoundError
from abipin.platforms import host_python, python_fits


@dataclass(frozen=True)
class Skipped:
    provider: str
    version: str
    reason: str


def find_candidates(
    refs: Sequence[str], consumer: Artifact, selection: Selection
) -> tuple[list[Candidate], list[Skipped]]:
    """The releases that `refs` name, and those among them that have no file for the consumer."""
    found: list[Candidate | Skipped] = []
    for text in dict.fromkeys(refs):
        ref = parse_ref(text)
        if isinstance(ref, Path):
            found.append(_local(ref, consumer, selection))
        else:
            found += _published(ref, consumer, selection)
    # Refs may overlap.
    unique = {
        each if isinstance(each, Skipped) else each.files[0].sha256 or each.files[0].url: each
        for each in found
    }.values()
    return (
        [each for each in unique if isinstance(each, Candidate)],
        [each for each in unique if isinstance(each, Skipped)],
    )


def _local(path: Path, consumer: Artifact, selection: Selection) -> Candidate:
    file = locate_release(path, selection)
    name = file.name if saved_path(file) else open_artifact(path).name
    python = _common_python(consumer, file, selection)
    settings = selection.project.for_provider(name).provider
    return Candidate(name, file.version, (file,), python, settings, selection.channels)


def _published(
    ref: PackageRef, consumer: Artifact, selection: Selection
) -> list[Candidate | Skipped]:
    pythons = f"Python {selection.python or f'{consumer.python or 3} or later'}"
    reason = f"no file for {pythons} on {selection.subdir}"
    found: list[Candidate | Skipped] = []
    settings = selection.project.for_provider(ref.name).provider
    for release in releases(ref, selection):
        suitable = [file for file in release.files if _common_python(consumer, file, selection)]
        file = choose_file(suitable, selection)
        if file and (python := _common_python(consumer, file, selection)):
            found.append(
                Candidate(ref.name, release.version, (file,), python, settings, selection.channels)
            )
        else:
            found.append(Skipped(ref.name, release.version, reason))
    if not found:
        raise NotFoundError(f"{ref} matches no release", "check the name and the range")
    if all(isinstance(each, Skipped) for each in found):
        raise NotFoundError(
            f"{ref} has {reason}, as {consumer.name} needs", "choose other releases"
        )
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
