"""A generated C or C++ library in two releases that differ in one declaration, and its program."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from abipin.channel.index import index_channel
from support.native import conda_package, library, program
from support.packages import write_files

SONAME = "libtoy.so.1"
_SUBTRACTS = "int f(struct S *s) { return s->a - s->b; }"
_PASSES = "struct S s = {0}; s.a = $N; s.b = 1; return f(&s);"
_STRUCT = ("gcc", "struct S { $PAD @ }; int f(struct S *);", _SUBTRACTS, _PASSES)
_ENUM = ("gcc", "enum E { @ }; int f(int);", "int f(int e) { return e == B; }", "return f(B);")
_CLASS = (
    "g++",
    "namespace toy { struct B { virtual ~B() {} @ virtual int g(); int n = $N; }; B *make(); }",
    "int toy::B::g() { return n; } toy::B *toy::make() { return new B; }",
    "return toy::make()->g();",
)

# Each has a compiler, a header, a library, a program, and what @ is before and after.
BREAKS = {
    "fields swapped": (*_STRUCT, "int a, b;", "int b, a;"),
    "bit-field widened": (*_STRUCT, "int a : 9, b : 4;", "int a : 12, b : 4;"),
    "anonymous member": (*_STRUCT, "struct { int a, b; };", "struct { int b, a; };"),
    "enum member inserted": (*_ENUM, "A, B", "A, X, B"),
    "virtual method inserted": (*_CLASS, "", "virtual int h() { return -1; }"),
    "unnamed enum": (
        "gcc", "enum { @ A, B }; int f(int);", "int f(int e) { return e == B; }", "return f(B);",
        "", "X,",
    ),
    "macro": (
        "gcc", "#define B @\nint f(int);", "int f(int e) { return e == B; }", "return f(B);",
        "1", "(1 << 1)",
    ),
    "typedef": (
        "gcc", "typedef @ T; int f(T);", "int f(T x) { return x == $N; }", "return f($N);",
        "int", "double",
    ),
    "struct behind two pointers, in a header that is no C++": (
        "gcc", "struct S { $PAD @ }; struct H { struct S *new; }; int f(struct H *);",
        "int f(struct H *h) { return h->new->a; }",
        "struct S s = {0}; s.a = $N; struct H h = {&s}; return f(&h);", "int a, b;", "int b, a;",
    ),
    "base added": (
        "g++", "struct A { long x = 0; }; struct S @ { $PAD int a, b; }; int f(S *);", _SUBTRACTS,
        "S s[3] = {}; s->a = $N; return f(s);", "", ": A",
    ),
    "no longer trivially copied": (
        "g++", "struct S { long a; @ }; long f(S);", "long f(S s) { return s.a; }",
        "return f(S{$N});", "", "~S() {}",
    ),
    "template's member": (
        "g++", "template <class T> struct V { $PAD @ }; int f(V<int> &);",
        "int f(V<int> &v) { return v.a; }", "V<int> v = {}; v.a = $N; return f(v);",
        "T a, b;", "T b, a;",
    ),
    "instantiation gone": (
        "g++", "template <class T> int f(T);",
        "template <class T> int f(T) { return 1; } template int f(@);", "return f(1);",
        "int", "long",
    ),
}  # fmt: skip
HARMLESS = {
    "struct renamed": (
        "gcc", "struct S@ { $PAD int a, b; };\n#define S S@\nint f(struct S *);", _SUBTRACTS,
        _PASSES, "1", "2",
    ),
    "field renamed": (*_STRUCT, "int a, b, c;", "int a, b, d;"),
    "enum member added before a count": (*_ENUM, "A, B, E_COUNT", "A, B, C, E_COUNT"),
    "plain method added": (*_CLASS, "", "int h() { return -1; }"),
    "pointer made const, and a version raised": (
        "gcc", "#define TOY_MINOR @\nint f(C@ char *);", "int f(C@ char *s) { return *s; }",
        'return f("x");', "1", "2",
    ),
}  # fmt: skip
_PREAMBLE = "#define C1\n#define C2 const\n"


@dataclass(frozen=True)
class Pair:
    """Both releases, the program that was built with the old one, and how it ran with each."""

    old: Path
    new: Path
    user: Path
    runs: list[tuple[int, bytes]]

    @classmethod
    def generate(cls, kind, random, channel):
        """Build a kind of change, with random members and values, as packages in `channel`."""
        compiler, header, source, body, *values = (BREAKS | HARMLESS)[kind]
        types = random.choices(["char", "short", "int", "long", "double"], k=random.randrange(4))
        padding = " ".join(f"{each} p{index};" for index, each in enumerate(types))
        number = str(random.randrange(3, 100))

        def filled(text, value):
            return text.replace("@", value).replace("$PAD", padding).replace("$N", number) + "\n"

        headers = [_PREAMBLE + filled(header, each) for each in values]
        libraries = [
            library(SONAME, text + filled(source, value), compiler=compiler)
            for text, value in zip(headers, values, strict=True)
        ]
        main = f'int go() {{ {body} }}\nint main() {{ __builtin_printf("%d", go()); }}'
        linked = {SONAME: libraries[0]}
        binary = program(headers[0] + filled(main, ""), libraries=linked, compiler=compiler)
        packages, runs = [], []
        for version, text, built in zip(("1.0", "1.1"), headers, libraries, strict=True):
            files = {"include/toy.h": text.encode(), f"lib/{SONAME}": built}
            packages.append(conda_package(channel, "toy", version, files))
            runs.append(_run(write_files(channel / version, files | {"bin/user": binary})))
        files = {"bin/user": binary}
        user = conda_package(channel, "user", "1", files, ["toy >=1.0"], host={"toy": "1.0"})
        index_channel(channel)
        return cls(*packages, user, runs)


def _run(prefix):
    (prefix / "bin/user").chmod(0o755)
    env = os.environ | {"LD_BIND_NOW": "1"}
    done = subprocess.run([prefix / "bin/user"], capture_output=True, env=env)
    return done.returncode, done.stdout
