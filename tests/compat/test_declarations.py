"""A declaration binds in every command, also where no file shows the change."""

import shutil
import subprocess
import sys

import pytest

import abipin
from abipin.channel.index import index_channel
from support import abipin as run
from support import abipin_json, error_line
from support.cython import extension_module
from support.packages import (
    add_conda,
    build_wheel,
    conda_build_recipe,
    distribution,
    empty_environment,
    write_files,
)

PROJECT = '[provider]\nname = "toy"\nchannels = []\n\n[lines.1]\n'
BREAK = '[[breaks]]\nversion = "1.1"\nreason = "Values are packed anew."\n'
BOUNDARY = f'{BREAK}kind = "boundary"\n'
BROKEN = '[lines.1.broken]\n"1.1" = "It corrupts memory."\n'


def narrow(symbol):
    return f'{BREAK}kind = "narrow"\nsymbols = ["toy.api.{symbol}"]\n'


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Two releases that differ in an inline function, and a consumer of the first."""
    releases = {}
    for version, shift in (("1.1", 2), ("1.0", 1)):
        folder = tmp_path_factory.mktemp("toy")
        declared = "cdef int unpack(int x)\ncdef int other()\n"
        declared += f"cdef inline int pack(int x):\n    return x << {shift}\n"
        source = f"cdef int unpack(int x):\n    return x >> {shift}\n"
        source += "cdef int other():\n    return 0\n"
        releases[version] = extension_module(folder, "toy.api", source, declarations=declared)
    source = "from toy.api cimport pack, unpack\nprint(unpack(pack(8)))\n"
    return releases, extension_module(folder, "user", source)


@pytest.fixture
def world(offline, isolated_env, built, tmp_path):
    for version, files in built[0].items():
        build_wheel(isolated_env, "toy", version, files)

    def declare(entries, pin="toy>=1.0,<1.1"):
        (tmp_path / "abipin.toml").write_text(PROJECT + entries)
        return build_wheel(tmp_path / "user", "user", "1", built[1], [pin])

    return declare


def verdicts(package, project):
    return [fit.verdict for fit in abipin.check(package, "pypi:toy", project=project).results]


def test_the_pair_really_imports_and_goes_wrong(built, tmp_path):
    def printed(version):
        folder = write_files(tmp_path / version, built[0][version] | built[1])
        return subprocess.check_output([sys.executable, "-c", "import user"], cwd=folder).strip()

    assert (printed("1.0"), printed("1.1")) == (b"8", b"4")


def test_a_wheel_is_never_ok_across_a_break_that_hits_it(world, tmp_path):
    for entry, expected in (
        (BOUNDARY, "risky"),
        (narrow("unpack"), "risky"),
        (narrow("pack"), "risky"),
        (BROKEN, "fails"),
    ):
        assert verdicts(world(entry), tmp_path) == ["ok", expected], entry
    [change] = (
        abipin.check(world(narrow("other")), "pypi:toy", project=tmp_path).results[1].findings
    )
    assert change.symbol == "pack"  # which is not the declared break, but a change all the same
    report = abipin.check(world(BOUNDARY), "pypi:toy", project=tmp_path)
    assert (report.range.pep440, report.findings) == (">=1.0,<1.1", [])
    assert "Values are packed anew." in report.results[1].findings[0].cause


def test_a_pin_that_spans_the_break_leaves_its_side_in_doubt(world, isolated_env, tmp_path):
    wheel = world(BOUNDARY, "toy>=1.0,<2")
    assert verdicts(wheel, tmp_path) == ["unknown", "unknown"]
    assert error_line("pins", "--for", wheel).endswith("the side of 1.1 that it was built on")
    next(isolated_env.glob("toy-1.1-*")).unlink()  # so it cannot have been built against that
    assert abipin_json("pins", "--for", wheel)["dependencies"] == ["toy>=1.0,<1.1"]


def test_a_conda_package_is_capped_by_its_record(world, built, tmp_path):
    channel, host = tmp_path / "channel", conda_build_recipe({"toy": "1.0"})
    add_conda(channel, "user", "1", ["toy >=1.0,<2"], built[1], host)
    index_channel(channel)
    for entry in (BOUNDARY, narrow("pack")):
        world(entry)
        [finding] = abipin.audit(channel, project=tmp_path).findings
        assert (finding.severity, finding.new) == ("break", "toy >=1.0,<1.1a0")


def test_doctor_follows_the_declarations(world, built, tmp_path):
    site = empty_environment(tmp_path / "env")
    write_files(site, distribution("toy", "1.1", built[0]["1.1"]))
    world(BROKEN)
    assert "listed as broken: It corrupts memory." in run("doctor", "env", expect=1).stdout
    write_files(site, distribution("user", "1", built[1], ["toy>=1.0"]))
    [remedy] = abipin_json("doctor", "env", expect=1)["remedies"]
    assert remedy["command"].endswith("toy==1.0")
    shutil.rmtree(site / "user-1.dist-info")
    write_files(site, distribution("user", "1", built[1], ["toy<1.1"]))
    world(narrow("pack"))
    [pair] = abipin_json("doctor", "env", expect=1)["pairs"]
    assert pair["verdict"] == "risky"


def test_a_cap_names_the_package_that_holds_the_binaries(offline, isolated_env, built, tmp_path):
    config = PROJECT.replace("channels", 'binaries = "toy-bin"\nchannels') + 'split_at = "1.0"\n'
    (tmp_path / "abipin.toml").write_text(config + BROKEN)
    for version, files in built[0].items():
        build_wheel(isolated_env, "toy-bin", version, files)
    for pin in ("toy-bin>=1.0", "toy>=1.0"):
        wheel = build_wheel(tmp_path / "user", "user", "1", built[1], [pin])
        [finding] = abipin.audit(wheel.parent, project=tmp_path).findings
        assert finding.new == "toy-bin<1.1"
    assert "PEP 440   toy-bin>=1.0,<1.1\n" in run("check", wheel, "--against", "pypi:toy").stdout


def test_pins_refuses_a_withdrawn_release_and_names_a_yanked_one(demo):
    demo.release("1.0", "1.1")
    run("withdraw", "1.1", "--reason", "It crashes.", cwd=demo.root, expect=0)
    assert "1.1 is withdrawn (It crashes.)" in run("pins", "1.1", cwd=demo.root, expect=1).stderr
    assert abipin_json("pins", "--line", "1", cwd=demo.root)["pins"][0]["version"] == "1.0"
    page = (demo.simple / "demo-bindings").as_uri()
    elsewhere = {"cwd": demo.root, "env": {"PIP_FIND_LINKS": page}}
    assert "1.1 is yanked" in run("pins", "1.1", "--out", "other", expect=0, **elsewhere).stdout
