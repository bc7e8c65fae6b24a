"""wrong-soname: a library name that belongs to another line."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from abipin.findings import Finding
from abipin.gates.candidate import GateInput

RULE = "wrong-soname"
SEEN = "sonames-seen"


def check(candidate: GateInput) -> Iterator[Finding]:
    """A finding for each library name in the candidate that its line does not allow."""
    table = candidate.line.sonames
    if not table:
        return
    seen = set()
    for module, names in candidate.offer.libraries.items():
        for name in names:
            for pattern, allowed in table.items():
                if (library := _library_in(name, pattern)) is None:
                    continue
                seen.add(library)
                if not any(_fold(library) == _fold(each) for each in allowed):
                    yield Finding(
                        RULE,
                        "break",
                        module,
                        library,
                        old=", ".join(allowed),
                        new=library,
                        cause=f"Users of line {candidate.line_name} do not have this library.",
                        fix="Load the expected library, or add this one to sonames in abipin.toml.",
                    )
    names_seen = ", ".join(sorted(seen)) or "none; a name made at run time cannot be seen"
    yield Finding(SEEN, "info", None, cause=f"Library names of the line's table: {names_seen}.")


def _library_in(text: str, pattern: str) -> str | None:
    """The end of `text` that matches: Cython may pack another string right before a name."""
    endings = (text[start:] for start in range(len(text)))
    return next((each for each in endings if fnmatchcase(_fold(each), _fold(pattern))), None)


def _fold(name: str) -> str:
    return name.lower() if name.lower().endswith(".dll") else name
