"""A channel's whole patch: the project's reviewed rules, then what the evidence adds."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import msgspec

from abipin.auditing.dependents import channel_dependents, provider_packages, record_pins
from abipin.auditing.model import DEPENDENCY_MISSING, Audit, Exemption, Judgement, PatchPlan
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
from abipin.config.model import Project
from abipin.contracts import only_loads
from abipin.errors import NetworkError
from abipin.findings import BREAKING, Finding
from abipin.patches.diff import FileDiff, entry_changes
from abipin.patches.engine import Engine, RuleStep, changes
from abipin.patches.rules import Rule, load_rules, parse_rules
from abipin.patching.derive import derive_rules
from abipin.pins.comparison import TOO_LOOSE
from abipin.pins.edits import Edit, edited_entries
from abipin.pins.limits import edits_for
from abipin.platforms import file_key
from abipin.report.judgements import as_audit
from abipin.sources.catalog import Catalog
from abipin.sources.catalogs import catalog_of_channel
from abipin.sources.channels import Locate
from abipin.workers import start_workers

RULES_FOLDER = "patches"

Records = Mapping[str, Mapping[str, Record]]  # by subdir, then by file name


def plan_patches(
    project: Project,
    repodata: Mapping[str, Repodata],
    locate: Locate,
    catalog: Catalog | None = None,
) -> PatchPlan:
    """Plan the patch of `repodata`, which is unpatched and keyed by subdir.

    `locate(subdir, filename)` gives the path or URL of a file that `repodata` lists. The releases
    are those of `catalog`, by default the packages in `repodata` and the wheels on the indexes.

    Evidence that is out of reach is a NetworkError: a patch without it could undo a served one.
    """
    folder = project.root / RULES_FOLDER
    reviewed = load_rules(folder) if folder.is_dir() else []
    names = project.provider.names
    catalog = catalog or catalog_of_channel(project, provider_packages(repodata, locate, names))
    with start_workers() as workers:
        found = as_audit(survey(channel_dependents(repodata, locate, names), catalog, workers))
    if found.out_of_reach:
        raise NetworkError(f"the patch cannot be planned: {found.out_of_reach[0]}")
    return _plan(found, reviewed, repodata, catalog)


def plan_packages(
    project: Project,
    repodata: Mapping[str, Repodata],
    locate: Locate,
    names: Collection[str] | None,
) -> PatchPlan:
    """Plan the patch of the packages with these names, or with None, of all."""
    if names is None:
        return plan_patches(project, repodata, locate)
    # The provider's records stay in view, since they are the releases to judge against.
    in_view = {*names, *project.provider.names}
    repodata = {subdir: only_named(records, in_view) for subdir, records in repodata.items()}
    plan = plan_patches(project, repodata, locate)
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
        each.key: pairs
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
    found: Audit, reviewed: Sequence[Rule], repodata: Mapping[str, Repodata], catalog: Catalog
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
        subdir, filename = judgement.dependent.platform, judgement.dependent.filename
        record, exempted = apply_reviewed_rules(
            judgement, unpatched[subdir][filename], engines[subdir], catalog
        )
        after_rules[subdir][filename] = record
        exemptions += exempted
        judgements.append(with_remaining_edits(judgement, record, catalog))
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
    edits = {each.key: each.edits for each in judgements}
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
    judgement: Judgement, record: Record, engine: Engine, catalog: Catalog
) -> tuple[Record, list[Exemption]]:
    """The record after those reviewed rules that the evidence does not contradict."""
    dependent = judgement.dependent
    exempted: list[Exemption] = []
    while True:
        steps = engine.steps(dependent.filename, record, [each.rule for each in exempted])
        objections = ((step, _objection(judgement, step, catalog)) for step in steps)
        first = next(((step, reason) for step, reason in objections if reason), None)
        if first is None:
            return steps[-1].after if steps else record, exempted
        exempted.append(Exemption(dependent.key, first[0].rule.id, first[1]))


def _objection(judgement: Judgement, step: RuleStep, catalog: Catalog) -> str | None:
    """Why the evidence contradicts a rule's step. One that is merely tighter stands."""
    # To load is not to work, so neither the loader's checks nor names overrule a reviewed rule.
    taken = judgement.taken
    has_only_names = taken.takes_any and not taken.compiled.takes_any
    is_exact = judgement.is_affected and not (only_loads(taken) or has_only_names)
    if not is_exact or judgement.evidence not in ("binary", "host"):
        return None
    project, built = catalog.project, judgement.built_against
    before, after = (record_pins(each, *catalog.names) for each in (step.before, step.after))
    admitted = partial(catalog.admitted, judgement.dependent)
    fitting = set(judgement.versions("ok"))
    if fitting.intersection(admitted(before)) and fitting.isdisjoint(admitted(after)):
        return f"The rule leaves it no release that fits. {judgement.reason}"
    is_broken = project.is_broken(built)
    if built is None or is_broken or built in judgement.versions(*BREAKING):
        return None
    was_in, is_in = (each.on(*project.packages(built)).admits(built) for each in (before, after))
    if was_in and not is_in:
        return f"The rule shuts out {built}, which it was built against. {judgement.reason}"
    return None


def with_remaining_edits(judgement: Judgement, record: Record, catalog: Catalog) -> Judgement:
    """The judgement with the edits that are still needed once the rules have made `record`."""
    pins = record_pins(record, *catalog.names)
    # A reviewed rule is better evidence than a date.
    is_overruled = judgement.evidence == "date" and pins != judgement.pins
    if judgement.limits is None or is_overruled:
        return replace(judgement, edits=())
    if not judgement.versions("ok") and judgement.builds:  # it is pinned to one build
        return judgement
    return replace(judgement, edits=edits_for(judgement, pins, catalog))
