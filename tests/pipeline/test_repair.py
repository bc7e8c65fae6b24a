import dataclasses
import json
import re
import shutil

import pytest
from packaging.version import Version

from abipin.artifacts.artifact import open_artifact
from abipin.errors import AbipinError
from abipin.pipeline.deploy import deploy
from abipin.pipeline.repair import repair
from abipin.platforms import Cell
from abipin.publish.outdir import OutputDir
from abipin.publish.withdraw import WithdrawalRequest, withdraw
from support import abipin, error_line
from support.building import file_states, info
from support.publishing import PASSED, make_conda, solved
from support.replay import Replay


def pins(floor, cap):
    return [f"demo-bindings >={floor},<{cap}"]


def publish(demo, version, exports, number=0):
    """As it was done then: wide pins are from before the boundary was declared."""
    demo.stage(version, number=number, exports=exports)
    project = demo.project if "<1.2" in exports[0] else undeclared(demo)
    deploy(demo.destination(None, project), Version(version), allow=["lifting"])


def forget_exports(demo, version):
    """As if someone else had published it."""
    file = demo.out / "manifest.json"
    manifest = json.loads(file.read_text())
    for entry in manifest["entries"]:
        if entry["version"] == version:
            del entry["run_exports"]
    file.write_text(json.dumps(manifest))


def undeclared(demo):
    return dataclasses.replace(demo.project, breaks=())


def planned(demo):
    rebuilds = repair(demo.destination(), Version("1.2"), dry_run=True).rebuilds
    return {str(each.version): each.build_number for each in rebuilds}


def test_only_releases_on_offer_with_wrong_pins_are_rebuilt(demo):
    publish(demo, "1.0", pins("1.0", "2.0a0"))
    publish(demo, "1.0", pins("1.0", "2.0a0"), number=1)
    publish(demo, "1.0.1", pins("1.0.1", "2.0a0"))
    withdraw(demo.destination(), WithdrawalRequest(Version("1.0.1"), "It crashes."), force=True)
    publish(demo, "1.0.2", pins("1.0.2", "1.2a0"))
    publish(demo, "1.1", pins("1.1", "2.0a0"))
    forget_exports(demo, "1.1")  # so its package is read
    publish(demo, "1.2", pins("1.2", "2.0a0"))
    before = file_states(demo.root)
    assert planned(demo) == {"1.0": 2, "1.1": 1}
    assert file_states(demo.root) == before


def test_another_platform_is_left_to_its_own_machine_after_the_patch(demo, tmp_path):
    other = "linux-ppc64le"  # which no emulator runs
    publish(demo, "1.1", pins("1.1", "1.2a0"), number=1)
    foreign = make_conda(
        tmp_path, "demo-bindings", "1.1", ["python 3.12.*"], other, exports=pins("1.1", "2.0a0")
    )
    OutputDir(demo.out).stage(open_artifact(foreign), PASSED)
    with pytest.raises(AbipinError, match=r"now promises 'demo-bindings >=1.1,<1.2a0"):
        demo.deploy("1.1")
    for held in OutputDir(demo.out).staged():
        if held.entry.platform != other:
            held.unstage()
    deploy(demo.destination(None, undeclared(demo)), Version("1.1"), allow=["lifting"])
    publish(demo, "1.2", pins("1.2", "2.0a0"))
    demo.add_user()
    shown = abipin("repair", "1.2", cwd=demo.root, expect=1).stdout
    assert "1.1 as build 1" in shown and f"left       {Cell(other, '3.12')}" in shown
    assert solved(demo.channel, "user")["demo-bindings"] == "1.1"


def test_it_needs_a_declared_break_and_a_release(demo):
    assert "declares no break at 1.1" in error_line("repair", "1.1", cwd=demo.root)
    with pytest.raises(AbipinError, match="has no release to repair"):
        planned(demo)


def before_anyone_knew(replay):
    """No boundary, and nothing that would notice one: no consumer is tried, no signature minded."""
    overlooked = '[[accepted]]\nrule = "{}"\nversions = "11.7.1"\nreason = "Overlooked."'
    rules = ("signature-changed", "function-removed", "type-missing", "type-size-changed")
    rules += ("vtable-changed", "layout-changed", "enum-changed")
    replay.declare_boundary(instead="\n\n".join(map(overlooked.format, rules)))
    config = replay.root / "abipin.toml"
    config.write_text(re.sub(r"\[\[lines.11.dependents]]\n(.+\n)+", "", config.read_text()))
    shutil.rmtree(replay.root / "consumers")


@pytest.mark.slow
def test_2022_replayed_with_the_boundary_declared_late(tmp_path):
    replay = Replay.start(tmp_path / "project")
    before_anyone_knew(replay)
    replay.run("release", "11.7.0")
    replay.run("release", "11.7.1")
    replay.add_consumer("minimm-old", "11.7.0", as_rmm_did=True)
    replay.add_consumer("minimm-new", "11.7.1", as_rmm_did=True)
    version, imported = replay.install_and_import("minimm-old")
    assert version == "11.7.1" and "has wrong signature" in imported.stderr

    replay.declare_boundary()
    replay.run("repair", "11.7.1")
    for consumer, fitting in (("minimm-old", "11.7.0"), ("minimm-new", "11.7.1")):
        version, imported = replay.install_and_import(consumer)
        assert (version, imported.ok) == (fitting, True), imported.stderr
    assert not solved(replay.channel, "minimm-new", "cuda-python ==11.7.0", also=["conda-forge"])
    exports = [info(path, "run_exports") for path in sorted(replay.channel.glob("*/cuda-*.conda"))]
    assert [each["weak"] for each in exports] == [
        ["cuda-python >=11.7.0,<12.0a0"],
        ["cuda-python >=11.7.0,<11.7.1a0"],
        ["cuda-python >=11.7.1,<12.0a0"],
    ]

    repaired = file_states(replay.root)
    assert "Nothing to repair" in replay.run("repair", "11.7.1").stdout
    assert file_states(replay.root) == repaired
