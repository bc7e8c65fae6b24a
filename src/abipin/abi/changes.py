"""What happened to the parts of one declaration, and the finding that follows."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from abipin.abi.snapshot import Declaration
from abipin.findings import Finding, Severity

Change = tuple[str, str]  # before and after

_MAX_NAMED = 4
_COUNTER_WORDS = {"MAX", "NUM", "COUNT", "LAST", "END", "TOTAL"}
_FIXES = {
    "layout-changed": "Keep existing fields as they are, and add new ones at the end.",
    "enum-changed": "Keep each existing member's name and number, and add new ones.",
    "vtable-changed": "Keep the order and signatures of cdef methods, and add new ones at the end.",
}


@dataclass
class Changes:
    corrupting: list[Change] = field(default_factory=list)
    outdating: list[Change] = field(default_factory=list)
    source_only: list[Change] = field(default_factory=list)
    added: list[str] = field(default_factory=list)

    def note(self, change: Change, *, is_extern: bool) -> None:
        """What a header decides is not compiled in from the .pxd; only a rebuild can notice."""
        (self.source_only if is_extern else self.corrupting).append(change)

    def finding(self, rule: str, module: str, symbol: str) -> Finding | None:
        kinds: list[tuple[list[Change], Severity, str]] = [
            (
                self.corrupting,
                "break",
                "Consumers have the old one compiled in, and no import checks.",
            ),
            (self.outdating, "warning", "Built consumers keep the constant's old value."),
            (
                self.source_only,
                "warning",
                "Built consumers still work, but a rebuild may not compile.",
            ),
        ]
        for changes, severity, cause in kinds:
            if changes:
                old, new = (abridged(side) for side in zip(*changes, strict=True))
                return Finding(rule, severity, module, symbol, old, new, cause, _FIXES[rule])
        if self.added:
            return Finding(rule, "info", module, symbol, None, f"added {abridged(self.added)}")
        return None


def abridged(parts: Sequence[str]) -> str:
    more = f" and {len(parts) - _MAX_NAMED} more" if len(parts) > _MAX_NAMED else ""
    return "; ".join(parts[:_MAX_NAMED]) + more


def member_changes(old: Declaration, new: Declaration) -> Changes:
    changes = Changes(added=[name for name in new.members if name not in old.members])
    is_extern = bool(old.header or new.header)
    for name, value in old.members.items():
        if name not in new.members:
            changes.note(
                (name if is_extern else f"{name} = {value}", "removed"), is_extern=is_extern
            )
        elif not is_extern and _is_renumbered(name, old.members, new.members):
            change = f"{name} = {value}", f"{name} = {new.members[name]}"
            (changes.outdating if old.lone else changes.corrupting).append(change)
    return changes


def _is_renumbered(name: str, old: Mapping[str, int | str], new: Mapping[str, int | str]) -> bool:
    """A version number is meant to grow, and so is the counter that closes an enum."""
    before, after = old[name], new[name]
    if not (isinstance(before, int) and isinstance(after, int) and before < after):
        return before != after
    words = {word.upper() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)}
    if len(old) == 1:
        return "VERSION" not in words
    return not (words & _COUNTER_WORDS and [*old][-1] == name == [*new][-1])
