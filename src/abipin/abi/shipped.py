"""What a provider's files say without being imported: declarations, and library names."""

import re
import sys
from pathlib import Path

import msgspec

from abipin.abi.snapshot import Pxd
from abipin.artifacts import archives
from abipin.artifacts.artifact import Artifact
from abipin.files import scratch_folder
from abipin.process import environment_without_secrets, run

PXD_TIMEOUT = 180

_LIBRARY_FILE = re.compile(r"\.(so(\.\d+)*|pyd|dll|dylib)$")
_LIBRARY_ENDING = re.compile(rb"\.(?:so(?:(?:\.\d+)+|(?![a-z_]))|dll|DLL|dylib)")
_LIBRARY_STEM = re.compile(rb"[\w+-]+(?:\.\d+)*$")


def is_cython_source(site_path: str) -> bool:
    """What a consumer's compile may read."""
    return site_path.endswith((".pxd", ".pxi", ".h", ".hpp", "__init__.py"))


def read_pxds(artifact: Artifact) -> dict[str, Pxd]:
    paths = [path for path in artifact.site_files if path.endswith(".pxd")]
    if not paths:
        return {}
    with scratch_folder() as folder:
        archives.unpack_site(artifact.path, folder, is_cython_source)
        command: list[str | Path] = [sys.executable, "-P", "-m", "abipin.abi.pxd", folder]
        done = run(command, env=environment_without_secrets(), timeout=PXD_TIMEOUT)
    if done.ok:
        return msgspec.json.decode(done.stdout, type=dict[str, Pxd])
    modules = (path.removesuffix(".pxd").removesuffix("/__init__") for path in paths)
    return {name.replace("/", "."): Pxd(error=f"Cython's parser {done.ending}") for name in modules}


def read_library_names(artifact: Artifact) -> dict[str, tuple[str, ...]]:
    """By plain strings, which take in the dynamic section's. No machine code is decoded."""
    modules = {path: name for name, path in artifact.extension_modules.items()}
    found = {}
    for member in archives.members(artifact.path):
        if member.site_path and _LIBRARY_FILE.search(member.site_path):
            own_name = member.site_path.rpartition("/")[2]
            names = {name for name in library_names(member.read()) if not own_name.endswith(name)}
            found[modules.get(member.site_path, member.site_path)] = tuple(sorted(names))
    return dict(sorted(found.items()))


def library_names(binary: bytes) -> set[str]:
    names = set()
    for ending in _LIBRARY_ENDING.finditer(binary):
        if stem := _LIBRARY_STEM.search(binary[max(0, ending.start() - 80) : ending.start()]):
            name = (stem[0] + ending[0]).decode()
            if ending[0].lower() == b".dll":
                names.add(name)
            elif "lib" in name:  # Cython packs its strings end to end, so text may come before
                names.add(name[name.index("lib") :])
    return names
