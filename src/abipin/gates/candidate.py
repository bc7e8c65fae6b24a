"""What a gate is given."""

from dataclasses import dataclass

from packaging.version import Version

from abipin.abi.snapshot import Snapshot
from abipin.artifacts.listing import ListedFile
from abipin.config.model import Line, Project


@dataclass(frozen=True)
class Candidate:
    project: Project
    version: Version
    snapshot: Snapshot
    file: ListedFile | None  # None where only a saved snapshot was given

    @property
    def line(self) -> Line:
        return self.project.line(self.version)

    @property
    def line_name(self) -> str:
        return self.project.line_name(self.version)
