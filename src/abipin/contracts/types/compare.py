"""What differs between two releases' declarations. Every difference counts, but for a few."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from abipin.contracts.types.model import PARAMETER, Declared, Interface, Member

_RULES = {"record": "layout-changed", "enum": "enum-changed", "constant": "enum-changed"}
_COUNTING = re.compile(r"\b(MAX|COUNT|NUM|NB|N(?= )|LAST(ONE|ENTRY)?|END|SIZE|TOTAL|SENTINEL)\b")
_PADDING = re.compile(r"_*(pad(ding)?|reserved|rsvd|unused|spare|p?dummy)[_\d]*", re.I)


@dataclass(frozen=True)
class Change:
    """One difference in one declaration."""

    key: str
    rule: str
    before: str
    after: str


def change_text(before: str, after: str) -> str:
    """Two sides of a change in words. The second release may be the older one."""
    if after == "removed":
        return f"this release lacks {before}"
    return f"this release adds {after}" if before == "nothing" else f"{before} became {after}"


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
    is_laid_out = old.kind == "record" and "size" in old.traits
    fields = _outside_padding(old, new) if is_laid_out else (old.fields, new.fields)
    yield from _member_differences(*fields, in_bits=is_laid_out)
    yield from _value_differences(old.values, new.values)


def _outside_padding(old: Declared, new: Declared) -> tuple[list[Member], list[Member]]:
    """Both releases' fields, but for those in the room that the old record had set aside."""
    places = sorted({each.place or 0 for each in old.fields if each.type != PARAMETER})
    ends = dict(pairwise([*places, int(old.traits["size"].split()[0]) * 8]))
    padding = [each for each in old.fields if _PADDING.fullmatch(each.name.rpartition(".")[2])]
    kept = [each for each in old.fields if each not in padding]
    names = {each.name for each in kept}
    starts = [each.place or 0 for each in padding if each.type != PARAMETER]

    def is_in_padding(field: Member) -> bool:
        is_new = field.name not in names and field.type != PARAMETER
        return is_new and any(start <= (field.place or 0) < ends[start] for start in starts)

    return kept, [each for each in new.fields if not is_in_padding(each)]


def _member_differences(
    old: Sequence[Member], new: Sequence[Member], *, in_bits: bool = False
) -> Iterator[tuple[str, str]]:
    """Harmless: a member that has only another name."""
    text = partial(_text, in_bits=in_bits)
    known, now = {each.name for each in old}, {each.name: each for each in new}
    added = defaultdict(list)  # a union has several members in one place
    for member in new:
        if member.name not in known:
            added[member.type, member.place].append(member)
    for member in old:
        if member.name not in now:
            if alike := added[member.type, member.place]:
                alike.pop()
            elif member.type != PARAMETER:  # their number is in the signature
                yield text(member), "removed"
        elif now[member.name] != member:
            yield text(member), text(now[member.name])
    extra = (each for alike in added.values() for each in alike if each.type != PARAMETER)
    yield from (("nothing", text(each)) for each in extra)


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
    return has_grown and closing_count(old) == name == closing_count(new)


def closing_count(members: Iterable[str]) -> str | None:
    """An enum's last member, if its name says that it only counts the others."""
    last = [*members][-1:]
    return next((name for name in last if _COUNTING.search(" ".join(_words(name)))), None)


def _words(name: str) -> list[str]:
    return [word.upper() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def _text(member: Member, *, in_bits: bool) -> str:
    text, place = f"{member.name}: {member.type}", member.place
    if place is None:
        return text
    if not in_bits or member.type == PARAMETER:
        return f"{text} at {place}"
    return f"{text} at bit {place}" if place % 8 else f"{text} at byte {place // 8}"
