"""Throwaway environments that hold the very files under trial."""

import asyncio
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from abipin.artifacts.artifact import Artifact
from abipin.artifacts.cache import cache_root
from abipin.artifacts.channels import channel_url
from abipin.errors import AbipinError, NetworkError
from abipin.files import scratch_folder
from abipin.toolchain.conda import python_in, python_specs, trust_user_certificates
from abipin.toolchain.environments import throwaway_environment


class UnsolvableError(AbipinError):
    """The indexes or channels answered, and have nothing that meets a requirement."""


class CondaEnvironment:
    """Packages and what they require.

    The packages never pass through a shared cache, where an earlier build of the same name,
    version and build string would be installed in their place.
    """

    def __init__(
        self, folder: Path, packages: Sequence[Artifact], python: str, channels: Sequence[str]
    ) -> None:
        from abipin.channel.index import index_channel  # slow to import, and a rerun needs neither
        from abipin.channel.solve import Solver

        self.prefix, self._private_cache = folder / "env", folder / "packages"
        self._names = [package.name for package in packages]
        self._platform = packages[0].platform
        self._specs = [*self._names, *python_specs(python)]
        for package in packages:
            (folder / "channel" / package.platform).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(package.path, folder / "channel" / package.platform / package.path.name)
        index_channel(folder / "channel")
        trust_user_certificates()
        self._solver = Solver([folder / "channel", *map(channel_url, channels)])
        self._is_installed = False
        self.add()

    @property
    def python(self) -> Path:
        return python_in(self.prefix)

    @property
    def program_folders(self) -> list[Path]:
        names = (".", "Library/bin", "Scripts") if sys.platform == "win32" else ("bin",)
        return [self.prefix / name for name in names]

    def add(self, *specs: str) -> None:
        import rattler

        if self._is_installed and set(specs) <= set(self._specs):
            return
        self._specs += specs
        solution = self._solver.solve(self._specs, self._platform)
        if solution.conflict is not None:
            raise UnsolvableError(_first_cause(solution.conflict), solution.conflict)
        records = list(solution.records)
        others = [record for record in records if record.name.normalized not in self._names]
        steps = [(records, cache_root() / "rattler/pkgs")]
        if not self._is_installed:
            steps = [(others, cache_root() / "rattler/pkgs"), (records, self._private_cache)]
        try:
            for wanted, cache in steps:
                asyncio.run(rattler.install(wanted, self.prefix, cache, show_progress=False))
        except Exception as error:  # rattler's errors share no base class
            cause = " ".join(str(error).split())
            raise NetworkError(f"cannot install {self._names[-1]} ({cause}); try again") from None
        self._is_installed = True


@contextmanager
def conda_environment(
    packages: Sequence[Artifact], python: str, channels: Sequence[str]
) -> Iterator[CondaEnvironment]:
    with scratch_folder(cache_root() / "scratch") as folder:
        yield CondaEnvironment(folder, packages, python, channels)


@contextmanager
def wheel_environment(wheels: Sequence[Artifact], python: str) -> Iterator[Path]:
    """The interpreter of an environment with the wheels and what they require."""
    with throwaway_environment(python) as environment:
        try:
            environment.install([wheel.path for wheel in wheels])
        except AbipinError as error:
            if isinstance(error, NetworkError) or "unsatisfiable" not in str(error):
                raise
            raise UnsolvableError(str(error)) from None
        yield environment.python


def _first_cause(conflict: str) -> str:
    """The line of the solver's tree that names what is missing, else its last."""
    lines = [line.strip(" │└├─.") for line in conflict.splitlines()]
    return next((line for line in lines if "no candidates" in line), lines[-1])
