"""One rule, compiled for one subdir."""

import re
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from abipin.channel.repodata import Record
from abipin.errors import FileError
from abipin.patches.actions import compile_action
from abipin.patches.conditions import compile_condition, compile_for
from abipin.patches.rules import Clause, ClauseError, Rule

Compiled = TypeVar("Compiled")

_PLAIN_NAME = re.compile(r"[a-z0-9_.-]+")


class Program:
    def __init__(self, rule: Rule, subdir: str) -> None:
        self.rule = rule
        self._subdir = subdir
        self._faulty: set[int] = set()
        # A plain name is tested before anything else, wherever it is written.
        conditions = sorted(rule.conditions, key=lambda clause: not is_plain_name(clause))
        self.tests = [(c, self._compiled(compile_condition, c, subdir)) for c in conditions]
        self.edits = [(c, self._compiled(compile_action, c)) for c in rule.actions]

    def is_faulty(self, clause: Clause) -> bool:
        """Whether the clause stops the run as soon as any record reaches it."""
        return id(clause) in self._faulty

    def failed_condition(self, record: Record, filename: str, odd: bool = True) -> Clause | None:
        """The first condition that does not hold. Unless `odd`, no key needs a second look."""
        for clause, test in self.tests:
            try:
                holds = compile_for(record, clause, self._subdir) if odd else test
                if not holds(record, filename):
                    return clause
            except ClauseError as error:
                raise self._error(clause, filename, error) from None
        return None

    def edited(self, record: Record, filename: str) -> Record:
        """The record after the rule's actions. The given one does not change."""
        draft = record.copy()
        for clause, edit in self.edits:
            try:
                edit(draft, self._subdir)
            except ClauseError as error:
                raise self._error(clause, filename, error) from None
        return draft

    def _compiled(
        self, compile_clause: Callable[..., Compiled], clause: Clause, *arguments: str
    ) -> Compiled | Callable[..., NoReturn]:
        try:
            return compile_clause(clause, *arguments)
        except ClauseError as error:
            self._faulty.add(id(clause))
            problem = str(error)

        def fail(*arguments: Any) -> NoReturn:
            raise ClauseError(problem)

        return fail

    def _error(self, clause: Clause, filename: str, error: ClauseError) -> FileError:
        problem = f"{clause.key} fails on {self._subdir}/{filename}: {error}"
        return FileError(self.rule.source, clause.line, problem)


def is_plain_name(clause: Clause) -> bool:
    """Whether a clause asks for one package by its exact name."""
    return clause.key == "name" and bool(_PLAIN_NAME.fullmatch(str(clause.value)))
