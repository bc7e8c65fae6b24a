"""A provider's .pxd files: which of them a question needs, each parsed once."""

import hashlib
import re
import sys
from collections.abc import Collection, Mapping

import msgspec

from abipin.cache import cache_get, cache_key, cache_put
from abipin.contracts.base import Package
from abipin.contracts.snapshot import Pxd
from abipin.files import scratch_folder
from abipin.process import environment_without_secrets, run

PXD_TIMEOUT = 180

_PARSED_FORMAT = 1
_CIMPORT = re.compile(rb"^.*\bcimport\b(?:[^\n(\\]|\\\s*|\([^)]*\))*", re.M)
_INCLUDE = re.compile(rb"\binclude\s*\w?[\"']")


def is_cython_source(site_path: str) -> bool:
    """What a consumer's compile may read."""
    return site_path.endswith((".pxd", ".pxi", ".h", ".hpp", "__init__.py"))


def read_pxds(package: Package, wanted: Collection[str] | None = None) -> dict[str, Pxd]:
    """The declarations of every module, or of the `wanted` ones and all that they may cimport."""
    paths = {module_of(path): path for path in sorted(package.site_files) if _is_pxd(path)}
    if not paths:
        return {}
    files = dict(package.read_files(is_cython_source))
    if wanted is not None:
        # A module that has lost its .pxd may use the types of any other.
        shipped = {*package.extension_modules, *package.python_modules}.intersection(wanted)
        if shipped <= paths.keys():
            paths = {name: paths[name] for name in _reached(wanted, paths, files)}
    whole = cache_key([(path, _digest(data)) for path, data in sorted(files.items())])
    keys = {
        name: cache_key(_PARSED_FORMAT, path, whole if _INCLUDE.search(data) else _digest(data))
        for name, path in paths.items()
        for data in [files[path]]
    }
    found = {name: pxd for name in paths if (pxd := cache_get("offers", keys[name], Pxd))}
    for name, pxd in _parse({n: p for n, p in paths.items() if n not in found}, files).items():
        found[name] = pxd if pxd.error else cache_put("offers", keys[name], pxd)
    return {name: found[name] for name in paths}


def _is_pxd(path: str) -> bool:
    return path.endswith(".pxd") and all(map(str.isidentifier, path[:-4].split("/")))


def module_of(path: str) -> str:
    return path.removesuffix(".pxd").removesuffix("/__init__").replace("/", ".")


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _reached(
    wanted: Collection[str], paths: Mapping[str, str], files: Mapping[str, bytes]
) -> list[str]:
    """The wanted modules, and each whose last name stands in a cimport of one that is reached."""
    included = b"\n".join(data for path, data in files.items() if path.endswith(".pxi"))
    reached = {name for name in paths if name in wanted}
    pending = list(reached)
    while pending:
        name = pending.pop()
        text = files[paths[name]]
        if _INCLUDE.search(text):
            text += b"\n" + included
        statements = b" ".join(_CIMPORT.findall(text)).decode(errors="replace")
        words = set(re.findall(r"\w+", statements))
        words.update(name.split(".") if "from ." in statements else ())
        more = {each for each in paths if each.rpartition(".")[2] in words} - reached
        reached |= more
        pending += more
    return [name for name in paths if name in reached]


def _parse(paths: Mapping[str, str], files: Mapping[str, bytes]) -> dict[str, Pxd]:
    if not paths:
        return {}
    with scratch_folder() as folder:
        for path, data in files.items():
            (folder / "root" / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / "root" / path).write_bytes(data)
        (folder / "paths").write_bytes(msgspec.json.encode(paths))
        command = [sys.executable, "-P", "-m", "abipin.contracts.cython.pxd", str(folder)]
        done = run(command, env=environment_without_secrets(), timeout=PXD_TIMEOUT)
    if done.ok:
        return msgspec.json.decode(done.stdout, type=dict[str, Pxd])
    return dict.fromkeys(paths, Pxd(error=f"Cython's parser {done.ending}"))
