"""Repodata records of files that no channel lists yet, and sums of repodata."""

import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from abipin.channel.records import Listing, list_subdir
from abipin.files import scratch_folder
from abipin.patches.repodata import SECTIONS, Repodata


def listing_of(subdir: str, packages: Iterable[Path]) -> Listing:
    """What an index would say about a subdir that holds only these packages."""
    with scratch_folder() as scratch:
        (scratch / subdir).mkdir()
        for path in packages:
            shutil.copyfile(path, scratch / subdir / path.name)
        return list_subdir(scratch / subdir)


def joined(first: Repodata, second: Repodata) -> Repodata:
    sections = {name: first.get(name, {}) | second.get(name, {}) for name in SECTIONS}
    return second | first | sections


def joined_by_subdir(channels: Iterable[Mapping[str, Repodata]]) -> dict[str, Repodata]:
    total: dict[str, Repodata] = {}
    for channel in channels:
        for subdir, repodata in channel.items():
            total[subdir] = joined(total.get(subdir, {}), repodata)
    return dict(sorted(total.items()))
