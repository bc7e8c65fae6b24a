"""Two projects on one destination keep each other's caps, withdrawals and files."""

import json

import pytest
from packaging.version import Version

from abipin.channel.repodata import records_of
from abipin.pipeline.restore import restore
from abipin.publish.unfinished import unfinished
from abipin.publish.withdraw import WithdrawalRequest, withdraw
from support import abipin
from support.building import file_states
from support.packages import HOST
from support.publishing import Neighbour, make_conda

LOOSE = {"demo-bindings >=1,<2", "other >=1,<2"}
CAPPED = {"demo-bindings >=1,<1.2a0", "other >=1,<1.2a0"}


@pytest.fixture
def other(demo, tmp_path):
    """A second project, whose destination `site` is demo's output folder."""
    other = Neighbour(tmp_path / "other", demo.out)
    demo.release("1.1", "1.2")
    other.release("1.1", "1.2")
    return other


def served(demo):
    repodata = json.loads((demo.channel / HOST / "repodata.json").read_text())
    return {(r["name"], r["version"]): set(r["depends"]) for _, r in records_of(repodata)}


def cap_user(demo, other):
    demo.add_user().unlink()
    make_conda(demo.channel, "user", "1.0", sorted(LOOSE))
    other.cap("user")


def test_a_new_dependent_waits_for_the_caps_of_both(demo, other):
    cap_user(demo, other)
    shown = abipin("publish", "--patches-only", cwd=demo.root, expect=0).stdout
    assert "crosses a break of other" in shown and ("user", "1.0") not in served(demo)
    assert not demo.deploy(None).changed
    [left] = unfinished(other.destination("site"), None)
    assert "user-1.0" in left and "abipin publish --patches-only --to site" in left
    other.patch()
    assert served(demo)["user", "1.0"] == CAPPED and not unfinished(other.destination("site"), None)
    before = file_states(demo.channel)
    assert not demo.deploy(None).changed and not other.patch().changed
    assert file_states(demo.channel) == before


def test_a_person_can_end_the_wait(demo, other):
    cap_user(demo, other)
    demo.deploy(None)
    demo.deploy(None, allow=["unpatched"])
    assert served(demo)["user", "1.0"] == {"demo-bindings >=1,<1.2a0", "other >=1,<2"}


@pytest.mark.parametrize("order", [1, -1])
def test_each_lifts_only_its_own_cap_on_a_dependent_of_both(demo, other, order):
    cap_user(demo, other)
    demo.deploy(None), other.patch()
    (demo.root / "patches/user.yaml").unlink(), other.uncap("user")
    demo.deploy(None), other.patch()
    assert served(demo)["user", "1.0"] == CAPPED
    lifts = [("demo", lambda: demo.deploy(None, allow=["lifting"])), ("other", other.lift)]
    (name, first), (_, second) = lifts[::order]
    first()
    own = {pin for pin in LOOSE | CAPPED if pin.startswith(name)}
    assert served(demo)["user", "1.0"] == CAPPED ^ own
    second()
    assert served(demo)["user", "1.0"] == LOOSE
    assert demo.destination().manifest().patches == ()


def test_a_withdrawal_takes_one_projects_release_even_once_the_manifest_is_lost(demo, other):
    request = WithdrawalRequest(Version("1.2"), "It crashes.")
    withdraw(other.destination("site"), request, force=True)
    for _ in range(2):
        demo.deploy(None), other.patch()
        assert ("demo-bindings", "1.2") in served(demo) and ("other", "1.2") not in served(demo)
        assert "data-yanked" not in (demo.simple / "demo/index.html").read_text()
        assert "data-yanked" in (demo.simple / "other/index.html").read_text()
        assert not demo.destination().manifest().withdrawals
        assert other.destination("site").manifest().withdrawals
        (demo.out / "manifest.json").unlink()
    withdraw(demo.destination(), request, force=True)
    restore(other.destination("site"), WithdrawalRequest(Version("1.2"), undo=True))
    assert ("demo-bindings", "1.2") not in served(demo) and ("other", "1.2") in served(demo)


def test_a_dependent_that_one_project_strands_stops_no_run_of_the_other(demo, other):
    cap_user(demo, other)
    demo.deploy(None), other.patch()
    for version in ("1.1", "1.2"):
        withdraw(demo.destination(), WithdrawalRequest(Version(version), "Bad."), force=True)
    assert other.release("1.3").published


def test_the_others_releases_are_not_this_ones(demo, other):
    other.release("1.3")
    assert Version("1.3") not in demo.destination().history().versions
    assert "other" not in abipin("status", cwd=demo.root, expect=0).stdout
    assert "has no file of demo 1.3" in abipin("publish", "1.3", cwd=demo.root, expect=2).stderr
