"""What users have stored has to open in every later release. The samples are never edited."""

from pathlib import Path

from abipin.abi.snapshot import encode_snapshot, load_snapshot
from abipin.config.load import load_project
from abipin.manifest import encode_manifest, read_manifest

HERE = Path(__file__).parent


def test_a_project_of_schema_1():
    project = load_project(HERE / "abipin-1.toml")
    assert project.provider.names == ("lib", "lib-core")
    assert [(str(each.version), each.kind) for each in project.breaks] == [
        ("1.2", "boundary"),
        ("1.6", "narrow"),
    ]
    assert project.lines["1"].sonames == {"libnative.so*": ("libnative.so.1",)}
    assert project.destinations["internal"].channel.kind == "s3"


def test_a_snapshot_of_schema_1_loses_nothing():
    sample = HERE / "snapshot-1.json"
    assert_holds(encode_snapshot(load_snapshot(sample)), sample)


def test_a_manifest_of_schema_1_loses_nothing():
    sample = HERE / "manifest-1.json"
    assert_holds(encode_manifest(read_manifest(sample)), sample)


def assert_holds(written, sample):
    """A later release may write more, but not less."""
    lines = {line.removesuffix(",") for line in written.decode().splitlines()}
    assert {line.removesuffix(",") for line in sample.read_text().splitlines()} <= lines
