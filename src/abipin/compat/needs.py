"""Reading what a consumer needs, under every contract. None of its code runs.

Run as a module, this is the child process of `read_apart`.
"""

import dataclasses
import gc
import os
import pickle
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from abipin.binary.linkage import Linkage
from abipin.cache import cache_get, cache_key, cache_put
from abipin.compat.judge import Consumer
from abipin.config.model import NO_PROJECT, Project
from abipin.contracts import CONTRACTS, capable, chosen
from abipin.contracts.base import Contract
from abipin.contracts.capabilities import Binary, ReadsBinaries, ReadsPackages
from abipin.contracts.linked import Linked
from abipin.contracts.needs import Needs, Unread, merge
from abipin.errors import AbipinError
from abipin.files import scratch_folder, sha256_of
from abipin.packages.archives import MAX_MEMBER_BYTES
from abipin.packages.build_record import host_of
from abipin.packages.package import Artifact, LocalPackage, open_artifact
from abipin.platforms import host_platform
from abipin.process import run
from abipin.progress import progress
from abipin.sources.refs import Selection, resolve
from abipin.workers import Workers

READ_TIMEOUT = 900

_NOT_CPYTHON = re.compile(r"([\w/]+)\.(?:pypy|graalpy|pyston)[\w-]*\.(?:so|pyd)$")
NOT_DECODED = "provider.decode is false for it, so its machine code is never decoded"


class ReadJob(msgspec.Struct, frozen=True):
    """A package file, or with `module` one installed binary."""

    path: str
    module: str | None = None
    contracts: tuple[str, ...] | None = None
    is_module: bool = True
    own_modules: tuple[str, ...] = ()  # its package's, whose cimports are slow to read for nothing


def open_consumer(ref: str, selection: Selection) -> Artifact:
    """The package behind `ref`. A universal wheel is taken as one for the chosen platform."""
    consumer = resolve(ref, selection)
    if "universal2" in consumer.path.name and selection.subdir.startswith("osx-"):
        return msgspec.structs.replace(consumer, platforms=(selection.subdir,))
    return consumer


def read_consumer(artifact: Artifact, project: Project, python: str | None = None) -> Consumer:
    """A package file with its needs and its record of what it was built with."""
    return Consumer(artifact, read_needs(artifact, project), lambda: host_of(artifact), python)


def read_needs(artifact: Artifact, project: Project = NO_PROJECT) -> Needs:
    """What a package's binaries need of other packages, under the project's contracts."""
    contracts, unread = chosen(project.contracts), Needs()
    foreign = [found[1] for path in artifact.site_files if (found := _NOT_CPYTHON.match(path))]
    if foreign:
        names = (stem.replace("/", ".") for stem in foreign)
        return all_unread(names, "it is not built for CPython")
    if not project.may_decode(artifact.name):
        decoding = [each.name for each in capable(ReadsBinaries, project.contracts) if each.decodes]
        contracts = [each for each in contracts if each.name not in decoding]
        refused = next(iter(decoding), None)
        unread = all_unread(artifact.extension_modules if refused else (), NOT_DECODED, refused)
    key = needs_key(contracts, artifact.sha256, artifact.platform)
    needs = cache_get("needs", key, Needs) or cache_put("needs", key, _read(artifact, contracts))
    return merge([needs, unread]) if unread.unread else needs


def _read(artifact: Artifact, contracts: Sequence[Contract[Any]]) -> Needs:
    modules, platform = artifact.module_paths, artifact.platform
    own, parts = {*modules.values(), *artifact.python_modules}, []
    linked = Linked(artifact.kind, platform, modules)
    for file in artifact.binaries():
        linkage, is_module = linked.add(file), file.path in modules
        if is_module or (linkage and uses_capsules(linkage)):
            progress(f"reading {linked.label(file.path)}")
            binary = Binary(linked.label(file.path), file.data, platform, own, is_module)
            parts.append(read_binary(binary, contracts))
    needs = merge([*parts, *package_needs(artifact, linked, contracts)], own)
    return msgspec.structs.replace(needs, requires=artifact.requires if needs.variants else ())


def uses_capsules(linkage: Linkage) -> bool:
    """Whether a library may take a C API from an extension module."""
    return any(each.name == "PyCapsule_GetPointer" for each in linkage.imports)


def package_needs(
    package: LocalPackage, linked: Linked, contracts: Iterable[Contract[Any]]
) -> list[Needs]:
    """What the contracts that read a package as a whole find in it."""
    reading = (each for each in contracts if isinstance(each, ReadsPackages))
    parts = [_labelled(each.package_needs(package, linked), each) for each in reading]
    return [*parts, Needs(has_plain_binaries=bool(linked.binaries.keys() - linked.modules.keys()))]


def read_file_needs(job: ReadJob) -> Needs:
    """The needs of one installed binary."""
    path, name, contracts = Path(job.path), job.module or "", chosen(job.contracts)
    try:
        if path.stat().st_size > MAX_MEMBER_BYTES:
            return all_unread([name], f"it is over the limit of {MAX_MEMBER_BYTES:,} bytes")
        key = needs_key(contracts, sha256_of(path), name, *job.own_modules)
        if known := cache_get("needs", key, Needs):
            return known
        data = path.read_bytes()
    except OSError as error:
        return all_unread([name], f"{path}: {error.strerror}")
    binary = Binary(name, data, host_platform(), job.own_modules, job.is_module)
    return cache_put("needs", key, read_binary(binary, contracts))


def read_job(job: ReadJob) -> Needs:
    """Do one job in this process."""
    if job.module:
        return read_file_needs(job)
    project = dataclasses.replace(NO_PROJECT, contracts=job.contracts)
    return read_needs(open_artifact(Path(job.path)), project)


def read_binary(binary: Binary, contracts: Iterable[Contract[Any]]) -> Needs:
    """Ask the contracts what one binary needs."""
    parts = [Needs(modules=(binary.module,) if binary.is_module else ())]
    for contract in contracts:
        if isinstance(contract, ReadsBinaries) and (binary.is_module or contract.reads_libraries):
            parts.append(_labelled(contract.needs(binary), contract, binary.module))
    return merge(parts)


def _labelled(found: Needs, contract: Contract[Any], user: str | None = None) -> Needs:
    """The needs with their contract's name, and with their user where they have one."""
    replace, name = msgspec.structs.replace, contract.name
    needs = (replace(n, contract=name, used_by=(user,) if user else n.used_by) for n in found.needs)
    unread = (replace(each, contract=name) for each in found.unread)
    return replace(found, needs=tuple(needs), unread=tuple(unread))


def needs_key(contracts: Iterable[Contract[Any]], *parts: str) -> str:
    """A cache key that changes with the contracts."""
    return cache_key([(each.name, each.version) for each in contracts], *parts)


def all_unread(modules: Iterable[str], reason: str, contract: str | None = None) -> Needs:
    """The needs of modules that were not read, for one reason."""
    names = tuple(modules)
    return Needs((), names, tuple(Unread(name, reason, None, contract) for name in names))


def read_apart(jobs: Sequence[ReadJob]) -> list[Needs | AbipinError]:
    """Read in a child process. A file that crashes or stalls it costs only its own result."""
    results: list[Needs | AbipinError] = []
    while pending := jobs[len(results) :]:
        with scratch_folder() as folder:
            # The child gets this process's contracts, and the path to import them by.
            encoded = msgspec.json.encode(pending)
            (folder / "jobs").write_bytes(pickle.dumps((CONTRACTS, READ_TIMEOUT, encoded)))
            (folder / "results").touch()
            env = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
            command = [sys.executable, "-P", "-m", "abipin.compat.needs", str(folder)]
            done = run(command, env=env, timeout=READ_TIMEOUT * (len(pending) + 1))
            whole_lines = (folder / "results").read_bytes().split(b"\n")[:-1]
        results += [msgspec.json.decode(line, type=Needs) for line in whole_lines]
        if len(results) < len(jobs):
            has_stalled = re.search(r"^Timeout \(", done.stderr, re.M)
            ending = f"{done.ending} ({done.last_line})"
            results.append(
                AbipinError(f"the reader {'ran past its time limit' if has_stalled else ending}")
            )
    return results


def read_modules(jobs: Sequence[ReadJob], workers: Workers) -> dict[ReadJob, Needs]:
    """Read installed binaries on all cores."""
    results = workers.run_batched("Reading extension modules", jobs, read_apart)
    return {
        job: each if isinstance(each, Needs) else all_unread([job.module or job.path], str(each))
        for job, each in results.items()
    }


def _read_jobs(folder: Path) -> None:
    import faulthandler

    CONTRACTS[:], timeout, encoded = pickle.loads((folder / "jobs").read_bytes())
    with (folder / "results").open("wb") as results:
        for job in msgspec.json.decode(encoded, type=list[ReadJob]):
            faulthandler.dump_traceback_later(timeout, exit=True)
            results.write(msgspec.json.encode(read_job(job)) + b"\n")
            results.flush()


if __name__ == "__main__":
    gc.freeze()
    gc.set_threshold(100_000)  # most of what lives on is lifted instructions, which hold no cycles
    _read_jobs(Path(sys.argv[1]))
    os._exit(0)  # freeing those one by one would take a tenth of the time
