"""Installing the files under trial with the commands that their users are given."""

import os
import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

import msgspec
from msgspec.structs import replace
from packaging.requirements import Requirement
from packaging.version import Version

from abipin.cache import cache_root, is_offline
from abipin.config.model import Project
from abipin.errors import AbipinError, UnsolvableError
from abipin.files import scratch_folder, sha256_of
from abipin.manifest import Check, Kind
from abipin.net.pip_config import pip_settings
from abipin.net.urls import local_path
from abipin.packages.package import Artifact
from abipin.platforms import NOARCH, Cell, host_platform, host_python, is_windows, python_variant
from abipin.specs import admits, admits_build, name_of
from abipin.toolchain.conda import python_in
from abipin.toolchain.environments import Environment, install_into, throwaway_environment
from abipin.toolchain.micromamba import Micromamba, SolvedPackage
from abipin.toolchain.runners import Runner, runner_for, windows_path

INSTALLS = "installs"
_TRIED_WITHOUT = "so it was tried without"


@dataclass(frozen=True)
class InstallOptions:
    """What the destination of a package changes about its trial."""

    in_full: bool = False  # whether the line's `large_requirements` are installed too
    served: str | None = None  # the URL of its index or channel, if that holds a requirement
    python: str | None = None  # for a package that fits any


class _Record(msgspec.Struct):
    """Of a file in conda-meta, which is mostly a list of paths, what names the package."""

    name: str
    sha256: str | None = None


class MetapackageWaits(AbipinError):
    """A conda metapackage is sound, but the channels do not yet have all that it requires."""


def is_uninstallable(checks: Sequence[Check]) -> bool:
    """Whether a package could be tried only without something that it requires."""
    return any(each.name == INSTALLS and _TRIED_WITHOUT in each.detail for each in checks)


def install_command(
    project: Project, version: Version, kind: Kind, url: str, names: Sequence[str]
) -> list[str]:
    """The command that installs a release's packages from the index or channel at `url`.

    Each is named, since a metapackage admits later binaries.
    """
    specs = [f"{name}=={version}" for name in reversed(names)]
    if kind == "wheel":
        libraries = project.line(version).library_wheels
        undeclared = project.provider.undeclared_by(str(version))
        return ["pip", "install", "--extra-index-url", url, *specs, *libraries, *undeclared]
    channels = dict.fromkeys((url, *project.provider.channels))
    options = [word for channel in channels for word in ("-c", channel)]
    return ["micromamba", "create", "-n", project.provider.name, *options, *specs]


@dataclass
class Installed:
    """An environment that holds the packages under trial, and how it got them."""

    runner: Runner
    prefix: Path
    python: Path
    check: Check
    variables: dict[str, str] = field(default_factory=dict)  # as activating it would set them
    has_libraries: bool = True  # False where the channels lack them for an emulated platform


@contextmanager
def wheel_environment(
    project: Project, wheels: Sequence[Artifact], python: str, options: InstallOptions
) -> Iterator[Installed]:
    """Install `wheels`, binaries first, with pip."""
    with throwaway_environment(python, wheels[0].platform) as environment:
        how = _install_wheels(project, wheels, environment, options.served)
        check = Check(INSTALLS, "passed", f"{how}, on Python {python}")
        installed = Installed(environment.runner, environment.prefix, environment.python, check)
        if not _holds(environment, wheels[0]):
            installed.check = _taken_elsewhere("pip", wheels[0])
            environment.uninstall([wheels[0].name])
            environment.install([wheels[0].path])
        cell = Cell(environment.runner.platform, python)
        if lacking := _undeclared(project, wheels[0], cell):
            note = f"With pip on {cell.platform}, also install {shlex.join(lacking)}: this release "
            note += "needs it, and does not say so."
            installed.check = replace(installed.check, note=note)
        yield installed


class CondaEnvironment:
    """Packages, binaries first, and what they require, installed with micromamba.

    The line's `large_requirements` are solved for. Unless `options.in_full`, its
    `library_wheels` then take their place.
    """

    def __init__(
        self,
        root: Path,
        channel: Path,
        project: Project,
        packages: Sequence[Artifact],
        options: InstallOptions,
    ) -> None:
        self._project, self._packages = project, packages
        self._version = Version(packages[0].version)
        self._line = project.line(self._version)
        self._large = () if options.in_full else self._line.large_requirements
        runner = runner_for(packages[0].platform)
        self._cell = Cell(runner.platform, packages[0].python or options.python or host_python())
        self._micromamba = Micromamba(
            root, runner.platform, [package.path.name for package in packages]
        )
        self.channel = channel
        served = [_without_spaces(options.served, channel)] if options.served else []
        self.channels = [channel.as_uri(), *served, *project.provider.channels]
        names = [package.name for package in packages]
        self._command = install_command(project, self._version, "conda", self.channels[0], names)[
            1:
        ]
        after_first = self._command.index(self.channels[0]) + 1
        self._command[after_first:after_first] = [word for url in served for word in ("-c", url)]
        prefix = root / "envs" / project.provider.name
        if packages[0].platform == NOARCH:  # or else the solver takes the newest
            self._command.insert(-1, f"python {python_variant(self._cell.python)}")
        check = Check(INSTALLS, "passed", f"with micromamba, on Python {self._cell.python}")
        python, variables = python_in(prefix, runner.platform), _activation(prefix, runner.platform)
        self.installed = Installed(runner, prefix, python, check, variables)
        self._install()
        runner.python_of(prefix)

    def add(self, *specs: str) -> None:
        """Install more packages beside those under trial."""
        hashes = self._hashes()
        is_met = set(specs) <= {*self._command, *hashes}
        self._command += [spec for spec in specs if spec not in self._command]
        if is_met:
            return
        # Under another name, so that the solution is whole though the environment may not be.
        solution = self._micromamba.solve([*self._command[:2], "solving", *self._command[3:]])
        present = set(hashes.values())
        left_out = {*self._large, *(package.name for package in self._packages)}
        new = [each for each in solution if each.sha256 not in present]
        if new := [each for each in new if each.name not in left_out]:
            self._micromamba.link(self.installed.prefix, new)
            self.installed.runner.python_of(self.installed.prefix)

    def meets(self, specs: Sequence[str]) -> bool:
        """Whether this environment is itself a solution for the specs, at any channel priority."""
        hashes = self._hashes()
        is_solved = self.installed.check.status == "passed" and len(self.channels) <= 2
        if not is_solved or any(hashes.get(each.name) != each.sha256 for each in self._packages):
            return False
        own = {each.name: each for each in self._packages}
        return all(
            (package := own.get(name_of(spec)))
            and admits(spec, package.version)
            and admits_build(spec, package.build)
            for spec in specs
        )

    def _install(self) -> None:
        installed, binaries = self.installed, self._packages[0]
        try:
            solution = self._micromamba.solve(self._command) if self._large else []
            if large := [each.name for each in solution if each.name in self._large]:
                self._install_without(large, solution)
            else:
                self._micromamba.run(self._command)
        except UnsolvableError as error:
            if len(self._packages) > 1:
                self._require_solvable(self._own_requirements())
                raise MetapackageWaits(
                    f"it is left out, since it cannot be installed yet: {error}",
                    "run this again once the destination or provider.channels have that",
                ) from None
            if not (absent := self._unmirrored_libraries()):
                raise
            self._install_without_libraries(absent)
            detail = f"{error}, {_TRIED_WITHOUT} {', '.join(absent)} and is left out"
            installed.check = Check(INSTALLS, "warning", detail)
            installed.has_libraries = False
        if self._hashes().get(binaries.name) != binaries.sha256:
            installed.check = _taken_elsewhere("micromamba", binaries)
            self._link_binaries()

    def _own_requirements(self) -> list[str]:
        """What the recipe adds to the metapackage. A fault in these does not pass with time."""
        added = {spec.name for spec in self._project.recipe(self._version).metapackage_run}
        return [text for text in self._packages[-1].requires if name_of(text) in added]

    def _require_solvable(self, specs: Sequence[str]) -> None:
        if specs:
            channels = [word for channel in self.channels for word in ("-c", channel)]
            self._micromamba.solve(["create", "-n", "solving", *channels, *specs])

    def _unmirrored_libraries(self) -> list[str]:
        """The line's libraries that the channels carry, but not for this emulated platform.

        A mirror often leaves out the large packages of other platforms than its users'.
        """
        from abipin.channel.solve import Solver  # slow to import, and a rerun has no use for it

        if not self.installed.runner.emulator:
            return []
        solver = Solver(self.channels)
        libraries = {spec.name for spec in self._project.recipe(self._version).run}
        required = libraries & set(map(name_of, self._packages[0].requires))
        absent = sorted(n for n in required if not solver.available(n, [self._cell.platform]))
        return absent if any(solver.available(n, [host_platform()]) for n in absent) else []

    def _install_without_libraries(self, absent: Sequence[str]) -> None:
        """Install the binaries with all else that they require."""
        installed, binaries = self.installed, self._packages[0]
        # For another platform, micromamba has left its settings there.
        shutil.rmtree(installed.prefix, ignore_errors=True)
        undeclared = _undeclared(self._project, binaries, self._cell)
        renamed = self._project.build.conda_names
        left_out = {*absent, *(renamed.get(name, name) for name in map(name_of, undeclared))}
        rest = [text for text in binaries.requires if name_of(text) not in left_out]
        self._command[-1:] = [text for text in rest if not text.startswith("__")]
        self._micromamba.run(self._command)
        self._link_binaries()
        if undeclared:
            installed.runner.python_of(installed.prefix)
            site = min(installed.prefix.glob("[Ll]ib/**/site-packages"))
            install_into(site, self._cell, undeclared)  # the channels may lack these too

    def _install_without(self, large: Sequence[str], solution: Sequence[SolvedPackage]) -> None:
        """Put the wheels' libraries where the large packages would have put theirs."""
        installed, wheels = self.installed, self._line.library_wheels
        self._micromamba.link(installed.prefix, [p for p in solution if p.name not in large])
        target = installed.prefix / ("Library/bin" if is_windows(self._cell.platform) else "lib")
        with scratch_folder(cache_root() / "scratch") as folder:
            install_into(folder, self._cell, wheels)
            for library in library_files(folder, self._cell.platform):
                shutil.move(library, target / library.name)
        note = (
            f"{', '.join(large)} was solved for and not installed; the libraries for the smoke "
            f"test came from {', '.join(wheels) or 'no wheel'}. A release to a real destination "
            "(--to) is tried with it."
        )
        installed.check = Check(INSTALLS, "passed", installed.check.detail, note=note)

    def _link_binaries(self) -> None:
        binaries = self._packages[0]
        url = (self.channel / binaries.platform / binaries.path.name).as_uri()
        package = SolvedPackage(binaries.name, url, binaries.sha256)
        self._micromamba.link(self.installed.prefix, [package])

    def _hashes(self) -> dict[str, str]:
        """By name, the sha256 of each installed package."""
        files = self.installed.prefix.glob("conda-meta/*.json")
        records = (msgspec.json.decode(file.read_bytes(), type=_Record) for file in files)
        return {record.name: record.sha256 or "" for record in records}


@contextmanager
def conda_environment(
    project: Project, packages: Sequence[Artifact], options: InstallOptions
) -> Iterator[CondaEnvironment]:
    """A throwaway environment with these conda packages, installed as a user would."""
    # micromamba cannot read a channel whose path has a space, as a home folder's may.
    with scratch_folder(cache_root() / "scratch") as root, scratch_folder() as folder:
        channel = _scratch_channel(folder, packages)
        yield CondaEnvironment(root, channel, project, packages, options)


def _without_spaces(url: str, scratch: Path) -> str:
    """A channel's URL as micromamba can read it: a folder is linked to from `scratch`."""
    folder = local_path(url)
    if folder is None or " " not in str(folder):
        return url
    (scratch / "served").symlink_to(folder, target_is_directory=True)
    return (scratch / "served").as_uri()


def _scratch_channel(folder: Path, packages: Sequence[Artifact]) -> Path:
    """An indexed channel that holds only `packages`."""
    from abipin.channel.index import index_channel  # slow to import, and a rerun has no use for it

    for package in packages:
        (folder / package.platform).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(package.path, folder / package.platform / package.path.name)
    index_channel(folder)
    return folder


def library_files(folder: Path, platform: str) -> list[Path]:
    """The shared libraries below a folder that wheels were installed into."""
    patterns = ("*.dll",) if is_windows(platform) else ("lib*.so*", "lib*.dylib")
    return sorted(path for pattern in patterns for path in folder.rglob(pattern))


def _install_wheels(
    project: Project, wheels: Sequence[Artifact], environment: Environment, served: str | None
) -> str:
    """Run the printed command on an index of `wheels`; returns how it was done."""
    version, is_emulated = Version(wheels[0].version), environment.runner.emulator is not None
    also = ["--extra-index-url", served] if served else []
    if is_emulated or is_offline() or not pip_settings().indexes:
        cell = Cell(environment.runner.platform, environment.interpreter.python)
        others = [*project.line(version).library_wheels, *_undeclared(project, wheels[0], cell)]
        environment.install([*(wheel.path for wheel in wheels), *others], index=served)
        why = "from outside the emulator" if is_emulated else "since pip is given no index here"
        return f"with uv, {why}"
    index = environment.prefix.with_name("simple")
    for wheel in wheels:
        (index / wheel.name).mkdir(parents=True)
        shutil.copyfile(wheel.path, index / wheel.name / wheel.path.name)
        link = f'<a href="{quote(wheel.path.name)}">{wheel.path.name}</a>'
        (index / wheel.name / "index.html").write_text(f"<!DOCTYPE html>{link}", encoding="utf-8")
    names = [wheel.name for wheel in wheels]
    command = install_command(project, version, "wheel", index.as_uri(), names)
    environment.pip_install([*command[2:], *also])
    return "with pip"


def _undeclared(project: Project, binaries: Artifact, cell: Cell) -> list[str]:
    """What the release needs in this cell, and does not require."""
    undeclared = map(Requirement, project.provider.undeclared_by(binaries.version))
    return [f"{each.name}{each.specifier}" for each in undeclared if cell.requires(each)]


def _holds(environment: Environment, wheel: Artifact) -> bool:
    """Whether the installed files are the wheel's own."""
    for path, sha256 in wheel.all_digests.items():
        file = environment.site_packages / path
        if ".dist-info/" not in path and not (file.is_file() and sha256_of(file) == sha256):
            return False
    return True


def _taken_elsewhere(installer: str, package: Artifact) -> Check:
    return Check(
        INSTALLS,
        "warning",
        f"{installer} prefers another source's {package.name} {package.version} to this file, "
        "which was then installed by its path",
    )


def _activation(prefix: Path, platform: str) -> dict[str, str]:
    names = (".", "Library/bin", "Scripts") if is_windows(platform) else ("bin",)
    spelt = windows_path(prefix) if is_windows(platform) else str(prefix)
    path = os.pathsep.join([*(str(prefix / name) for name in names), os.environ.get("PATH", "")])
    return {"PATH": path, "PREFIX": spelt, "CONDA_PREFIX": spelt}
