"""Seeded changes to a C or C++ header, each really run. An argument gives the number of seeds."""

import random
import sys
import tempfile
from pathlib import Path

from measuring import ROOT

sys.path.insert(0, str(ROOT / "tests"))

from support.differential import BREAKS, HARMLESS, Pair

SEEDS = 20


def misjudged(kind, seed):
    with tempfile.TemporaryDirectory() as folder:
        pair = Pair.generate(kind, random.Random(f"{seed} {kind}"), Path(folder))
        stops, fit = pair.judged()
    differs = pair.runs[0] != pair.runs[1]
    if kind in BREAKS:
        is_right = differs and stops and fit.breaks
    else:
        is_right = not (differs or stops) and fit.verdict == "ok"
    if not is_right:
        print(f"seed {seed}, {kind}: runs {pair.runs}, stopped {stops}, {fit.verdict}", flush=True)
    return not is_right


if __name__ == "__main__":
    seeds = range(1, 1 + int(sys.argv[1] if sys.argv[1:] else SEEDS))
    wrong = [misjudged(kind, seed) for seed in seeds for kind in BREAKS | HARMLESS]
    print(f"{len(wrong)} changes, {sum(wrong)} misjudged")
    sys.exit(any(wrong))
