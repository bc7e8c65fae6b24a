"""Weighing the evidence on one dependent: its binary, then its host environment, then its date."""

from collections.abc import Sequence
from dataclasses import replace

from packaging.version import Version

from abipin.abi.needs import Needs
from abipin.audit.dependents import pin_admits
from abipin.audit.explain import explained
from abipin.audit.host import built_against
from abipin.audit.limits import capped, conda_spec, edited, entry_edits, limits_around, within
from abipin.audit.readings import Reading
from abipin.audit.releases import Releases
from abipin.audit.values import Cell, Dependent, Edit, Evidence, Judgement, Limits
from abipin.config.model import Break, Project
from abipin.config.promises import boundaries, line_end
from abipin.findings import unknown
from abipin.patches.specs import name_of
from abipin.versions import reaches


def unreadable(dependent: Dependent, cause: str) -> Judgement:
    finding = unknown(dependent.key, cause, "Mend or remove the file, and run this again.")
    return Judgement(dependent, "none", f"It cannot be read: {cause}", findings=(finding,))


def unaffected(
    dependent: Dependent, reading: Reading, cells: Sequence[Cell], project: Project
) -> Judgement:
    kind = "It" if reading.needs.modules else "It has no compiled module, so it"
    reason = f"{kind} cimports nothing from {project.provider.name}."
    host = built_against(reading.host, project.provider)
    return Judgement(dependent, "binary", reason, tuple(cells), host)


def judge(
    dependent: Dependent, reading: Reading, cells: Sequence[Cell], releases: Releases
) -> Judgement:
    """For a dependent that cimports from the provider, or may. `reading` has only those needs."""
    evidence, built = _evidence(dependent, reading, cells, releases)
    judgement = Judgement(dependent, evidence, "", tuple(cells), built, cimports=True)
    limits = _limits(judgement, reading.needs, releases)
    if limits is not None and dependent.kind == "conda":
        edits = edits_for(dependent, limits, releases, built)
        judgement = replace(judgement, limits=limits if edits else None, edits=edits)
    elif limits is not None:
        judgement = replace(judgement, limits=limits)
    return explained(judgement, reading.needs, releases.project.provider.name)


def edits_for(
    dependent: Dependent, limits: Limits, releases: Releases, built: Version | None
) -> tuple[Edit, ...]:
    """The edits that confine a conda record to `limits`; none if no release would be left."""
    project = releases.project
    edits = entry_edits(dependent, limits, releases.versions)
    binaries = project.provider.binaries
    named = set(map(name_of, (*dependent.depends, *dependent.constrains)))
    if binaries and binaries not in named and _leaks(dependent, limits, releases):
        # A constraint, since a dependency would rule out the releases from before the split.
        edits.append(Edit("constrains", None, f"{binaries} {conda_spec(limits)}"))
    # A metapackage that is pinned outside the limits may still admit binaries within them.
    for attempt in (edits, [edit for edit in edits if name_of(edit.new) == binaries]):
        after = edited(dependent, attempt)
        left = releases.admitted(after)
        if not left and built and all(pin_admits(after, name, built) for name in named):
            left = [built]
        if left and all(within(limits, each) for each in left):
            return tuple(attempt)
    return ()


def _evidence(
    dependent: Dependent, reading: Reading, cells: Sequence[Cell], releases: Releases
) -> tuple[Evidence, Version | None]:
    provider = releases.project.provider
    host = built_against(reading.host, provider)
    if any(cell.verdict != "unknown" for cell in cells):
        return "binary", host
    was_absent = reading.host is not None and not reading.host.keys() & provider.names
    if host or was_absent:
        return "host", host
    guess = _newest_when_built(dependent, releases)
    return ("date", guess) if guess else ("none", None)


def _newest_when_built(dependent: Dependent, releases: Releases) -> Version | None:
    built = dependent.built
    dates = {each: releases.published(each) for each in releases.admitted(dependent)}
    earlier = (each for each, date in dates.items() if built and date and date <= built)
    return max((each for each in earlier if not each.is_prerelease), default=None)


def _limits(judgement: Judgement, needs: Needs, releases: Releases) -> Limits | None:
    """None where the pin can stay, or where nothing is known to fit."""
    project, dependent = releases.project, judgement.dependent
    declared = [each.version for each in project.breaks if _may_hit(each, needs)]
    fitting = _fitting(judgement, declared, project)
    if not fitting:
        return None
    admitted = releases.admitted(dependent)
    kept = set(judgement.versions("ok", "unknown"))
    lines = set(map(project.line_name_or_none, fitting))
    declared = [each for each in declared if project.line_name_or_none(each) in lines]
    limits = limits_around(fitting, [each for each in admitted if each not in kept], declared)
    line = project.line_name_or_none(max(fitting))
    # Without the binary, a line that has a boundary is all that the build can be trusted with.
    is_due = judgement.evidence != "binary" and line and boundaries(project, line)
    if not (is_due or _narrows(dependent, limits, releases)):
        return None
    return capped(limits, line_end(line)) if line else limits


def _fitting(judgement: Judgement, declared: Sequence[Version], project: Project) -> set[Version]:
    """The releases to keep: those that fit, or failing any, those that nothing speaks against."""
    fitting, undecided = set(judgement.versions("ok")), set(judgement.versions("unknown"))
    built = judgement.built_against
    if built is None or built in judgement.versions("fails", "risky"):
        return fitting or (undecided if judgement.evidence == "binary" else set())

    def side(version: Version) -> object:
        return project.line_name_or_none(version), [reaches(version, each) for each in declared]

    return {built, *(fitting or (each for each in undecided if side(each) == side(built)))}


def _may_hit(declared: Break, needs: Needs) -> bool:
    subjects = {
        name for need in needs.needs for name in (need.module, f"{need.module}.{need.symbol}")
    }
    return declared.kind == "boundary" or not subjects.isdisjoint(declared.symbols)


def _narrows(dependent: Dependent, limits: Limits, releases: Releases) -> bool:
    if not all(within(limits, each) for each in releases.admitted(dependent)):
        return True
    if dependent.kind == "conda":
        return bool(entry_edits(dependent, limits, ()))
    names, cap = releases.project.provider.names, limits.cap
    return cap is not None and all(pin_admits(dependent, name, cap) for name in names)


def _leaks(dependent: Dependent, limits: Limits, releases: Releases) -> bool:
    """Whether binaries outside the limits could come in through, or beside, the metapackage."""
    project, cap = releases.project, limits.cap
    split = filter(project.is_split, releases.admitted(dependent))
    is_declared_cap = any(each.version == cap for each in project.breaks)
    if cap and is_declared_cap and project.is_split(cap):
        return True
    return not all(within(limits, each) for each in split)
