"""`doctor` on a scientific environment, cold and warm, beside importing what is installed.

Name an environment that has these packages, or else one is built from the index.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from measuring import abipin, cost_of, middle

PACKAGES = (
    "numpy scipy pandas matplotlib scikit-learn scikit-image h5py pyarrow statsmodels numba "
    "pillow lxml shapely"
)
IMPORT_ALL = (
    "import numpy,scipy.linalg,pandas,matplotlib.pyplot,sklearn.ensemble,skimage.filters,h5py,"
    "pyarrow.parquet,statsmodels.api,numba,PIL.Image,lxml.etree,shapely; "
    "print(numba.njit(lambda x:x+1)(1))"
)


def build(prefix):
    cost_of(sys.executable, "-m", "venv", prefix).succeeded()
    install = ("-m", "pip", "install", "--only-binary", ":all:", *PACKAGES.split())
    cost_of(prefix / "bin/python", *install).succeeded()
    return prefix


def measure(prefix, scratch, rounds):
    def import_all():
        return cost_of(prefix / "bin/python", "-I", "-c", IMPORT_ALL).succeeded()

    def doctor(cache):
        return abipin("doctor", prefix, env={"ABIPIN_CACHE_DIR": cache}).succeeded()

    import_all()  # writes the bytecode, where the installer has not
    imports, cold, warm = [import_all()], [], []
    for number in range(rounds):  # in turns, so that a busy machine slows all alike
        cold.append(doctor(scratch / f"cache-{number}"))
        imports.append(import_all())
        warm.append(doctor(scratch / f"cache-{number}"))
        imports.append(import_all())
    if len({each.output for each in (*cold, *warm)}) > 1:
        sys.exit("the runs of doctor gave different answers")
    baseline = middle(imports)
    print(f"{'importing it all':24}{baseline}")
    for label, costs, target in (("doctor, empty cache", cold, 5), ("doctor, again", warm, 0.5)):
        cost = middle(costs)
        print(f"{label:24}{cost}  {cost.cpu / baseline.cpu:5.2f} times (target: {target})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("environment", nargs="?", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        prefix = options.environment or build(Path(folder, "env"))
        measure(prefix, Path(folder), options.rounds)


if __name__ == "__main__":
    main()
