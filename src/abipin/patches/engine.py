"""Running rules over repodata, with the same result as conda-forge's engine."""

from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from abipin.channel.repodata import (
    SECTIONS,
    Instructions,
    Record,
    changed_keys,
    check_record,
    no_instructions,
)
from abipin.patches.program import Program
from abipin.patches.rules import Rule
from abipin.patches.shortlist import Shortlist

Exemptions = Mapping[str, Collection[str]]  # file name -> ids of the rules that must skip it


@dataclass(frozen=True, slots=True)
class RuleStep:
    """What one rule did to a record."""

    rule: Rule
    before: Record
    after: Record


@dataclass(frozen=True, slots=True)
class RecordChange:
    """A record that the rules change."""

    subdir: str
    section: str
    filename: str
    steps: tuple[RuleStep, ...]

    @property
    def before(self) -> Record:
        """The record before the first rule changed it."""
        return self.steps[0].before

    @property
    def after(self) -> Record:
        """The record after the last rule changed it."""
        return self.steps[-1].after


class Engine:
    """Rules, compiled and indexed for one subdir."""

    def __init__(self, rules: Sequence[Rule], subdir: str) -> None:
        self._subdir = subdir
        self._gives_idle_steps = False
        self._programs = [Program(rule, subdir) for rule in rules]
        self._shortlist = Shortlist(self._programs)

    def watch(self, rules: Container[Rule]) -> None:
        """From now on, also give the steps that change nothing.

        Each of `rules` gives one wherever it matches. Any other does where its actions find an
        entry to work on.
        """
        self._gives_idle_steps = True
        self._shortlist = Shortlist(self._programs, rules)

    def steps(self, filename: str, record: Record, exempt: Collection[str] = ()) -> list[RuleStep]:
        """What each rule does to a copy of the record. Each sees the edits of those before it."""
        try:
            found = self._shortlist.candidates(record, filename)
            odd = not self._shortlist.is_usual(record)
        except (TypeError, KeyError, AttributeError):
            found, odd = set(), True  # a malformed record, which the check below describes
        if not found and not odd:
            return []
        check_record(record, f"{self._subdir}/{filename}")
        waiting = sorted(range(len(self._programs)) if odd else found, reverse=True)
        steps = []
        while waiting:
            number = waiting.pop()
            program = self._programs[number]
            if exempt and program.rule.id in exempt:
                continue
            if program.failed_condition(record, filename, odd):
                continue
            after = program.edited(record, filename)
            if after != record:
                steps.append(RuleStep(program.rule, record, after))
                record = after
                woken = (n for n in self._shortlist.candidates(after, filename) if n > number)
                waiting = sorted({*waiting, *woken}, reverse=True)
            elif self._gives_idle_steps:
                steps.append(RuleStep(program.rule, record, record))
        return steps


def changes(
    rules: Sequence[Rule],
    repodata: Mapping[str, Any],
    subdir: str,
    exempt: Exemptions | None = None,
) -> Iterator[RecordChange]:
    """Each record that ends up different, with the rules that changed it."""
    engine = Engine(rules, subdir)
    for section in SECTIONS:
        for filename, record in repodata.get(section, {}).items():
            steps = engine.steps(filename, record, exempt.get(filename, ()) if exempt else ())
            if steps and steps[-1].after != record:
                yield RecordChange(subdir, section, filename, tuple(steps))


def generate(
    rules: Sequence[Rule],
    repodata: Mapping[str, Any],
    subdir: str,
    exempt: Exemptions | None = None,
) -> Instructions:
    """The content of patch_instructions.json for one subdir's unpatched repodata."""
    return instructions_of(changes(rules, repodata, subdir, exempt))


def instructions_of(changed: Iterable[RecordChange]) -> Instructions:
    """The changes to one subdir, as its patch."""
    instructions = no_instructions()
    for change in changed:
        instructions[change.section][change.filename] = changed_keys(change.before, change.after)
    return instructions
