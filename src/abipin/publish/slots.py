"""The places in a release that each need a file."""

from collections.abc import Iterable
from dataclasses import dataclass

from packaging.version import Version

from abipin.artifacts.listing import ListedFile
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


def slots_of(project: Project, version: Version) -> list[Slot]:
    line = project.line(version)
    binaries, *metapackage = project.packages(version)
    pythons: Iterable[str | None] = line.pythons or (None,)
    slots = [Slot(binaries, platform, python) for platform in line.platforms for python in pythons]
    return slots + [Slot(name, NOARCH, None) for name in metapackage]
