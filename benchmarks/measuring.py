"""What a whole process costs, with its children."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
ROUNDS = 5
# The areas of the cache that hold nothing that abipin has worked out.
FETCHED = (
    *("downloads", "listings", "metadata", "repodata", "headers", "tools", "locks"),
    *("uv", "pip", "micromamba", "rattler"),
)


class Cost(NamedTuple):
    cpu: float
    wall: float
    mib: float
    code: int
    output: str
    is_own_peak: bool  # a child starts with its parent's high-water mark, which may hide its own

    def __str__(self):
        memory = f"{self.mib:4.0f}" if self.is_own_peak else "   ?"
        return f"{self.cpu:6.2f} s CPU {self.wall:6.2f} s wall {memory} MiB"

    def succeeded(self):
        if self.code:
            sys.exit(f"a measured command exited with {self.code}:\n{self.output}")
        return self


def cost_of(*command, env=None, cwd=None, with_errors=False):
    """`env` is added to ours. `with_errors` has the output hold standard error too."""
    environment = os.environ | {name: str(value) for name, value in (env or {}).items()}
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        errors = output if with_errors else subprocess.DEVNULL
        child = subprocess.Popen(command, stdout=output, stderr=errors, env=environment, cwd=cwd)
        _, status, usage = os.wait4(child.pid, 0)
        wall = time.perf_counter() - start
        output.seek(0)
        mib = usage.ru_maxrss / (1 << (20 if sys.platform == "darwin" else 10))
        cpu = usage.ru_utime + usage.ru_stime
        is_own_peak = usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return Cost(cpu, wall, mib, os.waitstatus_to_exitcode(status), output.read(), is_own_peak)


def abipin(*arguments, **options):
    return cost_of(sys.executable, "-m", "abipin", *arguments, **options)


def middle(costs):
    return sorted(costs)[len(costs) // 2]


def median(measure):
    return middle([measure() for _ in range(ROUNDS)])


def cache_without_results(folder):
    """The variables for a new cache that shares the usual one's downloads and tools."""
    from abipin.cache import cache_root

    folder.mkdir(parents=True)
    for area in FETCHED:
        (cache_root() / area).mkdir(parents=True, exist_ok=True)
        (folder / area).symlink_to(cache_root() / area)
    return {"ABIPIN_CACHE_DIR": folder, "ABIPIN_CACHE_LIMIT": "none"}
