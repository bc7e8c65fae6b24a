"""`release`: from a fresh clone with empty caches, and of one more version with warm ones.

Name `fresh` or `next` to run only that part.
"""

import json
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

from measuring import ROOT, abipin, cache_without_results, cost_of

VERSION = "11.7.1"
BEFORE, NEXT, PYTHON = "12.9.9", "12.9.10", "3.11"
OWN = "abipin's own process"
# What a child is counted as, by the first pattern that its command matches.
WORK = {
    r"^$": OWN,
    r"rattler_child": "rattler-build",
    r"/uv build ": "compiling the test consumers",
    r"/uv ": "uv",
    r" -m pip ": "pip",
    r"/micromamba ": "micromamba",
    r" -m cython |-fsyntax-only": "Cython and C++, for the gate native-interop",
    r"probe": "importing the release for its snapshot",
    r"": "smoke tests, recipe tests and imports of consumers",
}


def bench_fresh(folder):
    clone = folder / "clone"
    cost_of("git", "clone", ROOT, clone).succeeded()
    # As on a machine that has no other Python and no compiler.
    bare = {"ABIPIN_TOOLS": "conda", "ABIPIN_CACHE_DIR": folder / "cache"}
    bare |= {"XDG_CACHE_HOME": folder / "other-caches"}
    setup = cost_of(clone / "scripts/setup", env=bare).succeeded()
    cold, warm = (
        cost_of(clone / "scripts/run", "release", VERSION, env=bare, cwd=clone).succeeded()
        for _ in range(2)
    )
    print(f"release {VERSION} (aims: 180 s cold with the set-up, 10 s warm)")
    print(f"  set-up                      {setup}")
    print(f"  first run                   {cold}   with the set-up: {setup.wall + cold.wall:.0f} s")
    print(f"  second run                  {warm}   {cold.wall / warm.wall:.0f} times faster")


def print_split(file):
    """Print what splitting.py has saved, added up by the kind of work."""
    spent = Counter()
    for words, seconds in json.loads(file.read_text()):
        command = " ".join(words)
        spent[next(WORK[pattern] for pattern in WORK if re.search(pattern, command))] += seconds
    for work, seconds in [*spent.most_common(), ("all", spent.total())]:
        print(f"  {work:52}{seconds:6.1f} s CPU {seconds / spent.total():5.0%}")


def bench_next(folder):
    options = {"env": cache_without_results(folder / "cache"), "cwd": folder}
    abipin("release", BEFORE, "--python", PYTHON, **options).succeeded()
    split = folder / "split.json"
    words = (ROOT / "benchmarks/splitting.py", split, "release", NEXT, "--python", PYTHON)
    cost_of(sys.executable, *words, **options).succeeded()
    print(f"release {NEXT} after {BEFORE}, one cell from wheels")
    print_split(split)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("fresh", "next"):
        with tempfile.TemporaryDirectory() as name:
            {"fresh": bench_fresh, "next": bench_next}[part](Path(name))
