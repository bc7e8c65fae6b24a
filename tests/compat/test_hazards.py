"""A declared change of fields, which no import notices, is patched for those that use the type."""

import venv

import pytest

import abipin
from abipin.channel.index import index_channel
from abipin.channel.repodata import records_of
from abipin.platforms import host_python
from support import abipin_json
from support.cython import extension_module
from support.native import install
from support.packages import add_conda, conda_build_recipe
from support.site import LOOSE, Site

pytestmark = pytest.mark.portable

FIELDS = {"1.0.0": "cdef long n", "1.0.1": "cdef int m, n"}
NARROW = """[[breaks]]
version = "1.0.1"
kind = "narrow"
symbols = ["toy.api.Counter"]
reason = "A test."
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """By version: the provider's files, and those of a module that reads the field."""
    files = {}
    for version, fields in FIELDS.items():
        folder, declared = tmp_path_factory.mktemp("toy"), f"cdef class Counter:\n    {fields}\n"
        source = "from toy.api cimport Counter\ndef read(Counter c):\n    return c.n\n"
        files[version] = (
            extension_module(
                folder, "toy.api", "cdef class Counter:\n    pass\n", declarations=declared
            ),
            extension_module(folder, "user", source),
        )
    return files


@pytest.fixture
def site(offline, built, tmp_path):
    site = Site(tmp_path / "project", None)
    for version, (provider, user) in built.items():
        add_conda(site.channel, "toy", version, files=provider)
        host = conda_build_recipe({"toy": version})
        add_conda(site.channel, f"user{version[-1]}", "1", [LOOSE], user, host)
    index_channel(site.channel)
    return site


def verdicts(site, name):
    """Of `check`, which `audit` has to give too."""
    [package], choices = site.channel.glob(f"*/{name}-*"), {"project": site.root}
    checked = abipin.check(package, "conda:toy", channels=site.channel, **choices).results
    [judgement] = abipin.audit(site.channel, packages=name, **choices).judgements
    assert [fit.verdict for fit in judgement.fits.values()] == [fit.verdict for fit in checked]
    return [fit.verdict for fit in checked], judgement.verdict


def test_each_build_is_kept_on_its_own_side(site):
    assert verdicts(site, "user0") == (["ok", "ok"], "ok")
    site.configure(NARROW)
    assert verdicts(site, "user0") == (["ok", "risky"], "risky")
    assert verdicts(site, "user1") == (["risky", "ok"], "risky")
    site.publish("--patches-only")
    pins = {each["name"]: each["depends"] for _, each in records_of(site.served())}
    assert (pins["user0"], pins["user1"]) == (["toy >=1.0,<1.0.1a0"], ["toy >=1.0.1,<2"])


def test_a_break_in_another_type_spares_it(site):
    site.configure(NARROW.replace("Counter", "Other"))
    assert verdicts(site, "user0") == (["ok", "ok"], "ok")


def test_a_build_that_does_not_record_its_side_is_unknown(site, built):
    site.configure(NARROW)
    add_conda(site.channel, "bare", "1", [LOOSE], built["1.0.0"][1])
    index_channel(site.channel)
    assert verdicts(site, "bare") == (["ok", "ok"], "unknown")


def test_doctor_says_that_it_compared_no_types(site, built, tmp_path):
    prefix, packages = tmp_path / "env", f"lib/python{host_python()}/site-packages"
    venv.create(prefix)
    for name, files in (("toy", built["1.0.1"][0]), ("user", built["1.0.0"][1])):
        placed = {f"{packages}/{path}": data for path, data in files.items()}
        install(prefix, name, "1.0.1", placed, channel=site.channel)
    assert abipin_json("doctor", prefix, cwd=site.root, expect=0)["notes"] == []
    site.configure(NARROW)
    [note] = abipin_json("doctor", prefix, cwd=site.root, expect=0)["notes"]
    assert "the types that user took from it were not compared" in note["cause"]
