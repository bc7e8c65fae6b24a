"""What is published or staged of one version, cell by cell, and staging in its place."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from abipin.artifacts.artifact import Artifact
from abipin.artifacts.indexes import wheels_on_page
from abipin.artifacts.platforms import Cell
from abipin.errors import NotFoundError
from abipin.manifest import Check, Entry, Kind, Manifest, read_manifest
from abipin.publish import staging
from abipin.publish.layout import manifest_file
from abipin.publish.staging import Held


@dataclass(frozen=True)
class Shelf:
    out: Path
    version: Version
    build_number: int  # of the conda packages; those of another do not count
    entries: Sequence[Entry]  # the published ones, a remote destination's first

    @classmethod
    def read(
        cls, out: Path, version: Version, build_number: int, remote: Manifest | None
    ) -> "Shelf":
        manifests = filter(None, (remote, read_manifest(manifest_file(out))))
        entries = [entry for manifest in manifests for entry in manifest.of_version(version)]
        return cls(out, version, build_number, entries)

    def published(self, kind: Kind, name: str, platform: str, python: str) -> Entry | None:
        for entry in self.entries:
            is_current = kind == "wheel" or entry.build_number == self.build_number
            if is_current and _fills(entry, kind, name, platform, python):
                return entry
        return None

    def on_disk(self, entry: Entry) -> Artifact | None:
        copies = (*staging.published(self.out, self.version), *self._staged())
        same = (held for held in copies if held.entry.sha256 == entry.sha256 and held.is_intact)
        return next((held.artifact() for held in same), None)

    def wheel(self, entry: Entry, indexes: Sequence[str]) -> Artifact:
        """A published wheel, from the output folder or else from where it is served."""
        if found := self.on_disk(entry):
            return found
        for index in indexes:
            for file in wheels_on_page(f"{index.rstrip('/')}/{entry.name}/", entry.name):
                if file.sha256 == entry.sha256:
                    return file.fetch()
        raise NotFoundError(f"{entry.filename}: is published but cannot be had; restore the file")

    def stage(
        self, artifact: Artifact, checks: Sequence[Check], cell: Cell, matrix: Sequence[Cell]
    ) -> Held | None:
        """Make `artifact` the cell's only staged file, unless another one is published."""
        place = (artifact.kind, artifact.name, cell.platform, cell.python)
        for held in self._staged():
            if _fills(held.entry, *place) and held.entry.sha256 != artifact.sha256:
                staging.unstage(held)
        published = self.published(*place)
        if published and published.sha256 != artifact.sha256:
            return None
        return staging.stage(self.out, artifact, checks, matrix)

    def unstage(self, platform: str, python: str, *, metapackage: bool) -> None:
        for held in self._staged():
            is_wanted = metapackage or held.entry.platform == platform
            if is_wanted and staging.fits(held.entry, platform, python):
                staging.unstage(held)

    def _staged(self) -> list[Held]:
        return staging.staged(self.out, self.version)


def _fills(entry: Entry, kind: Kind, name: str, platform: str, python: str) -> bool:
    return (entry.kind, entry.name) == (kind, name) and staging.fits(entry, platform, python)
