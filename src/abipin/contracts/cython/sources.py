"""A provider's .pxd files: which of them a question needs, each parsed once."""

import hashlib
import re
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache
from itertools import accumulate

import msgspec

from abipin.cache import cache_get, cache_key, cache_put
from abipin.contracts.cython.model import Pxd
from abipin.files import scratch_folder
from abipin.packages.package import LocalPackage
from abipin.process import environment_without_secrets, run

PXD_TIMEOUT = 180

_PARSED_FORMAT = 4
_ENDING = re.compile(r"(\.cython-\d+)?\.pxd$")
_CIMPORT = re.compile(r"(?:\bfrom\s+([\w.]+)\s+)?\bcimport\b((?:[^\n(#;]|\([^)]*\))*)")
_INCLUDE = re.compile(rb"\binclude\s*\w?[\"']+(?:[^\"'\n]*/)?([^\"'\n]+)")


def is_cython_source(site_path: str) -> bool:
    """What a consumer's compile may read."""
    return site_path.endswith((".pxd", ".pxi", ".h", ".hpp", "__init__.py"))


def read_pxds(package: LocalPackage, wanted: Collection[str] | None = None) -> dict[str, Pxd]:
    """The declarations of every module, or of the `wanted` ones and all that they may cimport."""
    # Cython prefers `x.cython-30.pxd` to `x.pxd`, so that one comes last.
    listed = sorted(filter(_is_pxd, package.site_files), key=lambda path: (path.count("."), path))
    paths = dict(sorted({module_of(path): path for path in listed}.items()))
    if not paths:
        return {}
    files = dict(package.read_files(is_cython_source))
    texts = cache(lambda name: _with_includes(paths[name], files))
    if wanted is not None:
        # A module that has lost its .pxd may use the types of any other.
        shipped = {*package.extension_modules, *package.python_modules}.intersection(wanted)
        if shipped <= paths.keys():
            paths = {name: paths[name] for name in _reached(wanted, paths, texts)}
    digests = {name: hashlib.sha256(texts(name)).hexdigest() for name in paths}
    keys = {name: cache_key(_PARSED_FORMAT, path, digests[name]) for name, path in paths.items()}
    found = {name: pxd for name in paths if (pxd := cache_get("offers", keys[name], Pxd))}
    for name, pxd in _parse({n: p for n, p in paths.items() if n not in found}, files).items():
        found[name] = pxd if pxd.error else cache_put("offers", keys[name], pxd)
    return {name: found[name] for name in paths}


def _is_pxd(path: str) -> bool:
    return path.endswith(".pxd") and all(map(str.isidentifier, _ENDING.sub("", path).split("/")))


def module_of(path: str) -> str:
    """The module that the .pxd at this path declares."""
    return _ENDING.sub("", path).removesuffix("/__init__").replace("/", ".")


def _with_includes(path: str, files: Mapping[str, bytes]) -> bytes:
    """A file's text, then that of each file which has the name of one that it includes."""
    read = [path]
    for each in read:  # which grows
        names = {name.decode(errors="replace") for name in _INCLUDE.findall(files[each])}
        read += [p for p in sorted(files) if p.rpartition("/")[2] in names and p not in read]
    return b"\n".join(files[each] for each in read)


def _reached(
    wanted: Collection[str], paths: Mapping[str, str], text_of: Callable[[str], bytes]
) -> list[str]:
    """The wanted modules, and those that their cimports lead to."""
    reached = [name for name in paths if name in wanted]
    for name in reached:  # which grows
        text = re.sub(r"\\\r?\n", " ", text_of(name).decode(errors="replace"))
        named = set(_cimported(text, paths[name].split("/")[:-1]))
        reached += [each for each in paths if each in named and each not in reached]
    return sorted(reached)


def _cimported(text: str, package: list[str]) -> Iterator[str]:
    """Each name in a cimport that may be a module's, with the packages that it lies in."""
    for source, listed in _CIMPORT.findall(text):
        dots = len(source) - len(source.lstrip("."))
        start = package[: len(package) + 1 - dots] if dots else []
        start = [*start, *filter(None, source.split("."))]
        for name in ("*", *re.findall(r"[\w.]+", listed)):
            yield from accumulate([*start, *name.split(".")], "{}.{}".format)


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
