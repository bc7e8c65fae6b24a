"""Packing a wheel as a conda package without a builder, for a channel that is thrown away."""

import hashlib
import io
import json
import tarfile
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from abipin.files import Contents, spooled
from abipin.packages.package import Artifact, Package
from abipin.platforms import Cell


def pack_wheel(
    wheel: Artifact, cell: Cell, depends: Sequence[str], channel: Path, host: Sequence[str] = ()
) -> Path:
    """Write the package into the cell's subdir of `channel`. `host` is what it was built with."""
    library = "Lib" if cell.platform.startswith("win") else f"lib/python{cell.python}"
    files = (
        (f"{library}/site-packages/{member.path}", spooled(member.chunks()))
        for member in wheel.members(set(wheel.site_files).__contains__)
    )
    return pack_files(wheel, cell, depends, channel, files, host)


def pack_files(
    release: Package,
    cell: Cell,
    depends: Sequence[str],
    channel: Path,
    files: Iterable[tuple[str, Contents]] = (),
    host: Sequence[str] = (),
) -> Path:
    """As `pack_wheel`, from paths in a prefix with their bytes. A metapackage has none."""
    from conda_package_streaming.create import conda_builder

    name, version = release.name, release.version
    build = f"py{cell.python.replace('.', '')}_0"
    index = {"name": name, "version": version, "build": build, "build_number": 0}
    index |= {"depends": depends, "subdir": cell.platform}
    stem, paths = f"{name}-{version}-{build}", []
    folder = channel / cell.platform
    folder.mkdir(parents=True, exist_ok=True)
    with conda_builder(stem, folder, compression_level=1, compression_threads=0) as tar:
        if isinstance(tar.fileobj, tempfile.SpooledTemporaryFile):
            tar.fileobj.rollover()  # or the whole package would be in memory, uncompressed
        for path, data in files:
            _add(tar, path, data)
            about = {"sha256": hashlib.sha256(data).hexdigest(), "size_in_bytes": len(data)}
            paths.append({"_path": path, "path_type": "hardlink", **about})
        if host:  # JSON is YAML too
            recipe = {"requirements": {"host": host}}
            _add(tar, "info/recipe/meta.yaml", json.dumps(recipe).encode())
        _add(tar, "info/index.json", json.dumps(index).encode())
        _add(tar, "info/paths.json", json.dumps({"paths": paths, "paths_version": 1}).encode())
    return folder / f"{stem}.conda"


def _add(tar: tarfile.TarFile, name: str, data: Contents) -> None:
    entry = tarfile.TarInfo(name)
    entry.size = len(data)
    tar.addfile(entry, io.BytesIO(data) if isinstance(data, bytes) else data)
