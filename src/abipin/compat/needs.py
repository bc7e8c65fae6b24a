"""Reading what a consumer needs, under every contract. None of its code runs.

Run as a module, this is the child process of `read_apart`.
"""

import os
import pickle
import re
import sys
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import msgspec

from abipin.artifacts.archives import MAX_MEMBER_BYTES
from abipin.artifacts.artifact import Artifact, open_artifact
from abipin.artifacts.refs import Selection, resolve
from abipin.cache import cache_get, cache_key, cache_put
from abipin.compat.declared import declared_pins
from abipin.compat.pair import Consumer
from abipin.compat.workers import Workers
from abipin.config.model import NO_PROJECT, Project
from abipin.contracts import CONTRACTS
from abipin.contracts.base import Binary
from abipin.contracts.needs import Needs, Unread, merge
from abipin.errors import AbipinError
from abipin.files import scratch_folder, sha256_of
from abipin.platforms import host_platform, host_python
from abipin.process import run
from abipin.progress import Progress, silent

READ_TIMEOUT = 900

_BATCHES_PER_CORE = 2
_NOT_CPYTHON = re.compile(r"([\w/]+)\.(?:pypy|graalpy|pyston)[\w-]*\.(?:so|pyd)$")
NOT_DECODED = "provider.decode is false for it, so its machine code is never decoded"


class ReadJob(msgspec.Struct, frozen=True):
    """A package file, or with `module` one installed extension module."""

    path: str
    module: str | None = None


def open_consumer(ref: str, selection: Selection) -> Artifact:
    """The package behind `ref`. A universal wheel is taken as one for the chosen platform."""
    consumer = resolve(ref, selection)
    if "universal2" in consumer.path.name and selection.subdir.startswith("osx-"):
        return msgspec.structs.replace(consumer, platform=selection.subdir)
    return consumer


def as_consumer(artifact: Artifact, needs: Needs) -> Consumer:
    pins = declared_pins(artifact, artifact.python or host_python())
    place = (artifact.platform, artifact.python, artifact.or_later)
    return Consumer(artifact.name, *place, needs, tuple(pin.name for pin in pins))


def read_needs(
    artifact: Artifact, project: Project = NO_PROJECT, progress: Progress = silent
) -> Needs:
    """The needs of every extension module in a package, but for those on its own modules."""
    modules = artifact.extension_modules
    if not project.may_decode(artifact.name):
        return all_unread(modules, NOT_DECODED)
    if foreign := [found[1] for path in artifact.site_files if (found := _NOT_CPYTHON.match(path))]:
        return all_unread(
            (stem.replace("/", ".") for stem in foreign), "it is not built for CPython"
        )
    if not modules:
        return Needs()
    key = needs_key(artifact.sha256, artifact.platform)
    if known := cache_get("needs", key, Needs):
        return known
    names = {path: name for name, path in modules.items()}
    own, parts = {*modules, *artifact.python_modules}, []
    for path, data in artifact.read_files(names.get):
        progress(f"reading {names[path]}")
        parts.append(read_binary(Binary(names[path], data, artifact.platform, own)))
    needs = merge(parts, own)
    requires = artifact.requires if needs.variants else ()
    return cache_put("needs", key, msgspec.structs.replace(needs, requires=requires))


def read_file_needs(path: Path, module: str) -> Needs:
    """The needs of one installed extension module, those on its own package included."""
    try:
        if path.stat().st_size > MAX_MEMBER_BYTES:
            return all_unread([module], f"it is over the limit of {MAX_MEMBER_BYTES:,} bytes")
        key = needs_key(sha256_of(path), module)
        if known := cache_get("needs", key, Needs):
            return known
        data = path.read_bytes()
    except OSError as error:
        return all_unread([module], f"{path}: {error.strerror}")
    return cache_put("needs", key, read_binary(Binary(module, data, host_platform())))


def read_binary(binary: Binary) -> Needs:
    """Ask every contract what one module needs."""
    parts, replace = [Needs(modules=(binary.module,))], msgspec.structs.replace
    for contract in CONTRACTS:
        found = contract.needs(binary)
        needs = (replace(n, contract=contract.name, used_by=(binary.module,)) for n in found.needs)
        unread = (replace(each, contract=contract.name) for each in found.unread)
        parts.append(replace(found, needs=tuple(needs), unread=tuple(unread)))
    return merge(parts)


def needs_key(*parts: str) -> str:
    """A cache key that changes with the contracts."""
    return cache_key([(each.name, each.version) for each in CONTRACTS], *parts)


def all_unread(modules: Iterable[str], reason: str) -> Needs:
    names = tuple(modules)
    return Needs((), names, tuple(Unread(name, reason) for name in names))


def read_apart(jobs: Sequence[ReadJob]) -> list[Needs]:
    """Read in a child process, where a crash or a stall harms nothing."""
    with scratch_folder() as folder:
        # The child gets this process's contracts, and the path to import them by.
        (folder / "jobs").write_bytes(pickle.dumps((CONTRACTS, msgspec.json.encode(jobs))))
        env = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        command = [sys.executable, "-P", "-m", "abipin.compat.needs", str(folder / "jobs")]
        done = run(command, env=env, timeout=READ_TIMEOUT)
    if not done.ok:
        raise AbipinError(f"the reader {done.ending} ({done.last_line})")
    return msgspec.json.decode(done.stdout, type=list[Needs])


def read_modules(jobs: Sequence[ReadJob], workers: Workers) -> dict[ReadJob, Needs]:
    """Read on all cores: in a few batches, since starting a reader costs more than most modules."""
    count = min(len(jobs), _BATCHES_PER_CORE * (os.cpu_count() or 1))
    batches = [tuple(jobs[start::count]) for start in range(count)]
    results = workers.run("Reading extension modules", {b: partial(read_apart, b) for b in batches})
    needs: dict[ReadJob, Needs] = {}
    for batch, found in results.items():
        if isinstance(found, AbipinError):
            found = [all_unread([each.module or each.path], str(found)) for each in batch]
        needs |= dict(zip(batch, found, strict=True))
    return needs


def _read_jobs(file: Path) -> list[Needs]:
    CONTRACTS[:], encoded = pickle.loads(file.read_bytes())
    return [
        read_file_needs(Path(job.path), job.module)
        if job.module
        else read_needs(open_artifact(Path(job.path)))
        for job in msgspec.json.decode(encoded, type=list[ReadJob])
    ]


if __name__ == "__main__":
    sys.stdout.buffer.write(msgspec.json.encode(_read_jobs(Path(sys.argv[1]))))
