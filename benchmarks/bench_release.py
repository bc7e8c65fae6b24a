"""`scripts/run release` from a fresh clone with empty caches, and then once more."""

import tempfile
from pathlib import Path

from measuring import ROOT, cost_of

VERSION = "11.7.1"

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        clone = Path(folder, "clone")
        cost_of("git", "clone", ROOT, clone).succeeded()
        # As on a machine that has no other Python and no compiler.
        bare = {"ABIPIN_TOOLS": "conda", "ABIPIN_CACHE_DIR": Path(folder, "cache")}
        bare |= {"XDG_CACHE_HOME": Path(folder, "other-caches")}
        setup = cost_of(clone / "scripts/setup", env=bare).succeeded()
        cold, warm = (
            cost_of(clone / "scripts/run", "release", VERSION, env=bare, cwd=clone).succeeded()
            for _ in range(2)
        )
    print(f"release {VERSION} (aims: 180 s cold with the set-up, 10 s warm)")
    print(f"  set-up                      {setup}")
    print(f"  first run                   {cold}   with the set-up: {setup.wall + cold.wall:.0f} s")
    print(f"  second run                  {warm}   {cold.wall / warm.wall:.0f} times faster")
