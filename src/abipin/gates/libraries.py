"""symbol-missing: a public library that needs a symbol which nothing gives it."""

from collections.abc import Iterator

from abipin.contracts import chosen
from abipin.contracts.base import read_linked
from abipin.contracts.native import Native
from abipin.contracts.native.fit import SYMBOL_MISSING
from abipin.contracts.native.needs import SYMBOL, read_needs
from abipin.findings import Finding, Severity
from abipin.gates.candidate import GateInput
from abipin.text import readable

RULE = SYMBOL_MISSING


def check(candidate: GateInput) -> Iterator[Finding]:
    """A finding for each symbol that a library leaves undefined, with no other to take it from."""
    is_asked = any(isinstance(each, Native) for each in chosen(candidate.project.contracts))
    offer = Native().load(candidate.snapshot) if is_asked else None
    if offer is None or candidate.file is None:
        return
    public = {
        each.paths[0].removeprefix("/"): each.name
        for each in offer.libraries
        if each.soname and ".so" in each.soname and not (each.is_private or each.is_internal)
    }
    if not public:
        return
    artifact = candidate.file.fetch()
    linked = read_linked(artifact)
    own = {name for e in linked.binaries.values() for names in e.exports.values() for name in names}
    for need in read_needs(linked).needs:
        if need.kind != SYMBOL or need.module or need.libraries or need.symbol in own:
            continue
        for user in sorted(public.keys() & need.used_by):
            cause = f"It needs {readable(need.symbol)}, and links to no library that has it."
            fix = "Define the symbol, or link to the library that does."
            # A package that it requires may have loaded the symbol for all to see.
            severity: Severity = "warning" if artifact.requires else "break"
            yield Finding(RULE, severity, public[user], need.symbol, cause=cause, fix=fix)
