"""Staging and publishing the snapshot of each file that holds binaries."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from abipin.contracts import capable
from abipin.contracts.capabilities import ImportsProvider
from abipin.files import write_atomic
from abipin.manifest import Entry
from abipin.packages.package import Artifact
from abipin.packages.snapshot import Snapshot, encode_snapshot
from abipin.publish.backends.base import OwnedChannel
from abipin.publish.destination import Destination
from abipin.publish.outdir import OutputDir
from abipin.sources.published_snapshots import FOLDER, snapshot_name


def stage_snapshot(out: OutputDir, artifact: Artifact, snapshots: Sequence[Snapshot]) -> None:
    """Stage a file's snapshot, from the cell's gated ones: its own, or else its wheel's."""
    gated = next((each for each in snapshots if each.sha256 == artifact.sha256), snapshots[0])
    if gated.sha256 != artifact.sha256:
        # What other contracts read depends on where a package puts things, and needs no import.
        imported = (contract.name for contract in capable(ImportsProvider, gated.offers))
        offers = {name: gated.offers[name] for name in imported}
        own = {"filename": artifact.filename, "sha256": artifact.sha256, "offers": offers}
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
