"""Staging and publishing the snapshot of each file that holds binaries."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from abipin.artifacts.artifact import Artifact
from abipin.compat.published import FOLDER, snapshot_name
from abipin.contracts.snapshot import Snapshot, encode_snapshot
from abipin.files import write_atomic
from abipin.manifest import Entry
from abipin.publish.backends.base import OwnedChannel
from abipin.publish.destination import Destination
from abipin.publish.outdir import OutputDir


def stage_snapshot(out: OutputDir, artifact: Artifact, snapshots: Sequence[Snapshot]) -> None:
    """Stage a file's snapshot, from the cell's gated ones: its own, or else its wheel's."""
    gated = next((each for each in snapshots if each.sha256 == artifact.sha256), snapshots[0])
    if gated.sha256 != artifact.sha256:
        # What other contracts read depends on where a package puts things, and needs no import.
        own = {"filename": artifact.filename, "sha256": artifact.sha256, "contracts": {}}
        gated = replace(gated, run_exports=artifact.run_exports(), **own)
    write_atomic(out.staging / FOLDER / snapshot_name(artifact.sha256), encode_snapshot(gated))


def publish_snapshots(destination: Destination, entries: Iterable[Entry]) -> None:
    """Put them in the destination's channel, or, where that takes only packages, in its folder."""
    staged = {path.name: path for path in destination.out.staging.rglob(f"{FOLDER}/*.json")}
    for entry in entries:
        if path := staged.get(snapshot_name(entry.sha256)):
            channel = destination.channel_for(entry.version)
            if isinstance(channel, OwnedChannel):
                channel.put(f"{FOLDER}/{path.name}", path.read_bytes())
            else:
                write_atomic(destination.home / FOLDER / path.name, path.read_bytes())
