"""A channel's whole patch: the project's reviewed rules, then what the evidence adds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from abipin.audit.choice import local_release
from abipin.audit.dependents import as_dependent, channel_dependents, pin_admits
from abipin.audit.derive import derive_rules
from abipin.audit.explain import NOTHING_FITS, TOO_LOOSE
from abipin.audit.judge import edits_for
from abipin.audit.limits import edited_entries
from abipin.audit.releases import Releases
from abipin.audit.survey import audit
from abipin.audit.values import (
    Audit,
    Dependent,
    Exemption,
    FileDiff,
    Judgement,
    Locate,
    PatchPlan,
    Progress,
)
from abipin.audit.workers import start_workers
from abipin.config.model import Project
from abipin.errors import NetworkError
from abipin.patches.engine import Engine, Step, changes
from abipin.patches.repodata import Record, Repodata, changed_keys, no_instructions, section_of
from abipin.patches.rules import Rule, load_rules

RULES_FOLDER = "patches"


def plan_patches(
    project: Project,
    repodata: Mapping[str, Repodata],
    locate: Locate,
    *,
    extra_indexes: Sequence[str] = (),
    local_files: Sequence[Path] = (),
    progress: Progress = lambda activity: None,
) -> PatchPlan:
    """Plan the patch of `repodata`, which is unpatched and keyed by subdir.

    `locate(subdir, filename)` gives the path or URL of a file that `repodata` lists. The provider's
    releases are `local_files` (staged wheels or snapshots), the wheels on `extra_indexes` (simple
    index URLs), its packages in `repodata`, and the wheels on the user's indexes.

    Evidence that is out of reach is a NetworkError: a patch without it could undo a served one.
    """
    folder = project.root / RULES_FOLDER
    reviewed = load_rules(folder) if folder.is_dir() else []
    dependents = channel_dependents(repodata, project.provider.names)
    given = [local_release(path) for path in local_files] if dependents else []
    releases = Releases(project, repodata, locate, given, extra_indexes)
    with start_workers(progress) as workers:
        found = audit(dependents, locate, releases, workers)
    if found.out_of_reach:
        raise NetworkError(f"the patch cannot be planned: {found.out_of_reach[0]}")
    return _plan(found, reviewed, repodata, releases)


def breaks_of(found: Audit) -> dict[str, tuple[tuple[str, str], ...]]:
    """What a patch has to keep apart. A file that no release fits is beyond a patch."""
    return {
        each.dependent.key: pairs
        for each in found.judgements
        if each.limits
        and (
            pairs := tuple((cell.package, str(cell.version)) for cell in each.cells if cell.breaks)
        )
    }


def _plan(
    found: Audit, reviewed: Sequence[Rule], repodata: Mapping[str, Repodata], releases: Releases
) -> PatchPlan:
    instructions = {subdir: no_instructions() for subdir in repodata}
    exemptions, diff, overruled = [], [], set()
    for subdir, records in sorted(repodata.items()):
        patched = {each.filename: each.after for each in changes(reviewed, records, subdir)}
        engine = Engine(reviewed, subdir)
        for judgement in (each for each in found.judgements if each.dependent.subdir == subdir):
            filename = judgement.dependent.filename
            record = records[section_of(filename)][filename]
            ruled, exempted = _ruled(judgement, record, engine, releases)
            exemptions += exempted
            # A reviewed rule is better evidence than a date.
            if (
                judgement.evidence == "date"
                and _repinned(judgement, ruled, releases).pin != judgement.dependent.pin
            ):
                overruled.add(judgement.dependent.key)
                patched[filename] = ruled
            else:
                patched[filename] = _confined(judgement, ruled, releases)
        for filename, after in sorted(patched.items()):
            before = records[section_of(filename)][filename]
            if changed := changed_keys(before, after):
                instructions[subdir][section_of(filename)][filename] = changed
                diff.append(_diff(f"{subdir}/{filename}", before, changed))
    standing = tuple(each for each in found.judgements if each.dependent.key not in overruled)
    return PatchPlan(
        instructions,
        found,
        derive_rules(replace(found, judgements=standing), repodata),
        tuple(exemptions),
        tuple(diff),
        breaks_of(found),
        tuple(
            msgspec.structs.replace(each, severity="warning") if each.rule == NOTHING_FITS else each
            for each in found.findings
            if each.rule != TOO_LOOSE
        ),
    )


def _ruled(
    judgement: Judgement, record: Record, engine: Engine, releases: Releases
) -> tuple[Record, list[Exemption]]:
    """The record after those reviewed rules that the evidence does not contradict."""
    dependent = judgement.dependent
    exempted: list[Exemption] = []
    while True:
        steps = engine.steps(dependent.filename, record, [each.rule for each in exempted])
        objections = ((step, _objection(judgement, step, releases)) for step in steps)
        first = next(((step, reason) for step, reason in objections if reason), None)
        if first is None:
            return steps[-1].after if steps else record, exempted
        exempted.append(Exemption(dependent.key, first[0].rule.id, first[1]))


def _objection(judgement: Judgement, step: Step, releases: Releases) -> str | None:
    """A rule that is only tighter than the binary needs may know of the Python API, and stands."""
    if not judgement.cimports or judgement.evidence not in ("binary", "host"):
        return None
    project, built = releases.project, judgement.built_against
    before, after = (_repinned(judgement, each, releases) for each in (step.before, step.after))
    fitting = set(judgement.versions("ok"))
    if fitting & set(releases.admitted(before)) and not fitting & set(releases.admitted(after)):
        return f"The rule leaves it no release that fits. {judgement.reason}"
    is_broken = any(built in line.broken for line in project.lines.values())
    if built is None or is_broken or built in judgement.versions("fails", "risky"):
        return None
    was_in, is_in = (
        all(pin_admits(each, name, built) for name in project.packages(built))
        for each in (before, after)
    )
    if was_in and not is_in:
        return f"The rule shuts out {built}, which it was built against. {judgement.reason}"
    return None


def _confined(judgement: Judgement, record: Record, releases: Releases) -> Record:
    if judgement.limits is None:
        return record
    dependent = _repinned(judgement, record, releases)
    edits = edits_for(dependent, judgement.limits, releases, judgement.built_against)
    keys = sorted({edit.key for edit in edits})
    return record | {key: edited_entries(record.get(key) or [], key, edits) for key in keys}


def _repinned(judgement: Judgement, record: Record, releases: Releases) -> Dependent:
    dependent = judgement.dependent
    return as_dependent(
        dependent.subdir, dependent.filename, record, releases.project.provider.names
    )


def _diff(file: str, before: Record, changed: Record) -> FileDiff:
    old = list(_lines({key: before.get(key) for key in changed}))
    new = list(_lines(changed))
    return FileDiff(
        file,
        tuple(line for line in old if line not in new),
        tuple(line for line in new if line not in old),
    )


def _lines(fields: Record) -> Iterator[str]:
    for key, value in fields.items():
        values = value if isinstance(value, list) else filter(None, [value])
        yield from (f"{key}: {each}" for each in values)
