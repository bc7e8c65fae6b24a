"""The workflows that `init` writes, run in a fresh repository against servers on loopback."""

import json
import re
import tarfile

import pytest

from abipin.platforms import Cell, host_platform, host_python
from support import abipin, abipin_json, servers
from support import provider as tiny
from support.actions import COMMIT, HOME, Run, git
from support.emulators import EMULATED, build_wheels, emulator
from support.packages import write_files
from support.publishing import pip_installs, solved

pytestmark = [pytest.mark.long]

RELEASE, PATCHES, WATCH = (
    f".github/workflows/abipin-{name}.yml" for name in ("release", "patches", "watch")
)
IMPOSSIBLE_PIN = "if: {name: a, timestamp_lt: 1700000000000}\nthen: [add_depends: 'b >2,<1']\n"


class Hosted:
    """A library's repository, with what `init` writes and a destination."""

    def __init__(self, folder, remote, platforms):
        self.remote, self.scratch, self.root = remote, folder, tiny.write_library(folder / "lib")
        init = ("init", "--provider", tiny.NAME, "--uses", f"{HOME}@{COMMIT}")
        abipin(*init, cwd=self.root, expect=0)
        config = self.root / "abipin.toml"
        text = re.sub(r"platforms = .*", f"platforms = {platforms}", config.read_text())
        config.write_text(text + remote.new_destination("production"))
        release = self.root / RELEASE  # without a wait, or a failure would take an hour
        release.write_text(
            re.sub(r"( +)twine-username:", r'\1wait: "0"\n\g<0>', release.read_text())
        )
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


def test_a_library_releases_its_own_tag(hosted, tmp_path, monkeypatch):
    library = hosted(host_platform())
    tiny.write_library(library.root, "1.0.1")
    (library.root / f"{tiny.MODULE.replace('.', '/')}.pyx").write_text("not Cython")
    watch = library.root / WATCH
    watch.write_text(f"{watch.read_text()}      channel: {library.remote.channel}\n")
    library.commit()

    dry = library.by_hand("1.0.0")  # from the tag's source, not from what main has now
    assert (dry.failures, dry.jobs, library.objects) == ([], ["plan", "build", "gather"], 0)
    assert tiny.NAME in dry.summary.read_text()
    drafted = tmp_path / "github/v1.0.0"
    assert not drafted.exists()
    assert [each[:2] for each in dry.caches[:2]] == [("build", "restore"), ("build", "save")]
    assert {"downloads", "snapshots"} <= {path.rpartition("/")[2] for path in dry.caches[0][2]}

    tagged = library.run(RELEASE, "v1.0.0")
    assert (tagged.failures, tagged.jobs[-1]) == ([], "publish")
    assert sorted(line.rpartition(".")[2] for line in tagged.attested) == ["conda", "gz", "whl"]
    release = json.loads((drafted / "release.json").read_text())
    assert release["isDraft"] and f"{tiny.NAME} >=1.0.0,<2.0a0" in release["body"]
    assert release["targetCommitish"] == git(library.root, "rev-parse", "v1.0.0")
    archive = f"{tiny.NAME}-1.0.0.tar.gz"
    assets = sorted(path.name for path in drafted.glob("assets/*"))
    assert assets == [archive, f"{archive}.sha256sum", "report.html"]
    with tarfile.open(drafted / "assets" / archive) as packed:
        [module] = [each for each in packed if each.name.endswith(".pyx")]
        assert b"not Cython" not in packed.extractfile(module).read()
    index = f"{library.remote.index}/simple"
    assert pip_installs(index, tiny.NAME, tmp_path / "pip") == {"abipin_tiny": "1.0.0"}
    assert solved(library.remote.channel, tiny.NAME, also=["conda-forge"])[tiny.NAME] == "1.0.0"

    failed = library.by_hand("1.0.1", dry_run=False)
    assert failed.jobs == ["plan", "build"] and len(failed.failures) == 1
    assert "not Cython" in "".join(log.read_text() for log in failed.artifacts.glob("logs-*/*"))

    patches = library.run(PATCHES, "main")
    assert (patches.failures, patches.jobs) == ([], ["check", "deploy"])
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", index)
    daily = library.run(WATCH, "main", "schedule")
    assert (daily.failures, daily.jobs) == ([], ["status", "gate", "audit"])


def test_three_platforms_by_hand_with_no_tag_and_with_a_waiver(hosted):
    """Each cell's job runs here under an emulator, which takes wheels and not a source."""
    platforms = ("linux-64", *EMULATED)
    for platform in EMULATED:
        emulator(platform)
    library = hosted(*platforms)
    source = tiny.write_library(library.scratch / "source", "1.0.1")
    cells = [Cell(platform, host_python()) for platform in platforms]
    build_wheels(source, cells, library.root / "wheels")
    (library.root / "wheels/.gitignore").unlink(missing_ok=True)
    write_files(library.root, {"patches/bad.yaml": IMPOSSIBLE_PIN})
    library.commit()

    options = {"dry_run": False, "source": "wheels", "visibility": "private"}
    run = library.by_hand("v1.0.1", allow="lint, unpatched", **options)
    assert run.failures == [] and run.attested == []
    assert run.jobs == ["plan", *["build"] * 3, "gather", "publish"]
    status = abipin_json("status", "1.0.1", "--to", "production", cwd=library.root)["cells"]
    assert [(each["platform"], each["index"], each["channel"]) for each in status] == [
        (platform, "published", "published") for platform in platforms
    ]
    assert "bad.yaml" in "".join(library.run(PATCHES, "main").failures)
