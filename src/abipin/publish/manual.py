"""The steps of a withdrawal that no API allows, spelt out for the person who takes them."""

from collections.abc import Iterator

import yaml

from abipin.config.destinations import KNOWN_REPOSITORIES
from abipin.files import write_atomic
from abipin.manifest import Withdrawal
from abipin.platforms import file_key
from abipin.publish.backends.base import Channel
from abipin.publish.destination import Destination
from abipin.publish.removals import removed_files


def manual_steps(destination: Destination, withdrawal: Withdrawal, undo: bool) -> list[str]:
    why = "" if undo else f', with the reason "{withdrawal.reason}"'
    steps = (
        *_index_steps(destination, withdrawal, undo),
        *_channel_steps(destination, withdrawal, undo),
    )
    return [f"{step}{why}." for step in steps]


def _index_steps(destination: Destination, withdrawal: Withdrawal, undo: bool) -> Iterator[str]:
    if destination.index is None or destination.index.can_withdraw:
        return
    settings = destination.project.destinations[destination.name].index
    verb = "Un-yank" if undo else "Yank"
    for name in destination.project.provider.names:
        files = filter(withdrawal.covers, destination.index.listing([name], ()))
        if not any(file.yanked == undo for file in files):
            continue
        if settings and settings.repository in KNOWN_REPOSITORIES:
            page = f"{destination.index.url.removesuffix('/simple')}/manage/project/{name}"
            yield f"Open {page}/releases/ and choose Options, {verb} for {withdrawal.version}"
        else:
            yield f"{verb} {name} {withdrawal.version} on {destination.index.url}, by its own tools"


def _channel_steps(destination: Destination, withdrawal: Withdrawal, undo: bool) -> Iterator[str]:
    channel = destination.channel_for(withdrawal.version)
    if channel is None or channel.can_withdraw:
        return
    listed = destination.listing(channel)
    offered = {file.key for file in listed if withdrawal.covers(file)}
    packages = sorted(set(_gone(destination, channel, withdrawal)) - offered if undo else offered)
    if packages and channel.takes_uploads:
        verb = "back into" if undo else "out of"
        yield f"Move {', '.join(packages)} {verb} {channel.url} by the server's own tools"
    elif packages:
        action = "not_broken" if undo else "broken"
        name = f"{destination.project.provider.name}-{withdrawal.version}-{action}.yml"
        path = destination.home / "requests" / name
        write_atomic(path, yaml.safe_dump({"action": action, "packages": packages}))
        yield f"Add {path} to requests/ in a pull request on conda-forge/admin-requests"


def _gone(destination: Destination, channel: Channel, withdrawal: Withdrawal) -> Iterator[str]:
    """What was published from here, and what the repodata names under `removed`."""
    entries = filter(withdrawal.covers, destination.manifest().entries)
    yield from (entry.key for entry in entries if entry.kind == "conda")
    for subdir, repodata in channel.served(destination.platforms).items():
        removed = filter(
            withdrawal.covers, removed_files(destination.project.provider.names, repodata)
        )
        yield from (file_key(subdir, file.filename) for file in removed)
