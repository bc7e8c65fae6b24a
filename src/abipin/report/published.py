"""What a run did to a destination, in the words that the commands which publish share."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from abipin.manifest import Entry
from abipin.text import counted

if TYPE_CHECKING:
    from abipin.pipeline.deploy import Deployed
    from abipin.pipeline.patch_step import Patch

AFTER_DRY_RUN = "Run the same command without --dry-run to carry out this plan."


def headline(title: str | None, deployed: "Deployed") -> str:
    """What was published and where. `title` names the release, unless only the patch was due."""
    where, patch = deployed.where, deployed.patch
    verb = "Dry run: would publish" if deployed.dry_run else "Published"
    if deployed.published:
        return f"{verb} {title} to {where}: {files_text(deployed.published)}."
    if deployed.is_withdrawn:
        return f"Not published: {title} is withdrawn from {where}."
    if patch and patch.unserved:
        return f"Not served yet: only its owners can patch the channel of {where}."
    if deployed.changed:
        has = f", which has {title} already" if deployed.files else ""
        return f"{verb} the patch to {where}{has}."
    if deployed.files:
        return f"Already published: {title} is in {where}."
    return f"Nothing new to publish to {where}."


def files_text(entries: Iterable[Entry]) -> str:
    """How many files there are of each kind."""
    counts = Counter(entry.kind for entry in entries)
    nouns = {"wheel": "wheel", "conda": "conda package", "sdist": "sdist"}
    parts = [counted(count, nouns[kind]) for kind, count in sorted(counts.items())]
    return " and ".join(filter(None, (", ".join(parts[:-1]), *parts[-1:]))) or "no file"


def handover_advice(patch: "Patch | None") -> Iterator[str]:
    """What to do about a patch that only the channel's owners can serve."""
    if patch and patch.unserved:
        yield (
            f"The channel does not serve the patch for {counted(len(patch.unserved), 'file')}. "
            f"Ask its owners to apply {patch.handover}."
        )


def commit_advice(config: Path) -> str:
    """What to commit after a rebuild, in the project that has this abipin.toml."""
    if (config.parent / "recipe").is_dir():
        return f"Commit {config.name} and recipe/, which have the new build numbers."
    return f"Commit {config.name}, which has the new build numbers."


def users_get(line: str | None, newest: Mapping[str, str | None], verb: str = "now get") -> str:
    """What a line's users get in place of a withdrawn release. `newest` is by installer."""
    users = f"Users of line {line}" if line else "Users"
    if len(set(newest.values())) > 1:
        each = (f"{version or 'nothing'} with {tool}" for tool, version in newest.items())
        return f"{users} {verb} {' and '.join(each)}."
    if version := next(iter(newest.values()), None):
        return f"{users} {verb} {version}, the newest release on offer there."
    return f"{users} {verb} nothing from there, since no other release is on offer."
