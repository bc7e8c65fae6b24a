"""The conda packages that a destination has ever served, which a new release is compared with."""

from collections.abc import Iterator, Sequence

import msgspec

from abipin.channel.repodata import records_of
from abipin.net.urls import as_url
from abipin.packages.package import Package
from abipin.platforms import NOARCH
from abipin.publish.backends.base import Channel, OwnedChannel
from abipin.publish.removals import removed_files
from abipin.sources.channels import listed_package
from abipin.versions import version_order


def ever_served(
    channel: Channel | None,
    offered: Sequence[Package],
    names: tuple[str, ...],
    wheels: Sequence[Package],
) -> Iterator[Package]:
    """A channel's `offered` and withdrawn packages, but for releases that `wheels` stand for."""
    has_wheels = {(version_order(f.version)[0], each) for f in wheels for each in f.platforms}

    def is_needed(version: str, subdir: str) -> bool:
        is_metapackage = subdir == NOARCH and len(names) > 1
        return not is_metapackage and (version_order(version)[0], subdir) not in has_wheels

    files = [file for file in offered if is_needed(file.version, file.platforms[0])]
    if not isinstance(channel, OwnedChannel):
        yield from files
        return
    withdrawn = {
        (subdir, file.filename)
        for subdir, served in channel.live().items()
        for file in removed_files(names, served)
        if is_needed(file.version, subdir)
    }
    if withdrawn:
        files += _as_yanked(channel, withdrawn)
    for file in files:
        url = as_url(str(channel.locate(file.platforms[0], file.filename)))
        yield msgspec.structs.replace(file, url=url)


def _as_yanked(channel: OwnedChannel, wanted: set[tuple[str, str]]) -> Iterator[Package]:
    """Those of the files, each a subdir and a name, that the channel still holds."""
    for subdir, repodata in channel.unpatched(()).items():
        for filename, record in records_of(repodata):
            if (subdir, filename) in wanted:
                file = listed_package(record, subdir, filename)
                yield msgspec.structs.replace(file, yanked=True)
