"""Commands of pip, conda, mamba or micromamba that change an environment."""

import re
import shlex
from collections.abc import Sequence

from abipin.doctor.environment import InstalledEnvironment
from abipin.packages.installed import InstalledPackage
from abipin.sources.channels import channel_name


def install_command(
    environment: InstalledEnvironment, package: InstalledPackage, specs: Sequence[str]
) -> str:
    """The command that installs `specs` with the tool that installed `package`."""
    if package.channel is None:
        return pip_command(environment, "install", *specs)
    return _conda(environment, package, "install", *specs)


def upgrade_command(environment: InstalledEnvironment, packages: Sequence[InstalledPackage]) -> str:
    """The command that upgrades these packages with the tool that installed them."""
    names = [each.name for each in packages]
    if packages[0].channel is not None:
        return _conda(environment, packages[0], "update", *names)
    return pip_command(environment, "install", "--upgrade", *names)


def pip_command(environment: InstalledEnvironment, *words: str) -> str:
    """A pip command for the environment, run from outside if it has no pip of its own."""
    python = str(environment.executable)
    has_pip = any(package.name == "pip" for package in environment.packages)
    return shlex.join(
        [*([python, "-m", "pip"] if has_pip else ["pip", "--python", python]), *words]
    )


def _conda(
    environment: InstalledEnvironment, package: InstalledPackage, verb: str, *words: str
) -> str:
    """A command of the installer that last changed the environment, by default conda.

    It names the channels that the environment came from, with that of `package` first.
    """
    history = environment.prefix / "conda-meta/history"
    text = history.read_text(errors="replace") if history.is_file() else ""
    used = re.findall(r"^# cmd: .*?\b(micromamba|mamba|conda)(?:\.exe)? ", text, re.M)
    urls = dict.fromkeys(each.channel for each in (package, *environment.packages) if each.channel)
    channels = (word for url in urls for word in ("-c", channel_name(url)))
    prefix = ("--prefix", str(environment.prefix))
    return shlex.join([used[-1] if used else "conda", verb, *prefix, *channels, *words])
