"""What an audit found out about each dependent, in words."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import islice

from packaging.version import Version

from abipin.auditing.model import DEPENDENCY_MISSING, NOTHING_FITS, Audit, Judgement, Survey
from abipin.compat.judge import Fit
from abipin.confirm.blame import IMPORT_FAILS
from abipin.findings import (
    ABI_RULES,
    BREAKING,
    DECLARED_BREAK,
    LISTED_BROKEN,
    UNKNOWN,
    Finding,
    unknown,
)
from abipin.pins.comparison import TOO_LOOSE
from abipin.pins.limits import PinChange
from abipin.text import sentence, some_of
from abipin.versions import VersionRange

_NAMED_SYMBOLS = 3


def as_audit(survey: Survey) -> Audit:
    """The survey, with a reason and findings for each dependent."""
    judgements = tuple(_judgement(change, survey.provider) for change in survey.changes)
    return Audit(survey.provider, judgements, survey.out_of_reach)


def counts_text(audit: Audit) -> str:
    """How many dependents came out in each way, as a list in words."""
    counts, faults = audit.counts, Counter(each.fault for each in audit.judgements)
    words = {
        "with a pin that admits a breaking release": faults["fails"],
        "with a pin that admits a release that may break it": faults["risky"],
        "with a missing dependency": faults["missing"],
        "unknown": counts.unknown,
        "fine": counts.fitting,
        "for which nothing was compared": counts.not_compared,
    }
    return ", ".join(f"{count:,} {text}" for text, count in words.items() if count)


def _judgement(change: PinChange, provider: str) -> Judgement:
    reason = _reason(change, provider)
    if change.error:
        findings = [
            unknown(change.key, change.error, "Fix or remove the file, and run this again.")
        ]
    elif change.undeclared_links:
        libraries = some_of(change.undeclared_links)
        reason = f"It links to {libraries} and does not require {provider}. {reason}"
        fix = "Add the dependency; for a channel, `abipin patch derive` writes the patch."
        new = _new_pin(change, provider)
        findings = [
            Finding(DEPENDENCY_MISSING, "break", change.key, new=new, cause=reason, fix=fix)
        ]
    elif change.is_affected:
        findings = [*_on_the_pin(change, reason, provider), *_undecided(change, provider)]
    else:
        findings = []
    return Judgement(**vars(change), reason=reason, findings=tuple(findings))


def _new_pin(change: PinChange, provider: str) -> str:
    limits = change.limits or VersionRange()
    for_pip = (name + limits.pep440 for name in change.packages or [provider])
    return "; ".join([edit.new for edit in change.edits] or for_pip)


def _on_the_pin(change: PinChange, reason: str, provider: str) -> Iterator[Finding]:
    breaks = bool(change.versions(*BREAKING))
    finding = partial(Finding, module=change.key, old=change.pins.text)
    if change.limits:
        cause = reason if breaks else f"{reason} Its pin crosses a declared break."
        fix, new = (
            "Tighten the pin; `abipin patch derive` writes the patch.",
            _new_pin(change, provider),
        )
        yield finding(TOO_LOOSE, "break" if breaks else "warning", new=new, cause=cause, fix=fix)
    elif breaks:
        cause = f"{reason} Its pin admits no release that fits."
        yield finding(
            NOTHING_FITS, "break", cause=cause, fix="Rebuild it, or mark the file as broken."
        )


def _undecided(change: PinChange, provider: str) -> Iterator[Finding]:
    """A finding for the undecided releases that the limits still admit."""
    if not change.fits:
        cause = f"Its pin admits no listed release of {provider}."
        fix = "Give the releases with --against. If they were withdrawn, rebuild it."
        yield unknown(change.key, cause, fix)
    limits = change.limits or VersionRange()
    if doubted := [each for each in change.versions("unknown") if each in limits]:
        first = next(each for each in change.fits[doubted[0]].findings if each.rule == UNKNOWN)
        versions = _versions_text(doubted, change.fits)
        cause = ": ".join(filter(None, (first.module, first.cause)))
        cause = sentence(f"not known to fit {provider} {versions}: {cause}")
        yield unknown(change.key, cause, sentence(first.fix))


def _versions_text(versions: Sequence[Version], fits: Mapping[Version, Fit]) -> str:
    """Some of the judged versions, with a run of neighbours as "1.0 to 1.4"."""
    runs: list[list[Version]] = [[]]
    for version in fits:
        if version in versions:
            runs[-1].append(version)
        else:
            runs.append([])
    texts = (f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs)
    return ", ".join(filter(None, texts))


def _reason(change: PinChange, provider: str) -> str:
    built, fits = change.built_against, change.fits
    if change.error:
        return f"It cannot be read: {change.error}"
    if not change.is_affected:
        return " ".join(
            [
                f"No link to {provider} or import of it was found. Nothing was compared.",
                *_imported(fits),
            ]
        )
    if not fits:
        return f"No release of {provider} is listed that it could be installed with."
    if change.evidence == "binary":
        return " ".join(
            [
                *_verdicts(change, provider),
                *_not_compared(fits),
                *_differing_builds(change),
                *_imported(fits),
            ]
        )
    undecided = f"Its binary does not show which releases of {provider} it fits"
    if change.taken.unread:
        undecided = "Its binary cannot be read"
    if change.evidence == "host":
        had = f"{provider} {built}" if built else f"no {provider}"
        return f"{undecided}; its recorded host environment has {had}."
    if change.evidence == "date" and (date := change.dependent.uploaded):
        return f"{undecided}; a guess from its date, {date[:10]}, is {provider} {built}."
    return f"{undecided}, and nothing tells what it was built against."


def _verdicts(change: PinChange, provider: str) -> Iterator[str]:
    fits = change.fits
    fitting, failing, risky = (
        change.versions("ok"),
        change.versions("fails"),
        change.versions("risky"),
    )
    if not (failing or risky or any(fit.has_compared for fit in fits.values())):
        yield "Nothing was compared."
        return
    parts: list[str] = []
    for verb, versions in (("fits", fitting), ("breaks with", failing), ("may break with", risky)):
        if versions:
            name = "" if parts else f"{provider} "
            why = "" if versions is fitting else f" ({_symbols([fits[each] for each in versions])})"
            parts.append(f"{verb} {name}{_versions_text(versions, fits)}{why}")
    subject = "Its binary" if change.taken.is_compiled else "It"
    yield f"{subject} {' and '.join(parts) or f'is not known to fit any release of {provider}'}."
    for first in risky[:1]:
        risks = (each for each in fits[first].findings if each.rule in ABI_RULES)
        yield from (sentence(f"With {first}, {each.cause}") for each in islice(risks, 1))
    if fitting and all(fits[each].yanked for each in fitting):
        yield "Every release that fits is yanked."


def _imported(fits: Mapping[Version, Fit]) -> Iterator[str]:
    if tried := [version for version, fit in fits.items() if fit.confirmed]:
        yield f"A real import was tried with {_versions_text(tried, fits)}."


def _not_compared(fits: Mapping[Version, Fit]) -> Iterator[str]:
    unseen = [v for v, fit in fits.items() if fit.verdict == "ok" and fit.types_compared is False]
    if unseen:
        yield f"Its types were not compared with {_versions_text(unseen, fits)}."


def _differing_builds(change: PinChange) -> Iterator[str]:
    for version, fits in sorted(change.builds.items()):
        if breaking := [str(fit.build) for fit in fits if fit.breaks]:
            verb = "breaks" if change.fits[version].verdict == "fails" else "may break"
            yield f"Of the builds of {version}, it {verb} only with {some_of(breaking)}."


def _symbols(fits: Sequence[Fit]) -> str:
    """The first few things that go wrong, starting with the oldest release that breaks."""
    by_release = (
        sorted({_what_breaks(each) for each in fit.findings if each.rule != UNKNOWN} - {""})
        for fit in fits
    )
    broken = list(dict.fromkeys(name for names in by_release for name in names))
    symbols = [name for name in broken if not any(other.startswith(f"{name}.") for other in broken)]
    return some_of(symbols, _NAMED_SYMBOLS)


def _what_breaks(finding: Finding) -> str:
    if finding.rule == IMPORT_FAILS:
        return f"import {finding.module}" if finding.module else ""
    if finding.rule == DECLARED_BREAK:
        return f"{finding.title or 'a boundary'}, declared at {finding.new}"
    return finding.cause.rstrip(".") if finding.rule == LISTED_BROKEN else finding.title
