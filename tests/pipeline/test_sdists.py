"""A source build's sdist, from the build to its withdrawal."""

import json
import shutil
import subprocess
import tarfile

import pytest
from packaging.version import Version

from abipin.errors import RefusedError
from abipin.files import sha256_of
from abipin.manifest import Check, Entry
from abipin.platforms import NOARCH, SOURCE, Cell, host_python
from abipin.publish.outdir import OutputDir, as_recorded
from abipin.publish.status import release_status
from abipin.publish.withdraw import WithdrawalRequest, withdraw
from abipin.sources.indexes import files_on_page
from support import abipin, provider
from support.packages import HOST, write_files
from support.publishing import NAMES, PASSED
from support.services import KEY, Warehouse

MATRIX = [Cell(HOST, ""), Cell(NOARCH, ""), Cell(SOURCE, "")]
SDIST = "abipin_tiny-1.0.0.tar.gz"
CONFIG = f'[provider]\nname = "{provider.NAME}"\n[lines.1]\npythons = ["{host_python()}"]\n'


def stage_sdists(demo, out=None, checks=PASSED, text=""):
    for name in NAMES:
        stem = f"{name.replace('-', '_')}-1.1"
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.1\n\n{text}"
        write_files(demo.root / stem, {"PKG-INFO": metadata, "setup.py": ""})
        path = provider.write_tarball(demo.root / stem)
        fields = {"filename": path.name, "sha256": sha256_of(path), "size": path.stat().st_size}
        fields |= {"kind": "sdist", "name": name, "version": "1.1", "platform": SOURCE}
        entry = Entry(**fields, checks=tuple(checks), matrix=as_recorded(MATRIX))
        OutputDir(out or demo.out).stage_file(path, entry)


def sdist_rows(demo, to):
    rows = release_status(demo.destination(to), Version("1.1"))
    return [(row.index, row.channel, row.ok) for row in rows if row.platform == SOURCE]


def test_a_folder_wants_the_sdists_lists_them_and_yanks_them(demo):
    demo.configure('[destinations.site]\nfolder = "site"')
    demo.stage("1.1", matrix=MATRIX)
    with pytest.raises(RefusedError, match=r"lacks demo-bindings source \(sdist\), demo source"):
        demo.deploy("1.1", "site")
    assert sdist_rows(demo, "site") == [("missing", None, False)] * 2
    stage_sdists(demo)
    demo.deploy("1.1", "site")
    assert sdist_rows(demo, "site") == [("published", None, True)] * 2
    assert not demo.deploy("1.1", "site").changed
    page = (demo.root / "site/index/simple/demo-bindings").as_uri()
    for undo in (False, True):
        request = WithdrawalRequest(Version("1.1"), "It crashes", undo=undo)
        seen = withdraw(demo.destination("site"), request)
        assert seen.sdists == ("demo-1.1.tar.gz", "demo_bindings-1.1.tar.gz")
        yanked = {file.kind: file.yanked for file in files_on_page(page, "demo-bindings")}
        assert yanked == {"wheel": not undo, "sdist": not undo}


def test_pypi_gets_the_sdists_after_the_wheels_and_once(demo, monkeypatch):
    monkeypatch.setenv("TWINE_PASSWORD", KEY)
    with Warehouse().running() as pypi:
        addresses = f"url = '{pypi.url}/legacy/'\nread_url = '{pypi.url}/simple'"
        demo.configure(f"[destinations.there.index]\n{addresses}")
        demo.stage("1.1", matrix=MATRIX)
        stage_sdists(demo)
        published = demo.deploy("1.1", "there").published
        assert [each.kind for each in published] == ["wheel", "wheel", "sdist", "sdist"]
        assert sdist_rows(demo, "there") == [("published", None, True)] * 2
        pypi.seen.clear()
        assert not demo.deploy("1.1", "there").changed and not pypi.writes


def test_of_several_jobs_copies_one_is_taken_with_the_warnings_of_all(demo):
    demo.configure('[destinations.site]\nfolder = "site"')
    demo.stage("1.1", matrix=MATRIX)
    for job, checks in (("a", PASSED), ("b", [Check("installs", "warning", "not on b")])):
        stage_sdists(demo, demo.root / job, checks, text=job)
        shutil.copytree(demo.root / job / "staging", demo.out / "staging" / job)
    with pytest.raises(RefusedError, match="not on b"):
        demo.deploy("1.1", "site")
    published = demo.deploy("1.1", "site", allow=["warnings"]).published
    assert [each.kind for each in published].count("sdist") == 2


@pytest.fixture
def library(tmp_path):
    """Its setup.py cythonizes, and nothing tells setuptools to pack the .pyx."""
    return write_files(provider.write_library(tmp_path / "library"), {"abipin.toml": CONFIG})


def build(library, *options, source=".", expect=0):
    words = ("build", "1.0.0", "--from", source, "--native", "--kind", "wheel", "--json")
    return json.loads(abipin(*words, *options, cwd=library, expect=expect).stdout)


def staged_sdists(out):
    return [file.path for file in OutputDir(out).staged() if file.entry.kind == "sdist"]


@pytest.mark.long
def test_a_checkouts_sdist_builds_holds_nothing_untracked_and_is_published_once(library):
    for words in (["init", "-q"], ["add", "."]):
        subprocess.run(["git", *words], cwd=library, check=True)
    write_files(library, {"tiny/secret.h": ""})
    assert "abipin added tiny/bindings/cyruntime.pyx." in "".join(build(library)["notes"])
    [sdist] = staged_sdists(library / "dist")
    with tarfile.open(sdist) as archive:
        names = [name.partition("/")[2] for name in archive.getnames()]
    assert "tiny/bindings/cyruntime.pyx" in names
    assert not [name for name in names if "secret" in name or name.startswith((".git", "dist"))]

    abipin("publish", cwd=library, expect=0)
    published = library / "dist/index/simple" / provider.NAME / SDIST
    assert sha256_of(published) == sha256_of(sdist)
    write_files(library, {"README.md": "A change after the release."})
    build(library)
    assert "Already published" in abipin("publish", cwd=library, expect=0).stdout

    build(library, "--out", "again", source=published)
    assert list(map(sha256_of, staged_sdists(library / "again"))) == [sha256_of(published)]


@pytest.mark.long
def test_an_sdist_that_does_not_build_is_refused_until_the_key_turns_it_off(library):
    setup = library / "setup.py"
    setup.write_text(f"open('flags.txt').close()\n{setup.read_text()}")
    write_files(library, {"flags.txt": ""})
    error = build(library, expect=1)["error"]
    assert f"{SDIST} failed 'sdist builds'" in error and "build.sdist = false" in error
    assert not staged_sdists(library / "dist")
    write_files(library, {"abipin.toml": f"{CONFIG}[build]\nsdist = false\n"})
    assert not [name for name in build(library)["staged"] if name.endswith(SDIST)]
