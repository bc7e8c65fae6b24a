"""What differs between two releases' declarations. Every difference counts, but for a few."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from abipin.contracts.types.model import Declared, Interface, Member

_RULES = {"record": "layout-changed", "enum": "enum-changed", "constant": "enum-changed"}
_COUNTING = frozenset(
    ("MAX", "COUNT", "NUM", "LAST", "END", "SIZE", "TOTAL", "LASTONE", "LASTENTRY", "SENTINEL")
)


@dataclass(frozen=True)
class Change:
    """One difference in one declaration."""

    key: str
    rule: str
    before: str
    after: str


def changes(old: Interface, new: Interface, keys: Iterable[str]) -> Iterator[Change]:
    """The differences in the declarations with these keys, of those that both releases have.

    A declaration is compared alone. One that it uses has its own key, and `reachable` finds that.
    """
    for key in keys:
        if key in old and key in new and old[key] != new[key]:
            rule = _RULES.get(old[key].kind, "signature-changed")
            yield from (Change(key, rule, *each) for each in _differences(old[key], new[key]))
            slots = _member_differences(old[key].slots, new[key].slots)
            yield from (Change(key, "vtable-changed", *each) for each in slots)


def _differences(old: Declared, new: Declared) -> Iterator[tuple[str, str]]:
    if old.kind != new.kind:
        yield old.kind, new.kind
        return
    if old.text != new.text and not (old.kind == "constant" and "VERSION" in _words(old.name)):
        yield old.text, new.text
    for trait in old.traits | new.traits:
        before, after = (each.traits.get(trait, "none") for each in (old, new))
        if before != after:
            yield f"{trait} {before}", f"{trait} {after}"
    yield from ((each, f"not {each}") for each in old.promises if each not in new.promises)
    yield from _member_differences(old.fields, new.fields)
    yield from _value_differences(old.values, new.values)


def _member_differences(old: Sequence[Member], new: Sequence[Member]) -> Iterator[tuple[str, str]]:
    """Harmless: a member that has only another name."""
    known, now = {each.name for each in old}, {each.name: each for each in new}
    added = defaultdict(list)  # a union has several members in one place
    for member in new:
        if member.name not in known:
            added[member.type, member.place].append(member)
    for member in old:
        if member.name not in now:
            if alike := added[member.type, member.place]:
                alike.pop()
            else:
                yield _text(member), "removed"
        elif now[member.name] != member:
            yield _text(member), _text(now[member.name])
    yield from (("nothing", _text(each)) for alike in added.values() for each in alike)


def _value_differences(
    old: Mapping[str, int | str], new: Mapping[str, int | str]
) -> Iterator[tuple[str, str]]:
    """Harmless: a new member, another name for a value, and a closing count that grows."""
    renamed = {value for name, value in new.items() if name not in old}
    for name, value in old.items():
        if name not in new:
            if value not in renamed:
                yield f"{name} = {value}", "removed"
        elif new[name] != value and not _is_closing_count(name, old, new):
            yield f"{name} = {value}", f"{name} = {new[name]}"


def _is_closing_count(
    name: str, old: Mapping[str, int | str], new: Mapping[str, int | str]
) -> bool:
    before, after = old[name], new[name]
    has_grown = isinstance(before, int) and isinstance(after, int) and before < after
    return has_grown and bool(_words(name) & _COUNTING) and [*old][-1] == name == [*new][-1]


def _words(name: str) -> set[str]:
    return {word.upper() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)}


def _text(member: Member) -> str:
    return f"{member.name}: {member.type}" + f" at {member.place}" * (member.place is not None)
