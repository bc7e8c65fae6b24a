"""A consumer may read a struct that no signature of its names."""

import pytest

import abipin
from abipin.channel.index import index_channel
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


@pytest.mark.parametrize(("entry", "spared"), [(NARROW, "ok"), (BOUNDARY, "risky")])
def test_who_is_hurt_when_its_fields_are_reordered(offline, built, tmp_path, entry, spared):
    site, (providers, users) = Site(tmp_path / "project", None), built
    for version, files in providers.items():
        add_conda(site.channel, "toy", version, files=files)
    for name, files in users.items():
        add_conda(site.channel, name, "1", [LOOSE], files, conda_build_recipe({"toy": "1.0.0"}))
    index_channel(site.channel)
    site.configure(entry)

    expected = dict.fromkeys(ARGUMENTS, "risky") | {"spared": spared}
    judgements = abipin.audit(site.channel, project=site.root).judgements
    assert {each.dependent.name: each.verdict for each in judgements} == expected
    for name, verdict in expected.items():
        [package] = site.channel.glob(f"*/{name}-*")
        report = abipin.check(package, "conda:toy", channels=site.channel, project=site.root)
        assert [fit.verdict for fit in report.results] == ["ok", verdict]
