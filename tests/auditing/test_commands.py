"""audit and patch derive, on a provider that no project describes, with real binaries."""

import json
import socket

import pytest

from abipin.channel.index import index_channel
from support import abipin, abipin_json, error_line
from support.packages import HOST, add_conda, add_package, build_wheel, record

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("offline")]


@pytest.fixture
def channel(tmp_path, toy):
    folder = tmp_path / "chan nél"
    for version in ("1.0", "2.0"):
        add_conda(folder, "toy", version, files=toy["toy", version])
        add_conda(folder, "user", version, ["toy"], toy["user", version])
    add_conda(folder, "pure", "1.0", ["toy"], {"pure.py": b""})
    index_channel(folder)
    return folder


def verdicts(report):
    return {
        f"{each['name']} {each['version']}": [result["verdict"] for result in each["results"]]
        for each in report["dependents"]
    }


def test_audit_derive_patch_and_audit_again(channel, tmp_path):
    target = ("--provider", "toy", "--channel", channel)
    report = abipin_json("audit", *target, "--html", tmp_path / "audit.html", expect=1)
    assert verdicts(report) == {
        "pure 1.0": ["ok", "ok"],
        "user 1.0": ["ok", "fails"],
        "user 2.0": ["fails", "ok"],
    }
    assert "toy.api.twice" in (tmp_path / "audit.html").read_text(encoding="utf-8")

    rules = tmp_path / "rules"
    abipin("patch", "derive", *target, "--output", rules, expect=0)
    abipin(
        "patch", "generate", "--rules", rules, "--channel", channel, "--output", channel, expect=0
    )
    index_channel(channel)
    assert verdicts(abipin_json("audit", *target, expect=0))["user 1.0"] == ["ok"]
    again = abipin("patch", "derive", *target, expect=0).stdout
    assert again == (rules / "toy-derived.yaml").read_text()


def test_generate_and_verify_use_the_evidence_unless_rules_are_named(channel, tmp_path):
    (tmp_path / "abipin.toml").write_text('[provider]\nname = "toy"\n[lines.1]\n[lines.2]\n')
    other = tmp_path / "other.yaml"
    other.write_text("if: {name: pure, timestamp_lt: 1700000000000}\nthen: [add_constrains: x]\n")

    def patched(*options):
        abipin("patch", "generate", "--channel", channel, *options, cwd=tmp_path, expect=0)
        written = tmp_path / "patch_instructions" / HOST / "patch_instructions.json"
        return list(json.loads(written.read_text())["packages.conda"].values())

    assert patched() == [{"depends": ["toy <2.0a0"]}, {"depends": ["toy >=2.0,<3.0a0"]}]
    assert patched("--rules", other) == [{"constrains": ["x"]}]
    verify = ("patch", "verify", "--channel", channel)
    assert "not with toy 2.0" in abipin(*verify, cwd=tmp_path, expect=0).stdout
    assert "broken-pair" in abipin(*verify, "--rules", other, cwd=tmp_path, expect=1).stdout
    abipin("patch", "propose", "--channel", channel, cwd=tmp_path, expect=0)
    assert "Evidence: the binaries" in (tmp_path / "proposal/pull-request.md").read_text()


def test_a_dask_cluster_gives_the_same(channel, tmp_path):
    from distributed import LocalCluster

    target = ("audit", "--provider", "toy", "--channel", channel)
    options = {"dashboard_address": None, "local_directory": str(tmp_path), "host": "127.0.0.1"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        own_cache = {"ABIPIN_CACHE_DIR": tmp_path / "client"}
        address = cluster.scheduler_address
        remote = abipin_json(*target, "--scheduler", address, env=own_cache, expect=1)
    assert not (tmp_path / "client/readings").exists()
    assert remote == abipin_json(*target, env=own_cache, expect=1)


def test_wheels_get_pip_constraints(toy, tmp_path):
    wheels = tmp_path / "wheels"
    for version in ("1.0", "2.0"):
        build_wheel(wheels, "toy", version, toy["toy", version])
    build_wheel(wheels, "user", "1.0", toy["user", "1.0"], ["Toy>=1"])
    derive = ("patch", "derive", "--provider", "toy", "--channel", wheels)
    abipin(*derive, "--output", tmp_path, expect=0)
    comment, constraint = (tmp_path / "constraints.txt").read_text().splitlines()
    assert "toy.api.twice" in comment
    assert constraint == "toy<2.0"
    build_wheel(wheels, "rival", "1.0", toy["user", "2.0"], ["toy"])
    assert "No release fits all" in abipin(*derive, expect=1).stderr


def test_bad_input_gets_one_line(channel, tmp_path):
    assert "--channel" in error_line("audit")
    assert "no such channel" in error_line("audit", "--channel", tmp_path / "absent")
    target = ("audit", "--provider", "toy", "--channel", channel)
    assert "no such file" in error_line(*target, "--against", tmp_path / "absent.json")
    assert "check the name" in error_line("audit", "--provider", "tyo", "--channel", channel)
    assert "--package" in error_line(*target, "--package", "absent")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert "no Dask scheduler" in error_line(*target, "--scheduler", address)
    (channel / HOST / "repodata.json").write_text("{")
    assert "damaged" in error_line(*target)


def test_noarch_packages_are_judged_with_what_they_can_be_installed_beside(tmp_path):
    def add_noarch(name, version, depends, source):
        index = record(name, version, depends, subdir="noarch", noarch="python")
        add_package(tmp_path, index, files={f"site-packages/{name}.py": source})

    add_conda(tmp_path, "lamp", "1.0", files={"lamp.py": b"wick = 1"})
    add_noarch("lamp", "2.0", ["python >=3.99"], b"")
    add_conda(tmp_path, "room", "1.0", ["lamp"], {"room.py": b"from lamp import wick"})
    add_noarch("hall", "1.0", ["lamp <2"], b"from lamp import wick")
    index_channel(tmp_path)
    target = ("--provider", "lamp", "--channel", tmp_path)
    assert verdicts(abipin_json("audit", *target)) == {"hall 1.0": ["ok"], "room 1.0": ["ok"]}
    assert verdicts(abipin_json("audit", *target, "--platform", "noarch")) == {"hall 1.0": ["ok"]}
