"""What a check found, and the exit code that follows from it."""

from collections.abc import Iterable
from typing import Literal

import msgspec

Severity = Literal["break", "warning", "info"]

# The rule of a check that could not look. It is a warning, and it makes the exit code 2.
UNKNOWN = "unknown"


class Finding(msgspec.Struct, frozen=True):
    rule: str
    severity: Severity
    module: str | None
    symbol: str | None = None
    old: str | None = None
    new: str | None = None
    cause: str = ""
    fix: str = ""
    accepted: bool = False
    reason: str | None = None  # why it is accepted
    baseline: str | None = None  # the release that it was compared with

    @property
    def subject(self) -> str:
        return ".".join(part for part in (self.module, self.symbol) if part)

    @property
    def blocks(self) -> bool:
        return self.severity == "break" and not self.accepted


def unknown(module: str | None, cause: str, fix: str) -> Finding:
    return Finding(UNKNOWN, "warning", module, cause=cause, fix=fix)


def exit_code(findings: Iterable[Finding]) -> int:
    """1 if something breaks, else 2 if something could not be checked, else 0."""
    open_findings = [finding for finding in findings if not finding.accepted]
    if any(finding.blocks for finding in open_findings):
        return 1
    return 2 if any(finding.rule == UNKNOWN for finding in open_findings) else 0
