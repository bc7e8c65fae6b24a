"""Seeded changes to a .pxd, each really run. An argument gives the number of seeds."""

import os
import sys
import tempfile
from pathlib import Path

from measuring import ROOT

sys.path.insert(0, str(ROOT / "tests"))

from support.pxd_changes import try_changes

SEEDS = 20

if __name__ == "__main__":
    outcomes = []
    for seed in range(1, 1 + int(sys.argv[1] if sys.argv[1:] else SEEDS)):
        with tempfile.TemporaryDirectory() as folder:
            os.environ["ABIPIN_CACHE_DIR"] = str(Path(folder, "cache"))
            outcomes += [(seed, each) for each in try_changes(Path(folder), seed)]
    wrong = [(seed, each) for seed, each in outcomes if not each.is_right]
    for seed, each in wrong:
        print(f"seed {seed}: {each}")
    differing = sum(each.before != each.after for _, each in outcomes)
    print(f"{len(outcomes)} changes, {differing} with runs that differ, {len(wrong)} misjudged")
    sys.exit(bool(wrong))
