"""import-fails: a module that raises, crashes or hangs."""

from collections.abc import Iterator

from abipin.contracts.cython.model import NOT_IMPORTED
from abipin.findings import Finding, unknown
from abipin.gates.candidate import GateInput
from abipin.packages.modules import is_private
from abipin.text import some_of

RULE = "import-fails"


def check(candidate: GateInput) -> Iterator[Finding]:
    """A finding for each module of the candidate that does not import."""
    failed = {name: each.error for name, each in candidate.offer.modules.items() if each.error}
    untried = {name: error for name, error in failed.items() if error.startswith(NOT_IMPORTED)}
    for error in dict.fromkeys(untried.values()):
        names = [name for name in untried if untried[name] == error]
        is_all = len(names) == len(candidate.offer.modules)
        which = "Its modules were" if is_all else f"{some_of(names)}:"
        fix = "Gate it on its own platform, or gate a snapshot that was saved there."
        yield unknown(None, f"{which} {error}.", fix)
    for name, error in failed.items():
        if name in untried:
            continue
        yield Finding(
            RULE,
            "warning" if is_private(name) else "break",
            name,
            new=error,
            cause="It cannot be imported in a fresh environment.",
            fix="Fix it, or add what it lacks to import_requirements, or it to ignored_modules.",
        )
