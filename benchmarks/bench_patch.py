"""`abipin patch generate` on conda-forge's rules and linux-64 sample: whole process, CPU time.

Needs the reference data beside the checkout. conda-forge's engine is not run: its recorded cost is
carried over through the yardstick, a plain json.load of the same file.
"""

import compileall
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import msgspec
import zstandard

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))

from abipin.patches.repodata import SECTIONS, read_instructions, read_repodata  # noqa: E402
from patches_support import fuzz_rule_files, unpack_rules  # noqa: E402

ORACLE = ROOT.parent / "shared/patch-oracle"
REPODATA = ORACLE / "linux-64/repodata.json.zst"
THEIR_YARDSTICKS = 100  # the low end of the recorded 100 to 130
THEIR_MIB = 276
ROUNDS = 7
SCALES = (10, 25)
FUZZ_ROUNDS = 1000

OPENED = "zstandard.ZstdDecompressor().stream_reader(open(sys.argv[1],'rb'))"
YARDSTICK = f"import json,sys,zstandard,io; json.load(io.TextIOWrapper({OPENED}))"
FLOOR = f"import msgspec,sys,zstandard; msgspec.json.decode({OPENED}.read())"


class Cost(NamedTuple):
    seconds: float
    mib: float

    def __str__(self):
        return f"{self.seconds:6.2f} s {self.mib:5.0f} MiB"


def cost_of(*arguments):
    child = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"failed: {arguments}")
    per_mib = 1 << (20 if sys.platform == "darwin" else 10)
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / per_mib)


def generate(rules, repodata, output):
    options = ["--rules", rules, "--repodata", repodata, "--subdir", "linux-64", "--output", output]
    return cost_of("-m", "abipin", "patch", "generate", *options)


def median(costs):
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def write_scaled(target, scale):
    """Every record `scale` times, under new file names."""
    repodata = read_repodata(REPODATA)
    for section in SECTIONS:
        records = repodata[section].items()
        repodata[section] = {
            f"{copy or ''}{name}": record for copy in range(scale) for name, record in records
        }
    target.write_bytes(zstandard.compress(msgspec.json.encode(repodata)))
    print(f"{scale}x: {sum(len(repodata[section]) for section in SECTIONS):,} records", flush=True)


def compare(rules, output):
    rounds = [
        (
            cost_of("-c", YARDSTICK, REPODATA),
            cost_of("-c", FLOOR, REPODATA),
            generate(rules, REPODATA, output),
        )
        for _ in range(ROUNDS)
    ]
    if read_instructions(output) != read_instructions(ORACLE / "linux-64/expected.json.zst"):
        sys.exit("the instructions differ from conda-forge's")
    yardstick, floor, ours = map(median, zip(*rounds, strict=True))
    theirs = Cost(THEIR_YARDSTICKS * yardstick.seconds, THEIR_MIB)
    print(f"Median of {ROUNDS} alternating runs")
    print(f"  yardstick              {yardstick}")
    print(f"  floor, msgspec         {floor}")
    print(f"  conda-forge, scaled    {theirs}")
    print(f"  abipin                 {ours}")
    print(f"  {theirs.seconds / ours.seconds:.0f}x faster (target: 20x)")
    print(f"  {ours.seconds / floor.seconds:.1f}x the floor (aim: 3x)", flush=True)
    return ours


def scale_up(rules, folder, base):
    for scale in SCALES:
        # Elsewhere, because a child's peak memory starts at its parent's.
        writer = multiprocessing.Process(target=write_scaled, args=(folder / "big.json.zst", scale))
        writer.start()
        writer.join()
        cost = generate(rules, folder / "big.json.zst", folder / "big.json")
        growth = f"time {cost.seconds / base.seconds:.1f}x, memory {cost.mib / base.mib:.1f}x"
        print(f"  abipin                 {cost}  {growth} (target: at most {scale}x)", flush=True)


def fuzz(folder):
    start = time.process_time()
    endings = fuzz_rule_files(folder, FUZZ_ROUNDS, seed=1)
    print(
        f"{FUZZ_ROUNDS:,} mutated rule files: {endings['ran']} ran, {endings['refused']} were "
        f"refused with a message, in {time.process_time() - start:.1f} s"
    )


def main():
    if not ORACLE.is_dir():
        sys.exit("the reference data ../shared/patch-oracle is not beside this checkout")
    compileall.compile_dir(ROOT / "src", quiet=1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rules = unpack_rules(ORACLE / "rules.tar.zst", folder)
        scale_up(rules, folder, compare(rules, folder / "patch_instructions.json"))
        fuzz(folder)


if __name__ == "__main__":
    main()
