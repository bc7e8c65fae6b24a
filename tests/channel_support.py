"""Small real conda packages, and repodata for them."""

import io
import json
import tarfile
import zipfile

import zstandard

from abipin.patches.repodata import no_instructions, section_of


def record(name, version="1.0", depends=(), build="0", subdir="linux-64", **fields):
    return {
        "name": name,
        "version": version,
        "build": build,
        "build_number": 0,
        "depends": list(depends),
        "subdir": subdir,
        "timestamp": 1_660_000_000_000,
        **fields,
    }


def filename_of(record, ending=".conda"):
    return "{name}-{version}-{build}".format(**record) + ending


def repodata_of(*records):
    return {"packages": {}, "packages.conda": {filename_of(each): each for each in records}}


def instructions_for(changes=None, **lists):
    instructions = {**no_instructions(), **lists}
    for filename, changed in (changes or {}).items():
        instructions[section_of(filename)][filename] = changed
    return instructions


def tar_of(members, mode="w"):
    """`members` maps each name to its bytes."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def _tar(documents, mode="w"):
    return tar_of({name: json.dumps(each).encode() for name, each in documents.items()}, mode)


def add_package(channel, record, ending=".conda", run_exports=None):
    """Write a package without files into the record's subdir of `channel`."""
    info = {"info/index.json": record, "info/paths.json": {"paths": [], "paths_version": 1}}
    if run_exports:
        info["info/run_exports.json"] = run_exports
    path = channel / record["subdir"] / filename_of(record, ending)
    path.parent.mkdir(parents=True, exist_ok=True)
    if ending == ".tar.bz2":
        path.write_bytes(_tar(info, "w:bz2"))
        return path
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("metadata.json", '{"conda_pkg_format_version": 2}')
        archive.writestr(f"pkg-{path.stem}.tar.zst", zstandard.compress(_tar({})))
        archive.writestr(f"info-{path.stem}.tar.zst", zstandard.compress(_tar(info)))
    return path
