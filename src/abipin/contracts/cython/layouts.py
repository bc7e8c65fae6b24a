"""Changes that import cleanly and then corrupt: struct fields, enum members and vtables."""

import dataclasses
import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from abipin.contracts.cython.declarations import Declarations, Declared
from abipin.contracts.cython.model import Declaration, Field, Modules
from abipin.findings import Finding, Severity
from abipin.packages.modules import is_private
from abipin.text import some_of

BeforeAndAfter = tuple[str, str]  # before and after

_COUNTER_WORDS = {"MAX", "NUM", "COUNT", "LAST", "END", "TOTAL"}
_FIXES = {
    "layout-changed": "Keep existing fields as they are, and add new ones at the end.",
    "enum-changed": "Keep each existing member's name and number, and add new ones.",
    "vtable-changed": "Keep the order and signatures of cdef methods, and add new ones at the end.",
}

DeclarationKey = tuple[str, str]

_MAX_NESTING = 16
_PADDING = re.compile(r"^_|reserved|padding", re.I)
# How generators name the type of a nested field, which C leaves without a name.
_GENERATED_NAME = re.compile(r"^_|\d$")


@dataclass
class Changes:
    corrupting: list[BeforeAndAfter] = dataclasses.field(default_factory=list)
    outdating: list[BeforeAndAfter] = dataclasses.field(default_factory=list)
    source_only: list[BeforeAndAfter] = dataclasses.field(default_factory=list)
    added: list[str] = dataclasses.field(default_factory=list)

    def note(self, change: BeforeAndAfter, *, is_extern: bool) -> None:
        """Record a change. One in an extern type is not compiled in, so only a rebuild notices."""
        (self.source_only if is_extern else self.corrupting).append(change)

    def finding(self, rule: str, module: str, symbol: str) -> Finding | None:
        """The finding for the gravest kind of change; None if nothing has changed."""
        kinds: list[tuple[list[BeforeAndAfter], Severity, str]] = [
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
                old, new = (some_of(side, separator="; ") for side in zip(*changes, strict=True))
                return Finding(rule, severity, module, symbol, old, new, cause, _FIXES[rule])
        if self.added:
            return Finding(
                rule, "info", module, symbol, None, f"added {some_of(self.added, separator='; ')}"
            )
        return None


def member_changes(old: Declaration, new: Declaration) -> Changes:
    """How the members of an enum differ between two releases."""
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
    """Whether a member's value changed, other than a version or a closing counter growing."""
    before, after = old[name], new[name]
    if not (isinstance(before, int) and isinstance(after, int) and before < after):
        return before != after
    words = {word.upper() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)}
    if len(old) == 1:
        return "VERSION" not in words
    return not (words & _COUNTER_WORDS and [*old][-1] == name == [*new][-1])


def compare_declarations(old: Modules, new: Modules, modules: Sequence[str]) -> list[Finding]:
    """Findings for the types that `modules`, which both snapshots have, declare."""
    before, after = Declarations(old), Declarations(new)
    offered: dict[DeclarationKey, tuple[str, Declared]] = {}
    # A type that several modules offer is reported once: where it is declared, if that is public.
    for module in sorted(modules, key=is_private, reverse=True):
        for declared in before.offered(module):
            is_better = declared.module == module or is_private(declared.module)
            if declared.key not in offered or is_better:
                offered[declared.key] = module, declared
    comparison = _Comparison(before, after, list(offered.values()))
    found = (each for pair in offered.values() for each in comparison.findings(*pair))
    return [finding for finding in found if finding]


class _Comparison:
    def __init__(
        self, old: Declarations, new: Declarations, offered: Sequence[tuple[str, Declared]]
    ) -> None:
        self.old, self.new = old, new
        self.nested = self._nested_types([declared for _, declared in offered])
        self.successors = self._follow_nested_types(offered)
        self._grew = functools.cache(self._find_growth)  # or nested structs take exponential time
        self.comparing: set[tuple[DeclarationKey, DeclarationKey]] = set()

    def findings(self, module: str, before: Declared) -> Iterator[Finding | None]:
        kind = before.declaration.kind
        rule = "enum-changed" if kind in ("enum", "constant") else "layout-changed"
        after = self._successor(module, before)
        if after is None:
            # A class is looked for by import, and a nested type's field is reported instead.
            if kind != "class" and before.key not in self.nested:
                gone = Changes(source_only=[(f"{kind} {before.name}", "removed")])
                yield gone.finding(rule, module, before.name)
            return
        if kind == "class":
            yield self._vtable_finding(module, before, after)
        yield self._changes(before, after).finding(rule, module, before.name)

    def _nested_types(self, declarations: Sequence[Declared]) -> set[DeclarationKey]:
        """Types with a generated name. It can pass to another type, so it identifies nothing."""
        of_fields, aliased = set(), set()
        for each in declarations:
            for field in each.declaration.fields:
                of_fields |= {
                    one.key
                    for one in self.old.resolve(each.module, field.type).named
                    if one.declaration.kind != "class"
                }
            if each.declaration.kind == "typedef":
                aliased |= {one.key for one in self.old.resolve(each.module, each.name).named}
        return {key for key in of_fields - aliased if _GENERATED_NAME.search(key[1])}

    def _follow_nested_types(
        self, offered: Sequence[tuple[str, Declared]]
    ) -> dict[DeclarationKey, Declared]:
        """Pair each nested type with whatever the same field now holds."""
        successors: dict[DeclarationKey, Declared] = {}
        pending = [
            (declared, found)
            for module, declared in offered
            if declared.key not in self.nested and (found := self._successor(module, declared))
        ]
        while pending:
            for one, other in self._field_types(*pending.pop()):
                if one.key in self.nested and one.key not in successors:
                    successors[one.key] = other
                    pending.append((one, other))
        return successors

    def _field_types(
        self, before: Declared, after: Declared, *, embedded_in: str | None = None
    ) -> Iterator[tuple[Declared, Declared]]:
        """The old and new types of the fields in common, or of one field that is no pointer."""
        types = {field.name: field.type for field in after.declaration.fields}
        for field in before.declaration.fields:
            if field.name in types and embedded_in in (None, field.name):
                old = self.old.resolve(before.module, field.type)
                if embedded_in is None or "*" not in old.shape:
                    new = self.new.resolve(after.module, types[field.name])
                    yield from zip(old.named, new.named, strict=False)

    def _successor(self, module: str, before: Declared) -> Declared | None:
        if before.key in self.nested:
            return self.successors.get(before.key)
        after = self.new.find(module, before.name)
        if after and after.declaration.kind == "typedef" != before.declaration.kind:
            target = self.new.resolve(after.module, after.name)
            return target.named[0] if target.shape == "{}" else after
        return after

    def _changes(self, before: Declared, after: Declared) -> Changes:
        old, new = before.declaration, after.declaration
        if old.kind == new.kind in ("enum", "constant"):
            return member_changes(old, new)
        if old.kind == new.kind != "typedef":
            return self._field_changes(before, after)
        changes = Changes()
        is_alias = "typedef" in (old.kind, new.kind)
        if not (is_alias and self._same_type(before.module, before.name, after.module, after.name)):
            change = old.target or old.kind, new.target or new.kind
            changes.note(change, is_extern=bool(old.header or new.header))
        return changes

    def _field_changes(self, before: Declared, after: Declared) -> Changes:
        old, new = before.declaration, after.declaration
        known = {field.name for field in old.fields}
        changes = Changes(added=[field.name for field in new.fields if field.name not in known])
        is_extern = bool(old.header or new.header)
        is_ordered = old.kind != "union" and not is_extern
        places = {field.name: place for place, field in enumerate(new.fields)}
        for place, field in enumerate(old.fields):
            if is_extern and _PADDING.search(field.name):
                continue
            is_renamed = field.name not in places and not is_extern and place < len(new.fields)
            is_renamed = is_renamed and new.fields[place].name not in known
            if field.name not in places and not is_renamed:
                changes.note((_text(field), "removed"), is_extern=is_extern)
                continue
            now = new.fields[places.get(field.name, place)]
            if not self._same_type(before.module, field.type, after.module, now.type):
                changes.note((_text(field), _text(now)), is_extern=is_extern)
            elif is_renamed:
                changes.source_only.append((_text(field), _text(now)))
            elif is_ordered and places[now.name] != place:
                moved = f"{now.name} at {places[now.name]}"
                changes.corrupting.append((f"{field.name} at {place}", moved))
            elif is_ordered and field != old.fields[-1] and self._grew(before, after, field.name):
                changes.corrupting.append((_text(field), "larger, which moves the fields after it"))
        if old.packed != new.packed and not is_extern:
            words = ("not packed", "packed")
            changes.corrupting.append((words[old.packed], words[new.packed]))
        return changes

    def _find_growth(
        self, before: Declared, after: Declared, field_name: str, depth: int = 0
    ) -> bool:
        """Whether a struct that is embedded in the field has had fields appended."""
        return depth < _MAX_NESTING and any(
            len(other.declaration.fields) > len(one.declaration.fields)
            or any(
                self._grew(one, other, inner.name, depth + 1) for inner in one.declaration.fields
            )
            for one, other in self._field_types(before, after, embedded_in=field_name)
            if one.declaration.kind == "struct" and not one.declaration.header
        )

    def _vtable_finding(self, module: str, before: Declared, after: Declared) -> Finding | None:
        old, new = self.old.vtable(before), self.new.vtable(after)
        known = {method.name for _, method in old}
        changes = Changes(added=[m.name for m in after.declaration.methods if m.name not in known])
        places = {method.name: place for place, (_, method) in enumerate(new)}
        for place, (owner, method) in enumerate(old):
            if owner != before:
                continue  # the base class reports it
            if method.name not in places:
                changes.corrupting.append((_text(method), "removed"))
                continue
            new_owner, now = new[places[method.name]]
            if not self._same_type(owner.module, method.type, new_owner.module, now.type):
                changes.corrupting.append((_text(method), _text(now)))
            elif places[now.name] != place:
                moved = f"{now.name} in slot {places[now.name]}"
                changes.corrupting.append((f"{method.name} in slot {place}", moved))
        if changes.added and not changes.corrupting and not before.declaration.final:
            cause = "A consumer's cdef subclass has its own methods in the slots that these take."
            fix = "Declare a break if consumers subclass it, or mark the class final."
            added = f"appended {some_of(changes.added, separator='; ')}"
            return Finding(
                "vtable-changed", "warning", module, before.name, None, added, cause, fix
            )
        return changes.finding("vtable-changed", module, before.name)

    def _same_type(self, old_module: str, old_text: str, new_module: str, new_text: str) -> bool:
        old, new = self.old.resolve(old_module, old_text), self.new.resolve(new_module, new_text)
        return old.shape == new.shape and all(map(self._same_named, old.named, new.named))

    def _same_named(self, one: Declared, other: Declared) -> bool:
        """Whether a renamed type is unchanged. One that kept its name is judged on its own."""
        pair = one.key, other.key
        if (
            one.name == other.name
            or self.successors.get(one.key) == other
            or pair in self.comparing
        ):
            return True
        if one.declaration.kind != other.declaration.kind or one.declaration.kind == "class":
            return False
        self.comparing.add(pair)
        changes = self._changes(one, other)
        self.comparing.remove(pair)
        return not (changes.corrupting or changes.source_only)


def _text(field: Field) -> str:
    return f"{field.name}: {field.type}"
