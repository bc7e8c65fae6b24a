import shutil

import pytest

from abipin.channel.index import index_channel
from abipin.channel.repodata import no_instructions
from abipin.platforms import host_platform
from support.building import file_states, info
from support.replay import LOOSE_PIN, Replay

pytestmark = [pytest.mark.slow]


def test_2022_replayed(tmp_path):
    replay = Replay.start(tmp_path / "project")
    replay.run("release", "11.7.0")
    [package] = replay.channel.glob("*/cuda-python-11.7.0-*.conda")
    assert info(package, "run_exports") == {"weak": ["cuda-python >=11.7.0,<11.7.1a0"]}
    old_consumer = replay.add_consumer("minimm-old", "11.7.0", as_rmm_did=True)
    assert LOOSE_PIN in info(old_consumer, "index")["depends"]

    replay.declare_boundary(instead="")
    served = file_states(replay.channel) | file_states(replay.root / "dist/index")
    refused = replay.run("release", "11.7.1", expect=1)
    assert "signature-changed (686)" in refused.stdout
    assert 'kind = "boundary"' in refused.stdout
    assert file_states(replay.channel) | file_states(replay.root / "dist/index") == served

    replay.declare_boundary()
    replay.run("release", "11.7.1")
    unpatched = shutil.copytree(replay.channel, tmp_path / "unpatched")
    index_channel(unpatched, {host_platform(): no_instructions()})
    version, imported = replay.install_and_import("minimm-old", unpatched)
    assert version == "11.7.1"
    assert "has wrong signature" in imported.stderr

    version, imported = replay.install_and_import("minimm-old")
    assert (version, imported.ok) == ("11.7.0", True), imported.stderr

    everything = file_states(replay.root / "dist")
    assert "Already published" in replay.run("release", "11.7.1").stdout
    assert file_states(replay.root / "dist") == everything
    assert "minimm-old" in (replay.root / "dist/report.html").read_text()

    new_consumer = replay.add_consumer("minimm-new", "11.7.1", as_rmm_did=False)
    assert "cuda-python >=11.7.1,<12.0a0" in info(new_consumer, "index")["depends"]
    version, imported = replay.install_and_import("minimm-new")
    assert (version, imported.ok) == ("11.7.1", True), imported.stderr
