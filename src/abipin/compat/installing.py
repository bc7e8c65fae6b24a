"""Choosing how to install a release that is to be imported. This module is slow to import."""

from collections.abc import Sequence

from abipin.cache import cache_get, cache_key, cache_put
from abipin.config.model import Provider
from abipin.contracts import capable
from abipin.contracts.capabilities import LinksLibraries
from abipin.contracts.linked import Linked, file_name
from abipin.packages import archives
from abipin.packages.package import Artifact
from abipin.platforms import host_platform
from abipin.toolchain.installs import installers
from abipin.toolchain.shared_installs import Installer


def ways_to_install(
    release: Artifact,
    python: str,
    settings: Provider,
    channels: Sequence[str],
    uploaded: str | None,
    *,
    on_demand: bool = False,
) -> list[Installer]:
    """As `installers`, but conda's way comes first for a release that pip cannot supply."""
    if not links_to_conda_packages(release):
        return installers([release], python, settings, channels, uploaded, on_demand=on_demand)
    *with_pip, with_conda = installers([release], python, settings, channels, uploaded)
    if on_demand:
        with_pip = installers([release], python, settings, channels, uploaded, on_demand=True)
    return [with_conda, *with_pip]


def links_to_conda_packages(release: Artifact) -> bool:
    """Whether a module of a conda package needs a library that neither it nor the system has."""
    if release.kind != "conda" or release.platform != host_platform():
        return False
    key = cache_key("links to conda", release.sha256, [e.version for e in capable(LinksLibraries)])
    known = cache_get("offers", key, bool)
    return cache_put("offers", key, _lacks_a_library(release)) if known is None else known


def _lacks_a_library(release: Artifact) -> bool:
    shipped = {file_name(each.name) for each in archives.members(release.path, links=True)}
    linked, loaders = (
        Linked("conda", release.platform, release.module_paths),
        capable(LinksLibraries),
    )
    for file in release.binaries():
        if file.path in release.module_paths and (linkage := linked.add(file)):
            lacking = set(map(file_name, linkage.needed)) - shipped
            if any(not each.is_of_the_system(name) for name in lacking for each in loaders):
                return True
    return False
