"""Faults of a rule."""

from abipin.errors import AbipinError


class RuleError(AbipinError):
    """A fault at one line of a rule file."""

    def __init__(self, source: str, line: int, problem: str) -> None:
        super().__init__(f"{source}:{line}: {problem}")
        self.source = source
        self.line = line
        self.problem = problem


class ClauseError(Exception):
    """A condition or action cannot be evaluated, and conda-forge's engine would abort.

    Whoever knows the rule and the record turns it into a RuleError.
    """
