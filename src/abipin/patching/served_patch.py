"""The patch that a channel has in force, and what a new one keeps of it.

A project plans its own part anew on each run, on top of what people and other projects wrote.
The manifest tells the parts apart. A cap that the plan lacks stays until a person lifts it.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from abipin.auditing.model import Judgement, PatchPlan
from abipin.channel.repodata import Instructions, Record, Repodata, changed_keys, no_instructions
from abipin.findings import Finding
from abipin.manifest import Manifest, PatchRecord
from abipin.manifest.served import PIN_KEYS, Pin, instruction_digest, pins_of
from abipin.publish.instructions import Patches, by_file, by_subdir, overlaid
from abipin.specs import implies, name_of

CAP_KEPT = "cap-kept"
_CONDITION = re.compile(r"""when\s*=\s*("[^"]*"|'[^']*'|[^,\]]*)""")


class ServedPatch:
    """The served instructions, each split into one project's part and everyone else's."""

    def __init__(
        self,
        served: Patches,
        unpatched: Mapping[str, Repodata],
        manifest: Manifest,
        names: Sequence[str],
    ) -> None:
        self.instructions, self._names = served, names
        self._served, self._unpatched = dict(by_file(served)), dict(by_file(unpatched))
        self._ours: dict[str, PatchRecord] = {}
        self._others: dict[str, list[PatchRecord]] = defaultdict(list)
        for record in manifest.patches:
            if record.digest != instruction_digest(self._served.get(record.file, {})):
                continue  # never served, or edited by hand since
            # A file that is away gets no plan, so its instruction waits for it as it is.
            if record.provider in names and record.file in self._unpatched:
                self._ours[record.file] = record
            else:
                self._others[record.file].append(record)
        self._foreign = self._served | {file: each.foreign for file, each in self._ours.items()}

    def foreign(self) -> dict[str, Instructions]:
        """The changes to records that others wrote, which the project's patch is planned on."""
        return by_subdir(self._foreign)

    def with_caps_kept(self, plan: PatchPlan) -> tuple[dict[str, Instructions], list[Finding]]:
        """The plan's instructions with each served cap that they would lift, and a warning each."""
        ours, findings = dict(by_file(plan.instructions)), []
        judgements = {each.dependent.key: each for each in plan.audit.judgements}
        for file in sorted(self._served.keys() & self._unpatched.keys()):
            planned = self._base(file) | ours.get(file, {})
            if lifted := [cap for cap in self._caps(file) if not _enforces(pins_of(planned), cap)]:
                ours[file] = ours.get(file, {}) | changed_keys(planned, _capped(planned, lifted))
                findings.append(self._cap_kept(file, lifted, judgements.get(file)))
        empty = {subdir: no_instructions() for subdir in plan.instructions}
        return empty | by_subdir(ours), findings

    def merged(self, ours: Patches) -> dict[str, Instructions]:
        """What to serve: `ours` over the foreign changes, with every removal and revocation."""
        changes = dict(by_file(overlaid(self.foreign(), ours)))
        for file, served in self._served.items():
            # Two projects add their pins in either order, which is no change to serve.
            if _unordered(changes.get(file, {})) == _unordered(served):
                changes[file] = served
        lists = {
            subdir: {
                key: self.instructions.get(subdir, {}).get(key, []) for key in ("remove", "revoke")
            }
            for subdir in {*ours, *self.instructions}
        }
        return overlaid(lists, by_subdir(changes))

    def records(self, plan: PatchPlan, *, done: bool) -> tuple[PatchRecord, ...]:
        """The manifest's records for the plan; until serving it is `done`, the old ones too."""
        serving = dict(by_file(plan.instructions))
        records = [
            record for file in serving for record in self._records_of(file, serving[file], plan)
        ]
        if not done:
            old = [*self._ours.values(), *(r for each in self._others.values() for r in each)]
            new = {(each.file, each.digest) for each in records}
            records += [each for each in old if (each.file, each.digest) not in new]
        return tuple(sorted(records, key=lambda each: (each.file, each.provider, each.digest)))

    def _records_of(self, file: str, serving: Record, plan: PatchPlan) -> Iterator[PatchRecord]:
        """Each project's record of one file. For the others, this project's change is foreign."""
        digest, foreign = instruction_digest(serving), self._foreign.get(file, {})
        own, served = self._unpatched.get(file, {}), self._served.get(file, {})
        for other in self._others.get(file, ()):
            theirs = _rebased(own | other.foreign, own | served, own | serving)
            below = other.foreign if serving == served else changed_keys(own, theirs)
            yield replace(other, digest=digest, foreign=below)
        if _unordered(own | serving) != _unordered(own | foreign):
            caps = tuple(pin for pin in pins_of(serving) if pin not in pins_of(own | foreign))
            breaks = {version for _, version in plan.breaks.get(file, ())}
            if (old := self._ours.get(file)) and set(old.caps) & set(caps):
                breaks.update(old.breaks)
            yield PatchRecord(file, self._names[0], digest, foreign, caps, (*sorted(breaks),))

    def _base(self, file: str) -> Record:
        return self._unpatched[file] | self._foreign[file]

    def _caps(self, file: str) -> list[Pin]:
        """The served pins that a patch has put in: this project's, and those of others."""
        theirs = set(pins_of(self._base(file))) - set(pins_of(self._unpatched[file]))
        ours = self._ours[file].caps if file in self._ours else ()
        return [pin for pin in pins_of(self._served[file]) if pin in theirs or pin in ours]

    def _cap_kept(self, file: str, caps: Sequence[Pin], judgement: Judgement | None) -> Finding:
        pins = "; ".join(spec for _, spec in caps)
        why, first = "nothing in this checkout calls for it", "Update the checkout"
        if judgement and file in self._ours:
            decided = {str(each) for each in judgement.versions("ok", "risky", "fails")}
            breaks = {each.split()[0] for each in self._ours[file].breaks}
            if breaks - decided:
                why = "the evidence for it could not be looked at"
                first = "Run this where the release that breaks it imports"
        cause = f"keeps its served pin {pins}, though {why}."
        fix = f"{first}, or lift the pin with --allow lifting."
        return Finding(CAP_KEPT, "warning", file, cause=cause, fix=fix)


def _enforces(pins: Sequence[Pin], cap: Pin) -> bool:
    """Whether these pins rule out all that `cap` does, wherever it applies."""
    key, spec = cap
    applying = [
        each
        for its_key, each in pins
        if its_key in (key, "depends") and name_of(each) == name_of(spec)
        if _CONDITION.findall(each) in ([], _CONDITION.findall(spec))
    ]
    return implies(applying, spec)


def _capped(record: Record, caps: Sequence[Pin]) -> Record:
    """The record with these caps, in place of the pins that they make needless."""
    capped = dict(record)
    for key in {key for key, _ in caps}:
        added = [cap for cap in caps if cap[0] == key]
        kept = [spec for spec in record.get(key) or () if not _enforces(added, (key, spec))]
        capped[key] = [*kept, *(spec for _, spec in added)]
    return capped


def _rebased(record: Record, before: Record, after: Record) -> Record:
    """The record with the change that leads from `before` to `after`."""
    rebased = {key: record[key] for key in record if key in after or key not in before}
    rebased |= changed_keys(before, after)
    for key in PIN_KEYS:
        old, new = before.get(key) or [], after.get(key) or []
        kept = [spec for spec in record.get(key) or () if spec in new or spec not in old]
        rebased[key] = list(dict.fromkeys([*kept, *(spec for spec in new if spec not in old)]))
        if not rebased[key] and key not in record:
            del rebased[key]
    return rebased


def _unordered(record: Record) -> Record:
    return record | {key: set(record[key] or ()) for key in PIN_KEYS if key in record}
