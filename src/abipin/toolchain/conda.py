"""Conda environments, made with py-rattler: the user needs no conda."""

import asyncio
import shutil
from collections.abc import Sequence
from pathlib import Path

from abipin.cache import cache_key, cache_root
from abipin.errors import NetworkError, UnsolvableError
from abipin.files import locked
from abipin.platforms import host_platform, is_windows, python_order
from abipin.sources.channels import named_channel_url

TOOL_CHANNEL = "conda-forge"


def create_environment(
    prefix: Path,
    specs: Sequence[str],
    channels: Sequence[str | Path],
    package_cache: Path | None = None,
    platform: str | None = None,
) -> dict[str, str]:
    """Solve and install, by default for this platform; returns each package's version.

    Packages from folders go through `package_cache`, if one is given: in the shared cache they
    could be mistaken for others of the same name, version and build.
    """
    import rattler

    from abipin.channel.solve import recent_solver

    platform = platform or host_platform()
    solver, wanted = recent_solver(channels, platform == host_platform()), ", ".join(specs)
    solution = solver.solve(specs, platform)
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
            job = rattler.install(
                chosen,
                prefix,
                cache,
                platform=rattler.Subdir(platform),
                show_progress=False,
                client=solver.client,
            )
            asyncio.run(job)
    except Exception as error:  # rattler's errors share no base class
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise NetworkError(f"cannot install {wanted} ({cause})", "check the network") from None
    return solution.versions


def tool_environment(*specs: str, platform: str | None = None) -> Path:
    """A lasting environment of tools from conda-forge, made on first use."""
    prefix = cache_root() / "tools" / cache_key(*filter(None, (specs, platform)))[:12]
    finished = prefix / ".finished"
    with locked(prefix.with_suffix(".lock")):
        if not finished.exists():
            shutil.rmtree(prefix, ignore_errors=True)
            create_environment(prefix, specs, [named_channel_url(TOOL_CHANNEL)], platform=platform)
            finished.touch()
    return prefix


def python_in(prefix: Path, platform: str | None = None) -> Path:
    """The Python of a conda environment."""
    return prefix / ("python.exe" if is_windows(platform or host_platform()) else "bin/python")


def python_specs(python: str) -> tuple[str, ...]:
    """The conda specs that install exactly this Python, free-threaded or not."""
    version = python.removesuffix("t")
    abi = f"cp{python.replace('.', '')}"
    abi += "mu" if version == "2.7" else "m" if python_order(version) < python_order("3.8") else ""
    return (
        f"python {version}.*",
        f"python_abi {version}.* *_{abi}",
    )
