"""The steps of a withdrawal that no API allows, spelt out for the person who takes them."""

from collections.abc import Iterator

import yaml

from abipin.files import write_atomic
from abipin.manifest import Withdrawal
from abipin.packages.package import Package
from abipin.platforms import file_key
from abipin.publish.backends.base import Channel
from abipin.publish.destination import Destination
from abipin.publish.removals import removed_files
from abipin.text import counted
from abipin.versions import same_version


def manual_steps(destination: Destination, withdrawal: Withdrawal, undo: bool) -> list[str]:
    """What a person has to do to withdraw a release where abipin cannot, or to undo that."""
    return [
        *_index_steps(destination, withdrawal, undo),
        *_channel_steps(destination, withdrawal, undo),
    ]


def yanked_along(destination: Destination, withdrawal: Withdrawal) -> list[Package]:
    """The wheels that go with those of one build, since PyPI yanks only whole releases."""
    if withdrawal.build is None or not (destination.index and destination.index.is_warehouse):
        return []
    listed = destination.listing(destination.index)
    names = {file.name for file in listed if withdrawal.covers(file)}
    release = (file for file in listed if same_version(file.version, withdrawal.version))
    return [file for file in release if file.name in names and not withdrawal.covers(file)]


def _why(withdrawal: Withdrawal, undo: bool) -> str:
    return "." if undo else f', with the reason "{withdrawal.reason}".'


def _index_steps(destination: Destination, withdrawal: Withdrawal, undo: bool) -> Iterator[str]:
    index = destination.index
    if index is None or index.can_withdraw:
        return
    verb, why = "Un-yank" if undo else "Yank", _why(withdrawal, undo)
    for name in destination.project.provider.names:
        listed = index.listing([name], ())
        if not any(file.yanked == undo for file in filter(withdrawal.covers, listed)):
            continue
        if index.is_warehouse:
            page = f"{index.url.removesuffix('/simple')}/manage/project/{name}/releases/"
            files = sum(same_version(file.version, withdrawal.version) for file in listed)
            yield (
                f"Open {page} and choose Options, {verb} for {withdrawal.version}{why} "
                f"That takes the whole release, with its {counted(files, 'file')}."
            )
        else:
            what = withdrawal.build or f"{name} {withdrawal.version}"
            yield f"{verb} {what} on {index.url}, by its own tools{why}"


def _channel_steps(destination: Destination, withdrawal: Withdrawal, undo: bool) -> Iterator[str]:
    channel = destination.channel_for(withdrawal.version)
    if channel is None or channel.can_withdraw:
        return
    listed = (
        destination.holdings(channel) if channel.takes_uploads else destination.listing(channel)
    )
    offered = {file.key for file in listed if withdrawal.covers(file)}
    packages = sorted(set(_gone(destination, channel, withdrawal)) - offered if undo else offered)
    why = _why(withdrawal, undo)
    if packages and channel.takes_uploads:
        verb = "back into" if undo else "out of"
        by_hand = f"Move {', '.join(packages)} {verb} {channel.url} by the server's own tools{why}"
        yield from channel.move_steps(packages, back=undo) or [by_hand]
    elif packages:
        action = "not_broken" if undo else "broken"
        name = f"{destination.project.provider.name}-{withdrawal.version}-{action}.yml"
        path = destination.home / "requests" / name
        write_atomic(path, yaml.safe_dump({"action": action, "packages": packages}))
        yield f"Add {path} to requests/ in a pull request on conda-forge/admin-requests{why}"


def _gone(destination: Destination, channel: Channel, withdrawal: Withdrawal) -> Iterator[str]:
    """What was published from here, and what the repodata names under `removed`."""
    entries = filter(withdrawal.covers, destination.manifest().entries)
    yield from (entry.key for entry in entries if entry.kind == "conda")
    for subdir, repodata in channel.served(destination.platforms).items():
        removed = filter(
            withdrawal.covers, removed_files(destination.project.provider.names, repodata)
        )
        yield from (file_key(subdir, file.filename) for file in removed)
