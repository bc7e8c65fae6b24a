"""The workflows that `init` writes, run in a fresh repository against servers on loopback."""

import re

import pytest

from abipin.platforms import host_platform
from support import abipin, servers
from support import provider as tiny
from support.actions import COMMIT, HOME, Run, git
from support.publishing import pip_installs, solved

pytestmark = pytest.mark.slow

RELEASE, PATCHES, WATCH = (
    f".github/workflows/abipin-{name}.yml" for name in ("release", "patches", "watch")
)


class Hosted:
    """A library's repository, with what `init` writes and a destination."""

    def __init__(self, folder, remote, platforms):
        self.remote, self.scratch, self.root = remote, folder, tiny.write_library(folder / "lib")
        init = ("init", "--provider", tiny.NAME, "--uses", f"{HOME}@{COMMIT}")
        abipin(*init, cwd=self.root, expect=0)
        config = self.root / "abipin.toml"
        text = re.sub(r"platforms = .*", f"platforms = {platforms}", config.read_text())
        config.write_text(text + remote.new_destination("production"))
        git(self.root, "init", "-q", "--initial-branch=main")
        self.commit("v1.0.0")

    def commit(self, tag=None):
        git(self.root, "add", ".")
        git(self.root, "commit", "-qm", "A change")
        if tag:
            git(self.root, "tag", tag)

    def run(self, workflow, ref, event="push", visibility="public", **inputs):
        context = {f"secrets.{name}": value for name, value in servers.LOGINS.items()}
        context |= {"github.event.repository.visibility": visibility, "vars.ABIPIN_NATIVE": "true"}
        return Run(self.root, ref, self.scratch, context).start(workflow, event, **inputs)

    def by_hand(self, version, **inputs):
        return self.run(RELEASE, "main", "workflow_dispatch", version=version, **inputs)

    @property
    def objects(self):
        client = servers.s3_client(self.remote.s3)
        return client.list_objects_v2(Bucket=self.remote.bucket)["KeyCount"]


@pytest.fixture
def hosted(index, s3, tmp_path, monkeypatch):
    for name in servers.LOGINS:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    remote = servers.Remote(index, s3, servers.Faults(), index, s3)
    return lambda *platforms: Hosted(tmp_path, remote, list(platforms))


def test_a_library_releases_its_own_tags(hosted, tmp_path, monkeypatch):
    library = hosted(host_platform())
    source = library.root / f"{tiny.MODULE.replace('.', '/')}.pyx"
    working = source.read_text()
    source.write_text("not Cython")
    library.commit()

    # With no consumer nothing is tried, and the source is that of the tag, not the broken one.
    dry = library.by_hand("1.0.0")
    assert (dry.failures, dry.jobs, library.objects) == ([], ["plan", "build", "gather"], 0)
    assert tiny.NAME in dry.summary.read_text()
    assert [each[:2] for each in dry.caches[:2]] == [("build", "restore"), ("build", "save")]
    assert {"downloads", "snapshots"} <= {path.rpartition("/")[2] for path in dry.caches[0][2]}

    tagged = library.run(RELEASE, "v1.0.0")
    assert (tagged.failures, tagged.jobs[-1]) == ([], "publish")
    assert sorted(line.rpartition(".")[2] for line in tagged.attested) == ["conda", "whl"]
    index = f"{library.remote.index}/simple"
    assert pip_installs(index, tiny.NAME, tmp_path / "pip") == {"abipin_tiny": "1.0.0"}
    assert solved(library.remote.channel, tiny.NAME, also=["conda-forge"])[tiny.NAME] == "1.0.0"

    again = library.run(RELEASE, "v1.0.0")
    assert (again.failures, again.attested) == ([], [])

    failed = library.by_hand("1.0.1", dry_run=False)
    assert failed.jobs == ["plan", "build"] and len(failed.failures) == 1
    assert "not Cython" in "".join(log.read_text() for log in failed.artifacts.glob("logs-*/*"))

    tiny.write_library(library.root, "1.0.1")
    assert source.read_text() == working
    library.commit()
    untagged = library.by_hand(
        "v1.0.1", dry_run=False, allow="warnings, unpatched", visibility="private"
    )
    assert (untagged.failures, untagged.jobs[-1], untagged.attested) == ([], "publish", [])

    patches = library.run(PATCHES, "main")
    assert (patches.failures, patches.jobs) == ([], ["check", "deploy"])
    assert "'anything' is not one of" in "".join(
        library.by_hand("1.0.1", allow="warnings anything").failures
    )
