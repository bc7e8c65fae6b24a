"""What lint reports."""

from dataclasses import dataclass
from typing import Literal

from abipin.patches.rules import Rule


@dataclass(frozen=True)
class Problem:
    """An error is wrong whatever the repodata. A warning may be meant, or depends on a record."""

    file: str
    line: int
    severity: Literal["error", "warning"]
    code: str
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.severity}: {self.message} [{self.code}]"


def error(rule: Rule, line: int, code: str, message: str) -> Problem:
    """A problem that makes a rule unfit to be served."""
    return Problem(rule.source, line, "error", code, message)


def warning(rule: Rule, line: int, code: str, message: str) -> Problem:
    """A problem that a rule's author should look at."""
    return Problem(rule.source, line, "warning", code, message)
