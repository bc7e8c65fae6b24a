"""The comparison that every language shares."""

import pytest

from abipin.contracts.types.compare import changes
from abipin.contracts.types.model import Declared, Member, reachable


def record(*fields, **more):
    return Declared("record", "T", "t.h", fields=tuple(Member(*each) for each in fields), **more)


def enum(**values):
    return Declared("enum", "T", "t.h", values=values)


def function(text="int ()", **more):
    return Declared("function", "T", "t.h", text, **more)


A, B = ("a", "int", 0), ("b", "int", 32)
LAYOUT, ENUM, SIGNATURE = "layout-changed", "enum-changed", "signature-changed"
CASES = {
    "field renamed": (record(A), record(("z", "int", 0)), []),
    "field appended": (record(A), record(A, B), [(LAYOUT, "nothing", "b: int at 32")]),
    "field removed": (record(A, B), record(A), [(LAYOUT, "b: int at 32", "removed")]),
    "union's members renamed": (
        record(("a", "int"), ("b", "int")),
        record(("x", "int"), ("y", "int")),
        [],
    ),
    "one renamed, and one like it added": (
        record(("a", "int")),
        record(("x", "int"), ("y", "int")),
        [(LAYOUT, "nothing", "x: int")],
    ),
    "size": (record(traits={"size": "4"}), record(), [(LAYOUT, "size 4", "size none")]),
    "slot moved": (
        record(slots=(Member("f", "int ()", 0),)),
        record(slots=(Member("f", "int ()", 1),)),
        [("vtable-changed", "f: int () at 0", "f: int () at 1")],
    ),
    "another kind": (enum(X=0), record(), [(ENUM, "enum", "record")]),
    "member added or renamed": (enum(X=0), enum(Y=0, Z=1), []),
    "member renumbered": (enum(X=0), enum(X=1), [(ENUM, "X = 0", "X = 1")]),
    "closing count grew": (enum(X=0, T_MAX=1), enum(X=0, Y=1, T_MAX=2), []),
    "closing count shrank": (enum(T_MAX=2), enum(T_MAX=1), [(ENUM, "T_MAX = 2", "T_MAX = 1")]),
    "signature": (function(), function("long ()"), [(SIGNATURE, "int ()", "long ()")]),
    "promise gained": (function(), function(promises=("nogil",)), []),
    "promise lost": (
        function(promises=("nogil",)),
        function(),
        [(SIGNATURE, "nogil", "not nogil")],
    ),
}


@pytest.mark.parametrize("label", CASES)
def test_every_difference_counts_but_for_the_harmless(label):
    old, new, expected = CASES[label]
    found = changes({"T": old}, {"T": new}, ["T", "in neither"])
    assert [(each.rule, each.before, each.after) for each in found] == expected


def test_reach_ends_in_a_cycle_and_names_the_nearest_root():
    uses = {"f": ("A",), "g": ("B", "foreign"), "A": ("B", "A"), "B": ("A",), "C": ()}
    interface = {key: function(uses=used) for key, used in uses.items()}
    assert reachable(interface, ["f", "g", "gone"]) == {"f": "f", "g": "g", "A": "f", "B": "g"}
