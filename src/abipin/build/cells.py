"""The build matrix: line, platform and Python."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from packaging.version import Version

from abipin.artifacts.platforms import host_platform, parse_platform, parse_python
from abipin.config.model import Project
from abipin.errors import AbipinError
from abipin.manifest import Kind

KINDS: tuple[Kind, ...] = ("wheel", "conda")


@dataclass(frozen=True)
class Machine:
    """A platform, by the names that other tools have for it."""

    wheel_tag: str  # as in cibuildwheel's identifiers
    runner: str  # GitHub's
    selector: str  # in a recipe
    sys_platform: str
    system: str
    processor: str


MACHINES = {
    "linux-64": Machine(
        "manylinux_x86_64", "ubuntu-24.04", "linux and x86_64", "linux", "Linux", "x86_64"
    ),
    "linux-aarch64": Machine(
        "manylinux_aarch64", "ubuntu-24.04-arm", "linux and aarch64", "linux", "Linux", "aarch64"
    ),
    "linux-ppc64le": Machine(
        "manylinux_ppc64le", "self-hosted", "linux and ppc64le", "linux", "Linux", "ppc64le"
    ),
    "win-64": Machine("win_amd64", "windows-2022", "win", "win32", "Windows", "AMD64"),
    "osx-64": Machine(
        "macosx_x86_64", "macos-15-intel", "osx and x86_64", "darwin", "Darwin", "x86_64"
    ),
    "osx-arm64": Machine("macosx_arm64", "macos-15", "osx and arm64", "darwin", "Darwin", "arm64"),
}


@dataclass(frozen=True)
class Cell:
    platform: str
    python: str

    def __str__(self) -> str:
        return f"{self.platform}, Python {self.python}"

    @property
    def identifier(self) -> str:
        """cibuildwheel's name for the cell."""
        return f"cp{self.python.replace('.', '')}-{MACHINES[self.platform].wheel_tag}"


def require_line(project: Project, name: str) -> str:
    if name not in project.lines:
        raise AbipinError(
            f"{project.file}: has no line '{name}'; use one of {', '.join(project.lines)}"
        )
    return name


def cells_of(project: Project, line_name: str) -> list[Cell]:
    line = project.lines[require_line(project, line_name)]
    return [Cell(platform, python) for platform in line.platforms for python in line.pythons]


def matrix(project: Project, line_names: Sequence[str] = ()) -> Iterator[dict[str, str]]:
    """One entry a job, as a GitHub Actions matrix includes them."""
    for name in line_names or project.lines:
        for cell in cells_of(project, name):
            for kind in KINDS:
                yield {
                    "line": name,
                    "platform": cell.platform,
                    "python": cell.python,
                    "kind": kind,
                    "identifier": cell.identifier,
                    "runner": MACHINES[cell.platform].runner,
                }


def chosen_cells(
    project: Project, version: Version, pythons: Sequence[str], platform: str | None = None
) -> list[Cell]:
    """The cells that --python (where `all` is the line's) and --platform name; none by default."""
    if platform and parse_platform(platform) != host_platform():
        raise AbipinError(
            f"a {platform} package is gated and tried by importing it, which this "
            f"{host_platform()} machine cannot do; run `abipin build` on a {platform} machine"
        )
    named = [
        python
        for text in pythons
        for python in (project.line(version).pythons if text == "all" else [parse_python(text)])
    ]
    return [Cell(host_platform(), python) for python in dict.fromkeys(named)]
