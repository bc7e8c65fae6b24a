"""The headers contract, against what really happens when an old program gets a new library."""

import os
import random
from pathlib import Path

import pytest

from abipin import api
from abipin.channel.index import index_channel
from abipin.checking.check import check
from abipin.compat.diff import diff_refs
from abipin.contracts.headers import Headers
from abipin.contracts.headers.diff import reached_changes
from abipin.contracts.headers.offer import HeaderFiles
from abipin.contracts.headers.release_constants import describes_the_release
from abipin.contracts.types.model import Declared
from abipin.gates.run import GateOptions, gate
from abipin.packages import archives
from abipin.packages.package import open_artifact
from abipin.sources.refs import Selection
from abipin.sources.split_packages import development_packages
from support import abipin, abipin_json
from support.differential import BREAKS, HARMLESS, Pair
from support.native import conda_package, defining, install, library, only_on_linux, program
from support.packages import build_wheel, empty_environment

pytestmark = only_on_linux

SEED = int(os.environ.get("ABIPIN_TEST_SEED", "1"))
SONAME = "libtoy.so.1"
POINT = "struct point {{ {} }}; int toy_x(struct point *);\n"
# The seed chooses the third of the kinds that every run of the suite tries.
KINDS = [
    pytest.param(kind, marks=[pytest.mark.long] * ((place + SEED) % 3 > 0))
    for place, kind in enumerate(BREAKS | HARMLESS)
]


def release(channel, version, headers, source="int toy_x(void *p) { return 1; }", **more):
    files = {f"include/{name}": text.encode() for name, text in headers.items()}
    files[f"lib/{SONAME}"] = library(SONAME, source)
    return str(conda_package(channel, "toy", version, files, **more))


def user(channel, pin="toy >=1.0,<2", **more):
    linked = {SONAME: library(SONAME, defining("toy_x"))}
    files = {"bin/user": program("int toy_x(); int main() { return toy_x(); }", libraries=linked)}
    return str(conda_package(channel, "user", "1", files, [pin], **more))


def found_by_diff(old, new):
    return [each for each in diff_refs(old, new, Selection()).findings if each.severity != "info"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_a_release_is_stopped_just_where_the_old_program_runs_differently(kind, tmp_path):
    pair = Pair.generate(kind, random.Random(f"{SEED} {kind}"), tmp_path)
    stops, fit = pair.judged()
    if kind in BREAKS:
        assert pair.runs[0] != pair.runs[1]
        assert stops and fit.breaks
    else:
        assert pair.runs[0] == pair.runs[1]
        assert (stops, fit.verdict, fit.checked["headers"] > 0) == (False, "ok", True)


@pytest.mark.slow
def test_a_consumer_is_judged_by_what_it_reaches(tmp_path):
    other = "struct other {{ {} }}; int toy_y(struct other *);\n"
    texts = {
        "1.0": POINT.format("int x;") + other.format("int a;"),
        "1.1": POINT.format("int x;") + other.format("long a;"),
        "1.2": POINT.format("int y, x;") + other.format("int a;"),
    }
    files = [release(tmp_path, version, {"toy.h": text}) for version, text in texts.items()]
    recorded = user(tmp_path, host={"toy": "1.0"})
    report = check(recorded, files, Selection())
    assert [each.verdict for each in report.results] == ["ok", "ok", "risky"]
    assert api.check(recorded, files[2], contracts="headers").results[0].verdict == "risky"
    cause = report.results[2].findings[0].cause
    assert "in point, reached through toy_x: size 4 bytes became size 8 bytes" in cause
    assert report.range.conda == ">=1.0,<1.2a0"
    assert [each.symbol for each in found_by_diff(*files[:2])] == ["other"]

    tight = user(tmp_path / "tight", "toy >=1.0,<1.1", host={"toy": "1.0"})
    report = check(tight, files[:2], Selection())
    assert (report.range.conda, report.findings[0].rule) == (">=1.0,<1.2a0", "pin-too-tight")

    index_channel(tmp_path)
    audit = abipin_json("audit", "--provider", "toy", "--channel", tmp_path, expect=1)
    assert "<1.2" in str(audit)

    # With no record, it may have been built with any release that its pin admits.
    [fit] = check(
        user(tmp_path, build="1"), files[2:], Selection(channels=(str(tmp_path),))
    ).results
    assert fit.verdict == "unknown" and "if it was built with toy 1.0" in fit.findings[0].cause
    [fit] = check(
        user(tmp_path, "toy >=1.0,<1.2", build="2"), files[2:], Selection(channels=(str(tmp_path),))
    ).results
    assert fit.verdict == "risky"


@pytest.mark.slow
def test_a_header_that_does_not_parse_is_named_if_it_has_changed(tmp_path):
    broken = "#include <absent.h>\n" + POINT.format("absent_t @;")
    texts = [
        (broken.replace("@", "x"), "1"),
        (broken.replace("@", "x"), "2"),
        (broken.replace("@", "x[2]"), "3"),
    ]
    files = [
        release(tmp_path, f"1.{minor}", {"toy.h": text, "v.h": f"#define TOY_VERSION {number}\n"})
        for minor, (text, number) in enumerate(texts)
    ]
    assert found_by_diff(files[0], files[1]) == []
    [doubt] = found_by_diff(files[0], files[2])
    assert (doubt.rule, doubt.module) == ("unknown", "include/toy.h") and "absent.h" in doubt.cause
    report = check(user(tmp_path, host={"toy": "1.0"}), files, Selection())
    assert [each.verdict for each in report.results] == ["ok", "ok", "unknown"]


@pytest.mark.slow
def test_headers_make_a_symbol_of_a_private_folder_public(tmp_path):
    def wheel(version, function):
        files = {f"toy/_libs/{SONAME}": library(SONAME, defining(function))}
        files["toy/include/toy.h"] = f"int {function}(void);\n"
        return str(build_wheel(tmp_path, "toy", version, files))

    [lost] = found_by_diff(wheel("1.0", "toy_x"), wheel("1.1", "toy_y"))
    assert (lost.rule, lost.symbol, lost.blocks) == ("symbol-missing", "toy_x", True)


def test_without_the_front_end_only_headers_that_differ_are_unknown(offline, tmp_path):
    same, other = POINT.format("int x;"), POINT.format("long x;")
    texts = {"1.0": same, "1.1": same.replace("\n", " // a comment\n"), "1.2": other}
    files = [release(tmp_path, version, {"toy.h": text}) for version, text in texts.items()]
    assert found_by_diff(files[0], files[1]) == []
    assert [each.rule for each in found_by_diff(files[0], files[2])] == ["unknown"]
    report = check(user(tmp_path, host={"toy": "1.0"}), files, Selection())
    assert [each.verdict for each in report.results] == ["ok", "ok", "unknown"]


@pytest.mark.parametrize(
    ("new", "rule"),
    [("long toy_x[2];", "layout-changed"), ("__thread long toy_x;", "layout-changed"),
     (defining("toy_x"), "signature-changed")],
)  # fmt: skip
def test_a_symbol_of_another_size_or_kind_needs_no_header(offline, tmp_path, new, rule):
    files = release(tmp_path, "1.0", {}, "long toy_x;"), release(tmp_path, "1.1", {}, new)
    assert [(each.rule, each.blocks) for each in found_by_diff(*files)] == [(rule, True)]


def test_the_gate_stops_a_library_with_an_undefined_symbol(offline, tmp_path):
    source = "int helper(void); int toy_x(void) { return helper(); }"
    old, new = (Path(release(tmp_path, *each)) for each in [("1.0", {}), ("1.1", {}, source)])
    result = gate(new, Selection(), GateOptions(baseline=old))
    assert [(e.rule, e.symbol) for e in result.findings if e.blocks] == [
        ("symbol-missing", "helper")
    ]


@pytest.mark.slow
def test_headers_are_found_in_the_development_package_that_the_consumer_records(tmp_path):
    for version, fields in {"1.0": "int x;", "1.1": "long x;"}.items():
        newest = release(tmp_path, version, {})
        files = {"include/toy.h": POINT.format(fields).encode()}
        conda_package(tmp_path, "toy-devel", version, files, [f"toy {version} 0"])
    consumer = user(tmp_path, host={"toy": "1.0", "toy-devel": "1.0"})
    [fit] = check(consumer, [newest], Selection()).results
    assert (fit.verdict, fit.findings[0].symbol) == ("risky", "point")

    index_channel(tmp_path)
    found = diff_refs("conda:toy=1.0", "conda:toy=1.1", Selection(channels=(str(tmp_path),)))
    assert [each.symbol for each in found.findings if each.blocks] == ["point"]


@pytest.mark.slow
def test_the_headers_of_requirements_and_of_theirs_are_found(tmp_path):
    conda_package(tmp_path, "base", "1", {"include/base-1/real.h": b"typedef char real[24];"})
    conda_package(tmp_path, "maths", "1", {"include/vec.h": b"#include <real.h>"}, ["base"])
    files = [
        release(tmp_path, version, {"toy.h": "#include <vec.h>\n" + text}, depends=["maths >=1"])
        for version, text in {"1.0": POINT.format("int x;"), "1.1": POINT.format("real x;")}.items()
    ]
    [change] = found_by_diff(*files)
    assert (change.symbol, change.new) == ("point", "size 24 bytes")


@pytest.mark.slow
def test_a_requirement_that_is_no_longer_listed_is_read_in_its_nearest_series(tmp_path):
    for version, size in {"1.2.1": 24, "1.3.0": 32, "2.0": 48}.items():
        conda_package(
            tmp_path, "base", version, {"include/real.h": b"typedef char real[%d];" % size}
        )
    files = [
        release(tmp_path, version, {"toy.h": "#include <real.h>\n" + text}, host={"base": "1.2.2"})
        for version, text in {"1.0": POINT.format("int x;"), "1.1": POINT.format("real x;")}.items()
    ]
    [change] = found_by_diff(*files)
    assert (change.symbol, change.new) == ("point", "size 24 bytes")


@pytest.mark.slow
def test_a_body_that_calls_what_the_consumer_does_not_need_was_not_compiled_in(tmp_path):
    text = "int toy_x(), toy_y(int); static inline int easy(void) {{ return toy_y({}); }}"
    source = defining("toy_x", "toy_y")
    files = [release(tmp_path, f"1.{n}", {"toy.h": text.format(n)}, source) for n in (0, 1)]
    assert [each.symbol for each in found_by_diff(*files)] == ["easy"]
    [fit] = check(user(tmp_path, host={"toy": "1.0"}), files[1:], Selection()).results
    assert fit.verdict == "ok"


@pytest.mark.slow
def test_an_enum_in_an_included_header_is_reached(tmp_path):
    api = '#include "options.h"\nint toy_x(int);'
    files = [
        release(tmp_path, version, {"toy.h": api, "options.h": f"enum {{ {members} }};"})
        for version, members in {"1.0": "A, B", "1.1": "B, A"}.items()
    ]
    [fit] = check(user(tmp_path, host={"toy": "1.0"}), files[1:], Selection()).results
    assert (fit.verdict, fit.findings[0].rule) == ("risky", "enum-changed")


SALT = "#define SALT_LEN {}\nint toy_x({} char *);"
LOCALS = "#define F(n) ({{ int {} = n, {} = 2; toy_x({}); }})"
FLAGS = "#define A 1\n#define B 2\n{}\nint toy_x(int);"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        (SALT.format(8, "const"), SALT.format(16, "const"), "ok"),
        (SALT.format(8, ""), SALT.format(16, ""), "risky"),
        ("#define T_ANY (~A)", "#define C 4\n#define T_ANY (~(A | C))", "ok"),
        ("#define T_ALL (A | B)", "#define C 4\n#define T_ALL (A | B | C)", "ok"),
        ("#define T_ALL (A | B)", "#define C 4\n#define T_ALL (A | C)", "risky"),
        ("#define T_ALL 0x3U", "#define T_C 0x4U\n#define T_ALL 0x7U", "ok"),
        ("#define T_ALL 0x3U", "#define T_C 0x4U\n#define T_ALL 0x6U", "risky"),
        ("#define T_ALL 0x3U", "#define OTHER_C 0x4U\n#define T_ALL 0x7U", "risky"),
        ("#define T_MASK 0x3U", "#define T_C 0x4U\n#define T_MASK 0x7U", "risky"),
        ("#define T_MASK (A)", "#define T_MASK (A | B)", "risky"),
        ("#define T_OPEN (A | B)", "#define C 4\n#define T_OPEN (A | B | C)", "risky"),
        ("#define F(n) { toy_x(n); }", "#define F(n) do { toy_x((n)); } while (0)", "ok"),
        (LOCALS.format("a", "b", "a - b"), LOCALS.format("c", "d", "c - d"), "ok"),
        (LOCALS.format("a", "b", "a - b"), LOCALS.format("a", "b", "b - a"), "risky"),
        (LOCALS.format("a", "b", "a - A"), LOCALS.format("a", "b", "a - B"), "risky"),
        (LOCALS.format("a", "b", "(char) a"), LOCALS.format("a", "b", "(short) a"), "risky"),
    ],
)
def test_which_changed_code_a_consumer_can_do_without(old, new, verdict, tmp_path):
    texts = (each if "SALT" in each else FLAGS.format(each) for each in (old, new))
    files = [release(tmp_path, f"1.{n}", {"toy.h": text}) for n, text in enumerate(texts)]
    assert found_by_diff(*files)
    [fit] = check(user(tmp_path, host={"toy": "1.0"}), files[1:], Selection()).results
    assert fit.verdict == verdict


@pytest.mark.slow
@pytest.mark.parametrize(("value", "changes"), [("1L", []), ("5L", [("SOCKS = 1", "SOCKS = 5")])])
def test_an_enum_member_that_becomes_a_macro_is_compared_by_its_value(value, changes, tmp_path):
    texts = (
        "enum proxy { HTTP, SOCKS, PROXY_LAST };",
        f"#define HTTP 0L\n#define SOCKS {value}\nenum proxy {{ PROXY_LAST = 3 }};",
    )
    files = [
        release(tmp_path, f"1.{n}", {"toy.h": f"{text}\nint toy_x(enum proxy);"})
        for n, text in enumerate(texts)
    ]
    assert [(each.old, each.new) for each in found_by_diff(*files)] == changes


@pytest.mark.slow
def test_a_library_that_ships_only_its_settings_is_compared_by_the_package_with_the_rest(tmp_path):
    files = []
    for version, fields in (("1.0", "int x;"), ("1.1", "int y, x;")):
        files.append(release(tmp_path, version, {"toyconfig.h": "#define TOY_BITS 64"}))
        header = {"include/toy.h": POINT.format(fields).encode()}
        conda_package(tmp_path, "toy-devel", version, header, [f"toy {version}"])
    assert {each.symbol for each in found_by_diff(*files)} == {"point"}
    consumer = user(tmp_path, host={"toy": "1.0", "toy-devel": "1.0"})
    assert [fit.verdict for fit in check(consumer, files[1:], Selection()).results] == ["risky"]


@pytest.mark.slow
def test_a_header_that_parses_in_only_one_release_is_in_doubt_and_shows_no_change():
    texts = {"include/toy.h": '#include "types.h"\ntext toy_x(void);\n'}
    old, new = (
        HeaderFiles(texts | {"include/types.h": each}, ("toy_x",), "linux-64")
        for each in ("#include <elsewhere.h>\n", "typedef char *text;\n")
    )
    assert {each.rule for each in reached_changes(["toy_x"], old, new)} == {"unknown"}


@pytest.mark.parametrize(
    ("name", "holder"), [("libzlib", "zlib"), ("libtoy16", "libtoy-devel"), ("toy-libs", "toy")]
)
def test_the_package_with_a_librarys_headers_is_the_one_for_its_build(tmp_path, name, holder):
    file = open_artifact(conda_package(tmp_path, name, "1", {}, build="a"))
    for build in "ab":
        conda_package(tmp_path, holder, "1", {}, [f"{name} 1 {build}"], build=build)
    found = development_packages(file, Selection())
    assert [(each.name, each.build) for each in found] == [(holder, "a")]


@pytest.mark.parametrize(
    ("name", "text", "is_of_the_release"),
    [("TOY_SOURCE_ID", '"2026-10-09 15:46:58 be8d059e9a"', True), ("TOY_BRANCH", '"main"', True),
     ("TOY_PREFIX", '"/opt/toy"', True), ("TOY_KEY", '"size"', False), ("TOY_FLAGS", "3", False),
     ("TOY_CONVERSION", "3", False), ("TOY_BINARY_AGE", "3", True), ("TOY_AGE", "3", False)],
)  # fmt: skip
def test_which_constants_describe_the_release(name, text, is_of_the_release):
    assert describes_the_release(Declared("constant", name, "toy.h", text), {}) == is_of_the_release


def changes_on(platform, *texts, exports=()):
    old, new = (HeaderFiles({"include/toy.h": each}, exports, platform) for each in texts)
    return [(each.rule, each.symbol, each.new) for each in Headers().diff(old, new, False)]


@pytest.mark.slow
@pytest.mark.long
def test_headers_are_read_for_the_platform_of_their_package():
    text = """
        #include <cmath>
        #include <map>
        #include <memory>
        #include <string>
        #ifdef _WIN32
        #include <Windows.h>
        #endif
        struct S {{ {} a; }};
        #ifdef __aarch64__
        struct A {{ {} a; }};
        #endif
    """
    texts = text.format("int", "char"), text.format("long", "short")
    wider = ("layout-changed", "S", "size 8 bytes")
    assert changes_on("linux-64", *texts) == [wider]
    assert {*changes_on("linux-aarch64", *texts)} == {
        wider,
        ("layout-changed", "A", "size 2 bytes"),
    }
    assert changes_on("win-64", *texts) == []  # where a long has the size of an int

    # MSVC keeps bit-fields of different types apart, and has symbols of its own.
    text = "#if _MSC_VER && !__MINGW32__\nstruct B {{ char a : 1; {} b : 1; }}; int f(B *);\n#endif"
    texts = text.format("char"), text.format("int")
    old, new = (HeaderFiles({"toy.h": each}, ("?f@@YAHPEAUB@@@Z",), "win-64") for each in texts)
    [change] = reached_changes(old.exports, old, new)
    assert "in B, reached through f: size 1 bytes became size 8 bytes" in change.cause


def test_headers_that_differ_and_cannot_be_read_for_their_platform_are_unknown(offline):
    text = "#define TOY_VERSION {}\nstruct S {{ {} a; }};\n"
    old = text.format(1, "int")
    assert changes_on("osx-arm64", old, text.format(2, "int")) == []
    assert changes_on("osx-arm64", old, text.format(2, "long")) == [("unknown", None, None)]
    switched = "#define TOY_VERSION {}\n#if TOY_VERSION > 1\nlong a;\n#endif\n"
    assert changes_on("osx-arm64", *map(switched.format, (1, 2))) == [("unknown", None, None)]


@pytest.mark.slow
def test_a_header_behind_a_pxd_file_is_compared(tmp_path):
    def wheel(version, fields):
        files = {"toy/__init__.py": "", "toy/geo/point.h": POINT.format(fields)}
        files["toy/geo/all.h"] = "#include <geo/point.h>\n"
        files["toy/api.pxd"] = 'cdef extern from "toy/geo/all.h":\n    struct point\n'
        return str(build_wheel(tmp_path, "toy", version, files))

    [change] = found_by_diff(wheel("1.0", "int x, y;"), wheel("1.1", "int y, x;"))
    assert (change.rule, change.symbol, change.blocks) == ("layout-changed", "point", True)


@pytest.mark.slow
def test_doctor_compares_headers_where_a_pin_is_not_met(tmp_path):
    channel, prefix = tmp_path / "channel", empty_environment(tmp_path / "env")
    for version, fields in {"1.0": "int x;", "1.1": "long x;"}.items():
        newest = Path(release(channel, version, {"toy.h": POINT.format(fields)}))
    consumer = Path(user(tmp_path / "own", "toy >=1.0,<1.1", host={"toy": "1.0"}))
    index_channel(channel)

    def files(package):
        members = archives.members(package)
        return {each.name: each.read() for each in members if not each.name.startswith("info/")}

    install(prefix, "toy", "1.1", files(newest), channel=channel)
    install(prefix, "user", "1", files(consumer), ["toy >=1.0,<1.1"], url=consumer.as_uri())
    assert "layout-changed in point" in abipin("doctor", prefix, expect=1).stdout
