"""Destinations that others index: a folder on loopback stands for what they serve."""

import pytest
import yaml
from packaging.version import Version

from abipin.channel.index import index_channel
from abipin.channel.repodata import read_instructions
from abipin.errors import AbipinError
from abipin.pipeline.patch_step import PatchRefused
from abipin.pipeline.repair import repair
from abipin.publish.status import release_status
from abipin.publish.unfinished import unfinished
from abipin.publish.withdraw import WithdrawalRequest, withdraw
from support import servers
from support.packages import HOST
from support.publishing import StubProject, make_conda


@pytest.fixture
def theirs(demo, tmp_path):
    """It has 1.1. The index's upload address is the same file server, which takes nothing."""
    theirs = StubProject(tmp_path / "theirs")
    theirs.release("1.1")
    with servers.file_server(theirs.out) as url:
        demo.configure(
            f"[destinations.forge]\nindex = {{ url = '{url}', read_url = '{url}/index/simple' }}\n"
            f"channel = {{ kind = 'feedstock', name = 'forge', read_url = '{url}/channel' }}"
        )
        yield theirs


def test_a_boundary_waits_until_the_caps_are_served(demo, theirs):
    demo.add_user(theirs.channel)
    index_channel(theirs.channel)
    demo.stage("1.1.1")
    assert demo.deploy("1.1.1", "forge", dry_run=True).patch is None
    demo.stage("1.2")
    with pytest.raises(PatchRefused, match=r"would break .*user-1\.0") as refused:
        demo.deploy("1.2", "forge")
    assert demo.deploy("1.2", "forge", dry_run=True, allow=["unpatched"]).changed
    handed = read_instructions(refused.value.patch.handover / HOST / "patch_instructions.json")
    index_channel(theirs.channel, {HOST: handed})
    published = demo.deploy("1.2", "forge", dry_run=True).published
    assert [entry.kind for entry in published] == ["wheel", "wheel"]


def test_a_feedstocks_outdated_run_exports_are_left_to_it(demo, theirs):
    make_conda(theirs.channel, "demo-bindings", "1.0", exports=["demo-bindings >=1.0,<2.0a0"])
    index_channel(theirs.channel)
    [said] = unfinished(demo.destination("forge"), None)
    assert said.startswith("1.0 still exports") and "Have its feedstock rebuild it" in said
    for dry_run in (True, False):
        assert repair(demo.destination("forge"), Version("1.2"), dry_run=dry_run).exit_code == 1
    promised = ["demo-bindings >=1.0,<1.2a0"]
    make_conda(theirs.channel, "demo-bindings", "1.0", number=1, exports=promised)
    index_channel(theirs.channel)
    assert unfinished(demo.destination("forge"), None) == []


def test_withdrawing_writes_the_admin_request_and_status_confirms(demo, theirs):
    def states():
        rows = release_status(demo.destination("forge"), Version("1.1"))
        return {(row.index, row.channel, row.ok) for row in rows}

    request = WithdrawalRequest(Version("1.1"), "It crashes: #1")
    steps = withdraw(demo.destination("forge"), request, force=True).steps
    assert [step.split()[0] for step in steps] == ["Yank", "Yank", "Add"]
    packages = [f"{HOST}/demo-bindings-1.1-h_0.conda", "noarch/demo-1.1-h_0.conda"]
    requests = demo.out / "destinations/forge/requests"
    broken = yaml.safe_load((requests / "demo-1.1-broken.yml").read_text())
    assert broken == {"action": "broken", "packages": packages}
    assert states() == {("live", "live", False)}

    withdraw(theirs.destination(), request, force=True)
    assert states() == {("withdrawn", "withdrawn", True)}
    assert not withdraw(demo.destination("forge"), request, force=True).steps

    withdraw(demo.destination("forge"), WithdrawalRequest(Version("1.1"), undo=True), force=True)
    fixed = yaml.safe_load((requests / "demo-1.1-not_broken.yml").read_text())
    assert fixed == {"action": "not_broken", "packages": packages}


@pytest.mark.parametrize(
    ("kind", "asked"), [("anaconda", "/package/ours/demo"), ("prefix", "/upload/ours-rc")]
)
def test_a_refusal_from_anaconda_or_prefix_is_not_retried(demo, monkeypatch, kind, asked):
    faults = servers.Faults()
    faults.decide = lambda method, path: 404 if path.startswith("/read") else 403
    monkeypatch.setenv(f"{kind.upper()}_API_KEY", "dummy-api-key")
    with servers.proxy(None, faults) as url:
        keys = f"kind = '{kind}'\nname = 'ours'\nurl = '{url}'\nread_url = '{url}/read'"
        demo.configure(f"[destinations.there.channel]\n{keys}")
        with pytest.raises(AbipinError, match=rf"refused \(.*403.*check {kind.upper()}_API_KEY"):
            demo.release("1.1rc1", to="there")
    (path,) = (path for _, path in faults.seen if not path.startswith("/read"))
    assert path.endswith(asked)
