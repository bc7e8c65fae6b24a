"""import-fails: a module that raises, crashes or hangs."""

from collections.abc import Iterator

from abipin.contracts.snapshot import NOT_IMPORTED, is_private
from abipin.findings import Finding, unknown
from abipin.gates.candidate import GateInput

RULE = "import-fails"


def check(candidate: GateInput) -> Iterator[Finding]:
    failed = {name: each.error for name, each in candidate.snapshot.modules.items() if each.error}
    if untried := [error for error in failed.values() if error.startswith(NOT_IMPORTED)]:
        fix = "Gate it on its own platform, or gate a snapshot that was saved there."
        yield unknown(None, f"Its modules were {untried[0]}.", fix)
        return
    for name, error in failed.items():
        yield Finding(
            RULE,
            "warning" if is_private(name) else "break",
            name,
            new=error,
            cause="It cannot be imported in a fresh environment.",
            fix="Fix it, or add what it lacks to import_requirements, or it to ignored_modules.",
        )
