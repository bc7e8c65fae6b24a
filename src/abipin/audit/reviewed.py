"""Reviewed rules meet the evidence: where it contradicts one, and what it adds to them."""

from dataclasses import replace

from abipin.audit.dependents import as_dependent, pin_admits
from abipin.audit.judge import edits_for
from abipin.audit.releases import Releases
from abipin.audit.values import Dependent, Exemption, Judgement
from abipin.patches.engine import Engine, Step
from abipin.patches.repodata import Record


def ruled(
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


def remaining(judgement: Judgement, record: Record, releases: Releases) -> Judgement:
    """The judgement with the edits that are still needed once the rules have made `record`."""
    dependent = _repinned(judgement, record, releases)
    # A reviewed rule is better evidence than a date.
    is_overruled = judgement.evidence == "date" and dependent.pin != judgement.dependent.pin
    if judgement.limits is None or is_overruled:
        return replace(judgement, edits=())
    edits = edits_for(dependent, judgement.limits, releases, judgement.built_against)
    return replace(judgement, edits=edits)


def _repinned(judgement: Judgement, record: Record, releases: Releases) -> Dependent:
    dependent = judgement.dependent
    return as_dependent(
        dependent.subdir, dependent.filename, record, releases.project.provider.names
    )
