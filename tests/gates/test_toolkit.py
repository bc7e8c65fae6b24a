"""A toolkit's header that cannot be compared is named, and never passes for unchanged."""

from pathlib import Path

import pytest

from abipin.config.load import parse_project
from abipin.contracts.cython.model import Declaration, Field, Module, Pxd
from abipin.gates import toolkit
from support.cython import snapshot
from support.native import only_on_linux
from support.packages import build_wheel

CONFIG = '[provider]\nname = "shapes"\n[lines.1]\nheaders = ["kit"]\n'
POINT = "typedef struct { int x; } Point;\n"


@pytest.fixture
def changes(tmp_path, monkeypatch):
    """The findings from 1.0 to a version, where `kit` has these texts of kit.h by version."""
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))

    def run(kits, version="1.1", header="kit.h", **fields):
        for each, text in kits.items():
            build_wheel(tmp_path, "kit", each, {"kit/include/kit.h": text}, tag="py3-none-any")
        types = {
            "Point": Declaration("struct", "kit.h", (Field("x", "int"),)),
            "Other": Declaration("struct", header),
        }
        fields["pxds"] = {"core": Pxd(types, is_detailed=True)}
        modules = {"core": Module(True)}
        old, new = (snapshot(modules, each, tmp_path.name, **fields) for each in ("1.0", version))
        return toolkit.changes(parse_project(CONFIG, Path("abipin.toml")), old, new, False)

    return run


def test_a_release_of_the_same_minor_version_needs_no_toolkit(changes):
    assert changes({}, "1.0.1") == []


def test_the_same_headers_need_no_front_end(offline, changes):
    assert changes({"1.0": POINT, "1.1": POINT}) == []


def test_a_toolkit_that_cannot_be_had(changes):
    [found] = changes({})
    assert found.rule == "unknown" and "kit.h" in found.cause


def test_a_platform_that_has_no_front_end(changes):
    [found] = changes({"1.0": POINT, "1.1": POINT.replace("int", "long")}, platform="osx-arm64")
    assert found.rule == "unknown" and "osx-arm64" in found.cause


@pytest.mark.slow
@only_on_linux
@pytest.mark.parametrize(
    ("text", "header", "unknown"),
    [
        (POINT.replace("int", "lacking_t"), "kit.h", ["kit.h"]),
        (POINT + "int more();", "elsewhere.h", ["elsewhere.h"]),
        (POINT + "int more();", "<time.h>", []),
    ],
)
def test_a_header_that_is_missing_or_does_not_parse(changes, text, header, unknown):
    found = changes({"1.0": POINT, "1.1": text}, header=header)
    assert [(each.rule, each.module) for each in found] == [("unknown", each) for each in unknown]
