"""`abipin patch generate` on conda-forge's rules and linux-64 sample: whole process, CPU time.

Needs the reference data beside the checkout. conda-forge's engine is not run: its recorded cost is
carried over through the yardstick, a plain json.load of the same file.
"""

import multiprocessing
import sys
import tempfile
from pathlib import Path

import msgspec
import zstandard

from measuring import ROOT, SHARED, abipin, cost_of, middle

sys.path.insert(0, str(ROOT / "tests"))

from abipin.channel.repodata import SECTIONS, read_instructions, read_repodata
from support.patches import unpack_rules

ORACLE = SHARED / "patch-oracle"
REPODATA = ORACLE / "linux-64/repodata.json.zst"
THEIR_YARDSTICKS = 100  # the low end of the recorded 100 to 130
THEIR_MIB = 276
ROUNDS = 7
SCALES = (10, 25)

OPENED = "zstandard.ZstdDecompressor().stream_reader(open(sys.argv[1],'rb'))"
YARDSTICK = f"import json,sys,zstandard,io; json.load(io.TextIOWrapper({OPENED}))"
FLOOR = f"import msgspec,sys,zstandard; msgspec.json.decode({OPENED}.read())"


def generate(rules, repodata, output):
    options = ["--rules", rules, "--repodata", repodata, "--subdir", "linux-64", "--output", output]
    return abipin("patch", "generate", *options).succeeded()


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
            cost_of(sys.executable, "-c", YARDSTICK, REPODATA),
            cost_of(sys.executable, "-c", FLOOR, REPODATA),
            generate(rules, REPODATA, output),
        )
        for _ in range(ROUNDS)
    ]
    if read_instructions(output) != read_instructions(ORACLE / "linux-64/expected.json.zst"):
        sys.exit("the instructions differ from conda-forge's")
    yardstick, floor, ours = map(middle, zip(*rounds, strict=True))
    theirs = THEIR_YARDSTICKS * yardstick.cpu
    print(f"Median of {ROUNDS} alternating runs")
    print(f"  yardstick              {yardstick}")
    print(f"  floor, msgspec         {floor}")
    print(f"  conda-forge, scaled    {theirs:6.2f} s CPU {THEIR_MIB:18} MiB")
    print(f"  abipin                 {ours}")
    print(f"  {theirs / ours.cpu:.0f}x faster (target: 20x)")
    print(f"  {ours.cpu / floor.cpu:.1f}x the floor (aim: 3x)", flush=True)
    return ours


def scale_up(rules, folder, base):
    for scale in SCALES:
        # Elsewhere, because a child's peak memory starts at its parent's.
        writer = multiprocessing.Process(target=write_scaled, args=(folder / "big.json.zst", scale))
        writer.start()
        writer.join()
        cost = generate(rules, folder / "big.json.zst", folder / "big.json")
        growth = f"time {cost.cpu / base.cpu:.1f}x, memory {cost.mib / base.mib:.1f}x"
        print(f"  abipin                 {cost}  {growth} (target: at most {scale}x)", flush=True)


def main():
    if not ORACLE.is_dir():
        sys.exit("the reference data ../shared/patch-oracle is not beside this checkout")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rules = unpack_rules(ORACLE / "rules.tar.zst", folder)
        scale_up(rules, folder, compare(rules, folder / "patch_instructions.json"))


if __name__ == "__main__":
    main()
