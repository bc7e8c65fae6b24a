"""Seeded changes to one Cython declaration each, and what a consumer of the old one really does.

None of the changes stops an import. So all of them share one provider and one consumer, which
makes three compilations a seed. Each has a number at the end of its names, and a process to itself.
"""

import json
import random
import re
import sys
from dataclasses import dataclass, field, replace
from functools import partial

from abipin.contracts.cython import Cython
from abipin.contracts.cython.model import Module, Modules
from abipin.contracts.cython.pxd import read_file
from abipin.contracts.cython.reader import read_module
from abipin.contracts.cython.sources import module_of
from abipin.platforms import host_platform
from abipin.process import run_foreign
from support import abipin, abipin_json
from support.cython import SUFFIX, compiled, translate
from support.packages import build_wheel, write_files

_HEADER = "toy/kit.h"
_CHOICE = re.compile(r"«(.*?)¦(.*?)»", re.S)
_RUN_EACH = """
import json, os, sys, user
for number in range(int(sys.argv[1])):
    if (child := os.fork()) == 0:
        try:
            outcome = repr(getattr(user, f"go_{number}")())
        except Exception as error:
            outcome = type(error).__name__
        print(json.dumps([number, outcome]), flush=True)
        os._exit(0)
    os.waitpid(child, 0)
"""


@dataclass(frozen=True)
class Change:
    """`«old¦new»` marks what differs between the releases, and `$` stands for the number."""

    pxd: str
    pyx: str
    use: str  # the body of the consumer's function
    subclass: str = ""  # what else the consumer defines
    files: dict = field(default_factory=dict)  # more of the provider's, by path
    header: str = ""  # its part of toy/kit.h


@dataclass(frozen=True)
class Outcome:
    """One change: what the consumer gave with each release, and what abipin made of it."""

    label: str
    is_listed_harmless: bool
    before: str
    after: str
    is_stopped: bool  # by the gate, on the built wheels
    is_risky: bool  # for this consumer, where nothing else has changed

    @property
    def is_right(self):
        """Whether abipin objects exactly where the runs differ, which they do unless harmless."""
        differs = self.before != self.after
        return differs == self.is_stopped == self.is_risky != self.is_listed_harmless


def _function(head, body, use, before=""):
    """A change around `f$`. `=1` in its head is a default value."""
    declared = re.sub(r"=1\b", "=*", head)
    return Change(f"{before}cdef {declared}\n", f"cdef {head}:\n    {body}\n", use)


def _block(head, *lines):
    return f"{head}:\n" + "".join(f"    {line}\n" for line in lines)


def _struct(fields, use, head="cdef struct S$", body="return s.a - 2 * s.b"):
    use = f"cdef S$ s[8]\nmemset(s, 0, sizeof(s))\n{use}\nreturn f$(s)"
    return _function("double f$(S$* s) noexcept", body, use, _block(head, *fields))


def harmful(rng):
    """By label, the changes that a consumer of the old declaration notices."""
    whole, real = rng.choice(["short", "int", "long"]), rng.choice(["float", "double"])
    n, m = rng.sample(range(2, 30), 2)
    others = [f"{whole} other{index}" for index in range(rng.randrange(3))]
    a, b, filled = f"{whole} a", f"{whole} b", f"s[0].a = {n}; s[0].b = {m}"
    swapped = [f"{whole} «a¦b»", *others, f"{whole} «b¦a»"]
    container, other = rng.sample(["tuple", "list"], 2)
    method = "cdef long {}(self) noexcept".format
    return {
        "fields swapped": _struct(swapped, filled),
        "C++ class's fields swapped": _struct(swapped, filled, "cdef cppclass S$"),
        "field retyped": _struct([f"«{whole}¦{real}» a", b], filled),
        "field became complex": _struct(
            [f"{real}«¦ complex» a", f"{real} b"], filled, body="return s.b"
        ),
        "struct packed": _struct(["char a", b], filled, "cdef «¦packed »struct S$"),
        "array longer": _struct([f"{whole} z[«{n}¦{n + 1}»]", a, b], filled),
        "struct in an array grew": _struct(
            [*others, f"{a}«¦, c»"], f"s[1].a = {n}", body="return s[1].a"
        ),
        "union grew": _struct(
            ["char a", "«char¦long» b"], f"s[1].a = {n}", "cdef union S$", "return s[1].a"
        ),
        "optional argument retyped": _function(
            f"double f$(«{whole}¦{real}» k=1) noexcept", "return k", f"return f$({n})"
        ),
        "optional argument inserted": _function(
            f"long f$(«¦{whole} j=1, »{whole} k=1) noexcept", "return k", f"return f$(k={n})"
        ),
        "arguments swapped": _function(
            f"long f$({whole} «a¦b», {whole} «b¦a») noexcept",
            "return a - b",
            f"return f$(a={n}, b={m})",
        ),
        "memoryview retyped": _function(
            "double f$(«float¦double»[:] a) noexcept",
            "return a[0]",
            f"return f$(array('f', [{n}, {m}]))",
        ),
        "memoryview made contiguous": _function(
            "long f$(int[«:¦::1»] a) noexcept",
            "return a[1]",
            f"return f$(memoryview(array('i', [0, {n}, {m}]))[::2])",
        ),
        "Python argument retyped": _function(
            f"object f$(«{container}¦{other}» a)", "return a[0]", f"return f$({container}([{n}]))"
        ),
        "error value changed": _function(
            f"int f$() except «-{n}¦-{m}»",
            "raise ValueError",
            "cdef int r = 0\ntry: r = f$()\nexcept ValueError: pass\nreturn r",
        ),
        "errors no longer passed on": _function(
            f"int f$() «except{rng.choice([' *', '? -1', ' -1'])}¦noexcept»",
            "raise ValueError",
            "return f$()",
        ),
        "nogil dropped": _function(
            "long f$() noexcept« nogil¦»",
            f"return «{n}¦len([object() for _ in range(5000)])»",
            "cdef long r\nwith nogil: r = f$()\nreturn r",
        ),
        "constant changed": _function(
            "bint f$(int x) noexcept",
            "return x == FLAG$",
            "return f$(FLAG$)",
            _block("cdef enum", f"FLAG$ = «{n}¦{m}»"),
        ),
        "enum member inserted": _function(
            "bint f$(E$ x) noexcept",
            "return x == Y$",
            "return f$(Y$)",
            _block("cdef enum E$", f"X$ = {n}", "«¦Z$, »Y$"),
        ),
        "enum passed as an integer renumbered": _function(
            "bint f$(int x) noexcept",
            "return x == X$",
            "return f$(X$)",
            _block("cdef enum E$", f"X$ = «{n}¦{m}»"),
        ),
        "inline body changed": _function(
            "int f$(int x) noexcept",
            f"return x - «{n}¦{m}»",
            "return f$(pack$(1))",
            _block("cdef inline int pack$(int x) noexcept", f"return x + «{n}¦{m}»"),
        ),
        "verbatim C changed": _function(
            "bint f$(int x) noexcept",
            "return x == MAGIC$",
            "return f$(MAGIC$)",
            _block("cdef extern from *", f'"#define MAGIC$ «{n}¦{m}»"', "int MAGIC$"),
        ),
        "fused type grew": Change(
            _block("ctypedef fused T$", whole, real, "«¦char»")
            + _block("cdef class K$", *(f"cdef int {f}(self, T$ x) noexcept" for f in "gh")),
            _block(
                "cdef class K$",
                f"cdef int g(self, T$ x) noexcept: return {n}",
                f"cdef int h(self, T$ x) noexcept: return {m}",
            ),
            f"cdef {whole} x = 1\ncdef K$ k = K$()\nreturn k.h(x)",
        ),
        "base class grew": Change(
            _block("cdef class B$", "cdef long a«¦, b»")
            + _block("cdef class K$(B$)", "cdef long c"),
            "cdef class B$: pass\n"
            + _block("cdef class K$(B$)", f"def __init__(self): self.c = {n}"),
            "return K$().c",
        ),
        "method appended": Change(
            _block("cdef class K$", method("g"), f"«¦{method('h')}»"),
            _block(
                "cdef class K$",
                f"{method('g')}: return «{n}¦self.h()»",
                f"«¦{method('h')}: return {n}»",
            ),
            "return Mine$().g()",
            _block("cdef class Mine$(K$)", f"{method('mine')}: return {m}"),
        ),
        "methods swapped": Change(
            _block("cdef class K$", method("«g¦h»"), method("«h¦g»")),
            _block("cdef class K$", f"{method('g')}: return {n}", f"{method('h')}: return {m}"),
            "return K$().g()",
        ),
        "attribute's Python type changed": Change(
            _block("cdef class K$", f"cdef «{container}¦{other}» a"),
            _block("cdef class K$", f"def __init__(self): self.a = «{container}¦{other}»([{n}])"),
            "return K$().a[0]",
        ),
        "variable's Python type changed": Change(
            f"cdef «{container}¦{other}» v$\n",
            f"v$ = «{container}¦{other}»([{n}])\n",
            "return v$[0]",
        ),
        "noexcept added under Cython 3": _function(
            "int f$()«¦ noexcept»", "raise ValueError", "return f$()"
        ),
        "callback retyped": replace(
            _struct(
                [f"double (*call)(«{whole}¦{real}») noexcept"],
                "s[0].call = mine$",
                body=f"return s.call({n * 1000 + m})",
            ),
            subclass=f"cdef double mine$({whole} x) noexcept: return x\n",
        ),
        "typedef retargeted": _struct(
            ["N$ a", b], filled, f"ctypedef «{whole}¦{real}» N$\ncdef struct S$"
        ),
        "array's constant changed": _struct(
            [f"{whole} z[N$]", a, b], filled, f"cdef enum:\n    N$ = «{n}¦{n + 1}»\ncdef struct S$"
        ),
        "DEF changed": _struct(
            [f"{whole} z[N$]", a, b], filled, f"DEF N$ = «{n}¦{n + 1}»\ncdef struct S$"
        ),
        "IF takes another branch": _struct(
            ["N$ a", b],
            filled,
            _block("IF «True¦False»", f"ctypedef {whole} N$")
            + _block("ELSE", f"ctypedef {real} N$")
            + "cdef struct S$",
        ),
        "included file changed": replace(
            _struct(swapped, filled),
            pxd='include "part$.pxi"\ncdef double f$(S$* s) noexcept\n',
            files={"toy/part$.pxi": _block("cdef struct S$", *swapped)},
        ),
        "private module's struct changed": replace(
            _struct(swapped, filled),
            pxd="from toy._part$ cimport S$\ncdef double f$(S$* s) noexcept\n",
            files={"toy/_part$.pxd": _block("cdef struct S$", *swapped)},
        ),
        "constant removed": _function(
            "bint f$(int x) noexcept",
            "return «x == FLAG$¦False»",
            "return f$(FLAG$)",
            _block("cdef enum", f"KEPT$ = {m}", f"«FLAG$ = {n + 100}¦»"),
        ),
    }


def harmless(rng):
    """By label, one change for each entry on the list of harmless ones."""
    whole, (n, m) = rng.choice(["short", "int", "long"]), rng.sample(range(2, 30), 2)
    a, b, filled = f"{whole} a", f"{whole} b", f"s[0].a = {n}; s[0].b = {m}"
    method = "cdef long {}(self) noexcept".format

    def enum(*members, body="return x == Y$"):
        return _function(
            "bint f$(E$ x) noexcept", body, "return f$(Y$)", _block("cdef enum E$", *members)
        )

    return {
        "field renamed": _struct([a, f"{whole} «b¦c»"], filled, body="return s.a - s.«b¦c»"),
        "union reordered": _struct([f"«{a}¦char b»", f"«char b¦{a}»"], filled, "cdef union S$"),
        "const added": _struct([a, b, "«¦const »char* text"], filled),
        "typedef written out": _struct(
            [f"«N$¦{whole}» a", b], filled, f"ctypedef {whole} N$\ncdef struct S$"
        ),
        "field's type renamed": _struct(
            ["«In$¦Inner$» z", a, b],
            filled,
            _block("cdef struct «In$¦Inner$»", a) + "cdef struct S$",
        ),
        "opaque struct defined": _function(
            "bint f$(S$* s) noexcept",
            "return s == NULL",
            "return f$(NULL)",
            f"cdef struct S$«¦:\n    {a}»\n",
        ),
        "enum member appended": enum("X$, Y$«¦, Z$»"),
        "enum member renamed": enum("X$, «Y$¦Z$»", body="return x == «Y$¦Z$»"),
        "closing count grew": enum("X$, Y$, «¦Z$, »MAX$", body="return x < MAX$"),
        "version constant changed": _function(
            "bint f$(int x) noexcept",
            "return x <= VERSION$",
            "return f$(VERSION$)",
            _block("cdef enum", f"VERSION$ = «{n}¦{n + m}»"),
        ),
        "argument renamed": _function(
            f"long f$({whole} «a¦b») noexcept", "return «a¦b»", f"return f$(a={n})"
        ),
        "optional argument appended": _function(
            f"long f$({whole} k=1«¦, double j=1») noexcept",
            "return k«¦ * <long>j»",
            f"return f$(), f$({n})",
        ),
        "error value given": _function(
            f"int f$() except« *¦? -{n}»", "raise ValueError", "return f$()"
        ),
        "default clause spelt out": _function(
            "int f$()«¦ except *»", "raise ValueError", "return f$()"
        ),
        "noexcept on a function that returns an object": _function(
            "list f$()«¦ noexcept»", "raise ValueError", "return f$()"
        ),
        "noexcept on an inline function": _function(
            "int f$(int x) noexcept",
            f"return x - {n}",
            "return f$(pack$(1))",
            _block("cdef inline int pack$(int x)«¦ noexcept»", f"return x + {n}"),
        ),
        "constant renamed": _function(
            "bint f$(int x) noexcept",
            "return x == «OLD$¦NEW$»",
            "return f$(OLD$)",
            _block("cdef enum", f"«OLD$¦NEW$» = {n}"),
        ),
        "unused struct removed": _function(
            "long f$() noexcept", f"return {n}", "return f$()", f"«cdef struct S$:\n    {a}\n¦»"
        ),
        "nogil gained": _function("long f$() noexcept«¦ nogil»", f"return {n}", "return f$()"),
        "inline function respelt": _function(
            "int f$(int x) noexcept",
            f"return x - {n}",
            "return f$(pack$(1))",
            _block("cdef inline int pack$(int «x¦y») noexcept", f"return «x+{n}¦(y + {n})  # why»"),
        ),
        "verbatim C commented": _function(
            "bint f$(int x) noexcept",
            "return x == MAGIC$",
            "return f$(MAGIC$)",
            _block("cdef extern from *", f'"#define MAGIC$ {n}«¦  /* why */»"', "int MAGIC$"),
        ),
        "method renamed": Change(
            _block("cdef class K$", method("«g¦h»")),
            _block("cdef class K$", f"{method('«g¦h»')}: return {n}"),
            "return K$().g()",
        ),
        "method appended to a final class": Change(
            _block("@cython.final\ncdef class K$", method("g"), f"«¦{method('h')}»"),
            _block(
                "@cython.final\ncdef class K$",
                f"{method('g')}: return «{n}¦self.h()»",
                f"«¦{method('h')}: return {n}»",
            ),
            "return K$().g()",
        ),
    }


def behind_extern(rng):
    """By label, harmful and then harmless changes to a header, under a .pxd that stays the same."""
    whole, (n, m) = rng.choice(["short", "int", "long"]), rng.sample(range(2, 30), 2)
    extern = partial(_block, 'cdef extern from "toy/kit.h"')

    def struct(header, name="S$", at=0):
        declared = extern(f"ctypedef struct {name}:", f"    {whole} a", f"    {whole} b")
        use = f"cdef S$ s[8]\nmemset(s, 0, sizeof(s))\ns[{at}].a = {n}; s[{at}].b = {m}\n"
        body = f"return s[{at}].a - 2 * s[{at}].b"
        change = _function("double f$(S$* s) noexcept", body, f"{use}return f$(s)", declared)
        return replace(change, header=header.replace("INT", whole))

    def value(header, *declared, type_="int"):
        head = f"bint f$({type_} x) noexcept"
        change = _function(head, "return x == Y$", "return f$(Y$)", extern(*declared))
        return replace(change, header=header)

    def enum(members):
        return value(f"enum E$ {{ {members} }};", "cdef enum E$:", "    Y$", type_="E$")

    harmful_ones = {
        "header's fields swapped": struct("typedef struct { INT «a, b¦b, a»; } S$;"),
        "header's struct grew": struct("typedef struct T$ { INT a, b«¦, c»; } S$;", at=1),
        "field that the .pxd omits grew": struct(
            "struct In$ { long z[«1¦2»]; }; typedef struct { struct In$ in; INT a, b; } S$;"
        ),
        "struct with a C name changed": struct(
            "typedef struct { INT «a, b¦b, a»; } C$;", 'S$ "C$"'
        ),
        "alias moved to another struct": struct(
            "struct A$ { INT a, b; }; struct B$ { INT b, a; }; typedef struct «A¦B»$ S$;"
        ),
        "header's enum renumbered": enum("X$, «¦Z$, »Y$"),
        "macro changed": value(f"#define N$ «{n}¦{m}»\n#define Y$ (N$ << 1)", "enum: Y$"),
        "macro declared as a variable changed": value(f"#define Y$ «{n}¦{m}»", "int Y$"),
    }
    harmless_ones = {
        "reserved bytes used": struct(
            "typedef struct { INT a«¦, c», reserved[«3¦2»], b; } S$;", at=1
        ),
        "union gained a member that fits": struct(
            "typedef struct { union { INT a; «¦struct { char x, y; } c;» }; INT b; } S$;", at=1
        ),
        "alias moved to a struct of the same layout": struct(
            "struct A$ { INT a, b; }; struct B$ { INT a, b; }; typedef struct «A¦B»$ S$;"
        ),
        "header's enum gained a member": enum("X$, Y$«¦, Z$»"),
        "macro respelt": value(f"#define Y$ «{2 * n}¦({n} << 1)»", "enum: Y$"),
    }
    return harmful_ones, harmless_ones


def try_changes(folder, seed):
    """Build both releases and the consumer with every change, run each, and judge it."""
    rng = random.Random(seed)
    listed = harmless(rng)
    labelled = [*harmful(rng).items(), *listed.items()]
    rng.shuffle(labelled)
    trial = _Trial(folder, [change for _, change in labelled])
    stopped = trial.stopped_by_the_gate()
    needs = read_module(trial.user, "user", host_platform(), ()).needs
    outcomes = []
    for number, (label, change) in enumerate(labelled):
        is_stopped = number in stopped or (label == "verbatim C changed" and None in stopped)
        own_needs = [need for need in needs if need.symbol.endswith(f"_{number}")]
        is_risky = _is_risky(folder / "alone", change, number, own_needs)
        outcomes.append(Outcome(label, label in listed, *trial.runs(number), is_stopped, is_risky))
    return outcomes


def try_alone(folder, label, change, is_listed_harmless):
    """One change in a release of its own, judged by the verdicts of `gate` and `check`."""
    trial = _Trial(folder, [change])
    verdicts = bool(trial.stopped_by_the_gate()), trial.checked()["verdict"] != "ok"
    return Outcome(label, is_listed_harmless, *trial.runs(0), *verdicts)


def try_header_changes(folder, seed):
    """As `try_changes`. `gate` finds the header in the line's toolkit, and `check` in the package.

    pip's index has to be the folder `wheels` in `folder`.
    """
    harmful_ones, listed = behind_extern(random.Random(seed))
    labelled = [*harmful_ones.items(), *listed.items()]
    trial = _Trial(folder, [change for _, change in labelled])
    risky = _numbers(each for each in trial.checked()["findings"] if each["severity"] != "info")
    (folder / "abipin.toml").write_text('[provider]\nname = "toy"\n[lines.1]\nheaders = ["kit"]\n')
    for version, files in trial.releases.items():
        header = {f"kit/include/{_HEADER}": files.pop(_HEADER)}
        build_wheel(folder / "wheels", "kit", version, header, tag="py3-none-any")
    stopped = trial.stopped_by_the_gate()
    return [
        Outcome(label, label in listed, *trial.runs(number), number in stopped, number in risky)
        for number, (label, _) in enumerate(labelled)
    ]


class _Trial:
    """Two releases that differ by these changes, and a consumer of the first, run with both."""

    def __init__(self, folder, changes):
        self._folder = folder
        self.releases = {
            version: _provider(folder / version, changes, side)
            for side, version in enumerate(("1.0", "1.1"))
        }
        self.user = _consumer(folder / "user", changes, self.releases["1.0"])
        self._before, self._after = (
            _runs(folder / f"with {version}", files | {f"user{SUFFIX}": self.user}, len(changes))
            for version, files in self.releases.items()
        )

    def runs(self, number):
        return self._before[number], self._after.get(number, "crashed")

    def stopped_by_the_gate(self):
        """The numbers of the changes that it calls breaks."""
        old, new = self._wheels()
        done = abipin("gate", new, "--baseline", old, "--json", cwd=self._folder)
        breaks = [
            each for each in json.loads(done.stdout)["findings"] if each["severity"] == "break"
        ]
        assert done.returncode == bool(breaks), done.stdout
        return _numbers(breaks)

    def checked(self):
        """What `check` says of the consumer with the second release."""
        old, new = self._wheels()
        files = {f"user{SUFFIX}": self.user}
        user = build_wheel(self._folder, "user", "1", files, requires=["toy==1.0"])
        report = abipin_json("check", user, "--against", old, "--against", new, cwd=self._folder)
        return report["results"][-1]

    def _wheels(self):
        return [build_wheel(self._folder, "toy", *each) for each in self.releases.items()]


def _numbers(findings):
    """The number at the end of each finding's symbol; None for one that has no number."""
    endings = ((each["symbol"] or "").rpartition("_")[2] for each in findings)
    return {int(each) if each.isdigit() else None for each in endings}


def _text(template, number, side=0):
    return _CHOICE.sub(lambda choice: choice[side + 1], template).replace("$", f"_{number}")


def _other_files(change, number, side):
    return {_text(path, number): _text(text, number, side) for path, text in change.files.items()}


def _provider(folder, changes, side):
    def joined(part):
        texts = (_text(getattr(each, part), number, side) for number, each in enumerate(changes))
        return "\n".join(texts) + "\n"

    files = {"toy/__init__.py": "", "toy/api.pxd": f"cimport cython\n{joined('pxd')}"}
    if any(each.header for each in changes):
        files[_HEADER] = f"#pragma once\n{joined('header')}"
    for number, each in enumerate(changes):
        files |= _other_files(each, number, side)
    pyx = f"# cython: auto_pickle=False\ncimport cython\n{joined('pyx')}"
    source = translate(folder, "toy.api", pyx, files)
    return files | {f"toy/api{SUFFIX}": compiled(source, "-O0", f"-I{folder}")}


def _consumer(folder, changes, provider):
    source = "from array import array\nfrom libc.string cimport memset\nfrom toy.api cimport *\n"
    for number, each in enumerate(changes):
        source += _text(each.subclass + _block("def go$()", *each.use.split("\n")), number)
    return compiled(translate(folder, "user", source, provider), "-O0", f"-I{folder}")


def _runs(folder, files, count):
    """What each function gave. One that crashed is left out."""
    command = [sys.executable, "-S", "-c", _RUN_EACH, str(count)]
    done = run_foreign(command, timeout=60, env={"PYTHONPATH": str(write_files(folder, files))})
    return dict(map(json.loads, done.require("running the consumer").stdout.splitlines()))


def _is_risky(folder, change, number, needs):
    """Whether these needs reach a change in a release that has only this one."""
    offers = []
    for side in (0, 1):
        files = {"toy/api.pxd": _text(change.pxd, number, side)} | _other_files(
            change, number, side
        )
        root = write_files(folder / f"{number}-{side}", files | {"toy/__init__.py": ""})
        modules = {module_of(path): root / path for path in files if path.endswith(".pxd")}
        pxds = {name: read_file(root, path, name) for name, path in modules.items()}
        assert not any(each.error for each in pxds.values()), pxds
        offers.append(Modules({"toy.api": Module(True)}, pxds=pxds, default_clause="except *"))
    types = Cython().types_in_reach(needs, offers[0], "named")
    return bool(list(Cython().type_changes(types, *offers)))
