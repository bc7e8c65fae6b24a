"""Destinations as earlier abipins left them. The samples are never edited.

Each site-COMMIT holds what that commit wrote when it released toy 1.0.0 and 1.1.0 and withdrew the
second. It capped `user` by its binary, and `pure` by a rule. The packages are made again here.
"""

import json
import shutil
from pathlib import Path

import pytest
from packaging.version import Version

from abipin.channel.index import index_channel
from abipin.channel.repodata import records_of
from abipin.errors import AbipinError
from abipin.manifest import decode_manifest
from abipin.publish.withdraw import WithdrawalRequest, withdraw
from support.packages import add_package, record
from support.publishing import StubProject

HERE = Path(__file__).parent
LOOSE = ["toy >=1.0,<2"]
CAPPED = {"pure": ["toy >=1.0,<1.0.1a0"], "user": ["toy >=1.0,<1.1.0a0"]}


@pytest.fixture(params=["5a2a662", "9750638"])
def sample(request):
    return HERE / f"site-{request.param}"


@pytest.fixture
def channel(offline, sample, tmp_path):
    channel = tmp_path / "site/channel"
    for name in CAPPED:
        add_package(channel, record(name, "1", LOOSE, "py311_0"))
    for version in ("1.0.0", "1.1.0"):
        add_package(channel, record("toy", version, [], "py311h82375c7_0"))
    shutil.copy(sample / "manifest.json", channel.parent)
    shutil.copy(sample / "patch_instructions.json", channel / "linux-64")
    index_channel(channel)
    return channel


def project(channel, name):
    """One that declares nothing, so that it calls for no cap."""
    stub = StubProject(channel.parents[1] / name)
    (stub.root / "abipin.toml").write_text(
        f'[provider]\nname = "{name}"\nchannels = []\n[lines.1]\n'
        '[destinations.site]\nfolder = "../site"\n'
    )
    return stub


def served(channel):
    repodata = json.loads((channel / "linux-64/repodata.json").read_text())
    records = [each for _, each in records_of(repodata)]
    pins = {each["name"]: each["depends"] for each in records if each["name"] in CAPPED}
    return pins, {each["version"] for each in records if each["name"] == "toy"}


def test_its_files_open_whole(channel, sample):
    entries = project(channel, "toy").destination("site").manifest().entries
    stored = json.loads((sample / "manifest.json").read_text())["entries"]
    assert [(each.sha256, len(each.checks)) for each in entries] == [
        (each["sha256"], len(each["checks"])) for each in stored
    ]
    exports = [each.run_exports for each in entries if each.kind == "conda"]
    assert exports == [("toy >=1.0.0,<2.0a0",), ("toy >=1.1.0,<2.0a0",)]
    assert all(check.basis for each in entries for check in each.checks if check.name == "gates")


@pytest.mark.parametrize("first", ["toy", "other"])
def test_its_patch_and_withdrawal_stay_their_projects_whoever_comes_first(channel, first):
    toy, other = project(channel, "toy"), project(channel, "other")
    if first == "toy":
        toy.deploy(None, "site")
    other.deploy(None, "site", allow=["lifting"])
    toy.deploy(None, "site")
    assert served(channel) == (CAPPED, {"1.0.0"})
    assert not other.destination("site").manifest().withdrawals
    assert [each.reason for each in toy.destination("site").manifest().withdrawals] == [
        "It crashes."
    ]

    withdraw(toy.destination("site"), WithdrawalRequest(Version("1.1.0"), undo=True))
    toy.deploy(None, "site", allow=["lifting"])
    assert served(channel) == (dict.fromkeys(CAPPED, LOOSE), {"1.0.0", "1.1.0"})


@pytest.mark.parametrize("rest", ['"entries": 1', '"entries": [{}]', '"patches": {"a": {}}'])
def test_a_damaged_one_gets_one_line(rest):
    with pytest.raises(AbipinError, match="here: not a valid manifest"):
        decode_manifest(f'{{"schema": 1, {rest}}}', "here")
