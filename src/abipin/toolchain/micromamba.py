"""micromamba, run as a user would run it: the machine's, or else conda-forge's."""

import functools
import itertools
import os
import shutil
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from abipin.cache import cache_root, is_offline
from abipin.errors import NetworkError, UnsolvableError
from abipin.files import locked
from abipin.net.condarc import conda_settings
from abipin.net.proxies import (
    ca_bundle,
    explain_missing_certificate,
    export_network_settings,
    proxy_variables,
)
from abipin.platforms import host_platform
from abipin.process import Finished, environment_without_secrets, redact, run
from abipin.sources.channels import channel_urls
from abipin.toolchain.conda import tool_environment
from abipin.toolchain.environments import INSTALL_TIMEOUT
from abipin.toolchain.runners import GLIBC

_UNSOLVABLE = "Could not solve for environment specs"
_TREE_LINES = 12
_NETWORK_SIGNS = ("Download error", "Transfer finalized", "not loaded", "Could not resolve")


class SolvedPackage(msgspec.Struct, frozen=True):
    name: str
    url: str
    sha256: str = ""


class _Actions(msgspec.Struct):
    link: list[SolvedPackage] = msgspec.field(default_factory=list, name="LINK")


class _Transaction(msgspec.Struct):
    actions: _Actions = msgspec.field(default_factory=_Actions)


@dataclass(frozen=True)
class Micromamba:
    root: Path  # its environments are made in envs/ below this
    platform: str  # that they are for
    # Packages that are never taken from the cache, where a build of the same name may lie.
    uncached: Collection[str] = ()

    def run(self, arguments: Sequence[str | Path], packages: Sequence[str] = ()) -> Finished:
        """Run a command without questions. `packages` are the URLs in a file that it names."""
        named = (value for flag, value in itertools.pairwise(arguments) if flag == "-c")
        urls = [*channel_urls(named), *packages]
        cache = cache_root() / "micromamba"
        export_network_settings()
        env = (
            environment_without_secrets()
            | _channel_variables()
            | proxy_variables("micromamba", urls)
            | {
                "MAMBA_ROOT_PREFIX": str(self.root),
                "CONDA_PKGS_DIRS": str(cache),
                "MAMBA_REGISTER_ENVS": "false",
                "NO_COLOR": "1",
            }
        )
        if bundle := ca_bundle():
            env.setdefault("MAMBA_SSL_VERIFY", bundle)
        flags = ["--yes", "--no-pyc", *(["--offline"] if is_offline() else [])]
        if self._is_foreign:
            env |= {"CONDA_SUBDIR": self.platform, "CONDA_OVERRIDE_GLIBC": GLIBC}
            env |= {"CONDA_OVERRIDE_WIN": "10", "CONDA_OVERRIDE_CUDA": ""}
            flags += ["--platform", self.platform]
        with locked(cache_root() / "locks/micromamba"):
            try:
                self._forget(cache)
                done = run([_program(), *arguments, *flags], env=env, timeout=INSTALL_TIMEOUT)
            finally:
                self._forget(cache)
        if done.ok:
            return done
        output = done.stdout + done.stderr
        if is_offline() or any(sign in output for sign in _NETWORK_SIGNS):
            explain_missing_certificate("micromamba", urls)
            fix = "run once without --offline" if is_offline() else "check the network"
            raise NetworkError("micromamba cannot fetch the packages", fix, detail=done.log_tail())
        if _UNSOLVABLE in output:
            lines = output.replace("\\n", "\n").splitlines()  # with --json, they are in a string
            tree = [line.rstrip('",') for line in lines if "─" in line]
            raise UnsolvableError(_first_cause(tree), detail=redact("\n".join(tree[:_TREE_LINES])))
        return done.require("micromamba")

    def solve(self, arguments: Sequence[str | Path]) -> list[SolvedPackage]:
        """The packages that a command would install."""
        done = self.run([*arguments, "--dry-run", "--json"])
        return msgspec.json.decode(done.stdout, type=_Transaction).actions.link

    def link(self, prefix: Path, packages: Sequence[SolvedPackage]) -> None:
        """Put exactly these packages into an environment, whatever they require."""
        listed = self.root / "explicit.txt"
        listed.parent.mkdir(parents=True, exist_ok=True)
        lines = [f"{each.url}#{each.sha256}".removesuffix("#") for each in packages]
        listed.write_text("\n".join(["@EXPLICIT", *lines, ""]), encoding="utf-8")
        # If it finds pip, micromamba runs the environment's Python, which has to be native.
        records = [*prefix.glob("conda-meta/pip-[0-9]*.json")] if self._is_foreign else []
        hidden = [record.rename(record.with_suffix(".hidden")) for record in records]
        try:
            verb = "install" if prefix.is_dir() else "create"
            self.run([verb, "-p", prefix, "--file", listed], [each.url for each in packages])
        finally:
            for record in hidden:
                record.rename(record.with_suffix(".json"))

    @property
    def _is_foreign(self) -> bool:
        return self.platform != host_platform()

    def _forget(self, cache: Path) -> None:
        """Remove the `uncached` packages, which micromamba files by their channel's URL."""
        if not self.uncached:
            return
        for folder, below, files in os.walk(cache):
            if "info" in below and Path(folder, "info/index.json").is_file():
                below.clear()  # an unpacked package, and those are nearly all of the cache
                continue
            for filename in set(files).intersection(self.uncached):
                archive = Path(folder, filename)
                shutil.rmtree(archive.with_suffix(""), ignore_errors=True)
                archive.unlink()


def _channel_variables() -> dict[str, str]:
    """Where channel names lead. micromamba has another root here, and gets no token variable."""
    settings = conda_settings()
    custom = settings.custom_channels and msgspec.json.encode(settings.custom_channels).decode()
    variables = {"MAMBA_CHANNEL_ALIAS": settings.channel_alias, "MAMBA_CUSTOM_CHANNELS": custom}
    return {name: value for name, value in variables.items() if value}


@functools.cache
def _program() -> Path:
    if os.environ.get("ABIPIN_TOOLS") != "conda" and (found := shutil.which("micromamba")):
        return Path(found)
    relative = "Library/bin/micromamba.exe" if sys.platform == "win32" else "bin/micromamba"
    return tool_environment("micromamba") / relative


def _first_cause(lines: Sequence[str]) -> str:
    """The line of the solver's tree that names what is missing, else its last."""
    tree = [line.strip(" │└├─") for line in lines]
    missing = (line for line in tree if "does not exist" in line)
    cause = next(missing, tree[-1] if tree else _UNSOLVABLE)
    return cause.partition(" (perhaps")[0].replace(" *,", ",").replace(" * ", " ").rstrip('.;", ')
