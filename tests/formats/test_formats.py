"""What users have stored has to open in every later release. The samples are never edited."""

import json
from pathlib import Path

import pytest

from abipin.config.load import load_project
from abipin.contracts.cython import Cython, modules_of
from abipin.contracts.cython.model import Modules
from abipin.manifest import decode_manifest, encode_manifest, read_manifest
from abipin.manifest.served import instruction_digest
from abipin.packages.snapshot import Snapshot, decode_snapshot, encode_snapshot, load_snapshot
from support import only_recorded_keys

DIGEST = "01c55e93934316a455a2900e5ecc8838e0f5df8a54fc5eb49550763f8fcc2c81"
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
    written = json.loads(encode_manifest(read_manifest(sample)))
    assert_holds(json.dumps(written | {"schema": 1}), sample)


def test_a_manifest_of_schema_1_gives_its_packages_run_exports():
    manifest = json.loads((HERE / "manifest-1.json").read_text())
    pins = {"name": "pins", "status": "passed", "detail": "lib >=1,<2.0a0; lib-core >=1,<2.0a0"}
    manifest["entries"][0]["checks"].append(pins)
    [entry, *_] = decode_manifest(json.dumps(manifest), "sample").entries
    assert entry.run_exports == ("lib >=1,<2.0a0", "lib-core >=1,<2.0a0")
    assert not entry.lacks_exports(["lib-core >=1,<2.0a0"])
    assert entry.lacks_exports(["lib-core >=1,<1.2a0"])


def test_a_manifest_of_schema_2_loses_nothing():
    sample = HERE / "manifest-2.json"
    assert_holds(encode_manifest(read_manifest(sample)), sample)


def test_the_digest_of_an_instruction_never_changes():
    instruction = {"depends": ["lib >=1,<1.2a0", "é"], "constrains": None}
    assert instruction_digest(instruction) == DIGEST


def test_the_comparison_notices_swapped_modules():
    sample = HERE / "snapshot-1.json"
    snapshot = json.loads(sample.read_text())
    snapshot["modules"] = dict(
        zip(snapshot["modules"], reversed(snapshot["modules"].values()), strict=True)
    )
    with pytest.raises(AssertionError):
        assert_holds(json.dumps(snapshot), sample)


def assert_holds(written, sample):
    """A later release may write more fields, but each of the sample's in its place."""
    stored = json.loads(sample.read_text())
    assert only_recorded_keys(json.loads(written), stored) == stored


def test_a_saved_snapshot_keeps_every_field_of_cythons_offer():
    offer = Modules(headers={"toy/toy.h": "struct S;"}, default_clause="noexcept")
    taken = Cython().store(Snapshot("toy", "1", "3.11", "linux-64"), offer)
    assert modules_of(decode_snapshot(encode_snapshot(taken), "saved")) == modules_of(taken)
