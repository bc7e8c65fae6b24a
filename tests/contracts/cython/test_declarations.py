"""What counts as a change in a .pxd, read by Cython's parser."""

import textwrap

import pytest

from abipin.compat.diff import diff
from abipin.contracts.cython.model import Module
from abipin.contracts.cython.pxd import read_file
from abipin.contracts.cython.sources import module_of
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
CASES = {
    "field appended": (struct(A), struct(A, B), []),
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
        ["layout-changed break S"],
    ),
    "pointed-to struct grew": (
        INNER + struct("Inner* i", B),
        struct(A, C, name="Inner") + struct("Inner* i", B),
        [],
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
    "member renamed": (enum("X", "Y"), enum("X", "Z"), ["enum-changed break E"]),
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
        ["enum-changed warning MASK"],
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
    "method appended": (klass(ONE), klass(ONE, TWO), ["vtable-changed warning K"]),
    "method appended to a final class": (
        "@cython.final\n" + klass(ONE),
        "@cython.final\n" + klass(ONE, TWO),
        [],
    ),
    "base gained a method": (
        klass(ONE) + klass("cdef int own(self)", name="Sub(K)"),
        klass(ONE, TWO) + klass("cdef int own(self)", name="Sub(K)"),
        ["vtable-changed break Sub", "vtable-changed warning K"],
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


def test_nothing_to_compare_is_not_a_pass():
    assert notable(snapshot({}), snapshot({})) == ["unknown warning None"]
