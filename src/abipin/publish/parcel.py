"""What one run sends to a destination, and every reason not to send it."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from packaging.version import Version

from abipin.artifacts.platforms import NOARCH
from abipin.config.model import Project
from abipin.errors import AbipinError, NotFoundError, RefusedError
from abipin.manifest import Entry, Kind, Manifest, read_manifest
from abipin.publish import staging
from abipin.publish.layout import manifest_file, staging_folder
from abipin.publish.site import Site
from abipin.publish.slots import slots_of
from abipin.publish.staging import Held
from abipin.publish.targets import Target
from abipin.versions import parse_version, same_version

Waiver = Literal["incomplete", "warnings", "unpatched", "uninstallable"]
Action = Literal["publish", "skip", "withdrawn"]

# Wheels first: a conda package that a cut-off run still owes can be rebuilt from its wheel.
KINDS: tuple[Kind, ...] = ("wheel", "conda")
MAX_NAMED = 4


@dataclass(frozen=True)
class Item:
    held: Held
    target: Target
    action: Action


def only_staged_version(out: Path) -> Version:
    _require_no_strays(out)
    versions = sorted({parse_version(held.entry.version) for held in staging.staged(out)})
    if not versions:
        raise NotFoundError(f"{staging_folder(out)}: nothing is staged; run abipin build")
    if len(versions) > 1:
        listed = some_of([str(version) for version in reversed(versions)])
        raise AbipinError(f"{staging_folder(out)}: holds {listed}; name the version to publish")
    return versions[0]


def gated_files(out: Path, version: Version) -> list[Held]:
    """The latest build of each of a release's files, all of them intact and checked."""
    _require_no_strays(out)
    by_key = {held.entry.key: held for held in staging.published(out, version)}
    by_key |= {held.entry.key: held for held in staging.staged(out, version)}
    if not by_key:
        raise NotFoundError(f"{staging_folder(out)}: has no file of {version}; run abipin build")
    files = [by_key[entry.key] for entry in latest_builds(each.entry for each in by_key.values())]
    for held in files:
        _require_gated(held)
    return files


def latest_builds(entries: Iterable[Entry]) -> list[Entry]:
    """Of one release's entries, those that no higher build number replaces."""
    ordered = sorted(entries, key=lambda entry: entry.build_number)
    highest = {_place(entry): entry.build_number for entry in ordered}
    return [entry for entry in ordered if entry.build_number == highest[_place(entry)]]


def pack(site: Site, files: Sequence[Held], manifest: Manifest) -> list[Item]:
    """Each file that the site takes, in the order of publishing. Refuses a name that is taken."""
    recorded = {entry.key: entry.sha256 for entry in manifest.entries}
    items = []
    for kind in KINDS:
        of_kind = [held for held in files if held.entry.kind == kind]
        target = site.target_for(kind, of_kind[0].entry.version) if of_kind else None
        if target is None or not target.takes_uploads:
            continue
        there = target.hashes([held.entry for held in of_kind])
        for held in of_kind:
            key, sha256 = held.entry.key, held.entry.sha256
            if there.get(key, sha256) != sha256 or recorded.get(key, sha256) != sha256:
                raise RefusedError(
                    f"{target.url} already has {key} with other bytes, so nothing was published; "
                    "raise the build number, or release a new version"
                )
            action: Action = "skip" if key in there else "publish"
            withdrawn = manifest.withdrawal_of(held.entry)
            items.append(Item(held, target, "withdrawn" if withdrawn else action))
    return sorted(items, key=lambda item: (*_wave(item), item.held.entry.key))


def require_fit_to_leave(out: Path, items: Sequence[Item], allow: Collection[Waiver]) -> None:
    """What a trial in the output folder may have, and a real destination may not."""
    here = read_manifest(manifest_file(out))
    for entry in (item.held.entry for item in items if item.action == "publish"):
        if withdrawal := here.withdrawal_of(entry):
            raise RefusedError(
                f"{entry.filename}: is withdrawn in {out} ({withdrawal.reason}); "
                "undo that with abipin withdraw --undo, or release a new version"
            )
        doubts = [check for check in entry.checks if check.status == "warning"]
        if all(check.status == "skipped" for check in entry.checks):
            doubts = list(entry.checks)
        if doubts and "warnings" not in allow:
            raise RefusedError(
                f"{entry.filename}: its check '{doubts[0].name}' did not pass "
                f"({doubts[0].detail or doubts[0].status}); mend that, or pass --allow warnings"
            )


def require_complete(project: Project, version: Version, site: Site, items: Sequence[Item]) -> None:
    """Every cell is in this run, or at the destination already."""
    slots = slots_of(project, version, (item.held.entry for item in items))
    missing = []
    for kind in KINDS:
        target = site.target_for(kind, version)
        if target is None or not target.takes_uploads:
            continue
        entries = [item.held.entry for item in items if item.held.entry.kind == kind]
        if unfilled := [slot for slot in slots if not any(map(slot.takes, entries))]:
            listed = target.listing(project.packages(version), project.line(version).platforms)
            there = [file for file in listed if same_version(file.version, str(version))]
            missing += [f"{slot} ({kind})" for slot in unfilled if not any(map(slot.takes, there))]
    if missing:
        raise RefusedError(
            f"{project.provider.name} {version} lacks {some_of(missing)}; "
            "build the rest, or pass --allow incomplete"
        )


def send(site: Site, items: Sequence[Item], progress: Callable[[str], None]) -> None:
    """A wave is read back and listed before the next one starts.

    Files that are already there go through the last steps too, which completes a killed run.
    """
    for wave in sorted({_wave(item) for item in items}):
        together = [item for item in items if _wave(item) == wave]
        target = together[0].target
        new = [item.held for item in together if item.action == "publish"]
        for held in new:
            progress(f"publishing {held.entry.key}")
            target.store(held)
        for entry in (held.entry for held in new):
            progress(f"reading back {entry.key}")
            if target.read_back(entry) != entry.sha256:
                raise AbipinError(
                    f"{target.url} gives other bytes for {entry.key} than were sent; "
                    "withdraw the release, and tell whoever runs the server"
                )
        entries = [item.held.entry for item in together if item.action != "withdrawn"]
        target.refresh(site.ledger.update(partial(Manifest.with_entries, entries=entries)))


def some_of(names: Sequence[str]) -> str:
    more = len(names) - MAX_NAMED
    return ", ".join(names[:MAX_NAMED]) + (f" and {more} more" if more > 0 else "")


def _wave(item: Item) -> tuple[bool, int]:
    """Binaries before the metapackage that needs them."""
    return item.held.entry.platform == NOARCH, KINDS.index(item.held.entry.kind)


def _place(entry: Entry) -> tuple[object, ...]:
    return entry.kind, entry.name, entry.platform, entry.python


def _require_no_strays(out: Path) -> None:
    if strays := staging.strays(out):
        raise RefusedError(
            f"{strays[0]}: is in no manifest, so it was not gated; remove it, "
            "or stage it with abipin build"
        )


def _require_gated(held: Held) -> None:
    if not held.is_intact:
        raise RefusedError(
            f"{held.path}: is missing, or not the file that was gated; run abipin build again"
        )
    if not held.entry.checks:
        raise RefusedError(f"{held.path}: has been through no check; run abipin build again")
    if failed := held.entry.failed:
        raise RefusedError(
            f"{held.path}: failed its check '{failed[0].name}' ({failed[0].detail}); "
            "mend that, and run abipin build again"
        )
