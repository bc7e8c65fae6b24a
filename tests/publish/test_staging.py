import json
import shutil

import pytest

from abipin.errors import AbipinError, RefusedError
from abipin.manifest import Check, read_manifest
from abipin.packages.package import open_artifact
from abipin.publish.outdir import OutputDir
from support.publishing import PASSED, make_conda, make_wheel


def test_staging_shows_nothing_to_readers(demo):
    demo.stage("1.1")
    assert [path.name for path in demo.out.iterdir()] == ["staging"]


def test_a_file_that_is_not_intact_is_not_taken(demo):
    file = demo.stage("1.1")[2]
    assert OutputDir(demo.out).copy_of(file.entry).path == file.path
    file.path.write_bytes(b"cut")
    assert OutputDir(demo.out).copy_of(file.entry) is None


def test_published_files_are_found_without_staging(demo):
    wheel = demo.release("1.1").published[0]
    shutil.rmtree(demo.out / "staging")
    assert OutputDir(demo.out).copy_of(wheel).path.is_relative_to(demo.simple)


def test_folders_of_several_runners_merge(demo, tmp_path):
    for runner in ("a", "b"):
        demo.stage("1.1", [Check(runner, "passed")], out=tmp_path / runner)
    rebuilt = make_conda(tmp_path, "demo", "1.1", ["demo-bindings 1.1"], "noarch")
    OutputDir(tmp_path / "b").stage(open_artifact(rebuilt), PASSED)
    for runner in ("a", "b"):
        shutil.copytree(tmp_path / runner / "staging", demo.out / "staging" / runner)
    checks = [[check.name for check in each.checks] for each in demo.deploy("1.1").published]
    assert checks == [["a", "b"], ["a", "b"], ["a", "b"], ["a"]]


def test_two_runners_may_not_disagree_on_a_wheel(demo, tmp_path):
    for runner in ("a", "b"):
        wheel = make_wheel(tmp_path, "demo-bindings", "1.1", content=f"# {runner}")
        OutputDir(tmp_path / runner).stage(open_artifact(wheel), PASSED)
        shutil.copytree(tmp_path / runner / "staging", demo.out / "staging" / runner)
    with pytest.raises(RefusedError, match="differ; remove one"):
        OutputDir(demo.out).staged()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:100], "not a valid manifest"),
        (lambda text: json.dumps({"schema": 3, "entries": {}}), "upgrade abipin"),
        (lambda text: text.replace('"filename": "', '"filename": "../'), "filename"),
    ],
)
def test_a_bad_manifest_is_named(demo, spoil, message):
    demo.release("1.1")
    path = demo.out / "manifest.json"
    path.write_text(spoil(path.read_text()))
    with pytest.raises(AbipinError, match=f"manifest.json.*{message}"):
        read_manifest(path)
