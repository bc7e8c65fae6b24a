"""Mutated packages and rule files. A traceback ends this script, and so does a wrong `ok`."""

import os
import sys
import tempfile
from pathlib import Path

from measuring import ROOT

sys.path.insert(0, str(ROOT / "tests"))

from support.fuzz import fuzz_packages
from support.patches import fuzz_rule_files

ROUNDS = 1000

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ABIPIN_CACHE_DIR"] = str(Path(folder, "cache"))
        packages = fuzz_packages(Path(folder), ROUNDS, seed=1)
        rule_files = fuzz_rule_files(Path(folder), ROUNDS, seed=1)
    print(f"{ROUNDS:,} mutated wheels and as many conda packages: {dict(packages)}")
    print(f"{ROUNDS:,} mutated rule files: {dict(rule_files)}")
    sys.exit(bool(packages["ok"]))
