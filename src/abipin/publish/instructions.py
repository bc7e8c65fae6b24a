"""Patch instructions, by subdir as channels store them, and by file as abipin works on them."""

from collections.abc import Iterator, Mapping, Sequence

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
    """The patch that these channels have in force. The first of them wins."""
    patches: dict[str, Instructions] = {}
    for channel in channels:
        patches = overlaid(_instructions_of(channel), patches)
    return patches


def _instructions_of(channel: OwnedChannel) -> Patches:
    try:
        return channel.instructions()
    except AbipinError:  # they are damaged, and what is served still shows them
        live = channel.live()
        unpatched = channel.unpatched(()).items()
        return {subdir: instructions_behind(live.get(subdir, {}), own) for subdir, own in unpatched}
