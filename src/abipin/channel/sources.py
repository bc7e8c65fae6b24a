"""Finding the unpatched repodata that rules run on."""

import re
from collections.abc import Sequence
from pathlib import Path

from abipin.channel.repodata import Repodata
from abipin.errors import AbipinError, NotFoundError

_SUBDIR = re.compile(r"noarch|[a-z]+-[a-z0-9_]+")


def checked_subdir(subdir: str) -> str:
    if not _SUBDIR.fullmatch(subdir):
        raise AbipinError(f"'{subdir}' is not a subdir", "write it like linux-64 or noarch")
    return subdir


def declared_subdir(repodata: Repodata) -> str | None:
    info = repodata.get("info")
    subdir = info.get("subdir") if isinstance(info, dict) else None
    return subdir if isinstance(subdir, str) and _SUBDIR.fullmatch(subdir) else None


def channel_files(
    channel: str, subdirs: Sequence[str] = (), *, unpatched: bool = True
) -> dict[str, Path]:
    """By subdir, the channel's repodata on disk: `unpatched` only if the channel serves that."""
    from abipin.artifacts.channels import channel_url, fetch_repodata, readable_repodata
    from abipin.artifacts.http import local_path
    from abipin.platforms import SUBDIRS

    folder = local_path(channel_url(channel))
    present = [path.name for path in folder.glob("*") if path.is_dir()] if folder else []
    if subdirs:
        named = sorted({*map(checked_subdir, subdirs)})
        found = {name: path for name in named if (path := fetch_repodata(channel, name, unpatched))}
    else:
        possible = sorted({*SUBDIRS, *filter(_SUBDIR.fullmatch, present)})
        found, _ = readable_repodata(channel, possible, unpatched)
    if missing := [subdir for subdir in subdirs if subdir not in found]:
        raise NotFoundError(f"{channel}: has no repodata for {missing[0]}", "check the subdir")
    if not found:
        raise NotFoundError(f"{channel}: not a conda channel (no repodata)", "check the name")
    return found
