"""Making one file of the copies of an abi3 wheel that several machines have built."""

import shutil

from packaging.version import Version

from abipin.errors import RefusedError
from abipin.files import scratch_folder
from abipin.platforms import NOARCH, Cell, python_order
from abipin.publish.destination import Destination
from abipin.publish.outdir import pythons_tried
from abipin.publish.upload import gated_files
from abipin.toolchain.runners import can_run


def try_in_every_cell(destination: Destination, version: Version) -> None:
    """Try the copy that will be published in the cells that have tried only their own."""
    copies = destination.out.copies(version)
    for file in destination.out.staged(version):
        entry = file.entry
        if entry.kind != "wheel" or entry.platform == NOARCH:
            continue
        namesakes = (each.entry for each in copies if each.entry.key == entry.key)
        pythons = sorted(set().union(*map(pythons_tried, namesakes)), key=python_order)
        cells = [Cell(entry.platform, each) for each in pythons if each not in pythons_tried(entry)]
        if not cells:
            continue
        if not can_run(entry.platform):
            named = " ".join(f"--python {python}" for python in pythons)
            raise RefusedError(
                f"{entry.filename}: several cells built a copy, and none was tried in them all",
                f"build them in one job on {entry.platform}: abipin build {version} {named}",
            )
        gated_files(destination, version)  # raises if the file has changed since
        # These are slow to import, and most runs of `publish` build nothing.
        from abipin.pipeline.cell import BuildOptions
        from abipin.pipeline.prepare import prepare

        options = BuildOptions(kinds=("wheel",), cells=tuple(cells))
        with scratch_folder() as folder:
            shutil.copyfile(file.path, folder / entry.filename)
            prepared = prepare(destination, version, folder, (), options)
        if prepared.refusal:
            raise prepared.refusal
