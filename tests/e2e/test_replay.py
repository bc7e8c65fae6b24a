import re
import shutil

import pytest

from abipin.channel.index import index_channel
from abipin.channel.repodata import no_instructions
from abipin.platforms import host_platform
from support.building import file_states, info
from support.replay import LOOSE_PIN, Replay

pytestmark = [pytest.mark.long]


def test_2022_replayed(tmp_path):
    replay = Replay.start(tmp_path / "project")
    replay.forget_what_came_later()
    replay.run("release", "11.7.0")
    [package] = replay.channel.glob("*/cuda-python-11.7.0-*.conda")
    assert info(package, "run_exports") == {"weak": ["cuda-python >=11.7.0,<12.0a0"]}
    old_consumer = replay.add_consumer("minimm-old", "11.7.0", as_rmm_did=True)
    assert LOOSE_PIN in info(old_consumer, "index")["depends"]

    served = file_states(replay.channel) | file_states(replay.root / "dist/index")
    refused = replay.run("release", "11.7.1", expect=1)
    assert "signature-changed (686)" in refused.stdout
    assert file_states(replay.channel) | file_states(replay.root / "dist/index") == served

    [entry] = re.findall(r'(?s)\[\[breaks]].*?kind = "boundary".*?reason = ', refused.stdout)
    with (replay.root / "abipin.toml").open("a") as config:
        config.write(f'\n{entry}"Every runtime function has a new signature."\n')
    assert "11.7.0 still exports" in replay.run("status", "11.7.0", expect=1).stdout
    assert "11.7.0 is repaired" in replay.run("release", "11.7.1").stdout
    assert "All agree" in replay.run("status", "11.7.0").stdout
    unpatched = shutil.copytree(replay.channel, tmp_path / "unpatched")
    index_channel(unpatched, {host_platform(): no_instructions()})
    version, imported = replay.install_and_import("minimm-old", unpatched)
    assert version == "11.7.1"
    assert "has wrong signature" in imported.stderr

    version, imported = replay.install_and_import("minimm-old")
    assert (version, imported.ok) == ("11.7.0", True), imported.stderr

    everything = file_states(replay.root / "dist")
    again = replay.run("release", "11.7.1").stdout
    assert "Already published" in again and "minimm-old" not in again
    assert file_states(replay.root / "dist") == everything
    assert "minimm-old" in (replay.root / "dist/report.html").read_text()

    # No patch reaches another channel, so all depends on what 11.7.0 exports now.
    theirs = tmp_path / "theirs"
    late = replay.add_consumer("minimm-late", "11.7.0", as_rmm_did=False, channel=theirs)
    assert "cuda-python >=11.7.0,<11.7.1a0" in info(late, "index")["depends"]
    version, imported = replay.install_and_import("minimm-late", theirs, replay.channel)
    assert (version, imported.ok) == ("11.7.0", True), imported.stderr
