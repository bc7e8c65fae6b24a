"""Snapshots that are published with a release, and used in place of an import."""

import json
import shutil

import pytest
import requests

from abipin.channel.index import index_channel
from abipin.platforms import host_platform
from support import abipin, abipin_json, servers
from support.packages import write_files

pytestmark = pytest.mark.portable


@pytest.fixture
def published(site):
    """The wheel of a published release that can no longer be imported here, and its snapshot."""
    site.release("1.0.0")
    site.no_library.touch()
    site.lose_cache(published=False)
    [wheel], [snapshot] = site.simple.glob("toy/*.whl"), site.channel.glob("snapshots/*.json")
    return wheel, snapshot


def compared(site, wheel, expect, places=""):
    return abipin(
        "diff", wheel, wheel, cwd=site.root, expect=expect, env={"ABIPIN_SNAPSHOTS": places}
    )


def test_the_snapshot_beside_a_release_takes_the_place_of_its_import(site, published):
    wheel, snapshot = published
    compared(site, wheel, 0)
    site.add_dependent()
    index_channel(site.channel)
    audit = abipin_json("audit", "--channel", site.channel, "--against", wheel, cwd=site.root)
    assert [each["verdict"] for each in audit["dependents"]] == ["ok"]
    # inspect looks for itself.
    assert abipin_json("inspect", wheel, cwd=site.root, expect=2)["sha256"] == snapshot.stem


def test_a_named_place_serves_a_file_from_anywhere(site, published, tmp_path):
    moved = shutil.copy(published[0], tmp_path)
    shutil.copytree(published[1].parent, tmp_path / "served/v1.0.0")
    with servers.file_server(tmp_path / "served") as url:
        compared(site, moved, 0, f"{url}/absent {url}/v{{version}}")
    site.lose_cache(published=False)
    compared(site, moved, 2)


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda text: json.dumps(json.loads(text) | {"sha256": "0" * 64}), "of another file"),
        (lambda text: text[:100], "not a snapshot"),
    ],
)
def test_one_of_another_file_or_a_damaged_one_is_passed_over(site, published, spoil, said):
    wheel, snapshot = published
    snapshot.write_text(spoil(snapshot.read_text()))
    with servers.file_server(snapshot.parent) as url:
        assert said in compared(site, wheel, 2, url).stderr


@pytest.mark.slow
def test_a_bucket_serves_them(demo, remote, monkeypatch):
    monkeypatch.delenv("ABIPIN_OFFLINE")
    demo.stage("1.1")
    staged = demo.destination().out.staged()
    entry = next(each.entry for each in staged if each.entry.platform == host_platform())
    write_files(demo.out, {f"staging/a-machine/snapshots/{entry.sha256}.json": "{}"})
    demo.deploy("1.1", to="remote")
    assert requests.get(f"{remote.channel}/snapshots/{entry.sha256}.json", timeout=30).text == "{}"
