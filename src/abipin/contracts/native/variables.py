"""The kinds and sizes of exported symbols, which the loader binds without a look at either."""

import re
from collections.abc import Iterable, Iterator

from abipin.contracts.native import names
from abipin.contracts.native.offer import Library
from abipin.findings import Finding, Severity
from abipin.text import readable

# The compiler's own tables other than vtables, functions' statics, and texts that name a release.
_FREE_TO_CHANGE = re.compile(r"^_Z(T[^V]|GV|Z)|(?i:version)")


def changed_symbols(
    symbols: Iterable[str], before: Library, after: Library, severity: Severity
) -> Iterator[Finding]:
    """Those of the symbols that both libraries define, and that differ in kind or in size."""
    then, now = before.variables, after.variables
    if then is None or now is None:
        return
    for symbol in symbols:
        old, new = then.get(symbol, "function"), now.get(symbol, "function")
        if old == new or _FREE_TO_CHANGE.search(symbol) or names.is_of_the_runtime(symbol):
            continue
        if before.defines(symbol, None) and after.defines(symbol, None):
            rule = "vtable-changed" if symbol.startswith("_ZTV") else "layout-changed"
            if "function" in (old, new):
                rule = "signature-changed"
            cause = f"{rule} in {readable(symbol)}: {old} became {new}"
            yield Finding(rule, severity, before.name, readable(symbol), old, new, cause)
