"""Conda environments, made with py-rattler: the user needs no conda."""

import asyncio
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from abipin.artifacts.channels import named_channel_url
from abipin.cache import cache_key, cache_root
from abipin.errors import NetworkError, UnsolvableError
from abipin.files import locked
from abipin.platforms import host_platform

TOOL_CHANNEL = "conda-forge"


def create_environment(
    prefix: Path,
    specs: Sequence[str],
    channels: Sequence[str | Path],
    package_cache: Path | None = None,
) -> dict[str, str]:
    """Solve and install; returns each installed package's version.

    Packages from folders go through `package_cache`, if one is given: in the shared cache they
    could be mistaken for others of the same name, version and build.
    """
    import rattler

    from abipin.channel.solve import Solver

    solver, wanted = Solver(channels, for_host=True), ", ".join(specs)
    solution = solver.solve(specs, host_platform())
    if solution.conflict is not None:
        cause = f"no conda environment has {wanted} ({solution.first_cause})"
        raise UnsolvableError(cause, "check the channels", detail=solution.conflict)
    records, shared = list(solution.records), cache_root() / "rattler/pkgs"
    steps = [(records, shared)]
    if package_cache:
        remote = [record for record in records if not str(record.url).startswith("file:")]
        steps = [(remote, shared), (records, package_cache)]
    try:
        for chosen, cache in steps:
            job = rattler.install(chosen, prefix, cache, show_progress=False, client=solver.client)
            asyncio.run(job)
    except Exception as error:  # rattler's errors share no base class
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise NetworkError(f"cannot install {wanted} ({cause})", "check the network") from None
    return solution.versions


def tool_environment(*specs: str) -> Path:
    """A lasting environment of tools from conda-forge, made on first use."""
    prefix = cache_root() / "tools" / cache_key(specs)[:12]
    finished = prefix / ".finished"
    with locked(prefix.with_suffix(".lock")):
        if not finished.exists():
            shutil.rmtree(prefix, ignore_errors=True)
            create_environment(prefix, specs, [named_channel_url(TOOL_CHANNEL)])
            finished.touch()
    return prefix


def python_in(prefix: Path) -> Path:
    return prefix / ("python.exe" if sys.platform == "win32" else "bin/python")


def python_specs(python: str) -> tuple[str, ...]:
    version = python.removesuffix("t")
    abi = f"cp{python.replace('.', '')}"
    return (
        f"python {version}.*",
        f"python_abi {version}.* *_{abi}{'m' if version == '3.7' else ''}",
    )
