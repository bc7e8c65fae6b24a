import json
import shutil

import pytest

from abipin.artifacts.artifact import open_artifact
from abipin.errors import AbipinError, RefusedError
from abipin.manifest import Check, read_manifest
from abipin.publish import staging
from publish_support import HOST, PASSED, make_conda, make_wheel


def test_staging_shows_nothing_to_readers(demo):
    demo.stage("1.1")
    assert [path.name for path in demo.out.iterdir()] == ["staging"]


def test_find_gives_the_latest_intact_build(demo):
    demo.stage("1.1")
    demo.stage("1.1", number=1)
    found = staging.find(demo.out, "conda", "demo-bindings", "v1.1.0", HOST)
    assert (found.entry.build_number, found.entry.checks) == (1, PASSED)
    found.path.write_bytes(b"cut")
    assert staging.find(demo.out, "conda", "demo-bindings", "1.1", HOST).entry.build_number == 0


def test_published_files_are_found_without_staging(demo):
    demo.release("1.1")
    shutil.rmtree(demo.out / "staging")
    assert staging.find(demo.out, "wheel", "demo", "1.1", HOST).path.is_relative_to(demo.simple)


def test_folders_of_several_runners_merge(demo, tmp_path):
    for runner in ("a", "b"):
        demo.stage("1.1", [Check(runner, "passed")], out=tmp_path / runner)
    rebuilt = make_conda(tmp_path, "demo", "1.1", ["demo-bindings 1.1"], "noarch")
    staging.stage(tmp_path / "b", open_artifact(rebuilt), PASSED)
    for runner in ("a", "b"):
        shutil.copytree(tmp_path / runner / "staging", demo.out / "staging" / runner)
    checks = [[check.name for check in each.checks] for each in demo.deploy("1.1").published]
    assert checks == [["a", "b"], ["a", "b"], ["a", "b"], ["a"]]


def test_two_runners_may_not_disagree_on_a_wheel(demo, tmp_path):
    for runner in ("a", "b"):
        wheel = make_wheel(tmp_path, "demo-bindings", "1.1", content=f"# {runner}")
        staging.stage(tmp_path / runner, open_artifact(wheel), PASSED)
        shutil.copytree(tmp_path / runner / "staging", demo.out / "staging" / runner)
    with pytest.raises(RefusedError, match="differ; remove one"):
        staging.staged(demo.out)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:100], "not a valid manifest"),
        (lambda text: json.dumps({"schema": 2, "entries": {}}), "upgrade abipin"),
        (lambda text: text.replace('"filename": "', '"filename": "../'), "filename"),
    ],
)
def test_a_bad_manifest_is_named(demo, spoil, message):
    demo.release("1.1")
    path = demo.out / "manifest.json"
    path.write_text(spoil(path.read_text()))
    with pytest.raises(AbipinError, match=f"manifest.json.*{message}"):
        read_manifest(path)
