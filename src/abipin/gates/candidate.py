"""What a gate is given."""

from dataclasses import dataclass

from packaging.version import Version

from abipin.artifacts.listing import ListedFile
from abipin.config.model import Line, Project
from abipin.contracts.snapshot import Snapshot


@dataclass(frozen=True)
class GateInput:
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
