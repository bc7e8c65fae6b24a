"""What a gate is given."""

from dataclasses import dataclass

from packaging.version import Version

from abipin.config.model import Line, Project
from abipin.contracts.cython import modules_of
from abipin.contracts.cython.model import Modules
from abipin.packages.package import Package
from abipin.packages.snapshot import Snapshot


@dataclass(frozen=True)
class GateInput:
    project: Project
    version: Version
    snapshot: Snapshot
    file: Package | None  # None where only a saved snapshot was given

    @property
    def offer(self) -> Modules:
        """What importing the candidate, and reading its .pxd files and strings, showed."""
        return modules_of(self.snapshot)

    @property
    def line(self) -> Line:
        """The candidate's line."""
        return self.project.line(self.version)

    @property
    def line_name(self) -> str:
        """The name of the candidate's line."""
        return self.project.line_name(self.version)
