"""Patch instructions, by subdir as channels store them, and by file as abipin works on them."""

from collections.abc import Container, Iterator, Mapping, Sequence

from abipin.channel.index import instructions_behind
from abipin.channel.repodata import (
    Instructions,
    Record,
    Repodata,
    no_instructions,
    records_of,
    section_of,
)
from abipin.errors import AbipinError
from abipin.platforms import file_key
from abipin.publish.backends.base import OwnedChannel

Patches = Mapping[str, Instructions]  # by subdir


def by_file(documents: Mapping[str, Repodata]) -> Iterator[tuple[str, Record]]:
    """The records of repodata, or the instructions of a patch, each with its "subdir/filename"."""
    for subdir, document in documents.items():
        yield from ((file_key(subdir, name), each) for name, each in records_of(document))


def by_subdir(instructions: Mapping[str, Record]) -> dict[str, Instructions]:
    """The patch with these instructions, which are keyed by "subdir/filename"."""
    patches: dict[str, Instructions] = {}
    for file, instruction in instructions.items():
        subdir, _, filename = file.partition("/")
        if instruction:
            patch = patches.setdefault(subdir, no_instructions())
            patch[section_of(filename)][filename] = instruction
    return patches


def removed_by(patches: Patches) -> set[str]:
    """The files that a patch takes out of the repodata, as "subdir/filename"."""
    return {
        file_key(subdir, name)
        for subdir, each in patches.items()
        for name in each.get("remove", ())
    }


def overlaid(below: Patches, above: Patches) -> dict[str, Instructions]:
    """Both patches. Where they change the same key of a file, `above` wins."""
    patches: dict[str, Instructions] = {}
    for subdir, each in (*below.items(), *above.items()):
        patch = patches.setdefault(subdir, no_instructions())
        for filename, changes in records_of(each):
            section = patch[section_of(filename)]
            section[filename] = section.get(filename, {}) | changes
        for key in ("remove", "revoke"):
            patch[key] = sorted({*patch[key], *each.get(key, ())})
    return patches


def served_patch(channels: Sequence[OwnedChannel]) -> dict[str, Instructions]:
    """The patch that these channels have in force. The first of them wins.

    Each has a copy of the whole patch. For a file, only that of a channel which holds it counts.
    """
    held = [set(dict(by_file(channel.unpatched(())))) for channel in channels]
    patches: dict[str, Instructions] = {}
    for channel, own in zip(channels, held, strict=True):
        elsewhere = set[str]().union(*held) - own
        patches = overlaid(_without(_instructions_of(channel), elsewhere), patches)
    return patches


def _without(patches: Patches, files: Container[str]) -> dict[str, Instructions]:
    """The patch with nothing about these files, which are named as "subdir/filename"."""
    lists = {
        subdir: {
            key: [name for name in patch.get(key, ()) if file_key(subdir, name) not in files]
            for key in ("remove", "revoke")
        }
        for subdir, patch in patches.items()
    }
    changes = {file: each for file, each in by_file(patches) if file not in files}
    return overlaid(lists, by_subdir(changes))


def _instructions_of(channel: OwnedChannel) -> Patches:
    try:
        return channel.instructions()
    except AbipinError:  # they are damaged, and what is served still shows them
        live = channel.live()
        unpatched = channel.unpatched(()).items()
        return {subdir: instructions_behind(live.get(subdir, {}), own) for subdir, own in unpatched}
