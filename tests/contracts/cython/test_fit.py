"""Verdicts and ranges, from values alone."""

import pytest

from abipin.contracts.cython.model import ExtensionType, Module
from abipin.contracts.needs import Need, Needs, Unread
from support.cython import judged, snapshot

AREA = Need("shapes.core", "area", "function", "int (double)")


def verdict_and_rules(need, module, **fields):
    found = judged(Needs((need,)), snapshot({"shapes.core": module}, **fields))
    return found.verdict, [finding.rule for finding in found.findings]


@pytest.mark.parametrize(
    ("module", "expected"),
    [
        (Module(True, {"area": "int (double)"}), ("ok", [])),
        (Module(True, {"area": "int (float)"}), ("fails", ["signature-changed"])),
        (Module(True, {}), ("fails", ["function-removed"])),
        (Module(False), ("fails", ["capi-missing"])),
        (Module(True, error="ImportError: libm.so.7"), ("unknown", ["unknown"])),
    ],
)
def test_a_function(module, expected):
    assert verdict_and_rules(AREA, module) == expected


@pytest.mark.parametrize(
    ("check", "alignment", "size", "itemsize", "verdict"),
    [
        ("error", 8, 40, 0, "ok"),
        ("error", 8, 48, 0, "fails"),
        ("warn", 8, 48, 0, "risky"),
        ("ignore", 8, 48, 0, "ok"),
        ("ignore", 8, 32, 0, "fails"),
        ("warn", 8, 33, 1, "ok"),
        ("warn", 8, 31, 1, "fails"),
        ("warn", 8, 24, 16, "ok"),
        ("warn", None, 33, 1, "fails"),
    ],
)
def test_the_size_of_a_type(check, alignment, size, itemsize, verdict):
    need = Need("shapes.core", "Circle", "type", size=40, check=check, alignment=alignment)
    assert (
        verdict_and_rules(need, Module(True, types={"Circle": ExtensionType(size, itemsize)}))[0]
        == verdict
    )


def test_a_type_must_exist_and_keep_its_vtable():
    need = Need("shapes.core", "Circle", "type", size=40, check="warn", vtable=True)
    assert verdict_and_rules(need, Module(True)) == ("fails", ["type-missing"])
    without = Module(True, types={"Circle": ExtensionType(40)})
    assert verdict_and_rules(need, without) == ("fails", ["vtable-changed"])


def test_a_fused_function_is_found_by_its_newer_name_first():
    need = Need("shapes.core", "__pyx_fuse_0f", "function", "int (int)", alias="f[int]")
    reordered = {"__pyx_fuse_0f": "int (long)", "f[int]": "int (int)"}
    assert verdict_and_rules(need, Module(True, reordered))[0] == "ok"
    assert verdict_and_rules(need, Module(True, {"__pyx_fuse_0f": "int (int)"}))[0] == "ok"


def test_only_the_providers_packages_count():
    needs = Needs((Need("shapes.solid.cube", "f", "function", ""), Need("numpy", "dtype", "type")))
    (finding,) = judged(needs, snapshot({"shapes.core": Module(True)})).findings
    assert (finding.rule, finding.module) == ("module-missing", "shapes.solid.cube")
    assert finding.cause == "ModuleNotFoundError: No module named 'shapes.solid'"


def test_a_release_that_renamed_its_package_fails():
    assert judged(Needs((AREA,)), snapshot({"forms.core": Module(True)})).verdict == "fails"


def test_a_shipped_module_that_was_not_imported_is_unknown():
    assert judged(Needs((AREA,)), snapshot({}, other_modules=("shapes.core",))).verdict == "unknown"


@pytest.mark.parametrize(("signature", "verdict"), [("int (double)", "unknown"), ("", "fails")])
def test_an_unread_module_hides_no_failure_and_allows_no_pass(signature, verdict):
    needs = Needs((AREA,), unread=(Unread("other", "it is damaged"),))
    assert (
        judged(needs, snapshot({"shapes.core": Module(True, {"area": signature})})).verdict
        == verdict
    )
