"""A change of fields, which no import notices, is patched for those that use the type."""

import json
import venv

import pytest

import abipin
from abipin.channel.index import index_channel
from abipin.channel.repodata import records_of
from abipin.packages.archives import members
from abipin.platforms import host_python
from support import abipin as run
from support import abipin_json
from support.cython import extension_module
from support.native import install
from support.packages import add_conda, build_wheel, conda_build_recipe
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


@pytest.mark.parametrize("declared", ["", NARROW])
def test_each_build_is_kept_on_its_own_side(site, declared):
    site.configure(declared)
    assert verdicts(site, "user0") == (["ok", "risky"], "risky")
    assert verdicts(site, "user1") == (["risky", "ok"], "risky")
    site.publish("--patches-only")
    pins = {each["name"]: each["depends"] for _, each in records_of(site.served())}
    assert (pins["user0"], pins["user1"]) == (["toy >=1.0,<1.0.1a0"], ["toy >=1.0.1,<2"])


def test_every_command_says_when_types_were_not_compared(site, built):
    host = conda_build_recipe({"toy": "0.9"})  # which is nowhere
    add_conda(site.channel, "orphan", "1", [LOOSE], built["1.0.0"][1], host)
    index_channel(site.channel)
    [package] = site.channel.glob("*/orphan-*")
    against = ("--against", "conda:toy", "--channel", site.channel)
    for command in (("check", package, *against), ("pins", "--for", package, *against)):
        assert "types were not compared" in run(*command, cwd=site.root, expect=0).stdout
    text = run("audit", "--channel", site.channel, "--package", "orphan", cwd=site.root).stdout
    assert "Its types were not compared with 1.0.0, 1.0.1." in text


def test_the_neighbours_stand_for_a_recorded_release_that_is_gone(site, built):
    add_conda(site.channel, "toy", "0.8", files=built["1.0.0"][0])
    host = conda_build_recipe({"toy": "0.9"})
    add_conda(site.channel, "orphan", "1", [LOOSE], built["1.0.0"][1], host)
    index_channel(site.channel)
    [judgement] = abipin.audit(site.channel, packages="orphan", project=site.root).judgements
    assert [fit.verdict for fit in judgement.fits.values()] == ["ok", "risky"]


def test_a_build_that_does_not_record_its_side_is_unknown(site, built):
    site.configure(NARROW)
    add_conda(site.channel, "bare", "1", [LOOSE], built["1.0.0"][1])
    index_channel(site.channel)
    assert verdicts(site, "bare") == (["unknown", "unknown"], "unknown")


def test_a_change_that_was_undone_leaves_no_release_of_a_wheel_ok(offline, built, isolated_env):
    for number, like in enumerate(("1.0.0", "1.0.0", "1.0.1", "1.0.0", "1.0.0")):
        build_wheel(isolated_env, "toy", f"1.{number}", built[like][0])
    loose = build_wheel(isolated_env, "loose", "1", built["1.0.0"][1], ["toy"])
    report = abipin.check(loose)
    assert ({fit.verdict for fit in report.results}, report.requirements) == ({"unknown"}, [])
    pinned = build_wheel(isolated_env, "pinned", "1", built["1.0.0"][1], ["toy>=1.3"])
    assert "assumes that it was built against" in run("check", pinned, expect=0).stdout


def test_with_no_break_declared_the_finding_names_the_change(site):
    [package] = site.channel.glob("*/user0-*")
    for _ in ("cold", "from the cache"):
        report = abipin.check(package, "conda:toy", channels=site.channel)
        rules = [[each.rule for each in fit.findings] for fit in report.results]
        assert rules == [[], ["layout-changed"]]
        assert (report.exit_code, report.range.conda) == (1, ">=1.0.0,<1.0.1a0")


@pytest.fixture
def mixed(site, built, tmp_path):
    """An environment in which a package that was built against 1.0.0 is beside 1.0.1."""
    prefix, packages = tmp_path / "env", f"lib/python{host_python()}/site-packages"
    venv.create(prefix)
    for name, version, files in (
        ("toy", "1.0.1", built["1.0.1"][0]),
        ("user0", "1", built["1.0.0"][1]),
    ):
        placed = {f"{packages}/{path}": data for path, data in files.items()}
        [file] = site.channel.glob(f"*/{name}-{version}-*")
        install(prefix, name, version, placed, url=file.as_uri())
    return prefix


def test_doctor_agrees_with_check_and_names_the_release_on_the_right_side(site, mixed):
    assert abipin_json("doctor", mixed, cwd=site.root, expect=0)["notes"] == []
    site.configure(NARROW)
    found = abipin_json("doctor", mixed, cwd=site.root, expect=1)
    assert [pair["verdict"] for pair in found["pairs"]] == ["risky"]
    assert [each["rule"] for each in found["findings"]] == ["declared-break"]
    [remedy] = found["remedies"]
    assert remedy["checked"]
    assert remedy["command"].endswith(f" -c {site.channel.as_uri()} toy==1.0.0")


def test_doctor_says_where_it_compared_types(site, mixed):
    def said(*options):
        found = abipin_json("doctor", mixed, *options, cwd=site.root, expect=None)
        [pair] = found["pairs"]
        return found["types"], pair["types_compared"], pair["verdict"]

    assert said() == ("where-suspect", False, "ok")
    printed = run("doctor", mixed, cwd=site.root).stdout
    assert printed.startswith("No break found") and "not compared for 1 pair" in printed
    site.configure(NARROW.replace("Counter", "Other"))  # a break that does not hit it
    assert said() == ("where-suspect", True, "risky")


def test_doctor_finds_the_change_on_request_and_where_a_pin_is_not_met(mixed):
    found = abipin_json("doctor", mixed, "--confirm", expect=1)
    [change] = found["findings"]
    assert found["types"] == "everywhere"
    assert (change["rule"], change["symbol"]) == ("layout-changed", "Counter")
    [record] = mixed.glob("conda-meta/user0-*")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"depends": ["toy <1.0.1a0"]}))
    same, unmet = abipin_json("doctor", mixed, expect=1)["findings"]
    assert (same, unmet["rule"]) == (change, "pin-not-met")


def test_doctor_calls_an_unmet_pin_risky_though_the_types_agree(site, mixed):
    [file] = site.channel.glob("*/user1-*")
    [record] = mixed.glob("conda-meta/user0-*")
    rebuilt = {"depends": ["toy <1.0.1a0"], "url": file.as_uri()}
    record.write_text(json.dumps(json.loads(record.read_text()) | rebuilt))
    found = abipin_json("doctor", mixed, expect=1)
    [pair] = found["pairs"]
    assert (pair["verdict"], [e["rule"] for e in pair["findings"]]) == ("risky", ["pin-not-met"])
    assert found["remedies"][0]["command"].endswith(" toy==1.0.0")


def test_doctor_does_not_advise_a_release_beyond_the_break(site, built, mixed):
    add_conda(site.channel, "toy", "1.0.2", files=built["1.0.1"][0])  # which is tried first
    index_channel(site.channel)
    site.configure(NARROW)
    [remedy] = abipin_json("doctor", mixed, cwd=site.root, expect=1)["remedies"]
    assert remedy["command"].endswith(" toy==1.0.0")


def test_doctor_reads_the_installers_cache_or_says_that_it_cannot_tell(site, mixed, tmp_path):
    site.configure(NARROW)
    [package], [record] = site.channel.glob("*/user0-*"), mixed.glob("conda-meta/user0-*")
    for member in members(package, info_only=True):
        member.copy_to(tmp_path / "unpacked" / member.name)
    package.unlink()
    [doubt] = abipin_json("doctor", mixed, cwd=site.root, expect=2)["findings"]
    assert doubt["cause"].endswith("nothing shows which side it was built on")
    cached = {"extracted_package_dir": str(tmp_path / "unpacked")}
    record.write_text(json.dumps(json.loads(record.read_text()) | cached))
    assert abipin_json("doctor", mixed, cwd=site.root, expect=1)["notes"] == []
