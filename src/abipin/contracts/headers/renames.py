"""Types that have only another name, which compile as they did."""

import re
from collections import defaultdict
from collections.abc import Hashable

from msgspec.structs import replace

from abipin.contracts.headers.reader import Reading
from abipin.contracts.types.model import Declared, Interface, Member

_NAME = re.compile(r"\w+(?:::\w+)*")
_INTEGER = re.compile(r"-?\d+")


def under_old_names(old: Interface, new: Interface) -> Interface:
    """The new declarations, with each renamed record and enum called what it was before."""
    names = _renamed_records(old, new)

    def spelt(text: str) -> str:
        return _NAME.sub(lambda found: names.get(found[0], found[0]), text)

    def members(given: tuple[Member, ...]) -> tuple[Member, ...]:
        return tuple(replace(each, type=spelt(each.type)) for each in given)

    if names:
        new = {
            spelt(key): replace(
                each,
                text=spelt(each.text),
                traits={name: spelt(value) for name, value in each.traits.items()},
                fields=members(each.fields),
                slots=members(each.slots),
                uses=tuple(map(spelt, each.uses)),
            )
            for key, each in new.items()
        }
    return {**_renamed_enums(old, new), **_moved_code(old, new), **new}


def with_macros_as_members(old: Interface, new: Interface, reading: Reading) -> Interface:
    """The new declarations, where an enum has back each member that has become a macro."""
    found = dict(new)
    for key in old.keys() & new.keys():
        lost = (name for name in old[key].values if name not in new[key].values)
        macros = ((name, reading.origins.get(f"#{name}")) for name in lost)
        if moved := {n: int(e.value) for n, e in macros if e and _INTEGER.fullmatch(e.value)}:
            found[key] = replace(new[key], values=moved | new[key].values)
    return found


def _renamed_records(old: Interface, new: Interface) -> dict[str, str]:
    """The old name by the new, where one record is gone and one with its layout has come."""
    gone, come = _by_layout(old, new), _by_layout(new, old)
    pairs = ((come[layout], gone[layout]) for layout in gone.keys() & come.keys())
    return {now[0]: then[0] for now, then in pairs if len(now) == len(then) == 1}


def _by_layout(interface: Interface, other: Interface) -> dict[Hashable, list[str]]:
    """The names of the records and templates that `other` lacks."""
    found: dict[Hashable, list[str]] = defaultdict(list)
    for key, each in interface.items():
        name = key.partition("<")[0]
        if each.fields and key not in other and _NAME.fullmatch(name):
            types = (m.type.replace(name, "") for m in (*each.fields, *each.slots))
            found[(each.where, each.traits.get("size"), *types)].append(name)
    return found


def _moved_code(old: Interface, new: Interface) -> dict[str, Declared]:
    """Under their old keys: a macro that is now in an enum, and a body with other parameters."""
    members = {name: each for each in new.values() for name in each.values}
    then, now = _bodies(old), _bodies(new)
    found = {}
    for key, each in old.items():
        if key in new:
            continue
        if each.kind == "constant" and each.name in members:
            found[key] = replace(each, text=str(members[each.name].values[each.name]))
        elif then[each.name] == [key] and len(now[each.name]) == 1:
            found[key] = new[now[each.name][0]]
    return found


def _bodies(interface: Interface) -> dict[str, list[str]]:
    """The keys of the bodies of each function's overloads."""
    found = defaultdict(list)
    for key, each in interface.items():
        if key.startswith("{"):
            found[each.name].append(key)
    return found


def _renamed_enums(old: Interface, new: Interface) -> dict[str, Declared]:
    """The new enums under their old keys, where only a shared member shows which is which."""
    homes = {name: each for key, each in new.items() if key not in old for name in each.values}
    lost = ((key, each) for key, each in old.items() if key not in new)
    return {key: homes[name] for key, each in lost for name in each.values if name in homes}
