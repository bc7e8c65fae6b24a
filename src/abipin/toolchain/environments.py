"""Throwaway virtual environments, filled by uv from where the user's pip would look."""

import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from abipin.cache import cache_key, cache_root, cached_folder, is_offline
from abipin.errors import AbipinError, NetworkError, UnsolvableError
from abipin.files import scratch_folder
from abipin.net.pip_config import pip_settings
from abipin.net.proxies import (
    ca_bundle,
    client_certificate,
    explain_missing_certificate,
    export_network_settings,
    proxy_variables,
)
from abipin.net.urls import local_path
from abipin.platforms import Cell, host_platform, is_windows
from abipin.process import Command, Finished, run
from abipin.sources.indexes import is_up
from abipin.toolchain.pythons import Interpreter, find_python, foreign_python
from abipin.toolchain.runners import GLIBC, EmulatedRunner, Runner, runner_for

INSTALL_TIMEOUT = 3600

_NETWORK_SIGNS = ("Failed to fetch", "Failed to download", "network was disabled")
_UV_PLATFORMS = {
    "linux-aarch64": f"aarch64-manylinux_{GLIBC.replace('.', '_')}",
    "win-64": "x86_64-pc-windows-msvc",
}


@dataclass(frozen=True)
class Environment:
    prefix: Path
    interpreter: Interpreter  # this machine's, whatever the environment's platform
    runner: Runner

    @property
    def python(self) -> Path:
        """The environment's interpreter."""
        on_windows = is_windows(self.runner.platform)
        return self.prefix / ("Scripts/python.exe" if on_windows else "bin/python")

    @property
    def site_packages(self) -> Path:
        """The folder that its packages are installed in."""
        on_windows = is_windows(self.runner.platform)
        library = "Lib" if on_windows else f"lib/python{self.interpreter.python}"
        return self.prefix / library / "site-packages"

    @property
    def _place(self) -> list[str]:
        """uv's options for it. An emulated environment is filled from outside."""
        if self.runner.emulator:
            return [
                "--python",
                str(self.interpreter.executable),
                "--target",
                str(self.site_packages),
            ]
        return ["--python", str(self.python)]

    def install(
        self,
        requirements: Sequence[str | Path],
        *,
        dependencies: bool = True,
        published_before: str | None = None,
        index: str | None = None,
    ) -> None:
        """Install wheels only, so that no foreign code runs.

        `published_before` is ISO 8601, and `index` is one more index to look in.
        """
        if not requirements:
            return
        options = [*_wheels_for(self.runner.platform), *self._place]
        options += [] if dependencies else ["--no-deps"]
        options += ["--exclude-newer", published_before] if published_before else []
        options += ["--index", index] if index else []
        done = run_uv(["pip", "install", *options, "--", *requirements], from_indexes=True)
        require_installed(done, requirements)

    def uninstall(self, names: Iterable[str]) -> None:
        """Remove these packages."""
        run_uv(["pip", "uninstall", *self._place, *names])

    def pip_install(self, arguments: Sequence[str]) -> None:
        """Put pip in the environment, and run the real `pip install` on wheels only."""
        # One copy, renewed monthly, keeps its bytecode: compiling pip takes as long as running it.
        key = cache_key("pip", self.interpreter.python, time.strftime("%Y-%m"))
        folder = cached_folder("tools", key, self._fetch_pip)
        hook = f"import sys; sys.path.append({str(folder)!a})\n"
        (self.site_packages / "pip.pth").write_text(hook, encoding="ascii")
        export_network_settings()
        env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        env |= proxy_variables("pip", _pip_urls())
        env |= {"PIP_CACHE_DIR": str(cache_root() / "pip"), "PIP_ONLY_BINARY": ":all:"}
        env |= dict.fromkeys(("PIP_DISABLE_PIP_VERSION_CHECK", "PIP_NO_INPUT"), "1")
        command: Command = [self.python, "-I", "-m", "pip", "install", "--no-compile", *arguments]
        done = run(command, env=env, timeout=INSTALL_TIMEOUT)
        # pip says "No matching distribution" of an index that it could not reach, too.
        if not done.ok and re.search(r"Retrying \(|Could not fetch URL", done.stderr):
            raise NetworkError(
                "pip cannot reach an index", "check the network", detail=done.log_tail()
            )
        if lacking := re.search(r"No matching distribution found for (.+)", done.stderr):
            raise UnsolvableError(f"the indexes have no {lacking[1]}", detail=done.log_tail())
        if "ResolutionImpossible" in done.stderr:
            raise UnsolvableError("pip finds the requirements in conflict", detail=done.log_tail())
        done.require("pip install")

    def _fetch_pip(self, folder: Path) -> None:
        options: Command = [*_wheels_for(self.runner.platform), *self._place, "--target", folder]
        require_installed(run_uv(["pip", "install", *options, "pip"], from_indexes=True), ["pip"])


@contextmanager
def throwaway_environment(python: str, platform: str | None = None) -> Iterator[Environment]:
    """An empty virtual environment for a platform, by default this one."""
    runner, interpreter = runner_for(platform or host_platform()), find_python(python)
    # Beside uv's cache, so that files are linked and not copied.
    with scratch_folder(cache_root() / "scratch") as folder:
        environment = Environment(folder / "env", interpreter, runner)
        if isinstance(runner, EmulatedRunner):
            environment.site_packages.mkdir(parents=True)
            runner.virtual_python(foreign_python(python, runner.platform), environment.prefix)
        else:
            made = run_uv(["venv", "--python", interpreter.executable, environment.prefix])
            made.require("making an environment")
        yield environment


def install_into(folder: Path, cell: Cell, requirements: Sequence[str]) -> None:
    """Install a cell's wheels into a plain folder."""
    if requirements:
        python = find_python(cell.python).executable
        options = [*_wheels_for(cell.platform), "--python", str(python), "--target", str(folder)]
        done = run_uv(["pip", "install", *options, "--", *requirements], from_indexes=True)
        done.require(f"installing {', '.join(requirements)}")


def require_installable(cell: Cell, requirements: Sequence[str]) -> None:
    """Raise, with the resolver's reason, unless the indexes have a cell's wheels for these."""
    if requirements:
        python = find_python(cell.python).executable
        with scratch_folder() as folder:
            options = [
                *_wheels_for(cell.platform),
                "--python",
                str(python),
                "--target",
                str(folder),
            ]
            command = ["pip", "install", "--dry-run", "--quiet", *options, "--", *requirements]
            require_installed(run_uv(command, from_indexes=True), requirements)


def require_installed(done: Finished, requirements: Sequence[str | Path]) -> None:
    """Raise, with uv's reason, unless it has installed the requirements."""
    if done.ok:
        return
    names = ", ".join(each.name if isinstance(each, Path) else each for each in requirements)
    if any(sign in done.stderr for sign in _NETWORK_SIGNS):
        if isinstance(client_certificate(), tuple):
            explain_missing_certificate("uv, which needs the key in the same file,", _pip_urls())
        fix = "run once without --offline" if is_offline() else "check the network"
        raise NetworkError(f"cannot fetch what {names} needs", fix)
    error = UnsolvableError if "unsatisfiable" in done.stderr else AbipinError
    reason = " ".join(done.stderr.split()).rpartition("when resolving dependencies")[2]
    raise error(f"cannot install {names}: {reason.removeprefix(' cause: ').strip(' :.')[-400:]}")


def _wheels_for(platform: str) -> list[str]:
    other = [] if platform == host_platform() else ["--python-platform", _UV_PLATFORMS[platform]]
    return ["--only-binary", ":all:", *other]


def run_uv(arguments: Sequence[str | Path], *, from_indexes: bool = False) -> Finished:
    """Run uv with abipin's cache and the user's network settings."""
    from uv import find_uv_bin

    export_network_settings()
    env = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
    env |= {
        "UV_CACHE_DIR": str(cache_root() / "uv"),
        "UV_NO_CONFIG": "1",
        "UV_PYTHON_DOWNLOADS": "never",
        "UV_HTTP_TIMEOUT": "180",
        "NO_COLOR": "1",
    }
    flags = ["--offline"] if is_offline() else []
    if from_indexes:
        env |= proxy_variables("uv", _pip_urls()) | _index_settings()
        flags += [] if "UV_INDEX_URL" in env else ["--no-index"]
    after_command = 2 if arguments[0] == "pip" else 1
    command = [*arguments[:after_command], *flags, *arguments[after_command:]]
    return run([find_uv_bin(), *command], env=env)


def _pip_urls() -> tuple[str, ...]:
    pip = pip_settings()
    return (*pip.indexes, *pip.find_links)


def _index_settings() -> dict[str, str]:
    """pip's settings as uv's variables, which unlike flags may hold a login."""
    pip, certificate = pip_settings(), client_certificate()
    # pip passes over a place that is missing or down, and uv does not.
    main = [url for url in pip.indexes[:1] if local_path(url) is None or is_up(url)]
    indexes, find_links = [*main, *filter(is_up, pip.indexes[1:])], filter(is_up, pip.find_links)
    settings = {
        "UV_INDEX_URL": "".join(indexes[:1]),
        "UV_EXTRA_INDEX_URL": " ".join(indexes[1:]),
        "UV_INDEX_STRATEGY": "unsafe-best-match",  # what pip does
        "UV_FIND_LINKS": ",".join(find_links),
        "UV_INSECURE_HOST": " ".join(pip.trusted_hosts),
        "SSL_CERT_FILE": ca_bundle(),
        "SSL_CLIENT_CERT": certificate if isinstance(certificate, str) else None,
    }
    return {name: value for name, value in settings.items() if value}
