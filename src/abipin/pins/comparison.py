"""The pin that a consumer declares, against the verdicts on the provider's releases."""

from collections.abc import Iterator
from functools import partial

from abipin.compat.assessment import Assessment
from abipin.contracts import only_loads
from abipin.contracts.needs import Needs
from abipin.findings import Finding
from abipin.pins.advice import Evidence, advice_from, shutting_out
from abipin.text import floor_first
from abipin.versions import VersionRange

TOO_LOOSE, TOO_TIGHT = "pin-too-loose", "pin-too-tight"


def how_to_adapt(taken: Needs | None) -> str:
    """What would make a consumer fit a release that breaks it. No build changes Python source."""
    if taken and not taken.compiled.takes_any:
        return "change its code to work with one of these"
    return "rebuild it against one of these and pin that"


def pin_findings(
    found: Assessment, fitting: VersionRange | None, evidence: Evidence
) -> Iterator[Finding]:
    """Findings on its pin: the releases that it lets in and that break, and the reverse."""
    declared = ", ".join(found.pins.entries) or None
    subject = f"the declared {floor_first(declared)}" if declared else "declaring no pin"
    finding = partial(Finding, module=None, old=declared, new=fitting.pep440 if fitting else None)
    admits = partial(found.catalog.admits, found.pins)
    breaking = (fit for fit in found.results if fit.breaks and fit.release in evidence.fits)
    if let_in := [fit.version for fit in breaking]:
        cause = f"{subject} lets in releases that break: {', '.join(let_in)}"
        fix = f"pin another release, or {how_to_adapt(found.taken)}"
        if advice := advice_from([evidence]):
            fix = f"write {' and '.join(each.new for each in advice)}"
        elif edits := shutting_out(evidence):
            fix = f"write {' and '.join(each.new for each in edits)}, and check what that admits"
        yield finding(TOO_LOOSE, "break", cause=cause, fix=fix)
    fits = (fit for fit in found.results if fitting and fit.release in fitting)
    shut_out = [fit.release for fit in fits if fit.verdict == "ok" and not admits(fit.release)]
    fix = "widen it if the Python-level API allows, which is not checked here"
    if only_loads(found.taken):  # so a floor is never called too high
        floor = min(found.pins.samples(shut_out), default=None)
        shut_out = [each for each in shut_out if floor and each > floor]
        fix = "widen it only if its tests pass with them, since only their types were compared"
    if shut_out:
        names = ", ".join(found.fits[each].version for each in shut_out)
        cause = f"{subject} shuts out releases that the binaries fit: {names}"
        yield finding(TOO_TIGHT, "info", cause=cause, fix=fix)
