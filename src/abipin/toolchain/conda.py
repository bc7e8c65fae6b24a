"""Conda environments, made with py-rattler: the user needs no conda."""

import asyncio
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from abipin.artifacts.cache import cache_key, cache_root, is_offline
from abipin.artifacts.channels import channel_url
from abipin.artifacts.settings import ca_bundle
from abipin.errors import AbipinError, NetworkError
from abipin.files import locked

TOOL_CHANNEL = "conda-forge"


def trust_user_certificates() -> None:
    """rattler, rattler-build and uv read the CA bundle from this variable alone."""
    if bundle := ca_bundle():
        os.environ.setdefault("SSL_CERT_FILE", bundle)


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
    from rattler.exceptions import SolverError

    trust_user_certificates()
    wanted = ", ".join(specs)

    async def solve_and_install() -> dict[str, str]:
        action = rattler.SourceConfig(
            cache_action="force-cache-only" if is_offline() else "cache-or-fetch"
        )
        client = rattler.Client.default_client()
        records = await rattler.solve(
            [channel_url(channel) for channel in channels],
            specs,
            gateway=rattler.Gateway(cache_root() / "rattler/repodata", action, client=client),
            virtual_packages=rattler.VirtualPackage.detect(),
            channel_priority=rattler.ChannelPriority.Strict,
        )
        shared = cache_root() / "rattler/pkgs"
        steps = [(records, shared)]
        if package_cache:
            remote = [record for record in records if not str(record.url).startswith("file:")]
            steps = [(remote, shared), (records, package_cache)]
        for chosen, cache in steps:
            await rattler.install(chosen, prefix, cache, show_progress=False, client=client)
        return {record.name.normalized: str(record.version) for record in records}

    try:
        return asyncio.run(solve_and_install())
    except SolverError as error:
        raise AbipinError(f"no conda environment has {wanted}; see why below", str(error)) from None
    except Exception as error:  # rattler's errors share no base class
        cause = str(error).strip().splitlines()[0] if str(error).strip() else type(error).__name__
        raise NetworkError(f"cannot install {wanted} ({cause}); check the network") from None


def tool_environment(*specs: str) -> Path:
    """A lasting environment of tools from conda-forge, made on first use."""
    prefix = cache_root() / "tools" / cache_key(specs)[:12]
    finished = prefix / ".finished"
    with locked(prefix.with_suffix(".lock")):
        if not finished.exists():
            shutil.rmtree(prefix, ignore_errors=True)
            create_environment(prefix, specs, [TOOL_CHANNEL])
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
