"""Long random sequences of operations on a folder and a bucket. A broken invariant ends the script.

The arguments are the seed, the number of sequences for each destination, and their length.
"""

import itertools
import os
import sys
import tempfile
from pathlib import Path

from measuring import ROOT

sys.path.insert(0, str(ROOT / "tests"))

from support import servers
from support.operations import BucketSite, play
from support.site import Site, toy_files

if __name__ == "__main__":
    chosen_seed, runs, steps = map(int, sys.argv[1:] or (1, 20, 30))
    moto = servers.installed("moto_server")
    with tempfile.TemporaryDirectory() as scratch, servers.s3_server(moto, Path(scratch)) as s3:
        folder = Path(scratch)
        os.environ |= {"ABIPIN_CACHE_DIR": str(folder / "cache"), **servers.S3_KEYS}
        os.environ |= {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1"}
        toy, roots = toy_files(folder / "toy"), (folder / f"run{n}" for n in itertools.count())
        for name, new_site in (
            ("folder", lambda: Site(next(roots), toy)),
            ("bucket", lambda: BucketSite(next(roots), toy, s3)),
        ):
            endings = play(new_site, runs=runs, steps=steps, chosen_seed=chosen_seed)
            print(f"{name}: {endings.total():,} commands, and no invariant was broken", flush=True)
            for (command, ending), count in sorted(endings.items()):
                print(f"  {command:19}{ending:8}{count:4}", flush=True)
    os._exit(0)  # py-rattler's threads can crash an interpreter that is shutting down
