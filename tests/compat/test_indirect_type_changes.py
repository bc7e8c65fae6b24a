"""A consumer may read a struct that no signature of its names."""

import pytest
from packaging.specifiers import SpecifierSet

import abipin
from abipin.channel.index import index_channel
from support import abipin_json
from support.cython import extension_module
from support.packages import add_conda, conda_build_recipe
from support.site import BOUNDARY, LOOSE, Site

pytestmark = pytest.mark.slow

TYPES = """\
cdef struct Size:
    int {}
ctypedef Size Extent
cdef struct Inner:
    Extent[2] sizes
cdef struct Outer:
    Inner* inner
cdef struct Other:
    int n
ctypedef void* Handle
"""
ARGUMENTS = {"nested": "Outer* p", "opaque": "void* p", "handle": "Handle p", "spared": "Other* p"}
NARROW = BOUNDARY.replace('"boundary"', '"narrow"\nsymbols = ["toy.api.Size"]')


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The provider's files by version, and a consumer of each function of the first."""
    functions = [f"cdef void {name}({each}) noexcept" for name, each in ARGUMENTS.items()]
    source, providers = "".join(f"{each}:\n    pass\n" for each in functions), {}
    for version, fields in (("1.1.0", "h, w"), ("1.0.0", "w, h")):
        folder, pxd = tmp_path_factory.mktemp("toy"), TYPES.format(fields) + "\n".join(functions)
        providers[version] = extension_module(folder, "toy.api", source, declarations=pxd)
    code = "from toy.api cimport {0}\n{0}(NULL)\n"
    return providers, {n: extension_module(folder, f"use_{n}", code.format(n)) for n in ARGUMENTS}


def site_with(built, tmp_path, pin):
    site, (providers, users) = Site(tmp_path / "project", None), built
    for version, files in providers.items():
        add_conda(site.channel, "toy", version, files=files)
    for name, files in users.items():
        add_conda(site.channel, name, "1", [pin], files, conda_build_recipe({"toy": "1.0.0"}))
    index_channel(site.channel)
    return site


@pytest.mark.parametrize(("entry", "spared"), [(NARROW, "ok"), (BOUNDARY, "risky")])
def test_who_is_hurt_when_its_fields_are_reordered(offline, built, tmp_path, entry, spared):
    site = site_with(built, tmp_path, LOOSE)
    site.configure(entry)

    expected = dict.fromkeys(ARGUMENTS, "risky") | {"spared": spared}
    judgements = abipin.audit(site.channel, project=site.root).judgements
    assert {each.dependent.name: each.verdict for each in judgements} == expected
    for name, verdict in expected.items():
        [package] = site.channel.glob(f"*/{name}-*")
        report = abipin.check(package, "conda:toy", channels=site.channel, project=site.root)
        assert [fit.verdict for fit in report.results] == ["ok", verdict]


@pytest.mark.parametrize(
    ("pin", "kept_out"), [(LOOSE, {"nested"}), ("toy <1.1", {"nested", "opaque", "handle"})]
)
def test_with_no_break_declared_a_void_pointer_only_stops_a_wider_pin(
    offline, built, tmp_path, pin, kept_out
):
    site = site_with(built, tmp_path, pin)
    for name in ARGUMENTS:
        [package] = site.channel.glob(f"*/{name}-*")
        answer = abipin_json("check", package, "--against", "conda:toy", "--channel", site.channel)
        assert [fit["verdict"] for fit in answer["results"]] == [
            "ok",
            "risky" if name == "nested" else "ok",
        ]
        assert bool(answer["results"][1]["findings"]) == (name in kept_out), name
        assert SpecifierSet(answer["range"]["pep440"]).contains("1.1.0") == (name not in kept_out)
