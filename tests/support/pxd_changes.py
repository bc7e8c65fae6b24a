"""Seeded changes to one Cython declaration each, and what a consumer of the old one really does.

None of the changes stops an import. So all of them share one provider and one consumer, which
makes three compilations a seed. Each has a number at the end of its names, and a process to itself.
"""

import json
import random
import re
import sys
from dataclasses import dataclass

from abipin.contracts.cython import Cython
from abipin.contracts.cython.model import Module, Modules
from abipin.contracts.cython.pxd import read_file
from abipin.contracts.cython.reader import read_module
from abipin.platforms import host_platform
from abipin.process import run_foreign
from support import abipin_json
from support.cython import SUFFIX, compiled, translate
from support.packages import build_wheel, write_files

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


def try_changes(folder, seed):
    """Build both releases and the consumer, run every change, and judge it."""
    rng = random.Random(seed)
    listed = harmless(rng)
    labelled = [*harmful(rng).items(), *listed.items()]
    rng.shuffle(labelled)
    changes = [change for _, change in labelled]
    old, new = (_provider(folder / name, changes, side) for side, name in enumerate(("old", "new")))
    user = _consumer(folder / "user", changes, old)
    before, after = (
        _runs(folder / name, files | {f"user{SUFFIX}": user}, len(changes))
        for name, files in (("with old", old), ("with new", new))
    )
    first, second = build_wheel(folder, "toy", "1.0", old), build_wheel(folder, "toy", "1.1", new)
    findings = abipin_json("gate", second, "--baseline", first, expect=1)["findings"]
    stopped = {each["symbol"] for each in findings if each["severity"] == "break"}
    needs = read_module(user, "user", host_platform(), ()).needs
    outcomes = []
    for number, (label, change) in enumerate(labelled):
        names = {name for name in stopped if name.endswith(f"_{number}")}
        is_stopped = bool(names) or (label == "verbatim C changed" and "verbatim_C" in stopped)
        own_needs = [need for need in needs if need.symbol.endswith(f"_{number}")]
        is_risky = _is_risky(folder / "alone", change, number, own_needs)
        runs = before[number], after.get(number, "crashed")
        outcomes.append(Outcome(label, label in listed, *runs, is_stopped, is_risky))
    return outcomes


def _text(template, number, side=0):
    return _CHOICE.sub(lambda choice: choice[side + 1], template).replace("$", f"_{number}")


def _provider(folder, changes, side):
    pxd = "".join(_text(each.pxd, number, side) for number, each in enumerate(changes))
    pyx = "".join(_text(each.pyx, number, side) for number, each in enumerate(changes))
    files = {"toy/__init__.py": "", "toy/api.pxd": f"cimport cython\n{pxd}"}
    source = translate(
        folder, "toy.api", f"# cython: auto_pickle=False\ncimport cython\n{pyx}", files
    )
    return files | {f"toy/api{SUFFIX}": compiled(source, "-O0")}


def _consumer(folder, changes, provider):
    source = "from array import array\nfrom libc.string cimport memset\nfrom toy.api cimport *\n"
    for number, each in enumerate(changes):
        source += _text(each.subclass + _block("def go$()", *each.use.split("\n")), number)
    return compiled(translate(folder, "user", source, provider), "-O0")


def _runs(folder, files, count):
    """What each function gave. One that crashed is left out."""
    command = [sys.executable, "-S", "-c", _RUN_EACH, str(count)]
    done = run_foreign(command, timeout=60, env={"PYTHONPATH": str(write_files(folder, files))})
    return dict(map(json.loads, done.require("running the consumer").stdout.splitlines()))


def _is_risky(folder, change, number, needs):
    """Whether these needs reach a change in a release that has only this one."""
    offers = []
    for side in (0, 1):
        path = write_files(folder, {f"{number}-{side}.pxd": _text(change.pxd, number, side)})
        pxd = read_file(folder, path / f"{number}-{side}.pxd", "toy.api")
        assert pxd.error is None, pxd.error
        offers.append(Modules({"toy.api": Module(True)}, pxds={"toy.api": pxd}))
    types = Cython().types_in_reach(needs, offers[0], "named")
    return bool(list(Cython().type_changes(types, *offers)))
