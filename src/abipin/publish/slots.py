"""The places in a release that each need a file."""

from collections.abc import Iterable
from dataclasses import dataclass

from packaging.version import Version

from abipin.artifacts.listing import ListedFile
from abipin.artifacts.matrix import known_cells, line_cells
from abipin.artifacts.platforms import NOARCH, python_fits
from abipin.config.model import Project
from abipin.manifest import Entry


@dataclass(frozen=True)
class Slot:
    """One package in one cell of the matrix. The metapackage has a single one."""

    name: str
    platform: str
    python: str | None

    def __str__(self) -> str:
        return " ".join(filter(None, (self.name, self.platform, self.python)))

    def takes(self, file: Entry | ListedFile) -> bool:
        platforms = (file.platform,) if isinstance(file, Entry) else file.platforms
        fits = self.python is None or python_fits(self.python, file.python, file.or_later)
        return file.name == self.name and self.platform in platforms and fits


def slots_of(project: Project, version: Version, entries: Iterable[Entry]) -> list[Slot]:
    """The release's slots, by the matrix that its `entries` were built with, where they tell."""
    line = project.line(version)
    binaries, *metapackage = project.packages(version)
    built = {cell for entry in entries for cell in entry.matrix}
    if built and f"{NOARCH}/" not in built:
        metapackage = []  # some binaries are released without one
    if not line.pythons:
        slots = [Slot(binaries, platform, None) for platform in line.platforms]
    else:
        cells = [cell for cell in line_cells(line) if f"{cell.platform}/{cell.python}" in built]
        slots = [
            Slot(binaries, cell.platform, cell.python)
            for cell in cells or known_cells(project, version)
        ]
    return slots + [Slot(name, NOARCH, None) for name in metapackage]
