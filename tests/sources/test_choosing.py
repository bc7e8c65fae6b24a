"""A wheel is chosen as pip would choose it."""

import json

import pytest

from abipin.errors import NotFoundError
from abipin.sources.indexes import wheels_on_page
from abipin.sources.refs import Selection, locate, parse_ref
from abipin.sources.releases import locate_release
from support.cython import SUFFIX
from support.packages import PLATFORM_TAG, PURE, build_wheel, write_files

PYTHONS = ("3.14", "3.14t", "3.15", "3.15t", "3.16", "3.16t")
WHEEL = f"lib-1.1-cp310-abi3-{PLATFORM_TAG}.whl"
PAGES = {
    "html": f'<a href="{WHEEL}" data-requires-python="&gt;=3.12.2">x</a>',
    "json": json.dumps(
        {"files": [{"filename": WHEEL, "url": WHEEL, "requires-python": ">=3.12.2"}]}
    ),
}


@pytest.mark.parametrize(
    ("abi", "served"),
    [
        ("abi3", {"3.15", "3.16"}),
        ("abi3.abi3t", {"3.15", "3.15t", "3.16", "3.16t"}),
        ("abi3t", {"3.15t", "3.16t"}),
        ("cp315t", {"3.15t"}),
        ("cp315", {"3.15"}),
    ],
)
def test_the_pythons_that_a_tag_serves(tmp_path, abi, served):
    build_wheel(tmp_path, "lib", "1.1", tag=f"cp315-{abi}-manylinux_2_17_x86_64")
    [wheel] = wheels_on_page(tmp_path.as_uri(), "lib")
    assert {python for python in PYTHONS if wheel.fits("linux-64", python)} == served


@pytest.mark.parametrize("form", PAGES)
def test_a_pages_requires_python_is_honoured(isolated_env, form):
    write_files(isolated_env, {"index.html": PAGES[form]})
    ref = parse_ref("pypi:lib==1.1")
    assert locate(ref, Selection("3.12")).filename == WHEEL
    with pytest.raises(NotFoundError, match=r"no file for Python 3\.11; use a Python >=3\.12\.2"):
        locate(ref, Selection("3.11"))


def test_a_requirement_that_holds_the_versions_digits_is_not_the_binaries(isolated_env):
    requires = ["attrs>=21.2", "mylib-core==1.2"]
    build_wheel(isolated_env, "mylib", "1.2", requires=requires, tag=PURE)
    build_wheel(isolated_env, "mylib-core", "1.2", {f"mylib/core{SUFFIX}": b""})
    assert locate_release(parse_ref("pypi:mylib==1.2"), Selection()).name == "mylib-core"
