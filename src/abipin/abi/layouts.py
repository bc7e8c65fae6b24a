"""Changes that import cleanly and then corrupt: struct fields, enum members and vtables."""

import re
from collections.abc import Iterator, Mapping, Sequence

from abipin.abi.declarations import Declarations, Declared
from abipin.abi.snapshot import Field, Snapshot, is_private
from abipin.findings import Finding, Severity

_MAX_NAMED = 4
_COUNTER_WORDS = {"MAX", "NUM", "COUNT", "LAST", "END", "TOTAL"}
_RULES = {"enum": "enum-changed", "constant": "enum-changed"}
_FIXES = {
    "layout-changed": "Keep existing fields as they are, and add new ones at the end.",
    "enum-changed": "Keep each existing member's name and number, and add new ones.",
    "vtable-changed": "Keep the order and signatures of cdef methods, and add new ones at the end.",
}


class _Changes:
    """What happened to the parts of one declaration."""

    def __init__(self) -> None:
        self.corrupting: list[tuple[str, str]] = []  # what is built goes wrong: (before, after)
        self.source_only: list[tuple[str, str]] = []  # what is built works; a rebuild may not
        self.added: list[str] = []


def compare_declarations(old: Snapshot, new: Snapshot, modules: Sequence[str]) -> list[Finding]:
    """Findings for the types that `modules`, which both snapshots have, declare."""
    comparison = _Comparison(Declarations(old), Declarations(new))
    offered: dict[tuple[str, str], tuple[str, Declared]] = {}
    # A type that several modules offer is reported once: where it is declared, if that is public.
    for module in sorted(modules, key=is_private, reverse=True):
        for declared in comparison.old.offered(module):
            is_better = declared.module == module or is_private(declared.module)
            if declared.key not in offered or is_better:
                offered[declared.key] = module, declared
    comparison.pair_by_use(list(offered.values()))
    return [
        finding
        for module, declared in offered.values()
        for finding in comparison.findings(module, declared)
    ]


class _Comparison:
    def __init__(self, old: Declarations, new: Declarations) -> None:
        self.old, self.new = old, new
        self.successors: dict[tuple[str, str], Declared] = {}
        self.used: set[tuple[str, str]] = set()
        self.assumed_same: set[tuple[tuple[str, str], tuple[str, str]]] = set()

    def pair_by_use(self, offered: Sequence[tuple[str, Declared]]) -> None:
        """Generators number the types of nested fields, so one name can pass to another type.

        A type that is only ever a field's type is therefore followed through that field.
        """
        aliased = set()
        for _, declared in offered:
            if declared.declaration.kind == "typedef":
                target = self.old.resolve(declared.module, declared.declaration.target or "")
                aliased |= {each.key for each in target.named}
            for field in declared.declaration.fields:
                self.used |= {
                    each.key for each in self.old.resolve(declared.module, field.type).named
                }
        self.used = {key for key in self.used - aliased if key[1][-1].isdigit()}
        pending = [
            (declared, found)
            for module, declared in offered
            if declared.key not in self.used and (found := self.new.find(module, declared.name))
        ]
        while pending:
            before, after = pending.pop()
            fields = {field.name: field for field in after.declaration.fields}
            for field in before.declaration.fields:
                if field.name in fields:
                    old_types = self.old.resolve(before.module, field.type).named
                    new_types = self.new.resolve(after.module, fields[field.name].type).named
                    for one, other in zip(old_types, new_types, strict=False):
                        if one.key in self.used and one.key not in self.successors:
                            self.successors[one.key] = other
                            pending.append((one, other))

    def findings(self, module: str, before: Declared) -> Iterator[Finding]:
        kind = before.declaration.kind
        rule = _RULES.get(kind, "layout-changed")
        if before.key in self.used:
            after = self.successors.get(before.key)
            if after is None:
                return  # its field is gone, which the enclosing type reports
        else:
            after = self._successor(module, before)
        changes = _Changes()
        if after is None:
            if kind != "class":  # a class is looked for by import
                changes.source_only.append((f"{kind} {before.name}", "removed"))
        elif kind == "class":
            yield from _report(
                "vtable-changed", module, before, self._vtable_changes(before, after)
            )
            changes = self._field_changes(before, after)
        else:
            changes = self._changes(before, after)
        yield from _report(rule, module, before, changes)

    def _successor(self, module: str, before: Declared) -> Declared | None:
        after = self.new.find(module, before.name)
        if after and after.declaration.kind == "typedef" != before.declaration.kind:
            target = self.new.resolve(after.module, after.declaration.target or "")
            return target.named[0] if target.shape == "{}" else after
        return after

    def _changes(self, before: Declared, after: Declared) -> _Changes:
        old, new = before.declaration, after.declaration
        if old.kind == new.kind != "typedef":
            compare = self._member_changes if old.members or new.members else self._field_changes
            return compare(before, after)
        changes = _Changes()
        if not self._same_type(before.module, before.name, after.module, after.name):
            change = (old.target or old.kind, new.target or new.kind)
            (changes.source_only if old.header else changes.corrupting).append(change)
        return changes

    def _member_changes(self, before: Declared, after: Declared) -> _Changes:
        old, new = before.declaration, after.declaration
        changes = _Changes()
        for name, value in old.members.items():
            if name not in new.members:
                lost = changes.source_only if old.header else changes.corrupting
                lost.append((name if old.header else f"{name} = {value}", "removed"))
            elif new.members[name] != value and not (old.header or new.header):
                if not _is_meant_to_grow(name, old.members, new.members):
                    changes.corrupting.append(
                        (f"{name} = {value}", f"{name} = {new.members[name]}")
                    )
        changes.added = [name for name in new.members if name not in old.members]
        return changes

    def _field_changes(self, before: Declared, after: Declared) -> _Changes:
        old, new = before.declaration, after.declaration
        changes = _Changes()
        serious = changes.source_only if old.header else changes.corrupting
        has_own_order = old.kind != "union" and not (old.header or new.header)
        places = {field.name: place for place, field in enumerate(new.fields)}
        for place, field in enumerate(old.fields):
            if field.name not in places:
                serious.append((_text(field), "removed"))
                continue
            now = new.fields[places[field.name]]
            if not self._same_type(before.module, field.type, after.module, now.type):
                serious.append((_text(field), _text(now)))
            elif has_own_order and places[field.name] != place:
                serious.append((f"{field.name} at {place}", f"{now.name} at {places[now.name]}"))
            elif has_own_order and place < len(old.fields) - 1 and self._grew(before, after, field):
                serious.append((_text(field), "larger, which moves the fields after it"))
        if old.packed != new.packed and not old.header:
            serious.append(("packed", "not packed") if old.packed else ("not packed", "packed"))
        known = {field.name for field in old.fields}
        changes.added = [field.name for field in new.fields if field.name not in known]
        return changes

    def _grew(self, before: Declared, after: Declared, field: Field, depth: int = 0) -> bool:
        """Whether a struct that is embedded in `field` has had fields appended."""
        now = next((each for each in after.declaration.fields if each.name == field.name), None)
        old_type = self.old.resolve(before.module, field.type)
        if now is None or "*" in old_type.shape or depth > 16:
            return False
        pairs = zip(old_type.named, self.new.resolve(after.module, now.type).named, strict=False)
        return any(
            len(other.declaration.fields) > len(one.declaration.fields)
            or any(self._grew(one, other, inner, depth + 1) for inner in one.declaration.fields)
            for one, other in pairs
            if one.declaration.kind == "struct" and not one.declaration.header
        )

    def _vtable_changes(self, before: Declared, after: Declared) -> _Changes:
        old, new = self.old.vtable(before), self.new.vtable(after)
        changes = _Changes()
        places = {method.name: place for place, (_, method) in enumerate(new)}
        own = {method.name for method in before.declaration.methods}
        inherited = {
            m.name for base in self.old.lineage(before)[:-1] for m in base.declaration.methods
        }
        for place, (module, method) in enumerate(old):
            if method.name not in own - inherited:
                continue  # the base class reports it
            if method.name not in places:
                changes.corrupting.append((_text(method), "removed"))
                continue
            new_module, now = new[places[method.name]]
            if not self._same_type(module, method.type, new_module, now.type):
                changes.corrupting.append((_text(method), _text(now)))
            elif places[method.name] != place:
                moved = f"{method.name} in slot {places[method.name]}"
                changes.corrupting.append((f"{method.name} in slot {place}", moved))
        known = {method.name for _, method in old}
        changes.added = [each.name for each in after.declaration.methods if each.name not in known]
        return changes

    def _same_type(self, old_module: str, old_text: str, new_module: str, new_text: str) -> bool:
        old, new = self.old.resolve(old_module, old_text), self.new.resolve(new_module, new_text)
        return old.shape == new.shape and all(map(self._same_named, old.named, new.named))

    def _same_named(self, one: Declared, other: Declared) -> bool:
        """A type that kept its name is judged on its own. A renamed one is judged here."""
        if one.name == other.name or self.successors.get(one.key) == other:
            return True
        if (one.key, other.key) in self.assumed_same:
            return True  # it refers to itself
        if one.declaration.kind != other.declaration.kind or one.declaration.kind == "class":
            return False
        self.assumed_same.add((one.key, other.key))
        changes = self._changes(one, other)
        self.assumed_same.discard((one.key, other.key))
        return not (changes.corrupting or changes.source_only)


def _is_meant_to_grow(
    name: str, old: Mapping[str, int | str], new: Mapping[str, int | str]
) -> bool:
    """A version number, or the counter that closes an enum and moves up as members are added."""
    before, after = old[name], new[name]
    if not (isinstance(before, int) and isinstance(after, int) and before < after):
        return False
    words = {word.upper() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)}
    is_last = len(old) > 1 and [*old][-1] == name == [*new][-1]
    return bool(words & _COUNTER_WORDS) if is_last else len(old) == 1 and "VERSION" in words


def _text(field: Field) -> str:
    return f"{field.name}: {field.type}"


def _some(parts: Sequence[str]) -> str:
    more = f" and {len(parts) - _MAX_NAMED} more" if len(parts) > _MAX_NAMED else ""
    return "; ".join(parts[:_MAX_NAMED]) + more


def _report(rule: str, module: str, declared: Declared, changes: _Changes) -> Iterator[Finding]:
    severity: Severity
    if changed := changes.corrupting:
        severity = "break"
        cause = "Consumers have the old declaration compiled in, and no import checks it."
    elif changed := changes.source_only:
        severity = "warning"
        cause = "Built consumers keep working, but source that uses this no longer compiles."
    elif not changes.added:
        return
    elif rule == "vtable-changed" and not declared.declaration.final:
        cause = "A consumer's cdef subclass has its own methods in the slots that these now take."
        fix = "Declare a break if consumers subclass it, or mark the class final."
        added = f"appended {_some(changes.added)}"
        yield Finding(rule, "warning", module, declared.name, None, added, cause, fix)
        return
    else:
        yield Finding(rule, "info", module, declared.name, None, f"added {_some(changes.added)}")
        return
    old, new = (_some(side) for side in zip(*changed, strict=True))
    yield Finding(rule, severity, module, declared.name, old, new, cause, _FIXES[rule])
