"""A channel's whole patch: the project's reviewed rules, then what the evidence adds."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from abipin.auditing.dependents import as_dependent, channel_dependents, pin_admits
from abipin.auditing.derive import derive_rules
from abipin.auditing.edits import edited_entries
from abipin.auditing.judge import DEPENDENCY_MISSING, TOO_LOOSE, edits_for
from abipin.auditing.model import Audit, Dependent, Edit, Exemption, Judgement, Locate, PatchPlan
from abipin.auditing.releases import Releases
from abipin.auditing.survey import survey
from abipin.channel.repodata import (
    Instructions,
    Record,
    Repodata,
    changed_keys,
    no_instructions,
    only_named,
    records_of,
    section_of,
)
from abipin.compat.snapshots import local_release
from abipin.compat.workers import start_workers
from abipin.config.model import Project
from abipin.errors import NetworkError
from abipin.findings import BREAKING, Finding
from abipin.patches.diff import FileDiff, entry_changes
from abipin.patches.engine import Engine, RuleStep, changes
from abipin.patches.rules import Rule, load_rules, parse_rules
from abipin.platforms import file_key
from abipin.progress import Progress, silent

RULES_FOLDER = "patches"

Records = Mapping[str, Mapping[str, Record]]  # by subdir, then by file name


def plan_patches(
    project: Project,
    repodata: Mapping[str, Repodata],
    locate: Locate,
    *,
    extra_indexes: Sequence[str] = (),
    local_files: Sequence[Path] = (),
    only_local: bool = False,
    progress: Progress = silent,
) -> PatchPlan:
    """Plan the patch of `repodata`, which is unpatched and keyed by subdir.

    `locate(subdir, filename)` gives the path or URL of a file that `repodata` lists. The provider's
    releases are `local_files` (staged wheels or snapshots), the wheels on `extra_indexes` (simple
    index URLs), its packages in `repodata`, and the wheels on the user's indexes. With
    `only_local` they are `local_files` alone.

    Evidence that is out of reach is a NetworkError: a patch without it could undo a served one.
    """
    folder = project.root / RULES_FOLDER
    reviewed = load_rules(folder) if folder.is_dir() else []
    dependents = channel_dependents(repodata, project.provider.names)
    given = [local_release(path) for path in local_files] if dependents else []
    releases = Releases(project, repodata, locate, given, extra_indexes, only_given=only_local)
    with start_workers(progress) as workers:
        found = survey(dependents, locate, releases, workers)
    if found.out_of_reach:
        raise NetworkError(f"the patch cannot be planned: {found.out_of_reach[0]}")
    return _plan(found, reviewed, repodata, releases)


def plan_packages(
    project: Project,
    repodata: Mapping[str, Repodata],
    locate: Locate,
    names: Collection[str] | None,
    progress: Progress,
) -> PatchPlan:
    """Plan the patch of the packages with these names, or with None, of all."""
    if names is None:
        return plan_patches(project, repodata, locate, progress=progress)
    # The provider's records stay in view, since they are the releases to judge against.
    in_view = {*names, *project.provider.names}
    repodata = {subdir: only_named(records, in_view) for subdir, records in repodata.items()}
    plan = plan_patches(project, repodata, locate, progress=progress)
    unwanted = set()
    for subdir, records in repodata.items():
        for filename, record in records_of(records):
            if record["name"] not in names:
                unwanted.add(file_key(subdir, filename))
                plan.instructions[subdir][section_of(filename)].pop(filename, None)
    return replace(plan, diff=tuple(each for each in plan.diff if each.file not in unwanted))


def rules_of(plan: PatchPlan) -> list[Rule]:
    """The reviewed rules, and then the derived ones, each labelled with its evidence."""
    sources = {"binary": "the binaries", "host": "the host environment", "date": "the build date"}
    rules = list(plan.reviewed)
    for number, derived in enumerate(plan.rules, 1):
        label = f"derived rule {number} (from {sources[derived.evidence]})"
        rules += [replace(rule, label=label) for rule in parse_rules(derived.text, label)]
    return rules


def breaks_of(found: Audit) -> dict[str, tuple[tuple[str, str], ...]]:
    """What a patch has to keep apart. A file that no release fits is beyond a patch."""
    return {
        each.dependent.key: pairs
        for each in found.judgements
        if each.limits
        if (pairs := tuple(_breaking(each)))
    }


def _breaking(judgement: Judgement) -> Iterator[tuple[str, str]]:
    """The name and version of each release that breaks it, with the build where builds differ."""
    for version, fit in judgement.fits.items():
        if builds := judgement.builds.get(version):
            yield from ((b.provider, f"{b.version} {b.build}") for b in builds if b.breaks)
        elif fit.breaks:
            yield fit.provider, fit.version


def _plan(
    found: Audit, reviewed: Sequence[Rule], repodata: Mapping[str, Repodata], releases: Releases
) -> PatchPlan:
    exemptions: list[Exemption] = []
    judgements = []
    engines = {subdir: Engine(reviewed, subdir) for subdir in repodata}
    unpatched = {subdir: dict(records_of(records)) for subdir, records in repodata.items()}
    after_rules = {
        subdir: unpatched[subdir]
        | {each.filename: each.after for each in changes(reviewed, records, subdir)}
        for subdir, records in repodata.items()
    }
    for judgement in found.judgements:
        subdir, filename = judgement.dependent.subdir, judgement.dependent.filename
        record, exempted = apply_reviewed_rules(
            judgement, unpatched[subdir][filename], engines[subdir], releases
        )
        after_rules[subdir][filename] = record
        exemptions += exempted
        judgements.append(with_remaining_edits(judgement, record, releases))
    instructions, diff = _instructions(unpatched, after_rules, judgements)
    as_repodata = {subdir: {"packages": records} for subdir, records in after_rules.items()}
    rules = derive_rules(replace(found, judgements=tuple(judgements)), as_repodata)
    return PatchPlan(
        instructions,
        found,
        reviewed=tuple(reviewed),
        rules=rules,
        exemptions=tuple(exemptions),
        diff=tuple(diff),
        breaks=breaks_of(found),
        findings=warnings_of(found),
    )


def _instructions(
    unpatched: Records, after_rules: Records, judgements: Sequence[Judgement]
) -> tuple[dict[str, Instructions], list[FileDiff]]:
    edits = {each.dependent.key: each.edits for each in judgements}
    instructions = {subdir: no_instructions() for subdir in unpatched}
    diff = []
    for subdir, records in sorted(after_rules.items()):
        for filename, record in sorted(records.items()):
            before, key = unpatched[subdir][filename], file_key(subdir, filename)
            after = _edited(record, edits[key]) if key in edits else record
            if after is not before and (changed := changed_keys(before, after)):
                instructions[subdir][section_of(filename)][filename] = changed
                diff.append(FileDiff(key, *entry_changes(before, after)))
    return instructions, diff


def warnings_of(found: Audit) -> tuple[Finding, ...]:
    """The audit's other findings as warnings: what was broken before stops no release."""
    return tuple(
        msgspec.structs.replace(finding, severity="warning")
        for finding in found.findings
        if finding.rule not in (TOO_LOOSE, DEPENDENCY_MISSING)
    )


def _edited(record: Record, edits: Sequence[Edit]) -> Record:
    keys = sorted({edit.key for edit in edits})
    return record | {key: edited_entries(record.get(key) or [], key, edits) for key in keys}


def apply_reviewed_rules(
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


def _objection(judgement: Judgement, step: RuleStep, releases: Releases) -> str | None:
    """Why the evidence contradicts a rule's step. One that is merely tighter stands."""
    # To load is not to work, so the loader's checks never overrule a reviewed rule.
    if (
        not judgement.cimports
        or judgement.only_loads
        or judgement.evidence not in ("binary", "host")
    ):
        return None
    project, built = releases.project, judgement.built_against
    before, after = (_repinned(judgement, each, releases) for each in (step.before, step.after))
    fitting = set(judgement.versions("ok"))
    if fitting & set(releases.admitted(before)) and not fitting & set(releases.admitted(after)):
        return f"The rule leaves it no release that fits. {judgement.reason}"
    is_broken = project.is_broken(built)
    if built is None or is_broken or built in judgement.versions(*BREAKING):
        return None
    was_in, is_in = (
        all(pin_admits(each, name, built) for name in project.packages(built))
        for each in (before, after)
    )
    if was_in and not is_in:
        return f"The rule shuts out {built}, which it was built against. {judgement.reason}"
    return None


def with_remaining_edits(judgement: Judgement, record: Record, releases: Releases) -> Judgement:
    """The judgement with the edits that are still needed once the rules have made `record`."""
    dependent = _repinned(judgement, record, releases)
    # A reviewed rule is better evidence than a date.
    is_overruled = judgement.evidence == "date" and dependent.pin != judgement.dependent.pin
    if judgement.limits is None or is_overruled:
        return replace(judgement, edits=())
    if not judgement.versions("ok") and judgement.builds:  # it is pinned to one build
        return judgement
    edits = edits_for(dependent, judgement.limits, releases, judgement.built_against)
    return replace(judgement, edits=edits)


def _repinned(judgement: Judgement, record: Record, releases: Releases) -> Dependent:
    dependent = judgement.dependent
    return as_dependent(
        dependent.subdir, dependent.filename, record, releases.project.provider.names
    )
