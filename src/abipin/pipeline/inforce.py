"""The patch that a channel has in force, and what a new one keeps of it.

abipin plans its own patch anew on each run. What others wrote is kept, and so is a cap whose
evidence is out of reach. The manifest tells the two apart from abipin's own, by a digest.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from abipin.artifacts.revisions import plain_spec
from abipin.auditing.dependents import as_dependent, pin_admits
from abipin.auditing.model import Judgement, PatchPlan
from abipin.cache import cache_key
from abipin.channel.apply import apply_by_subdir
from abipin.channel.index import instructions_behind
from abipin.channel.repodata import (
    Instructions,
    Record,
    Repodata,
    encode,
    no_instructions,
    records_of,
    section_of,
)
from abipin.errors import AbipinError
from abipin.findings import UNKNOWN, Finding
from abipin.manifest import Manifest, PatchRecord
from abipin.patches.diff import entry_changes
from abipin.platforms import NOARCH, file_key
from abipin.publish.backends.base import OwnedChannel
from abipin.specs import name_of
from abipin.toolchain.runners import can_run
from abipin.versions import version_or_none

CAP_KEPT = "cap-kept"
_PINS = ("depends", "constrains")

Patches = Mapping[str, Instructions]  # by subdir


@dataclass(frozen=True)
class ServedChange:
    """What a run does to one file, as the channel's users will see it."""

    file: str  # "subdir/filename"
    action: Literal["repinned", "removed", "restored"]
    removed: tuple[str, ...] = ()  # each as "depends: name >=1"
    added: tuple[str, ...] = ()


class InForce:
    """The instructions of a destination's channels, each known as abipin's or as someone else's."""

    def __init__(self, channels: Sequence[OwnedChannel], manifest: Manifest) -> None:
        self.instructions: dict[str, Instructions] = {}
        for channel in reversed(channels):
            for subdir, patch in _instructions_of(channel).items():
                self.instructions[subdir] = _overlaid(self.instructions.get(subdir, {}), patch)
        self._changes = dict(_by_file(self.instructions))
        # Until manifests recorded it, each run replaced the whole patch, so all of it is abipin's.
        self._is_unrecorded = manifest.patches is None and bool(manifest.entries)
        self._records: dict[str, PatchRecord] = {}
        for file, changes in self._changes.items():
            record, digest = (manifest.patches or {}).get(file), _digest(changes)
            if record is None or digest not in record.digests:
                record = PatchRecord((), {} if self._is_unrecorded else changes)
            self._records[file] = PatchRecord((digest,), record.foreign, record.breaks)

    def foreign(self) -> dict[str, Instructions]:
        """The changes to records that others wrote, which abipin's patch is planned on top of."""
        return _as_patches(
            {file: each.foreign for file, each in self._records.items() if each.foreign}
        )

    def with_caps_kept(
        self, plan: PatchPlan, base: Mapping[str, Repodata], names: Sequence[str]
    ) -> tuple[dict[str, Instructions], list[Finding]]:
        """The plan's instructions, with each cap whose evidence could not be looked at again."""
        changes, records, findings = dict(_by_file(plan.instructions)), dict(_by_file(base)), []
        for judgement in filter(self._is_out_of_reach, plan.audit.judgements):
            file = judgement.dependent.key
            planned = records[file] | changes.get(file, {})
            kept = {
                key: _with_pins(planned.get(key) or [], served, records[file].get(key) or [], names)
                for key in _PINS
                if (served := self._changes[file].get(key))
            }
            if any(set(kept[key]) != set(planned.get(key) or ()) for key in kept):
                changes[file] = changes.get(file, {}) | kept
                cause = "keeps its served pin, since the evidence for it could not be looked at"
                fix = "Run this where the provider imports, or lift the pin with --allow unproved."
                findings.append(Finding(CAP_KEPT, "warning", file, cause=cause, fix=fix))
        return {
            **dict.fromkeys(plan.instructions, no_instructions()),
            **_as_patches(changes),
        }, findings

    def merged(self, ours: Patches) -> dict[str, Instructions]:
        """What to serve: `ours` over the foreign changes, with every removal and revocation."""
        foreign, merged = self.foreign(), {}
        for subdir in {*ours, *self.instructions}:
            lists = {
                key: self.instructions.get(subdir, {}).get(key, []) for key in ("remove", "revoke")
            }
            merged[subdir] = _overlaid(foreign.get(subdir, {}) | lists, ours.get(subdir, {}))
        return merged

    def records(self, serving: Patches, plan: PatchPlan, *, done: bool) -> dict[str, PatchRecord]:
        """The manifest's records once `serving` is served, or until it is `done`, for both."""
        judgements = {each.dependent.key: each for each in plan.audit.judgements}
        records = {} if done else dict(self._records)
        for file, changes in _by_file(serving):
            old = self._records.get(file, PatchRecord(()))
            breaks = {version for _, version in plan.breaks.get(file, ())}
            if file in judgements and self._is_out_of_reach(judgements[file]):
                undecided = judgements[file].versions("unknown") if self._is_unrecorded else ()
                breaks.update(old.breaks, map(str, undecided))
            digests = {_digest(changes), *(() if done else old.digests)}
            records[file] = PatchRecord((*sorted(digests),), old.foreign, (*sorted(breaks),))
        return records

    def _is_out_of_reach(self, judgement: Judgement) -> bool:
        """Whether the file has a served change whose evidence this run could not look at."""
        record = self._records.get(judgement.dependent.key)
        if record is None:
            return False
        if self._is_unrecorded:
            return any(finding.rule == UNKNOWN for finding in judgement.findings)
        decided = {str(each) for each in judgement.versions("ok", "risky", "fails")}
        return judgement.evidence == "none" or not decided.issuperset(record.breaks)


def served_changes(
    served: Sequence[Mapping[str, Repodata]], unpatched: Mapping[str, Repodata], serving: Patches
) -> list[ServedChange]:
    """How serving this patch changes what solvers see. A new file is compared with its own pins."""
    live: dict[str, Record] = {}
    removed: set[str] = set()
    for subdir, repodata in (pair for channel in served for pair in channel.items()):
        live |= dict(_by_file({subdir: repodata}))
        removed |= {file_key(subdir, name) for name in repodata.get("removed", ())}
    own, after = dict(_by_file(unpatched)), dict(_by_file(apply_by_subdir(unpatched, serving)))
    changes = [ServedChange(file, "removed") for file in live.keys() - after.keys()]
    for file, record in after.items():
        gone, come = entry_changes(_pins_of(live.get(file, own[file])), _pins_of(record))
        if file in removed and file not in live:
            changes.append(ServedChange(file, "restored"))
        elif gone or come:
            changes.append(ServedChange(file, "repinned", gone, come))
    return sorted(changes, key=lambda change: change.file)


def undecided_pairs(
    served: Sequence[Mapping[str, Repodata]],
    plan: PatchPlan,
    unpatched: Mapping[str, Repodata],
    names: Sequence[str],
) -> Iterator[Finding]:
    """The doubts about dependents that this run would first offer beside a release.

    The dependents of a platform that cannot run here are left out, since no run could decide them.
    """
    live = {file for channel in served for file, _ in _by_file(channel)}
    after = dict(_by_file(apply_by_subdir(unpatched, plan.instructions)))
    offered = {file: record for file, record in after.items() if record["name"] in names}
    for judgement in plan.audit.judgements:
        key, doubts = judgement.dependent.key, [f for f in judgement.findings if f.rule == UNKNOWN]
        if not doubts or key not in after or not _is_judged_here(judgement.dependent.subdir):
            continue
        pinned = as_dependent(
            judgement.dependent.subdir, judgement.dependent.filename, after[key], names
        )
        for file, record in offered.items():
            version = version_or_none(str(record["version"]))
            is_decided = version in judgement.versions("ok", "risky", "fails")
            is_new = not live.issuperset((key, file))
            if (
                version
                and is_new
                and not is_decided
                and pin_admits(pinned, record["name"], version)
            ):
                yield doubts[0]


def _is_judged_here(subdir: str) -> bool:
    return subdir != NOARCH and can_run(subdir)


def _instructions_of(channel: OwnedChannel) -> Patches:
    try:
        return channel.instructions()
    except AbipinError:  # they are damaged, and what is served still shows them
        live = channel.live()
        unpatched = channel.unpatched(()).items()
        return {subdir: instructions_behind(live.get(subdir, {}), own) for subdir, own in unpatched}


def _with_pins(
    planned: list[str], served: list[str], own: list[str], names: Sequence[str]
) -> list[str]:
    """The planned entries, with the served pins on the provider in place of the file's own."""
    pins = [entry for entry in served if name_of(entry) in names]
    others = [entry for entry in planned if name_of(entry) not in names or entry not in own]
    entries = list(dict.fromkeys([*others, *pins]))
    return served if set(entries) == set(served) else entries


def _overlaid(below: Instructions, above: Instructions) -> Instructions:
    """Both patches of one subdir. Where they change the same key of a file, `above` wins."""
    patch = no_instructions()
    for each in (below, above):
        for filename, changes in records_of(each):
            section = patch[section_of(filename)]
            section[filename] = section.get(filename, {}) | changes
        for key in ("remove", "revoke"):
            patch[key] = sorted({*patch[key], *each.get(key, ())})
    return patch


def _by_file(documents: Mapping[str, Repodata]) -> Iterator[tuple[str, Record]]:
    for subdir, document in documents.items():
        yield from ((file_key(subdir, name), each) for name, each in records_of(document))


def _as_patches(changes: Mapping[str, Record]) -> dict[str, Instructions]:
    patches: dict[str, Instructions] = {}
    for file, changed in changes.items():
        subdir, _, filename = file.partition("/")
        patches.setdefault(subdir, no_instructions())[section_of(filename)][filename] = changed
    return patches


def _pins_of(record: Record) -> Record:
    return {key: sorted(map(plain_spec, record.get(key) or ())) for key in _PINS}


def _digest(changes: Record) -> str:
    return cache_key(encode(changes))
