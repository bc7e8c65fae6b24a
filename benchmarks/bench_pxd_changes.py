"""Seeded changes to a .pxd or its header, each really run. An argument says how many seeds."""

import os
import random
import sys
import tempfile
from pathlib import Path

from measuring import ROOT

sys.path.insert(0, str(ROOT / "tests"))

from support.pxd_changes import harmful, harmless, try_alone, try_changes, try_header_changes

SEEDS = 20
ALONE = 3  # of a seed's changes also get a release of their own, and the commands' own verdicts


def outcomes_of(folder, seed):
    (folder / "wheels").mkdir()
    os.environ.update(PIP_NO_INDEX="1", PIP_FIND_LINKS=str(folder / "wheels"))
    yield from try_changes(folder / "together", seed)
    rng = random.Random(seed)
    listed = harmless(rng)
    for label, change in rng.sample(sorted((harmful(rng) | listed).items()), ALONE):
        yield try_alone(folder / label, label, change, label in listed)
    yield from try_header_changes(folder, seed)


if __name__ == "__main__":
    outcomes = []
    for seed in range(1, 1 + int(sys.argv[1] if sys.argv[1:] else SEEDS)):
        with tempfile.TemporaryDirectory() as folder:
            outcomes += [(seed, each) for each in outcomes_of(Path(folder), seed)]
    wrong = [(seed, each) for seed, each in outcomes if not each.is_right]
    for seed, each in wrong:
        print(f"seed {seed}: {each}")
    differing = sum(each.before != each.after for _, each in outcomes)
    print(f"{len(outcomes)} changes, {differing} with runs that differ, {len(wrong)} misjudged")
    sys.exit(bool(wrong))
