"""The files of a GitHub Release, and the step that hands them to `gh`."""

import json
import shutil
import subprocess

import pytest
import yaml
from packaging.version import Version

from abipin.building.source_archive import write_source_archive
from abipin.errors import AbipinError
from abipin.files import sha256_of
from abipin.findings import Finding
from abipin.manifest import Check
from abipin.pipeline.draft import write_draft
from abipin.progress import AbipinWarning
from support import ROOT, gh, not_on_windows
from support.actions import git, shell
from support.packages import write_files
from support.publishing import StubProject

pytestmark = not_on_windows("the step is a shell script, and the source has a link")


def committed(folder, files):
    write_files(folder, files)
    git(folder, "init", "-q")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "Start")
    return folder


@pytest.mark.parametrize("ending", ["tar.gz", "tar.xz", "zip"])
def test_an_archive_holds_what_is_committed_with_its_submodules(tmp_path, ending):
    library = committed(tmp_path / "library", {"inner.h": ""})
    files = {"src/version.txt": "$Format:%s$", "src/.gitattributes": "*.txt export-subst"}
    checkout = committed(tmp_path / "checkout", files)
    git(checkout, "-c", "protocol.file.allow=always", "submodule", "-q", "add", library, "src/sub")
    git(checkout, "commit", "-qm", "Release")
    (checkout / "src/secret").write_text("not committed")
    for folder in (".", "src"):
        first, second = (tmp_path / each / f"demo-v1.{ending}" for each in ("first", "second"))
        write_source_archive(checkout / folder, first)
        write_source_archive(checkout / folder, second)
        assert sha256_of(first) == sha256_of(second)
        shutil.unpack_archive(first, tmp_path / f"from{folder}")
        source = tmp_path / f"from{folder}/demo-v1" / ("src" if folder == "." else "")
        assert (source / "sub/inner.h").is_file() and not (source / "secret").exists()
    assert (tmp_path / "from./demo-v1/src/version.txt").read_text() == "Release"


def test_a_folder_that_is_no_checkout_is_named(tmp_path):
    with pytest.raises(AbipinError, match="git cannot archive it"):
        write_source_archive(tmp_path, tmp_path / "demo.tar.gz")


def test_a_draft_lists_the_breaks_and_pins_beside_the_archive_that_source_url_names(tmp_path):
    demo = StubProject(tmp_path / "demo")
    demo.configure('[build]\nsource_url = "https://example.org/v{version}/demo-v{version}.tar.gz"')
    demo.release("1.1")
    demo.add_user()
    change = Finding("signature-changed", "break", "demo.core", "copy", accepted=True)
    demo.stage("1.2", [Check("abi", "passed", "One change.", (change,))])
    source = committed(tmp_path / "source", {"pyproject.toml": ""})

    draft = write_draft(demo.destination(), Version("1.2"), str(source))
    names = [path.name for path in draft.assets]
    assert names == ["demo-v1.2.tar.gz", "demo-v1.2.tar.gz.sha256sum", "report.html"]
    subprocess.run(["sha256sum", "--check", names[1]], cwd=draft.assets[1].parent, check=True)
    notes = draft.notes.read_text()
    for text in (
        "**A boundary at 1.2.** Every signature changed.",
        "- `demo.core.copy`: signature-changed",
        "demo-bindings >=1.2,<2.0a0",
        "demo-bindings>=1.2,<2\n",
        "user-1.0",
    ):
        assert text in notes
    assert "One change." in draft.assets[2].read_text()
    assert not list(demo.channel.glob("*/demo-1.2*"))

    with pytest.warns(AbipinWarning, match=r"no source archive.*--from"):
        from_wheels = write_draft(demo.destination(), Version("1.2"), "index")
    assert [path.name for path in from_wheels.assets] == ["report.html"]


def test_a_rerun_keeps_what_a_person_wrote_and_a_published_release(tmp_path):
    [step] = yaml.safe_load((ROOT / ".github/actions/draft/action.yml").read_text())["runs"][
        "steps"
    ]
    env = gh.install(tmp_path / "github") | {"COMMIT": "abc", "GH_REPO": "a/b", "GH_TOKEN": "t"}
    record = tmp_path / "github/v1.2rc1/release.json"

    def run(text, **changes):
        """Change the release as a person would, then draft it with `text` in each file."""
        if changes:
            record.write_text(json.dumps(json.loads(record.read_text()) | changes))
        draft = {"tag": "v1.2rc1", "title": "demo 1.2rc1", "prerelease": True}
        files = {"draft.json": json.dumps(draft), "draft/notes.md": text, "draft/assets/a": text}
        write_files(tmp_path / "dist", files)
        done = shell(step["run"], tmp_path, env)
        assert done.returncode == 0, done.stderr
        assert (record.parent / "assets/a").read_text() in json.loads(record.read_text())["body"]
        return json.loads(record.read_text())

    first = run("first")
    assert first["isDraft"] and first["isPrerelease"] and first["name"] == "demo 1.2rc1"
    body = run("second & `more`", body=f"Hello.\n{first['body']}Thanks.")["body"]
    assert body == "Hello.\n<!-- abipin -->\nsecond & `more`\n<!-- /abipin -->\nThanks.\n"
    assert run("third", body="Mine.")["body"].startswith("Mine.\n\n<!-- abipin -->\nthird")
    assert "third" in run("fourth", isDraft=False)["body"]

    refused = shell(step["run"], tmp_path, env | {"GH_TOKEN": ""})
    assert refused.returncode == 1 and "set GH_TOKEN" in refused.stderr
