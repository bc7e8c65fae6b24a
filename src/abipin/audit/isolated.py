"""Reading binaries in child processes: on all cores, and where a crash or a stall harms nothing."""

import os
import sys
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import msgspec

from abipin.abi.needs import Needs, Unread, read_file_needs, read_needs
from abipin.artifacts.artifact import open_artifact
from abipin.audit.workers import Trouble, Workers
from abipin.errors import AbipinError
from abipin.files import scratch_folder
from abipin.process import run

READ_TIMEOUT = 900
_BATCHES_PER_CORE = 2


class Binary(msgspec.Struct, frozen=True):
    """A package file, or with `module` one installed extension module of `distribution`."""

    path: str
    module: str | None = None
    distribution: str = ""


def read_apart(binaries: Sequence[Binary]) -> list[Needs]:
    with scratch_folder() as folder:
        (folder / "job").write_bytes(msgspec.json.encode(binaries))
        done = run([sys.executable, "-P", "-m", __name__, folder / "job"], timeout=READ_TIMEOUT)
    if not done.ok:
        raise AbipinError(f"the reader {done.ending} ({done.last_line})")
    return msgspec.json.decode(done.stdout, type=list[Needs])


def read_modules(binaries: Sequence[Binary], workers: Workers) -> dict[Binary, Needs]:
    """In a few batches, since starting a reader costs more than most modules do."""
    count = min(len(binaries), _BATCHES_PER_CORE * (os.cpu_count() or 1))
    batches = [tuple(binaries[start::count]) for start in range(count)]
    jobs = {batch: partial(read_apart, batch) for batch in batches}
    needs: dict[Binary, Needs] = {}
    for batch, found in workers.run("reading extension modules", jobs).items():
        if isinstance(found, Trouble):
            found = [all_unread([each.module or each.path], found.cause) for each in batch]
        needs |= dict(zip(batch, found, strict=True))
    return needs


def all_unread(modules: Iterable[str], reason: str) -> Needs:
    names = tuple(modules)
    return Needs((), names, tuple(Unread(name, reason) for name in names))


def _read(binary: Binary) -> Needs:
    if binary.module is None:
        return read_needs(open_artifact(Path(binary.path)))
    try:
        return read_file_needs(Path(binary.path), binary.module, binary.distribution)
    except AbipinError as error:
        return all_unread([binary.module], str(error))


if __name__ == "__main__":
    job = msgspec.json.decode(Path(sys.argv[1]).read_bytes(), type=list[Binary])
    sys.stdout.buffer.write(msgspec.json.encode([_read(binary) for binary in job]))
