"""A generated C or C++ library in two releases that differ in one declaration, and its program."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from abipin.channel.index import index_channel
from abipin.checking.check import check
from abipin.gates.run import GateOptions, gate
from abipin.sources.refs import Selection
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
_IS_B = "int f(int e) { return e == B; }"
_VIRTUALS = "int S::g() { return 1; } int S::h() { return 2; } S *make() { return new S; }"
_READS = "int f(S *s) { return s->a; }"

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
    "parameter's type": (
        "gcc", "int f(@);", "int f(@ x) { return x == $N; }", "return f($N);", "int", "double",
    ),
    "a callback's parameters swapped": (
        "gcc", "typedef int (*F)(@); struct S { F cb; }; int f(struct S *);",
        "int f(struct S *s) { int w = $N, h = 1;\n#define int\nreturn s->cb(@); }",
        "int g(int w, int h) { return w - h; } struct S s = {g}; return f(&s);",
        "int w, int h", "int h, int w",
    ),
    "array parameter's length": (
        "gcc", "enum { A, @ COUNT }; void f(int out[COUNT]);",
        "void f(int out[COUNT]) { out[COUNT - 1] = $N; }",
        "int room[2] = {0}; f(room); return room[1];", "", "B,",
    ),
    "a constant that only sounds like a version": (
        "gcc", "#define ROW_MAJOR @\nint f(int);", "int f(int e) { return e == ROW_MAJOR; }",
        "return f(ROW_MAJOR);", "1", "2",
    ),
    "keys that ask for a version, swapped": (
        "gcc", "enum { @ }; int f(int);", "int f(int e) { return e == VERSION_MAJOR; }",
        "return f(VERSION_MAJOR);", "VERSION_MAJOR, VERSION_MINOR", "VERSION_MINOR, VERSION_MAJOR",
    ),
    "last member that only sounds like a count": (
        "gcc", "enum E { A, @ KEY_N }; int f(int);", "int f(int e) { return e == KEY_N; }",
        "return f(KEY_N);", "", "B,",
    ),
    "parameters swapped": (
        "gcc", "int f(@);", "int f(@) { return w - h; }", "return f($N, 1);",
        "int w, int h", "int h, int w",
    ),
    "return type": (
        "gcc", "@ f(void);", "@ f(void) { return $N; }", "return f();", "double", "float",
    ),
    "variable's type": ("gcc", "extern @ v;", "@ v = $N;", "return v;", "int", "float"),
    "variable's size": (
        "gcc", "extern int v[@];", "int v[@]; int f() { return v[@ - 1] = 1; }",
        "int f(); f(); return v[1];", "2", "3",
    ),
    "thread-local variable's size": (
        "gcc", "extern __thread @ v;", "__thread @ v = $N;", "return v;", "float", "double",
    ),
    "pointer depth": (
        "gcc", "int f(long @);", "int f(long @p) { return @p == $N; }",
        "long n = $N; return f(&n);", "*", "**",
    ),
    "array's dimension": (
        "gcc", "int f(int m[][@]);", "int f(int m[][@]) { return m[1][0]; }",
        "int m[3][2] = {{0, 0}, {$N, 1}}; return f(m);", "2", "3",
    ),
    "flexible member": (
        "gcc", "struct S { long n; @ v[]; }; int f(struct S *);",
        "int f(struct S *s) { return s->v[1]; }",
        "long room[9] = {0}; struct S *s = (void *)room; s->v[1] = $N; return f(s);", "int", "long",
    ),
    "packed": (
        "gcc", "struct @ S { char c; int a, b; }; int f(struct S *);", _SUBTRACTS, _PASSES,
        "", "__attribute__((packed))",
    ),
    "grown at the end": (
        "gcc", "struct S { int a; @ }; void f(struct S *);",
        "void f(struct S *s) { __builtin_memset(s, 0, sizeof *s); }",
        "struct S s[2] = {{1}, {$N}}; f(s); return s[1].a;", "", "int b;",
    ),
    "enum narrowed": (
        "g++", "enum class E : @ { A, B }; int f(E *);", "int f(E *e) { return (int)e[1]; }",
        "E e[] = {E::A, E::B}; return f(e);", "int", "char",
    ),
    "calling convention": (
        "gcc", "@ int f(int, int);", "@ int f(int a, int b) { return a == $N && b == 1; }",
        "return f($N, 1);", "", "__attribute__((ms_abi))",
    ),
    "const dropped": (
        "gcc", "#define WRITES@\nint f(C@ char *);",
        "int f(C@ char *s) {\n#ifdef WRITES1\n*s = 0;\n#endif\nreturn 1; }", 'return f("x");',
        "2", "1",
    ),
    "noexcept dropped": (
        "g++", "int f() noexcept(@);", "int f() noexcept(@) { if (!@) throw 1; return 1; }",
        "try { return f(); } catch (int) { return 1; }", "true", "false",
    ),
    "method made static": (
        "g++", "struct S { @ int f(int); };", "int S::f(int n) { return n == $N; }",
        "return S().f($N);", "", "static",
    ),
    "virtual base": (
        "g++", "struct A { int a; }; struct S : @ A { int b; }; int f(S *);", _READS,
        "S s = {}; s.a = $N; return f(&s);", "", "virtual",
    ),
    "private base": (
        "g++", "struct A { int x; }; struct S @ { int a; }; int f(S *);", _READS,
        "S s[2] = {}; s->a = $N; return f(s);", "", ": private A",
    ),
    "empty base": (
        "g++", "struct E {}; struct S @ { E e; char a; }; int f(S *);", _READS,
        "S s[2] = {}; s->a = $N; return f(s);", "", ": E",
    ),
    "virtual methods swapped": (
        "g++", "struct S { virtual int @; }; S *make();", _VIRTUALS, "return make()->g();",
        "g(); virtual int h()", "h(); virtual int g()",
    ),
    "virtual method made plain": (
        "g++", "struct S { @ int g(); virtual int h(); }; S *make();", _VIRTUALS,
        "return make()->g();", "virtual", "",
    ),
    "covariant return": (
        "g++",
        "struct B { virtual B *me() = 0; }; struct P { virtual void p() {} int x = $N; };\n"
        "struct R1 : B { int x = 1; B *me() override; };\n"
        "struct R2 : P, B { B *me() override; };\n"
        "struct D : B { R@ *me() override; }; D *make();",
        "B *R1::me() { return 0; } B *R2::me() { return 0; }\n"
        "R@ *D::me() { return new R@; } D *make() { return new D; }",
        "return make()->me()->x;", "1", "2",
    ),
    "inline method that reads a moved member": (
        "g++", "class S { int @; public: S(); int get() { return a; } };",
        "S::S() { a = $N; b = 1; }", "return S().get();", "a, b", "b, a",
    ),
    "inline function's body": (
        "gcc", "static inline int tag(int n) { return n << @; } int f(int);",
        "int f(int e) { return e == tag($N); }", "return f(tag($N));", "1", "2",
    ),
    "inline method's body": (
        "g++", "struct S { int a; void set(int n) { a = n + @; } }; int f(S *);",
        "int f(S *s) { return s->a - @; }", "S s; s.set($N); return f(&s);", "1", "2",
    ),
    "constructor's initializer": (
        "g++", "struct S { int b, a; S() : b{0}, a(@) {} }; int f(S *);",
        "int f(S *s) { return s->a == @; }", "S s; return f(&s);", "1", "2",
    ),
    "template's body": (
        "g++",
        "template <class T> struct V { T a; void set(T n) { a = n * @; } }; int f(V<int> &);",
        "int f(V<int> &v) { return v.a / @; }", "V<int> v; v.set($N); return f(v);", "1", "2",
    ),
    "private function that a body calls": (
        "g++", "namespace detail { constexpr int k() { return @; } }\n"
        "inline int tag() { return detail::k(); } int f(int);",
        "int f(int e) { return e == @; }", "return f(tag());", "1", "2",
    ),
    "argument that a body passes": (
        "g++", "namespace toy { int f(int); template <class T> int g(T) { return f(@); } }",
        "int toy::f(int e) { return e == @; }", "return toy::g(0);", "1", "2",
    ),
    "struct that only a body names": (
        "gcc", "struct S { $PAD int @; }; void *f(void);\n"
        "static inline int get(void *p) { return ((struct S *)p)->a; }",
        "void *f(void) { static struct S s = {.a = $N}; return &s; }", "return get(f());",
        "a, b", "b, a",
    ),
    "struct behind void *": (
        "gcc", "struct S { $PAD int @; }; int f(void *);",
        "int f(void *p) { return ((struct S *)p)->a; }", _PASSES, "a, b", "b, a",
    ),
    "callback behind ...": (
        "gcc", "typedef @ (*T)(void); int f(int, ...);",
        "int f(int n, ...) { __builtin_va_list l; __builtin_va_start(l, n);\n"
        "return __builtin_va_arg(l, T)() == 1; }",
        "double one(void) { return 1; } return f(0, one);", "double", "float",
    ),
    "default argument": (
        "g++", "int f(int mode = @);", "int f(int mode) { return mode == @; }", "return f();",
        "-1", "0",
    ),
    "field's default": (
        "g++", "struct S { int a = @; }; int f(S *);", "int f(S *s) { return s->a == @; }",
        "S s; return f(&s);", "1", "2",
    ),
    "macro with parameters": (
        "gcc", "#define TAG(n) ((n) << @)\nint f(int);", "int f(int e) { return e == TAG($N); }",
        "return f(TAG($N));", "1", "2",
    ),
    "macro of another macro": (
        "gcc", "#define A 4\n#define B ((int)(A + @))\nint f(int);", _IS_B, "return f(B);",
        "1", "2",
    ),
    "macro that initializes": (
        "gcc", "struct S { int a; };\n#define INIT {@}\nint f(struct S *);",
        "int f(struct S *s) { return s->a == @; }", "struct S s = INIT; return f(&s);", "1", "2",
    ),
    "string macro": (
        "gcc", '#define KEY "@"\nint f(const char *);',
        "int f(const char *s) { return *s == *KEY; }", "return f(KEY);", "a", "b",
    ),
    "macro moved into an enum": (
        "gcc", "@\nint f(int);", _IS_B, "return f(B);", "#define B 1", "enum { A, X, B };",
    ),
    "constant in a class": (
        "g++", "struct S { static constexpr char B{'@'}; }; int f(int);",
        "int f(int e) { return e == S::B; }", "return f(S::B);", "a", "b",
    ),
}  # fmt: skip
HARMLESS = {
    "struct renamed": (
        "gcc", "struct S@ { $PAD int a, b; };\n#define S S@\nint f(struct S *);", _SUBTRACTS,
        _PASSES, "1", "2",
    ),
    "field in the room of padding": (*_STRUCT, "int a, pad[2], b;", "int a, c, pad[1], b;"),
    "field renamed": (*_STRUCT, "int a, b, c;", "int a, b, d;"),
    "enum member added before a count": (*_ENUM, "A, B, E_COUNT", "A, B, C, E_COUNT"),
    "enum member added before N_ITEMS": (*_ENUM, "A, B, E_N_ITEMS", "A, B, C, E_N_ITEMS"),
    "enum member added before NB": (*_ENUM, "A, B, E_NB", "A, B, C, E_NB"),
    "field in the room of a dummy": (*_STRUCT, "int a, pdummy[2], b;", "int a, c, pdummy[1], b;"),
    "version raised in an enum": (
        "gcc", "enum { TOY_VERSION_MAJOR = 1, TOY_VERSION_REVISION = @ }; int f(int);",
        "int f(int e) { return e; }", "return f($N);", "4", "11",
    ),
    "plain method added": (*_CLASS, "", "int h() { return -1; }"),
    "pointer made const, and a version raised": (
        "gcc", "#define TOY_MINOR @\nint f(C@ char *);", "int f(C@ char *s) { return *s; }",
        'return f("x");', "1", "2",
    ),
    "value spelt otherwise": (
        "gcc", "#define A 1\n#define B @\nint f(int);", _IS_B, "return f(B);", "0x2", "(A << 1)",
    ),
    "macro moved into an enum, with its value": (
        "gcc", "@\nint f(int);", _IS_B, "return f(B);", "#define B 0x1", "enum { A, B };",
    ),
    "parameter renamed": (
        "gcc", "static inline int tag(int @) { return @ + 1; } int f(int @);",
        "int f(int e) { return e; }", "return f(tag($N));", "n", "number",
    ),
    "default and noexcept added": (
        "g++", "#if @\nint f(int n = 1) noexcept;\n#else\nint f(int n);\n#endif",
        "int f(int n) noexcept(@) { return n; }", "return f($N);", "0", "1",
    ),
    "inline function calls a later symbol": (
        "gcc", "int f1(int), f2(int); static inline int f(int n) { return f@(n); }",
        "int f1(int n) { return n; } int f2(int n) { return -n; }", "return f($N);", "1", "2",
    ),
    "inline function removed": (
        "g++", "@ int f();", "int f() { return 1; }", "return f() + g();",
        "inline int g() { return $N; }", "",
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

    def judged(self):
        """Whether the gate stops the new release, and what `check` says of the program with it."""
        result = gate(self.new, Selection(), GateOptions(baseline=self.old))
        assert result.exit_code in (0, 1), result.findings
        selection = Selection(channels=(str(self.new.parent.parent),))
        [fit] = check(str(self.user), [str(self.new)], selection).results
        return result.exit_code == 1, fit


def _run(prefix):
    (prefix / "bin/user").chmod(0o755)
    env = os.environ | {"LD_BIND_NOW": "1"}
    done = subprocess.run([prefix / "bin/user"], capture_output=True, env=env)
    return done.returncode, done.stdout
