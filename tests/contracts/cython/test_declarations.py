"""What counts as a change in a .pxd, read by Cython's parser."""

import textwrap

import pytest

from abipin.compat.diff import diff
from abipin.contracts.cython import Cython, modules_of
from abipin.contracts.cython.model import Module
from abipin.contracts.cython.pxd import read_file
from abipin.contracts.cython.sources import module_of
from abipin.contracts.needs import Need
from support.cython import snapshot
from support.packages import write_files


def struct(*fields, name="S", kind="struct"):
    return f"cdef {kind} {name}:\n" + "".join(f"    {each}\n" for each in fields)


def enum(*members, name=" E"):
    return f"cdef enum{name}:\n" + "".join(f"    {each}\n" for each in members)


def extern(text):
    return 'cdef extern from "x.h":\n' + textwrap.indent(text, "    ")


def klass(*members, name="K"):
    return f"cdef class {name}:\n" + "".join(f"    {each}\n" for each in members)


A, B, C = "int a", "int b", "int c"
ONE, TWO = "cdef int one(self)", "cdef int two(self)"
INNER = struct(A, name="Inner")
PROPERTY = "ctypedef class m.K [object O]:\n    @property\n    cdef inline p(self): return"
CASES = {
    "field appended": (struct(A), struct(A, B), ["layout-changed break S"]),
    "field moved": (struct(A, B), struct(B, A), ["layout-changed break S"]),
    "field retyped": (struct(A), struct("long a"), ["layout-changed break S"]),
    "field removed": (struct(A, B), struct(A), ["layout-changed break S"]),
    "field renamed": (struct(A, B), struct(A, C), ["layout-changed warning S"]),
    "array resized": (struct("char a[4]"), struct("char a[8]"), ["layout-changed break S"]),
    "callback retyped": (
        struct("int (*f)(int x)"),
        struct("int (*f)(long x)"),
        ["layout-changed break S"],
    ),
    "argument renamed": (struct("int (*f)(int x)"), struct("int (*f)(int y)"), []),
    "typedef written out": ("ctypedef int N\n" + struct("N a"), "ctypedef int N\n" + struct(A), []),
    "typedef retargeted": ("ctypedef int N\n", "ctypedef long N\n", ["layout-changed break N"]),
    "now packed": (struct(A), struct(A, kind="packed struct"), ["layout-changed break S"]),
    "union reordered": (struct(A, B, kind="union"), struct(B, A, kind="union"), []),
    "embedded struct grew": (
        INNER + struct("Inner i", B),
        struct(A, C, name="Inner") + struct("Inner i", B),
        ["layout-changed break Inner"],
    ),
    "pointed-to struct grew": (
        INNER + struct("Inner* i", B),
        struct(A, C, name="Inner") + struct("Inner* i", B),
        ["layout-changed break Inner"],
    ),
    "generated names shift": (
        struct(A, name="anon1") + struct("anon1 x"),
        struct("char z", name="anon1") + struct(A, name="anon2") + struct("anon2 x"),
        [],
    ),
    "extern fields reordered": (extern(struct(A, B)), extern(struct(B, A)), []),
    "extern field removed": (extern(struct(A, B)), extern(struct(A)), ["layout-changed warning S"]),
    "extern padding shrank": (
        extern(struct("int reserved[4]")),
        extern(struct(A, "int reserved[3]")),
        [],
    ),
    "member appended": (enum("X"), enum("X", "Y"), []),
    "member inserted": (enum("X", "Y"), enum("X", "Z", "Y"), ["enum-changed break E"]),
    "member renamed": (enum("X", "Y"), enum("X", "Z"), ["enum-changed warning E"]),
    "same number spelt otherwise": (enum("X = 1 << 4", "Y = X | 1"), enum("X = 0x10", "Y"), []),
    "closing counter moved up": (enum("X", "E_MAX"), enum("X", "Y", "E_MAX"), []),
    "nameless enum reordered": (
        enum("X", "Y", name=""),
        enum("X", "Z", "Y", name=""),
        ["enum-changed break Y"],
    ),
    "constant changed": (
        enum("MASK = 31", name=""),
        enum("MASK = 255", name=""),
        ["enum-changed break MASK"],
    ),
    "version constant": (enum("API_VERSION = 1", name=""), enum("API_VERSION = 2", name=""), []),
    "extern member renumbered": (extern(enum("X = 1")), extern(enum("X = 2")), []),
    "extern member removed": (
        extern(enum("X", "Y")),
        extern(enum("X")),
        ["enum-changed warning E"],
    ),
    "attribute moved": (klass("cdef int a, b"), klass("cdef int b, a"), ["layout-changed break K"]),
    "method retyped": (klass(ONE), klass("cdef int one(self, int x)"), ["vtable-changed break K"]),
    "method appended": (klass(ONE), klass(ONE, TWO), ["vtable-changed break K"]),
    "method appended to a final class": (
        "@cython.final\n" + klass(ONE),
        "@cython.final\n" + klass(ONE, TWO),
        [],
    ),
    "base gained a method": (
        klass(ONE) + klass("cdef int own(self)", name="Sub(K)"),
        klass(ONE, TWO) + klass("cdef int own(self)", name="Sub(K)"),
        ["vtable-changed break K", "vtable-changed break Sub"],
    ),
    "first method of a final class": (
        "@cython.final\n" + klass("cdef int a"),
        "@cython.final\n" + klass("cdef int a", ONE),
        ["vtable-changed break K"],
    ),
    "method inserted in a final class": (
        "@cython.final\n" + klass(ONE),
        "@cython.final\n" + klass(TWO, ONE),
        ["vtable-changed break K"],
    ),
    "class made final": (klass(ONE), "@cython.final\n" + klass(ONE), ["layout-changed break K"]),
    "method gained nogil": (klass(ONE), klass(f"{ONE} nogil"), ["vtable-changed break K"]),
    "method's arguments swapped": (
        klass("cdef int one(self, int a, int b)"),
        klass("cdef int one(self, int b, int a)"),
        ["vtable-changed break K"],
    ),
    "untyped argument renamed": ("cdef f(a, b=*)", "cdef f(object x, y=*)", []),
    "unnamed argument retyped": ("cdef f(list)", "cdef f(dict)", ["signature-changed break f"]),
    "another class passed": (
        klass("pass") + klass("pass", name="L") + "cdef f(K x)",
        klass("pass") + klass("pass", name="L") + "cdef f(L x)",
        ["signature-changed break f"],
    ),
    "variable retyped": ("cdef list v", "cdef dict v", ["signature-changed break v"]),
    "memoryview made contiguous": (
        "cdef f(int[:] a)",
        "cdef f(int[::1] a)",
        ["signature-changed break f"],
    ),
    "enum stored otherwise": (
        enum("X", name=" class E(char)"),
        enum("X", name=" class E(long)"),
        ["enum-changed break E"],
    ),
    "enum outgrew an int": (enum("X"), enum("X", "Y = 1 << 40"), ["enum-changed break E"]),
    "counter sizes an array": (
        enum("X", "E_MAX") + struct("int a[E_MAX]"),
        enum("X", "Y", "E_MAX") + struct("int a[E_MAX]"),
        ["layout-changed break S"],
    ),
    "inline code casts otherwise": (
        "cdef inline f(int x):\n    return <char>x",
        "cdef inline f(int x):\n    return <unsigned char>x",
        ["signature-changed break f"],
    ),
    "inline property changed": (
        extern(f"{PROPERTY} 1"),
        extern(f"{PROPERTY} 2"),
        ["signature-changed break K.p"],
    ),
    "header's typedef guessed otherwise": (
        extern("ctypedef int N\n") + "cdef f(N x)",
        extern("ctypedef long N\n") + "cdef f(N x)",
        ["layout-changed warning N"],
    ),
    "not Cython": (struct(A), "cdef struct (:", ["unknown warning None"]),
}


def read(folder, files):
    write_files(folder, files)
    paths = {module_of(path): folder / path for path in sorted(files) if path.endswith(".pxd")}
    pxds = {name: read_file(folder, path, name) for name, path in paths.items()}
    return snapshot({name: Module(True) for name in pxds}, pxds=pxds)


def notable(old, new, **options):
    findings = diff(old, new, **options)
    return [f"{f.rule} {f.severity} {f.symbol}" for f in findings if f.severity != "info"]


@pytest.mark.parametrize("label", CASES)
def test_changes(label, tmp_path):
    old_text, new_text, expected = CASES[label]
    old = read(tmp_path / "old", {"p/api.pxd": old_text})
    assert notable(old, read(tmp_path / "new", {"p/api.pxd": new_text})) == expected
    assert diff(old, old) == []


def test_types_are_followed_through_shims_and_includes(tmp_path):
    old = read(tmp_path / "old", {"p/api.pxd": struct(A, B)})
    files = {"p/api.pxd": "from ._moved cimport *\n", "p/_moved.pxd": 'include "types.pxi"\n'}
    assert notable(old, read(tmp_path / "same", files | {"p/types.pxi": struct(A, B)})) == []
    other = read(tmp_path / "other", files | {"p/types.pxi": struct(B, A)})
    assert notable(old, other) == ["layout-changed break S"]


def test_private_modules_count_only_when_asked(tmp_path):
    old = read(tmp_path / "old", {"p/_own.pxd": struct(A, B)})
    new = read(tmp_path / "new", {"p/_own.pxd": struct(B, A)})
    assert [each.severity for each in diff(old, new)] == ["info"]
    assert notable(old, new, private=True) == ["layout-changed break S"]


@pytest.mark.parametrize(
    "use", ["cdef f(S* s)", "cdef inline f():\n    return sizeof(S)", struct("S s", name="T")]
)
def test_a_private_type_counts_where_a_public_declaration_reaches_it(use, tmp_path):
    def release(name, private):
        public = f"from p._own cimport S, Unused\n{use}\n"
        return read(tmp_path / name, {"p/api.pxd": public, "p/_own.pxd": private})

    old = release("old", struct(A, B) + struct(A, name="Unused"))
    new = release("new", struct(B, A) + struct(A, B, name="Unused"))
    assert notable(old, new) == ["layout-changed break S"]
    assert "unknown warning None" in notable(old, release("unreadable", "cdef struct (:"))


def test_an_older_snapshot_shows_no_false_change_and_says_what_it_lacks(tmp_path):
    fields = [("z", "double"), ("f", "int(Other, float[:])*")]
    stored = {"kind": "struct", "fields": [{"name": n, "type": t} for n, t in fields]}
    old = snapshot({"p.api": Module(True)}, pxds={"p.api": {"declarations": {"S": stored}}})
    z, f = "double complex z", "int (*f)(Other, float[::1] a) except -1 nogil"
    same = read(tmp_path / "same", {"p/api.pxd": struct(z, f) + "cdef int g()"})
    assert notable(old, same) == notable(same, old) == ["not-checked warning None"]
    moved = read(tmp_path / "moved", {"p/api.pxd": struct(f, z)})
    assert "layout-changed break S" in notable(old, moved)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (struct(A), struct(A, B), []),
        (enum("X", "Y"), enum("X"), []),
        (enum("X", "Y"), enum("Y", "X"), ["E"]),
        (enum("X = 1", name=""), enum("X = 2", name=""), ["X"]),
        (
            extern(struct(A)) + enum("X = 1", name=""),
            extern(struct(A)) + enum("X = 2", name=""),
            [],
        ),
    ],
)
def test_what_the_caller_of_a_function_of_integers_reaches(old, new, expected, tmp_path):
    built, other = (
        modules_of(read(tmp_path / name, {"p/api.pxd": f"{text}cdef int f(int x)\n"}))
        for name, text in (("old", old), ("new", new))
    )
    need = Need(kind="function", module="p.api", symbol="f", signature="int (int)")
    types = Cython().types_in_reach([need], built, "named")
    assert [each.symbol for each in Cython().type_changes(types, built, other)] == expected


def test_nothing_to_compare_is_not_a_pass():
    assert notable(snapshot({}), snapshot({})) == ["unknown warning None"]
