"""`needs` and `check`, run as a user runs them."""

import dataclasses
import json

import pytest
from msgspec.structs import replace

from abipin.checking.check import check
from abipin.compat.needs import read_needs
from abipin.contracts.cython import Cython, modules_of
from abipin.contracts.cython.model import Declaration, ExtensionType, Field, Module, Modules, Pxd
from abipin.contracts.needs import Need
from abipin.packages.package import open_artifact
from abipin.packages.snapshot import encode_snapshot, load_snapshot
from abipin.sources.refs import Selection
from support import abipin, error_line
from support.cython import BASE, SUFFIX, build_provider, saved_snapshot
from support.packages import build_wheel

GROWN = {"Point": ExtensionType(40)}


@pytest.fixture
def consumer(tmp_path, user_binary):
    def make(*requires, binary=user_binary, files=()):
        return build_wheel(
            tmp_path, "user", "1", {f"user{SUFFIX}": binary, **dict(files)}, requires
        )

    return make


@pytest.fixture
def releases(tmp_path):
    return [
        saved_snapshot(tmp_path, "1.0"),
        saved_snapshot(tmp_path, "1.1", capsules={"area": "int (float)"}),
        saved_snapshot(tmp_path, "1.2", capsules={"rotate": "int (int)"}),
        saved_snapshot(tmp_path, "1.3", types=GROWN),
        saved_snapshot(tmp_path, "2.0"),
    ]


def declaring(folder, version, methods=("draw", "fill")):
    """A snapshot that has the declaration of a class with these methods."""
    path = saved_snapshot(folder, version)
    circle = Declaration("class", methods=tuple(Field(name, "int ()") for name in methods))
    saved = load_snapshot(path)
    offer = replace(modules_of(saved), pxds={"shapes.core": Pxd({"Circle": circle})})
    path.write_bytes(encode_snapshot(Cython().store(saved, offer)))
    return path


def against(paths):
    return [word for path in paths for word in ("--against", path)]


def checked(consumer, *paths, **options):
    return check(str(consumer), [*map(str, paths)], Selection(), **options)


def test_needs_lists_signatures_and_sizes(consumer):
    answer = json.loads(abipin("needs", consumer(), "--json", expect=0).stdout)
    by_symbol = {need["symbol"]: need for need in answer["needs"]}
    assert by_symbol["area"]["signature"] == "int (double)"
    assert (by_symbol["Strict"]["size"], by_symbol["Strict"]["check"]) == (24, "error")
    assert "Point  32 bytes; if it grows, the import warns" in abipin("needs", consumer()).stdout


def test_a_damaged_module_is_unknown_and_exits_2(consumer, user_binary, releases):
    damaged = consumer(binary=user_binary[:5000])
    assert "truncated or damaged" in abipin("needs", damaged, expect=2).stdout
    report = checked(damaged, releases[0])
    assert (report.results[0].verdict, report.exit_code) == ("unknown", 2)
    assert report.providers[0].range is None


def test_a_module_for_another_python_than_cpython_is_unknown(tmp_path, user_binary, releases):
    files = {"user.pypy310-pp73-x86_64-linux-gnu.so": user_binary}
    path = build_wheel(tmp_path, "user", "1", files, tag="pp310-pypy310_pp73-linux_x86_64")
    assert checked(path, releases[0]).results[0].verdict == "unknown"


def test_check_gives_verdicts_a_range_and_the_pins_fault(consumer, releases):
    done = abipin("check", consumer("shapes>=1,<2"), *against(releases), "--json", expect=1)
    answer = json.loads(done.stdout)
    assert [each["verdict"] for each in answer["results"]] == ["ok", "fails", "ok", "risky", "ok"]
    assert answer["range"] == {"conda": ">=1.0,<1.3a0,!=1.1", "pep440": ">=1.0,<1.3,!=1.1"}
    assert answer["results"][1]["findings"][0]["cause"] == (
        "TypeError: C function shapes.core.area has wrong signature "
        "(expected int (double), got int (float))"
    )
    (finding,) = answer["findings"]
    assert (finding["rule"], finding["severity"]) == ("pin-too-loose", "break")
    assert finding["cause"].endswith("1.1, 1.3")


def test_a_tight_pin_is_only_mentioned(offline, consumer, tmp_path):
    given = [declaring(tmp_path, version) for version in ("1.0", "1.2", "2.0")]
    text = abipin("check", consumer("shapes<=1.0"), *against(given), expect=0).stdout
    assert "PEP 440   shapes>=1.0,<1.3\n" in text
    assert "info: pin-too-tight: the declared shapes<=1.0 shuts out" in text


def test_no_advice_to_widen_to_a_release_that_declares_no_types(offline, consumer, releases):
    report = checked(consumer("shapes<=1.0"), *releases[:3:2])
    assert (report.range.pep440, report.findings) == (">=1.0,<1.1", [])
    assert report.results[1].findings[0].cause.endswith("ships no declarations of shapes.core")


def test_no_advice_to_widen_with_a_contract_left_out(offline, consumer, tmp_path):
    given = against(declaring(tmp_path, version) for version in ("1.0", "1.2"))
    text = abipin("check", consumer("shapes<=1.0"), *given, "--contract", "cython").stdout
    assert "shapes>=1.0,<1.1\n" in text and "pin-too-tight" not in text


@pytest.mark.parametrize(
    ("pin", "expected"),
    [("<1.5", ">=1.0,<1.5"), ("<=1.5", ">=1.0,<1.5.1"), ("!=1.1,<2", ">=1.0,<2,!=1.1")],
)
def test_a_range_admits_no_later_release_than_the_pin(offline, consumer, tmp_path, pin, expected):
    assert checked(consumer(f"shapes{pin}"), declaring(tmp_path, "1.0")).range.pep440 == expected


def test_requirements_of_extras_and_other_pythons_are_no_pin(consumer, releases):
    path = consumer("shapes<1.1; extra == 'old'", "shapes<1.1; python_version < '3'")
    (provider,) = checked(path, *releases).providers
    assert provider.declared == ()
    assert provider.range.pep440 == ">=1.0,<3,!=1.1,!=1.3"


def test_a_dependent_that_cimports_nothing_is_ok_and_says_so(tmp_path, releases):
    pure = build_wheel(
        tmp_path, "pure", "1", {"pure.py": "import json"}, ["shapes"], tag="py3-none-any"
    )
    assert (
        "not seen to take anything from shapes"
        in abipin("check", pure, *against(releases), expect=0).stdout
    )


def test_a_consumers_own_modules_are_no_need(consumer, releases):
    report = checked(consumer(files={"shapes/core.py": ""}), releases[1])
    assert report.results[0].verdict == "ok"


@pytest.mark.parametrize(("requires", "verdict"), [((), "fails"), (("shapes-core",), "ok")])
def test_a_neighbour_in_a_namespace_package_is_not_missing(consumer, tmp_path, requires, verdict):
    release = saved_snapshot(tmp_path, "1.0")
    release.write_text(release.read_text().replace("shapes.core", "shapes.other"))
    assert checked(consumer(*requires), release).results[0].verdict == verdict


@pytest.mark.parametrize("built_for", [{"platform": "linux-ppc64le"}, {"python": "3.7"}])
def test_a_snapshot_of_another_platform_or_python_is_unknown(consumer, tmp_path, built_for):
    report = checked(consumer(), saved_snapshot(tmp_path, "1.0", **built_for))
    assert report.results[0].verdict == "unknown"


def test_what_cannot_be_confirmed_does_not_pass(consumer, releases):
    results = checked(consumer(), *releases[:2], confirm=True).results
    assert [each.verdict for each in results] == ["unknown", "fails"]


def test_bad_input_gets_one_line(consumer, releases, tmp_path):
    assert "no such file" in error_line("needs", tmp_path / "absent.whl")
    line = error_line("check", consumer(), *against(releases[:1]), "--python", "3.7")
    assert "leave out --python 3.7" in line


@pytest.mark.slow
def test_wheels_are_imported_and_confirmed(consumer, tmp_path):
    changed = dataclasses.replace(BASE, functions=BASE.functions | {"area": "float"})
    good, bad = build_provider(tmp_path / "a", BASE), build_provider(tmp_path / "b", changed)
    contents = [
        good | {"shapes/__init__.py": "import packaging  # which it does not require"},
        bad,
        good | {"shapes/__init__.py": "raise RuntimeError('no driver')"},
        {"shapes/__init__.py": "", "shapes/core.py": "class Circle: pass\nclass Point: pass"},
    ]
    paths = [build_wheel(tmp_path, "shapes", f"1.{n}", files) for n, files in enumerate(contents)]
    expected = ["ok", "fails", "unknown", "fails"]
    assert [each.verdict for each in checked(consumer(), *paths).results] == expected
    results = checked(consumer("shapes==1.0"), *paths, confirm=True).results
    expected[2] = "fails"  # since it does import with the release that it is pinned to
    assert [each.confirmed for each in results] == [each.verdict for each in results] == expected
    assert "no driver" in results[2].findings[0].cause


@pytest.mark.parametrize(
    ("pin", "vtables", "verdicts"),
    [
        (">=1.1", "AA", ["ok", "ok"]),
        (">=1.1", "BA", ["risky", "ok"]),
        ("<1.2", "AAB", ["ok", "ok", "risky"]),
        ("<1.2", "ABB", ["unknown", "unknown", "unknown"]),
        ("<2", "ABA", ["unknown", "unknown", "unknown"]),
    ],
)
def test_a_wheels_types_are_compared_with_all_that_it_may_have_been_built_against(
    offline, consumer, tmp_path, pin, vtables, verdicts
):
    orders = {"A": ("draw", "fill"), "B": ("fill", "draw")}
    given = [declaring(tmp_path, f"1.{n}", orders[each]) for n, each in enumerate(vtables)]
    report = checked(consumer(f"shapes{pin}"), *given)
    assert [each.verdict for each in report.results] == verdicts
    for each in report.results:
        assert each.types_compared
        assert each.verdict == "ok" or "vtable-changed in shapes.core." in each.findings[0].cause
    assert [each.rule for each in report.findings] == ["pin-too-tight"] * (vtables == "AA")


@pytest.mark.parametrize(
    ("size", "is_compiled", "warns"), [(16, False, False), (24, False, True), (16, True, True)]
)
def test_only_an_opaque_type_may_grow_unremarked(size, is_compiled, warns):
    module = Module(is_compiled, types={"Array": ExtensionType(96, inherited=16)})
    need = Need("arrays", "Array", "type", size=size, check="warn")
    assert bool([*Cython().fit(need, Modules({"arrays": module}))]) == warns


def test_a_release_that_the_binaries_do_not_match_is_no_origin(offline, consumer, tmp_path):
    other = declaring(tmp_path, "1.0", ("fill", "draw"))
    other.write_text(other.read_text().replace("int (double)", "int (float)"))
    results = checked(consumer("shapes<2"), other, declaring(tmp_path, "1.1")).results
    assert [each.verdict for each in results] == ["fails", "ok"]


def test_no_advice_to_widen_where_no_admitted_release_can_be_compared(offline, consumer, releases):
    report = checked(consumer("shapes>=1.5,<2"), releases[0])
    assert (report.results[0].verdict, report.range, report.findings) == ("ok", None, [])
    assert report.results[0].findings[0].rule == "not-compared"


def test_two_modules_of_one_name_are_both_read(consumer, user_binary, releases):
    eggs = {f"a.egg/user{SUFFIX}": user_binary, f"b.egg/user{SUFFIX}": b"\0PyInit_user\0"}
    assert {each.module for each in read_needs(open_artifact(consumer(files=eggs))).unread} == {
        "user"
    }
    assert checked(consumer(files=eggs), releases[1]).results[0].verdict == "fails"
