"""Weighing the evidence on one dependent: its binary, then its host environment, then its date."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from packaging.version import Version

from abipin.artifacts.hosts import built_against
from abipin.auditing.dependents import pin_admits
from abipin.auditing.edits import edited, entry_edits, in_order, like
from abipin.auditing.evidence import DependentInfo
from abipin.auditing.model import Dependent, Edit, Evidence, Judgement
from abipin.auditing.releases import Releases
from abipin.compat.pair import Fit, only_loads
from abipin.compat.ranges import fitting_range
from abipin.config.model import Project
from abipin.config.promises import boundaries, line_end, packages_to_pin
from abipin.contracts.native.names import is_named_after
from abipin.contracts.needs import Needs
from abipin.findings import (
    BREAKING,
    DECLARED_BREAK,
    LISTED_BROKEN,
    UNKNOWN,
    Finding,
    Severity,
    unknown,
)
from abipin.specs import name_of
from abipin.text import some_of
from abipin.versions import VersionRange, reaches

TOO_LOOSE = "pin-too-loose"
NOTHING_FITS = "no-release-fits"
DEPENDENCY_MISSING = "dependency-missing"

_NAMED_SYMBOLS = 3


def unreadable(dependent: Dependent, cause: str) -> Judgement:
    finding = unknown(dependent.key, cause, "Fix or remove the file, and run this again.")
    return Judgement(dependent, "none", f"It cannot be read: {cause}", findings=(finding,))


def unaffected(
    dependent: Dependent, info: DependentInfo, fits: Mapping[Version, Fit], project: Project
) -> Judgement:
    kind = "It" if info.needs.modules else "It has no compiled module, so it"
    reason = f"{kind} cimports nothing from {project.provider.name}. Nothing was compared."
    host = built_against(info.host, project.provider)
    return Judgement(dependent, "binary", reason, fits, host)


def weigh_evidence(
    dependent: Dependent,
    info: DependentInfo,
    fits: Mapping[Version, Fit],
    builds: Mapping[Version, tuple[Fit, ...]],
    releases: Releases,
    declared: Sequence[Version],
) -> Judgement:
    """Judge a dependent that takes from the provider, or may. `info` has only those needs."""
    evidence, built = _evidence(dependent, info, fits, releases)
    fitting = fitting_range(releases.project, declared, fits.values())
    judgement = Judgement(
        dependent,
        evidence,
        "",
        fits,
        built,
        cimports=True,
        range=fitting,
        builds=builds,
        only_loads=only_loads(info.needs),
        declared=tuple(declared),
    )
    provider = releases.project.provider.name
    if _is_undeclared(judgement, info, releases):
        return _with_dependency(explained(judgement, info.needs, provider), info.needs, provider)
    limits = _limits(judgement, releases)
    if limits is not None and dependent.kind == "conda":
        edits = edits_for(dependent, limits, releases, built)
        judgement = replace(judgement, limits=limits if edits else None, edits=edits)
    elif limits is not None:
        kept = [each for each in fits if each in limits]
        packages = tuple(packages_to_pin(releases.project, kept))
        judgement = replace(judgement, limits=limits, packages=packages)
    elif builds and not judgement.versions("ok"):
        judgement = _pinned_to_a_build(judgement)
    judgement = explained(judgement, info.needs, provider)
    odd = releases.unordered(dependent) if info.needs.needs else []
    if odd := [
        each for each in odd if pin_admits(edited(dependent, judgement.edits), provider, each)
    ]:
        cause = f"Not known to fit {some_of(odd)}, which abipin cannot put in order."
        doubt = unknown(dependent.key, cause, "Try each with `abipin check`.")
        return replace(judgement, findings=(*judgement.findings, doubt))
    return judgement


def _pinned_to_a_build(judgement: Judgement) -> Judgement:
    """Pin it to one build that fits. A spec cannot keep out some builds of one version only."""
    fitting = [
        (v, fit)
        for v, fits in sorted(judgement.builds.items())
        for fit in fits
        if fit.verdict == "ok"
    ]
    if not fitting:
        return judgement
    version, fit = fitting[-1]
    edits = tuple(
        Edit(key, entry, like(entry, f"=={fit.version}", fit.build))
        for key, entries in judgement.dependent.entries.items()
        for entry in dict.fromkeys(entries)
    )
    return replace(judgement, limits=VersionRange(version), edits=edits)


def _is_undeclared(judgement: Judgement, info: DependentInfo, releases: Releases) -> bool:
    """Whether it links to a library of the provider, and requires nothing that has one like it."""
    dependent, names = judgement.dependent, releases.project.provider.names
    libraries = [need.module for need in info.needs.needs if not need.symbol]
    was_absent = bool(info.host) and not set(names).intersection(info.host or ())
    if dependent.is_declared or not libraries or was_absent or not judgement.range:
        return False
    return bool(info.host) or not any(
        is_named_after(name, library)
        for name in dependent.other_requirements
        for library in libraries
    )


def _with_dependency(judgement: Judgement, needs: Needs, provider: str) -> Judgement:
    dependent, limits = judgement.dependent, judgement.range or VersionRange()
    libraries = some_of(sorted({need.module for need in needs.needs if not need.symbol}))
    is_conda = dependent.kind == "conda"
    new = (
        f"{provider} {in_order(limits.conda.split(','))}" if is_conda else provider + limits.pep440
    )
    reason = f"It links to {libraries} and does not require {provider}. {judgement.reason}"
    fix = "Add the dependency; for a channel, `abipin patch derive` writes the patch."
    finding = Finding(DEPENDENCY_MISSING, "break", dependent.key, None, None, new, reason, fix)
    edits = (Edit("depends", None, new),) if is_conda else ()
    return replace(judgement, reason=reason, limits=limits, edits=edits, findings=(finding,))


def edits_for(
    dependent: Dependent, limits: VersionRange, releases: Releases, built: Version | None
) -> tuple[Edit, ...]:
    """The edits that limit a conda record to `limits`; none if no release would be left."""
    return _edits_for(dependent.anonymous, limits, releases, built)


@functools.lru_cache(maxsize=1024)
def _edits_for(
    dependent: Dependent, limits: VersionRange, releases: Releases, built: Version | None
) -> tuple[Edit, ...]:
    project = releases.project
    edits = entry_edits(dependent, limits, releases.versions)
    binaries = project.provider.binaries
    named = set(map(name_of, (*dependent.depends, *dependent.constrains, *dependent.extras)))
    if binaries and binaries not in named and _admits_binaries_outside(dependent, limits, releases):
        # A constraint, since a dependency would rule out the releases from before the split.
        edits.append(Edit("constrains", None, f"{binaries} {in_order(limits.conda.split(','))}"))
    # A metapackage that is pinned outside the limits may still admit binaries within them.
    for attempt in (edits, [edit for edit in edits if name_of(edit.new) == binaries]):
        after = edited(dependent, attempt)
        left = releases.admitted(after)
        if not left and built and all(pin_admits(after, name, built) for name in named):
            left = [built]
        if left and all(each in limits for each in left):
            return tuple(attempt)
    return ()


def _evidence(
    dependent: Dependent, info: DependentInfo, fits: Mapping[Version, Fit], releases: Releases
) -> tuple[Evidence, Version | None]:
    provider = releases.project.provider
    host = built_against(info.host, provider)
    if any(fit.verdict != "unknown" for fit in fits.values()):
        return "binary", host
    was_absent = info.host is not None and not info.host.keys() & provider.names
    if host or was_absent:
        return "host", host
    guess = _newest_when_built(dependent, releases)
    return ("date", guess) if guess else ("none", None)


def _newest_when_built(dependent: Dependent, releases: Releases) -> Version | None:
    built = dependent.built
    dates = {each: releases.published(each) for each in releases.admitted(dependent)}
    earlier = (each for each, date in dates.items() if built and date and date <= built)
    return max((each for each in earlier if not each.is_prerelease), default=None)


def _limits(judgement: Judgement, releases: Releases) -> VersionRange | None:
    """The range to limit the pin to; None where it can stay, or nothing is known to fit."""
    project, dependent = releases.project, judgement.dependent
    declared = list(judgement.declared)
    fitting = _fitting(judgement, declared, project)
    if not fitting:
        return None
    admitted = releases.admitted(dependent)
    kept = set(judgement.versions("ok", "unknown"))
    lines = set(map(project.line_name_or_none, fitting))
    declared = [each for each in declared if project.line_name_or_none(each) in lines]
    limits = VersionRange.around(fitting, [each for each in admitted if each not in kept], declared)
    line = project.line_name_or_none(max(fitting))
    # Without the binary, a build on a line that has a boundary is kept on its own side of it.
    is_due = judgement.evidence != "binary" and line and boundaries(project, line)
    if not (is_due or _narrows(dependent, limits, releases)):
        return None
    # Without lines, a break in a later major is taken to start with that major.
    major = str(max(fitting).major) if limits.cap else None
    return limits.capped(line_end(end)) if (end := line or major) else limits


def _fitting(judgement: Judgement, declared: Sequence[Version], project: Project) -> set[Version]:
    """The releases to keep: those that fit, or failing any, those that nothing speaks against."""
    fitting, undecided = set(judgement.versions("ok")), set(judgement.versions("unknown"))
    built = judgement.built_against
    if built is None or built in judgement.versions(*BREAKING):
        return fitting or (undecided if judgement.evidence == "binary" else set())

    def side(version: Version) -> object:
        return project.line_name_or_none(version), [reaches(version, each) for each in declared]

    return {built, *(fitting or (each for each in undecided if side(each) == side(built)))}


def _narrows(dependent: Dependent, limits: VersionRange, releases: Releases) -> bool:
    if not all(each in limits for each in releases.admitted(dependent)):
        return True
    if dependent.kind == "conda":
        return bool(entry_edits(dependent, limits, ()))
    names, cap = releases.project.provider.names, limits.cap
    return cap is not None and all(pin_admits(dependent, name, cap) for name in names)


def _admits_binaries_outside(
    dependent: Dependent, limits: VersionRange, releases: Releases
) -> bool:
    """Whether binaries outside the limits could come in through, or beside, the metapackage."""
    project, cap = releases.project, limits.cap
    split = filter(project.is_split, releases.admitted(dependent))
    is_declared_cap = any(each.version == cap for each in project.breaks)
    if cap and is_declared_cap and project.is_split(cap):
        return True
    return not all(each in limits for each in split)


def explained(judgement: Judgement, needs: Needs, provider: str) -> Judgement:
    judgement = replace(judgement, reason=_reason(judgement, needs, provider))
    findings = (*_pin_findings(judgement, provider), *_unknowns(judgement, provider))
    return replace(judgement, findings=findings)


def versions_text(versions: Sequence[Version], fits: Mapping[Version, Fit]) -> str:
    """Some of the judged versions, with a run of neighbours as "1.0 to 1.4"."""
    runs: list[list[Version]] = [[]]
    for version in fits:
        if version in versions:
            runs[-1].append(version)
        else:
            runs.append([])
    texts = (f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs)
    return ", ".join(filter(None, texts))


def _reason(judgement: Judgement, needs: Needs, provider: str) -> str:
    built, fits = judgement.built_against, judgement.fits
    if judgement.evidence == "binary":
        fitting, breaking = judgement.versions("ok"), judgement.versions(*BREAKING)
        parts = [f"fits {versions_text(fitting, fits)}"] if fitting else []
        if breaking:
            parts.append(f"breaks with {versions_text(breaking, fits)} ({_symbols(fits)})")
        is_yanked = fitting and all(fits[each].yanked for each in fitting)
        yanked = ["Every release that fits is yanked."] if is_yanked else []
        summary = f"{'Its binary' if needs.is_compiled else 'It'} {' and '.join(parts)}."
        return " ".join([summary, *yanked, *_differing_builds(judgement)])
    undecided = "Its binary cannot be read" if needs.unread else "Its binary does not decide"
    if judgement.evidence == "host":
        had = f"{provider} {built}" if built else f"no {provider}"
        return f"{undecided}; its recorded host environment has {had}."
    if judgement.evidence == "date" and (date := judgement.dependent.built):
        return f"{undecided}; a guess from its date, {date:%Y-%m-%d}, is {provider} {built}."
    return f"{undecided}, and nothing tells what it was built against."


def _differing_builds(judgement: Judgement) -> Iterator[str]:
    for version, fits in sorted(judgement.builds.items()):
        if breaking := [str(fit.build) for fit in fits if fit.breaks]:
            yield f"Of the builds of {version}, it breaks only with {some_of(breaking)}."


def _symbols(fits: Mapping[Version, Fit]) -> str:
    """What goes wrong at each break, and at most so much of it."""
    findings = [each for fit in fits.values() if fit.breaks for each in fit.findings]
    broken = sorted({_what_breaks(each) for each in findings if each.rule != UNKNOWN})
    symbols = [name for name in broken if not any(other.startswith(f"{name}.") for other in broken)]
    return some_of(symbols, _NAMED_SYMBOLS)


def _what_breaks(finding: Finding) -> str:
    if finding.rule == DECLARED_BREAK:
        return f"{finding.title or 'a boundary'}, declared at {finding.new}"
    return finding.cause.rstrip(".") if finding.rule == LISTED_BROKEN else finding.title


def _pin_findings(judgement: Judgement, provider: str) -> Iterator[Finding]:
    dependent, limits = judgement.dependent, judgement.limits
    breaks = bool(judgement.versions(*BREAKING))
    if limits:
        pins = [edit.new for edit in judgement.edits]
        new = "; ".join(pins or (name + limits.pep440 for name in judgement.packages or [provider]))
        severity: Severity = "break" if breaks else "warning"
        cause = judgement.reason + ("" if breaks else " Its pin crosses a declared break.")
        fix = "Tighten the pin; `abipin patch derive` writes the patch."
        yield Finding(TOO_LOOSE, severity, dependent.key, None, dependent.pin, new, cause, fix)
    elif breaks:
        cause = f"{judgement.reason} Its pin admits no release that fits."
        fix = "Rebuild it, or mark the file as broken."
        yield Finding(NOTHING_FITS, "break", dependent.key, None, dependent.pin, None, cause, fix)


def _unknowns(judgement: Judgement, provider: str) -> Iterator[Finding]:
    """A finding for the undecided releases that the limits still admit."""
    key, limits = judgement.dependent.key, judgement.limits
    if not judgement.fits:
        cause = f"Its pin admits no listed release of {provider}."
        yield unknown(key, cause, "Give the releases with --against.")
    if doubted := [each for each in judgement.versions("unknown") if not limits or each in limits]:
        first = next(each for each in judgement.fits[doubted[0]].findings if each.rule == UNKNOWN)
        versions = versions_text(doubted, judgement.fits)
        cause = " ".join(filter(None, (first.module, first.cause)))
        yield unknown(key, f"Not known to fit {versions}: {cause}", first.fix)
