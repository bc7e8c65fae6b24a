import dataclasses
import json

import pytest
from packaging.version import Version

from abipin.channel.index import index_channel
from abipin.errors import AbipinError
from abipin.files import scratch_folder
from abipin.packages.package import open_artifact
from abipin.pipeline.deploy import deploy
from abipin.pipeline.repair import repair
from abipin.platforms import Cell
from abipin.process import run_foreign
from abipin.publish.outdir import OutputDir
from abipin.publish.withdraw import WithdrawalRequest, withdraw
from abipin.toolchain.conda import create_environment, python_in
from support import abipin, error_line
from support.building import file_states, info
from support.publishing import PASSED, make_conda, solved
from support.site import ACCEPTED, BOUNDARY, Site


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
    assert shown.startswith("Could not finish repairing the pins in dist/ for the break at demo")
    assert shown.endswith(f"Run `abipin repair 1.2` on {other}.\n")
    assert solved(demo.channel, "user")["demo-bindings"] == "1.1"


def test_it_needs_a_declared_break_and_a_release(demo):
    assert "declares no break at 1.1" in error_line("repair", "1.1", cwd=demo.root)
    with pytest.raises(AbipinError, match="has no release to repair"):
        planned(demo)


def installed_with(site, consumer):
    """The release that the solver picks for a consumer, and how the import then ends."""
    with scratch_folder() as prefix:
        installed = create_environment(prefix, [consumer], [site.channel, "conda-forge"])
        command = [python_in(prefix), "-I", "-c", "import user"]
        return installed["toy"], run_foreign(command, timeout=120)


@pytest.mark.slow
def test_a_boundary_that_is_declared_late(toy, tmp_path):
    site = Site(tmp_path, toy, channels=["conda-forge"])
    site.configure(ACCEPTED)
    for version in ("1.0.0", "1.1.0"):
        site.run("release", version, "--from", site.wheels(version), "--to", "site")
    for name, version in (("old", "1.0.0"), ("new", "1.1.0")):
        site.add_dependent(name, version)
    index_channel(site.channel)
    version, imported = installed_with(site, "old")
    assert version == "1.1.0" and "has wrong signature" in imported.stderr

    site.configure(BOUNDARY)
    site.run("repair", "1.1.0", "--to", "site")
    for consumer, fitting in (("old", "1.0.0"), ("new", "1.1.0")):
        version, imported = installed_with(site, consumer)
        assert (version, imported.ok) == (fitting, True), imported.stderr
    assert not solved(site.channel, "new", "toy ==1.0.0", also=["conda-forge"])
    exports = [info(path, "run_exports") for path in sorted(site.channel.glob("*/toy-*.conda"))]
    assert [each["weak"] for each in exports] == [
        ["toy >=1.0.0,<2.0a0"],
        ["toy >=1.0.0,<1.1.0a0"],
        ["toy >=1.1.0,<2.0a0"],
    ]

    repaired = file_states(site.root)
    assert "Nothing to repair" in site.run("repair", "1.1.0", "--to", "site").stdout
    assert file_states(site.root) == repaired
