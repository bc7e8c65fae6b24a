"""A channel's whole patch: the project's reviewed rules, then what the evidence adds."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from abipin.audit.choice import local_release
from abipin.audit.dependents import channel_dependents
from abipin.audit.derive import derive_rules
from abipin.audit.explain import TOO_LOOSE
from abipin.audit.limits import edited_entries
from abipin.audit.releases import Releases
from abipin.audit.reviewed import remaining, ruled
from abipin.audit.survey import audit
from abipin.audit.values import (
    Audit,
    Edit,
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
from abipin.findings import Finding
from abipin.patches.engine import Engine, changes
from abipin.patches.repodata import (
    Instructions,
    Record,
    Repodata,
    changed_keys,
    no_instructions,
    only_named,
    records_of,
    section_of,
)
from abipin.patches.rules import Rule, load_rules, parse_rules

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
    progress: Progress = lambda activity: None,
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
        found = audit(dependents, locate, releases, workers)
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
                unwanted.add(f"{subdir}/{filename}")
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
        and (
            pairs := tuple((cell.package, str(cell.version)) for cell in each.cells if cell.breaks)
        )
    }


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
        record, exempted = ruled(judgement, unpatched[subdir][filename], engines[subdir], releases)
        after_rules[subdir][filename] = record
        exemptions += exempted
        judgements.append(remaining(judgement, record, releases))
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
            before, key = unpatched[subdir][filename], f"{subdir}/{filename}"
            after = _edited(record, edits[key]) if key in edits else record
            if after is not before and (changed := changed_keys(before, after)):
                instructions[subdir][section_of(filename)][filename] = changed
                diff.append(_diff(key, before, changed))
    return instructions, diff


def warnings_of(found: Audit) -> tuple[Finding, ...]:
    """A file that no release fits was broken before, and must not hold up a release."""
    return tuple(
        msgspec.structs.replace(finding, severity="warning")
        for finding in found.findings
        if finding.rule != TOO_LOOSE
    )


def _edited(record: Record, edits: Sequence[Edit]) -> Record:
    keys = sorted({edit.key for edit in edits})
    return record | {key: edited_entries(record.get(key) or [], key, edits) for key in keys}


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
