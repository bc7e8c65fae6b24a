"""What a destination adds to the sources that a package under trial is installed from."""

from collections.abc import Sequence

from packaging.utils import canonicalize_name

from abipin.packages.package import Artifact
from abipin.publish.destination import Destination
from abipin.specs import name_of
from abipin.toolchain.installs import platform_of
from abipin.trials.installs import InstallOptions


def install_options(destination: Destination, packages: Sequence[Artifact]) -> InstallOptions:
    """How `packages`, binaries first, are installed to be tried for this destination.

    Its users install from it, so it counts wherever it serves something that the packages require.
    """
    binaries = packages[0]
    required = {name_of(text) for package in packages for text in package.requires}
    if binaries.kind == "wheel":
        target, required = destination.index, set(map(canonicalize_name, required))
    else:
        target = destination.channel
    others = sorted(required - set(destination.project.provider.names))
    served = target.url if target and target.listing(others, [platform_of(packages)]) else None
    # What goes to a real destination is tried with all that it requires, however large.
    return InstallOptions(in_full=not destination.is_embedded, served=served)
