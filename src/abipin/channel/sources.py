"""Finding the unpatched repodata that rules run on."""

import re
from collections.abc import Sequence
from pathlib import Path

from abipin.channel.repodata import Repodata
from abipin.errors import AbipinError, NotFoundError

_SUBDIR = re.compile(r"noarch|[a-z]+-[a-z0-9_]+")


def checked_subdir(subdir: str) -> str:
    """A subdir's name, once it is known to be well formed."""
    if not _SUBDIR.fullmatch(subdir):
        raise AbipinError(f"'{subdir}' is not a subdir", "write it like linux-64 or noarch")
    return subdir


def declared_subdir(repodata: Repodata) -> str | None:
    """The subdir that repodata says it is of, if it says so."""
    info = repodata.get("info")
    subdir = info.get("subdir") if isinstance(info, dict) else None
    return subdir if isinstance(subdir, str) and _SUBDIR.fullmatch(subdir) else None


def channel_files(
    channel: str, subdirs: Sequence[str] = (), *, unpatched: bool = True
) -> dict[str, Path]:
    """By subdir, the channel's repodata on disk: `unpatched` only if the channel serves that."""
    from abipin.net.http import RequestForbidden
    from abipin.net.urls import local_path
    from abipin.platforms import NOARCH, SUBDIRS
    from abipin.sources.channels import channel_url, fetch_repodata

    folder = local_path(channel_url(channel))
    present = [path.name for path in folder.glob("*") if path.is_dir()] if folder else []
    wanted = (
        map(checked_subdir, subdirs) if subdirs else (*SUBDIRS, *filter(_SUBDIR.fullmatch, present))
    )
    files = {}
    for subdir in sorted(set(wanted), key=lambda each: each != NOARCH):
        try:
            files[subdir] = fetch_repodata(channel, subdir, unpatched)
        except RequestForbidden as error:
            if subdirs or subdir == NOARCH:
                raise
            fix = "if the channel has no such platform, name the ones to read"
            how = "each with --subdir, or one at a time with --platform"
            raise RequestForbidden(error.cause, f"{fix}: {how}") from None
    found = {subdir: path for subdir, path in sorted(files.items()) if path}
    if missing := [subdir for subdir in subdirs if subdir not in found]:
        raise NotFoundError(f"{channel}: has no repodata for {missing[0]}", "check the subdir")
    if not found:
        raise NotFoundError(f"{channel}: not a conda channel (no repodata)", "check the name")
    return found
