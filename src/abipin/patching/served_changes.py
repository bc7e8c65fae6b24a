"""What a patch changes for a channel's users, against what they are served now."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from abipin.auditing.dependents import record_pins
from abipin.auditing.model import Audit
from abipin.channel.apply import apply_by_subdir
from abipin.channel.repodata import Record, Repodata
from abipin.findings import UNKNOWN, Finding
from abipin.manifest.served import PIN_KEYS
from abipin.patches.diff import entry_changes
from abipin.platforms import NOARCH, file_key
from abipin.publish.instructions import Patches, by_file
from abipin.sources.repodata_v3 import plain_spec
from abipin.toolchain.runners import can_run
from abipin.versions import release_version


@dataclass(frozen=True)
class ServedChange:
    """What a run does to one file, as the channel's users will see it."""

    file: str  # "subdir/filename"
    action: Literal["repinned", "removed", "restored"]
    removed: tuple[str, ...] = ()  # each as "depends: name >=1"
    added: tuple[str, ...] = ()


def served_changes(
    served: Sequence[Mapping[str, Repodata]], unpatched: Mapping[str, Repodata], serving: Patches
) -> list[ServedChange]:
    """How serving this patch changes what solvers see. A new file is compared with its own pins."""
    live: dict[str, Record] = {}
    removed: set[str] = set()
    for subdir, repodata in (pair for channel in served for pair in channel.items()):
        live |= dict(by_file({subdir: repodata}))
        removed |= {file_key(subdir, name) for name in repodata.get("removed", ())}
    own, after = dict(by_file(unpatched)), dict(by_file(apply_by_subdir(unpatched, serving)))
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
    audit: Audit,
    patched: Mapping[str, Repodata],
    names: Sequence[str],
) -> Iterator[Finding]:
    """The doubts about dependents that this run would first offer beside a release.

    The dependents of a platform that cannot run here are left out, since no run could decide them.
    """
    live = {file for channel in served for file, _ in by_file(channel)}
    after = dict(by_file(patched))
    offered = {file: record for file, record in after.items() if record["name"] in names}
    for judgement in audit.judgements:
        key, doubts = judgement.dependent.key, [f for f in judgement.findings if f.rule == UNKNOWN]
        if not doubts or key not in after or not _is_judged_here(judgement.dependent.platform):
            continue
        decided = judgement.versions("ok", "risky", "fails")
        for file, record in offered.items():
            version, is_new = release_version(str(record["version"])), not live >= {key, file}
            is_admitted = record_pins(after[key], record["name"]).admits(version)
            if is_new and is_admitted and version not in decided:
                yield doubts[0]


def _is_judged_here(subdir: str) -> bool:
    return subdir != NOARCH and can_run(subdir)


def _pins_of(record: Record) -> Record:
    return {key: sorted(map(plain_spec, record.get(key) or ())) for key in PIN_KEYS}
