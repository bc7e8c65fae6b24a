"""Each rule on a tiny old and new provider, confirmed by a consumer built against the old one."""

import shutil
import sys
import textwrap
from dataclasses import dataclass

import pytest

from abipin.cache import cache_get, cache_root
from abipin.process import run_foreign
from abipin.toolchain.compilers import find_cxx
from support import abipin_json
from support.cython import SUFFIX, compiled, translate
from support.packages import build_wheel, write_files

pytestmark = pytest.mark.slow

PACKAGE = {"toy/__init__.py": ""}


@dataclass(frozen=True)
class Side:
    pxd: str
    pyx: str = ""
    module: str = "toy.api"

    @property
    def declarations(self):
        return {**PACKAGE, self.module.replace(".", "/") + ".pxd": textwrap.dedent(self.pxd)}

    def files(self, folder, more=None):
        declarations = {**self.declarations, **(more or {})}
        source = translate(folder, self.module, textwrap.dedent(self.pyx), declarations)
        binary = compiled(source, "-O0", f"-I{folder}")
        return {**declarations, self.module.replace(".", "/") + SUFFIX: binary}


def functions(*heads, module="toy.api"):
    pyx = "".join(f"cdef {head}:\n    return 7\n" for head in heads)
    return Side("".join(f"cdef {head}\n" for head in heads), pyx, module)


def box(*attributes, methods=(), name="Box"):
    declared = [*attributes, *(f"int {each}(self)" for each in methods)]
    bodies = "".join(
        f"    cdef int {each}(self):\n        return {len(each)}\n" for each in methods
    )
    pxd = f"cdef class {name}:\n" + "".join(f"    cdef {each}\n" for each in declared)
    return Side(pxd, f"cdef class {name}:\n{bodies or '    pass'}\n")


def pair(*fields):
    pxd = "cdef struct Pair:\n" + "".join(f"    int {each}\n" for each in fields)
    fill = "cdef void fill(Pair* pair)"
    return Side(f"{pxd}{fill}\n", f"{fill}:\n    pair.left, pair.right = 7, 8\n")


def colours(*members):
    pxd = f"cdef enum Colour:\n    {', '.join(members)}\ncdef Colour best()\n"
    return Side(pxd, "cdef Colour best():\n    return GREEN\n")


F, G = "int f(int x)", "int g()"
CALLS_F = "print(lib.f(1))"
MAKES_BOX = "cdef lib.Box box = lib.Box()\nprint(7)"
# Label: old, new, the consumer, the finding, and what the consumer then prints or says.
CASES = {
    "signature": (
        functions(F),
        functions("int f(long x)"),
        CALLS_F,
        "signature-changed break f",
        "has wrong signature",
    ),
    "variable": (
        Side("cdef int level", "level = 7"),
        Side("cdef long level", "level = 7"),
        "print(lib.level)",
        "signature-changed break level",
        "has wrong signature",
    ),
    "function": (
        functions(F, G),
        functions(G),
        CALLS_F,
        "function-removed break f",
        "does not export expected C function",
    ),
    "capsules": (
        functions(F),
        Side(""),
        CALLS_F,
        "capi-missing break None",
        "no attribute '__pyx_capi__'",
    ),
    "module": (
        functions(F),
        functions(F, module="toy.moved"),
        CALLS_F,
        "module-missing break None",
        "No module named 'toy.api'",
    ),
    "type": (
        box("long a"),
        box("long a", name="Crate"),
        MAKES_BOX,
        "type-missing break Box",
        "no attribute 'Box'",
    ),
    "shrunk": (
        box("long a", "long b"),
        box("long a"),
        MAKES_BOX,
        "type-size-changed break Box",
        "ValueError: toy.api.Box size changed",
    ),
    "grown": (
        box("long a"),
        box("long a", "long b"),
        MAKES_BOX,
        "layout-changed break Box",
        "RuntimeWarning: toy.api.Box size changed",
    ),
    "vtable": (
        box(methods=("seventh", "two")),
        box(methods=("two", "seventh")),
        "print(lib.Box().seventh())",
        "vtable-changed break Box",
        "printed 3",
    ),
    "layout": (
        pair("left", "right"),
        pair("right", "left"),
        "cdef lib.Pair pair\nlib.fill(&pair)\nprint(pair.left)",
        "layout-changed break Pair",
        "printed 8",
    ),
    "enum": (
        colours("RED", "GREEN"),
        colours("GREEN", "RED"),
        "print(7 * (lib.best() == lib.GREEN))",
        "enum-changed break Colour",
        "printed 0",
    ),
}


def outcome(folder, files, code="import user"):
    write_files(folder, files)
    done = run_foreign(
        [sys.executable, "-S", "-c", code], timeout=60, env={"PYTHONPATH": str(folder)}
    )
    return f"printed {done.stdout.strip()}\n{done.stderr}".strip()


def notable(result):
    findings = (each for each in result["findings"] if each["severity"] != "info")
    return [f"{each['rule']} {each['severity']} {each['symbol']}" for each in findings]


@pytest.mark.parametrize("label", CASES)
def test_the_finding_is_what_a_consumer_meets(label, isolated_env, tmp_path):
    old, new, body, finding, symptom = CASES[label]
    old_files, new_files = old.files(tmp_path / "old"), new.files(tmp_path / "new")
    source = translate(
        tmp_path / "user", "user", f"cimport toy.api as lib\n{body}\n", old.declarations
    )
    user = {f"user{SUFFIX}": compiled(source, "-O0")}
    assert outcome(tmp_path / "with old", old_files | user) == "printed 7"
    assert symptom in outcome(tmp_path / "with new", new_files | user)

    first, second = (
        build_wheel(isolated_env, "toy", "1.0", old_files),
        build_wheel(isolated_env, "toy", "1.1", new_files),
    )
    assert finding in notable(abipin_json("gate", second, expect=int("break" in finding)))
    assert abipin_json("diff", first, first, expect=0)["findings"] == []


def test_a_library_of_another_line(isolated_env, tmp_path):
    (tmp_path / "abipin.toml").write_text(
        '[provider]\nname = "toy"\n[lines.1.sonames]\n"libm.so*" = ["libm.so.6"]\n'
        '"toy*.dll" = ["toy1.dll"]\n'
    )
    for version, library, dll in (
        ("1.0", "libm.so.6", "TOY1.dll"),
        ("1.1", "libm.so.99", "toy2.dll"),
    ):
        loads = f"""\
            from posix.dlfcn cimport RTLD_NOW, dlopen
            cdef const char* on_windows = "{dll}"
            def load():
                return dlopen("{library}", RTLD_NOW) != NULL and on_windows != NULL
            """
        files = Side("", loads).files(tmp_path / version)
        loaded = outcome(tmp_path / "site", files, "import toy.api; print(toy.api.load())")
        result = abipin_json("gate", build_wheel(isolated_env, "toy", version, files))
        wrong = [f"wrong-soname break {name}" for name in (library, dll)]
        assert (loaded, notable(result)) == (
            ("printed True", []) if version == "1.0" else ("printed False", wrong)
        )
        assert any(library in each["cause"] for each in result["findings"])


INTEROP_PROJECT = (
    '[provider]\nname = "toy"\n[lines.1]\nheaders = ["toy-headers"]\n'
    '[[interop]]\nmodules = ["toy.api"]\nheader = "toy.h"\n'
)


def test_types_that_are_not_the_headers_own(isolated_env, tmp_path):
    (tmp_path / "abipin.toml").write_text(INTEROP_PROJECT)
    header = "enum Mode { SLOW, FAST };\nstruct Stream_st;\ntypedef Stream_st* Stream;\n"
    types = "cdef enum Mode:\n    SLOW, FAST\n"
    types += "cdef struct Stream_st\nctypedef Stream_st* Stream\n"
    copies = Side(types).files(tmp_path / "copies")
    extern = Side('cdef extern from "toy.h":\n' + textwrap.indent(types, "    "))
    files = extern.files(tmp_path / "extern", {"toy.h": header})
    del files["toy.h"]
    good = build_wheel(tmp_path, "toy", "1.1", files)
    blind = abipin_json("gate", good, expect=2)
    assert notable(blind) == ["unknown warning None"]

    for version, text in (("1.0", header.replace(", FAST", "")), ("1.1", header)):
        build_wheel(
            isolated_env, "toy-headers", version, {"toy/include/toy.h": text}, tag="py3-none-any"
        )
    [warning] = [
        each
        for each in abipin_json("gate", good, expect=0)["findings"]
        if each["rule"] == "header-lacks"
    ]
    assert (warning["severity"], warning["new"]) == ("info", "FAST")
    refused = abipin_json("gate", build_wheel(tmp_path, "toy", "1.0", copies), expect=1)
    assert {"native-interop break Mode", "native-interop break Stream"} <= {*notable(refused)}

    # Another file with the same declarations, as for another Python, is not compiled again.
    kept = set((cache_root() / "interop").iterdir())
    rebuilt = build_wheel(tmp_path / "rebuilt", "toy", "1.0", copies | {"toy/more.py": ""})
    assert notable(abipin_json("gate", rebuilt, expect=1)) == notable(refused)
    [digest] = set((cache_root() / "interop").iterdir()) - kept
    assert cache_get("interop", digest.name, str)


@pytest.mark.skipif(not shutil.which("clang++"), reason="clang is not installed")
def test_interop_does_not_depend_on_the_compiler(isolated_env, tmp_path, monkeypatch, request):
    (tmp_path / "abipin.toml").write_text(INTEROP_PROJECT)
    header = {"toy/include/toy.h": "enum Mode { SLOW, FAST };\n"}
    build_wheel(isolated_env, "toy-headers", "1.0", header, tag="py3-none-any")
    # The header lacks more of these names than the 20 errors after which clang gives up.
    own = "".join(f"cdef struct Own{index}:\n    int value\n" for index in range(30))
    files = Side(f"{own}cdef enum Mode:\n    SLOW, FAST\n").files(tmp_path / "copies")
    wheel = build_wheel(tmp_path, "toy", "1.0", files)
    gives_up = tmp_path / "gives up"
    gives_up.write_text('#!/bin/sh\nexec clang++ "$@" -ferror-limit=5\n')
    gives_up.chmod(0o755)
    request.addfinalizer(find_cxx.cache_clear)

    def gate_with(compiler):
        monkeypatch.setenv("CXX", compiler)
        find_cxx.cache_clear()
        return notable(abipin_json("gate", wheel))

    assert gate_with("g++") == gate_with("clang++") == ["native-interop break Mode"]
    assert gate_with(str(gives_up)) == ["unknown warning None"]  # and so it was not from the cache


def test_modules_that_cimport_each_other(isolated_env, tmp_path):
    inner = Side(
        "cdef int g()", "from toy.api cimport f\ncdef int g():\n    return f(0)\n", "toy._inner"
    )
    api = Side(f"cdef {F}", f"from toy._inner cimport g\ncdef {F}:\n    return x and g()\n")
    files = api.files(tmp_path / "api", inner.declarations) | inner.files(
        tmp_path / "inner", api.declarations
    )
    [cycle] = [
        each
        for each in abipin_json("gate", build_wheel(isolated_env, "toy", "1.0", files), expect=1)[
            "findings"
        ]
        if each["severity"] == "break"
    ]
    assert (cycle["rule"], cycle["new"]) == ("import-cycle", "toy.api -> toy._inner -> toy.api")


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("raise OSError('no luck')", "OSError: no luck"),
        ("from libc.signal cimport SIGSEGV, raise_\nraise_(SIGSEGV)", "Segmentation fault"),
        ("while True:\n    pass", "did not finish in 3 s"),
    ],
)
def test_a_module_that_does_not_import_has_not_lost_its_functions(
    code, error, isolated_env, tmp_path
):
    (tmp_path / "abipin.toml").write_text(
        '[provider]\nname = "toy"\nimport_timeout = 3\n[lines.1]\n'
    )
    sound = functions(F)
    build_wheel(isolated_env, "toy", "1.0", sound.files(tmp_path / "old"))
    files = Side(sound.pxd, sound.pyx + code).files(tmp_path / "new")
    result = abipin_json("gate", build_wheel(isolated_env, "toy", "1.1", files), expect=1)
    assert notable(result) == ["unknown warning None", "import-fails break None"]
    assert any(error in (each["new"] or "") for each in result["findings"])
