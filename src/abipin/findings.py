"""What a check found, and the exit code that follows from it. rules.toml explains each rule."""

from collections.abc import Iterable
from typing import Literal

import msgspec

from abipin.text import readable

Severity = Literal["break", "warning", "info"]

# The rule of a check that could not look. It is a warning, and it makes the exit code 2.
UNKNOWN = "unknown"
# A warning that leaves the verdict as it is: the snapshot is older than a kind of contract.
NOT_CHECKED = "not-checked"

Verdict = Literal["ok", "risky", "fails", "unknown"]
BY_EXIT_CODE = ("ok", "fails", "unknown")
BREAKING: tuple[Verdict, ...] = ("fails", "risky")

# Changes of the binary interface, which a declared break covers.
ABI_RULES = (
    *("signature-changed", "function-removed", "capi-missing", "module-missing"),
    *("type-missing", "type-size-changed", "vtable-changed", "layout-changed", "enum-changed"),
    *("library-missing", "symbol-missing", "symbol-version-missing", "numpy-abi", "numpy-api"),
    "name-missing",
)
# What [[accepted]] may name. The others are faults on either side of a boundary.
RULES = (
    *ABI_RULES,
    *("wrong-soname", "native-interop", "header-lacks", "import-cycle", "import-fails", UNKNOWN),
)
ADDED = "added"
MODULE_MISSING, NAME_MISSING = "module-missing", "name-missing"
LIBRARY_MISSING = "library-missing"
NOT_COMPARED, NO_BASELINE = "not-compared", "no-baseline"
# Of an installed environment.
FILE_MISSING, FILE_OVERWRITTEN, PIN_NOT_MET = "file-missing", "file-overwritten", "pin-not-met"
# What abipin.toml declares of a pair.
DECLARED_BREAK, LISTED_BROKEN = "declared-break", "listed-broken"
PROMISE_BROKEN = "promise-broken"
NOT_SOLVED = "not-solved"
REBUILD = "use a release in the range that fits, or rebuild the consumer against this one"
OR_DECLARE = ", or declare the break in abipin.toml."
RESTORE = f"Restore it{OR_DECLARE}"
TRY_CONFIRM = "try the pair with `abipin check --confirm`"


class Finding(msgspec.Struct, frozen=True):
    """One thing that a check found. Most commands give a list of them."""

    rule: str  # the id of a [rule](rules.md)
    severity: Severity  # how grave it is
    module: str | None  # where it is: a module, a library, a package or a "subdir/filename"
    symbol: str | None = None  # the symbol, if not the whole module is hit
    old: str | None = None  # the signature, size or declaration that was expected
    new: str | None = None  # the one that was found
    cause: str = ""  # what is wrong, as a sentence for people
    fix: str = ""  # what to do, likewise
    accepted: bool = False  # whether abipin.toml accepts it
    reason: str | None = None  # why it is accepted
    baseline: str | None = None  # in the gate, the version that it was compared with

    @property
    def standing(self) -> str:
        """Its severity, unless it is accepted or says that a check could not look."""
        if self.accepted:
            return "accepted"
        return UNKNOWN if self.rule == UNKNOWN else self.severity

    @property
    def subject(self) -> str:
        """Its module and symbol, joined with a dot."""
        return ".".join(part for part in (self.module, self.symbol) if part)

    @property
    def title(self) -> str:
        """Its subject as people read it: a library's symbol as its source spells it."""
        if self.rule not in ("symbol-missing", "symbol-version-missing") or not self.symbol:
            return self.subject
        return f"{readable(self.symbol)} in {self.module}"

    @property
    def blocks(self) -> bool:
        """Whether it is a break that nobody has accepted."""
        return self.severity == "break" and not self.accepted


def unknown(module: str | None, cause: str, fix: str) -> Finding:
    """The finding of a check that could not look."""
    return Finding(UNKNOWN, "warning", module, cause=cause, fix=fix)


def exit_code(findings: Iterable[Finding]) -> int:
    """1 if something breaks, else 2 if something could not be checked, else 0."""
    verdict = verdict_of(finding for finding in findings if not finding.accepted)
    return {"fails": 1, "unknown": 2}.get(verdict, 0)


def verdict_of(findings: Iterable[Finding]) -> Verdict:
    """The verdict on a pair. What was not seen may hide a failure, so it outweighs a warning."""
    findings = [finding for finding in findings if finding.rule != NOT_CHECKED]
    if any(finding.blocks for finding in findings):
        return "fails"
    if any(finding.rule == UNKNOWN for finding in findings):
        return "unknown"
    return "risky" if any(finding.severity == "warning" for finding in findings) else "ok"


def exit_code_of(verdicts: Iterable[Verdict]) -> int:
    """As `exit_code`, from verdicts."""
    found = set(verdicts)
    if found.intersection(BREAKING):
        return 1
    return 2 if "unknown" in found else 0
