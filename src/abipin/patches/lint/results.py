"""What can be told by running rules on repodata."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from abipin.channel.repodata import Repodata, changed_keys, entries_of, records_of
from abipin.errors import FileError
from abipin.patches.bounds import pep440
from abipin.patches.conditions import COMPARISONS
from abipin.patches.engine import Engine, RuleStep
from abipin.patches.lint.problems import Problem, warning
from abipin.patches.lint.quirks import may_overlook_entries, quirks_of
from abipin.patches.program import is_plain_name
from abipin.patches.rules import ClauseError, Rule
from abipin.specs import can_be_met, conda_version, name_of, why_invalid

MATCHES_NOTHING = "matches-nothing"

# Indexing the rules again costs about as much as this many steps.
_MAX_WASTED_STEPS = 5_000


def check_results(
    rules: Sequence[Rule], repodata: Iterable[tuple[str, Repodata]]
) -> Iterator[Problem]:
    """The problems that show only when the rules are run on repodata."""
    survey = _RuleSurvey(rules)
    for subdir, records in repodata:
        yield from survey.of_subdir(subdir, records)
    yield from survey.conclusions()


class _RuleSurvey:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._overlooking = set(filter(may_overlook_entries, rules))
        self._subdirs: list[str] = []
        self._matched: set[Rule] = set()
        self._effective: set[Rule] = set()
        self._versions: dict[str, set[str]] = defaultdict(set)

    def of_subdir(self, subdir: str, repodata: Repodata) -> Iterator[Problem]:
        self._subdirs.append(subdir)
        engine, watched, wasted = Engine(self._rules, subdir), self._to_watch(), 0
        engine.watch(watched)
        edits: dict[str, list[RuleStep]] = {}
        for filename, record in records_of(repodata):
            if wasted > _MAX_WASTED_STEPS:
                watched, wasted = self._to_watch(), 0
                engine.watch(watched)
            try:
                steps = engine.steps(filename, record)
            except FileError as fault:
                yield Problem(fault.source, fault.line, "error", "aborts", fault.problem)
                self._effective.update(_around(self._rules, fault))
                continue
            self._versions[record["name"]].add(str(record.get("version")))
            for step in steps:
                self._matched.add(step.rule)
                yield from quirks_of(step, subdir, filename)
                if step.after is not step.before:
                    self._effective.add(step.rule)
                    edits.setdefault(filename, []).append(step)
                    yield from _bad_entries(step, filename)
                elif step.rule in watched and step.rule not in self._overlooking:
                    wasted += 1
        yield from _leaks(edits, repodata)

    def _to_watch(self) -> set[Rule]:
        """One match shows that a rule matches. Many rules match every record, and change few."""
        return self._overlooking | (set(self._rules) - self._matched)

    def conclusions(self) -> Iterator[Problem]:
        where = ", ".join(self._subdirs)
        if self._subdirs:
            for rule in self._rules:
                yield from self._order_disputes(rule)
                if rule in self._effective:
                    continue
                if rule in self._matched:
                    message = f"the rule matches records in {where}, but its actions change none"
                    yield warning(rule, rule.line, "changes-nothing", message)
                else:
                    message = f"the rule matches no record in {where}"
                    yield warning(rule, rule.line, MATCHES_NOTHING, message)

    def _order_disputes(self, rule: Rule) -> Iterator[Problem]:
        names = [str(clause.value) for clause in rule.conditions if is_plain_name(clause)]
        if names:
            for clause in rule.conditions:
                key = clause.key.removeprefix("not_")
                if key[:-3] != "version" or key[-3:] not in COMPARISONS:
                    continue
                for version in sorted(self._versions[names[0]]):
                    if _orders_differ(key[-3:], version, clause.value):
                        message = (
                            f"{version} is compared with {clause.value} by PEP 440, "
                            "and conda's order "
                            "differs; check that the rule takes the versions you mean"
                        )
                        yield warning(rule, clause.line, "version-order", message)


def _around(rules: Sequence[Rule], fault: FileError) -> list[Rule]:
    """The rule that holds the fault's line."""
    return [rule for rule in rules if rule.source == fault.source and rule.line <= fault.line][-1:]


def _orders_differ(suffix: str, left: str, right: str) -> bool:
    compare = COMPARISONS[suffix]
    versions = conda_version(left), conda_version(right)
    if any(version is None for version in versions):
        return False
    try:
        return bool(compare(pep440(left), pep440(right)) != compare(*versions))
    except ClauseError:
        return False


def _bad_entries(step: RuleStep, filename: str) -> Iterator[Problem]:
    rule, before, after = step.rule, entries_of(step.before), entries_of(step.after)
    for entry in (entry for entry in after if entry not in before):
        if reason := why_invalid(entry):
            message = f"gives {filename} the entry '{entry}', which is not a valid spec ({reason})"
            yield warning(rule, rule.line, "invalid-spec", message)
            continue
        together = [e for e in after if name_of(e) == name_of(entry) and not why_invalid(e)]
        if not can_be_met(*together):
            shown = " and ".join(f"'{each}'" for each in together)
            message = f"leaves {filename} with {shown}, which no version can meet; narrow the rule"
            yield warning(rule, rule.line, "impossible-spec", message)


def _leaks(edits: dict[str, list[RuleStep]], repodata: Repodata) -> Iterator[Problem]:
    """Warn where conda-index applies a .tar.bz2 file's change to its .conda twin too."""
    for filename, steps in edits.items():
        twin = filename.replace(".tar.bz2", ".conda")
        if twin == filename or twin not in repodata.get("packages.conda", ()):
            continue
        original = repodata["packages.conda"][twin]
        own = changed_keys(original, edits[twin][-1].after) if twin in edits else {}
        inherited = changed_keys(original, changed_keys(steps[0].before, steps[-1].after))
        for step in steps:
            if (inherited.keys() - own.keys()) & changed_keys(step.before, step.after).keys():
                message = f"the indexer also applies the change of {filename} to {twin}"
                yield warning(step.rule, step.rule.line, "twin-inherits", message)
