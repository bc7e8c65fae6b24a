"""The steps of a withdrawal that no API allows, spelt out for the person who takes them."""

import re
from collections.abc import Iterator

import yaml

from abipin.config.destinations import KNOWN_REPOSITORIES
from abipin.config.model import Project
from abipin.files import write_atomic
from abipin.manifest import Withdrawal
from abipin.publish.conda_server import ServerChannel
from abipin.publish.hosted import HostedTarget
from abipin.publish.reading import key_of
from abipin.publish.removals import CondaFile
from abipin.publish.site import Site, platforms_of

_FILENAME = re.compile(
    r"(?P<name>.+)-(?P<version>[^-]+)-(?P<build>[^-]*?(?P<number>\d*))\.(conda|tar\.bz2)"
)


def manual_steps(project: Project, site: Site, withdrawal: Withdrawal, undo: bool) -> list[str]:
    why = "" if undo else f', with the reason "{withdrawal.reason}"'
    steps = (
        *_index_steps(project, site, withdrawal, undo),
        *_channel_steps(project, site, withdrawal, undo),
    )
    return [f"{step}{why}." for step in steps]


def _index_steps(project: Project, site: Site, withdrawal: Withdrawal, undo: bool) -> Iterator[str]:
    if not isinstance(site.index, HostedTarget):
        return
    settings = project.destinations[site.name].index
    verb = "Un-yank" if undo else "Yank"
    for name in project.provider.names:
        files = filter(withdrawal.covers, site.index.listing([name], ()))
        if not any(file.yanked == undo for file in files):
            continue
        if settings and settings.repository in KNOWN_REPOSITORIES:
            page = f"{site.index.url.removesuffix('/simple')}/manage/project/{name}/releases/"
            yield f"Open {page} and choose Options, {verb} for {withdrawal.version}"
        else:
            yield f"{verb} {name} {withdrawal.version} on {site.index.url}, by its own tools"


def _channel_steps(
    project: Project, site: Site, withdrawal: Withdrawal, undo: bool
) -> Iterator[str]:
    channel = site.channel_for(withdrawal.version)
    if not isinstance(channel, ServerChannel):
        return
    listed = channel.listing(project.provider.names, platforms_of(project))
    offered = {key_of(file) for file in listed if withdrawal.covers(file)}
    packages = sorted(set(_gone(project, site, channel, withdrawal)) - offered if undo else offered)
    if packages and channel.takes_uploads:
        verb = "back into" if undo else "out of"
        yield f"Move {', '.join(packages)} {verb} {channel.url} by the server's own tools"
    elif packages:
        action = "not_broken" if undo else "broken"
        path = site.home / "requests" / f"{project.provider.name}-{withdrawal.version}-{action}.yml"
        write_atomic(path, yaml.safe_dump({"action": action, "packages": packages}))
        yield f"Add {path} to requests/ in a pull request on conda-forge/admin-requests"


def _gone(
    project: Project, site: Site, channel: ServerChannel, withdrawal: Withdrawal
) -> Iterator[str]:
    """What was published from here, and what the repodata names under `removed`."""
    entries = filter(withdrawal.covers, site.ledger.read().entries)
    yield from (entry.key for entry in entries if entry.kind == "conda")
    for subdir, repodata in channel.served(platforms_of(project)).items():
        for parts in filter(None, map(_FILENAME.fullmatch, repodata.get("removed", ()))):
            file = CondaFile(parts[0], parts["version"], parts["build"], int(parts["number"] or 0))
            if parts["name"] in project.provider.names and withdrawal.covers(file):
                yield f"{subdir}/{file.filename}"
